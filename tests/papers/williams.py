"""Known answers for Williams & Bounds's results. Each comment gives what the paper says."""

from tests.papers.invented import Answers, by, course, ends_at, runs

LEARNING, PERCEPTRON = "forage-learning", "forage-perceptron"


def tasks(metric, none, predict):
    return {metric: by("learner.task", {"none": none, "predict": predict})}


def networks(metric, multi_layer, perceptron):
    return {metric: by("network.hidden", {7: multi_layer, 0: perceptron})}


def no_benefit(metric):
    return Answers(
        LEARNING,
        holds={
            "no effect": tasks(metric, ends_at(8), ends_at(8)),
            "a handicap": tasks(metric, ends_at(8), ends_at(6, start=2)),
            "a gain too small to matter": tasks(metric, ends_at(8), ends_at(8.2)),
        },
        fails={"a benefit": tasks(metric, ends_at(8, start=2), ends_at(9))},
    )


def early_networks(mean, best):
    """With the learners far ahead, since the sentence is not about them."""
    return tasks("fitness_mean", mean, 5) | tasks("fitness_best", best, 9)


def eats(number, data):
    return Answers(
        None,
        holds={"exactly": data(number), "nearly": data(0.97 * number)},
        fails={"less": data(0.92 * number), "more": data(1.08 * number)},
    )


ANSWERS = {
    # Without learning, peak performance is close to a plateau at about 8.8.
    "Without learning, the best animat levels off near 8.8 food per life": Answers(
        LEARNING,
        holds={"a plateau at 8.7": tasks("fitness_best", course({0: 2, 50: 8.7}), 5)},
        fails={
            "a plateau at 8": tasks("fitness_best", course({0: 2, 50: 8}), 8.8),
            "a plateau at 9.6": tasks("fitness_best", course({0: 2, 50: 9.6}), 8.8),
            "still climbing through 8.8": tasks("fitness_best", course({0: 1, 69: 8.8}), 8.8),
            "falling through 8.8": tasks("fitness_best", course({0: 2, 58: 9.9, 69: 8.8}), 8.8),
        },
    ),
    # After a few generations the networks do much better than the random walk, which eats about 0.63.
    "Networks beat random actions within 5 generations": Answers(
        LEARNING,
        holds={"at once": early_networks(course({0: 0.2, 5: 1.2}), 4)},
        fails={
            "only later": early_networks(course({10: 0.2, 30: 5}), course({10: 0.3, 30: 8})),
            "only the luckiest": early_networks(0.2, 4),
        },
    ),
    # Learning brings no significant benefit to the peak or to the mean, and if anything is a handicap.
    "Learning does not raise the best animat's fitness": no_benefit("fitness_best"),
    "Learning does not raise mean fitness": no_benefit("fitness_mean"),
    # Removing the hidden layer makes no significant difference to the final ability.
    "The best perceptron ends level with the best multi-layer network": Answers(
        PERCEPTRON,
        holds={"after a better start": networks("fitness_best", ends_at(8), ends_at(8.1, start=4))},
        fails={
            "it ends worse": networks("fitness_best", ends_at(8), ends_at(7)),
            "it ends better": networks("fitness_best", ends_at(8), ends_at(9)),
        },
    ),
    # Animats with no hidden layer are much abler early in the search.
    "Perceptrons evolve faster than multi-layer networks": Answers(
        PERCEPTRON,
        holds={"to the same end": networks("fitness_mean", course({0: 0.3, 60: 6}), course({0: 0.3, 20: 6}))},
        fails={
            "as fast": networks("fitness_mean", *[course({0: 0.3, 60: 6})] * 2),
            "slower, to a better end": networks("fitness_mean", course({0: 0.3, 20: 6}), course({0: 0.3, 60: 8})),
        },
    ),
    # A high performer from a late generation only ever turns one way.
    "The best late animats turn one way only": Answers(
        LEARNING,
        holds={"nearly always": tasks("one_way", ends_at(0.99), 0.5)},
        fails={
            "both ways alike": tasks("one_way", ends_at(0.5, start=1), 1),
            "one turn in ten the other way": tasks("one_way", 0.9, 1),
        },
    ),
    # No bias toward converging on either direction was seen. That is about runs, and not about one animat's turns.
    "As many runs come to turn left as right": Answers(
        LEARNING,
        holds={
            "half and half": tasks("left", runs(1000, of=2000), 1),
            "some never turn": tasks("left", runs(1000, of=2400).where(runs(2000, of=2400)), 1),
            "some turn both ways alike": tasks("left", runs(1000, of=2400).where(runs(2000, of=2400), 0.5), 1),
        },
        fails={
            "most turn left": tasks("left", runs(70, of=100), runs(50, of=100)),
            "most turn right": tasks("left", runs(30, of=100), runs(50, of=100)),
            "most lean left, and the rest go wholly right": tasks("left", 0.625 * runs(80, of=100), 0.5),
        },
    ),
    # The two benchmark strategies eat 0.63 and 9.74 on average.
    "Random actions eat 0.63 food per life": eats(0.63, lambda food: {"random": food}),
    "The hand-coded forager, with a 40° arc, eats 9.74 food per life": eats(
        9.74, lambda food: {"hand_coded": by("arc", {90: 9.74, 40: food, 160: 1})}
    ),
}
