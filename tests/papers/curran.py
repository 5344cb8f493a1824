"""Known answers for Curran, O'Riordan & Sorensen's section 4. Each comment gives what the paper says."""

from tests.papers.invented import Answers, by, course

STUDY = "nk-diversity"


def arms(metric, none, ten, thirty):
    return {metric: by("learner.guesses", {0: none, 10: ten, 30: thirty})}


def learners_differ(metric, usual, claimed, opposite):
    """Both learning populations must differ from the third, in the way claimed."""
    return Answers(
        STUDY,
        holds={"both do": arms(metric, usual, claimed, claimed)},
        fails={
            "all are alike": arms(metric, usual, usual, usual),
            "the opposite": arms(metric, usual, opposite, opposite),
            "only 10 guesses do": arms(metric, usual, claimed, usual),
            "only 30 guesses do": arms(metric, usual, usual, claimed),
        },
    )


def all_converge(metric, start, end, generation):
    """Each population has its own final level. One that is still on its way, from either side, refutes the claim."""
    settled = [course({generation - 10: start, generation: end * level}) for level in (1, 1.15, 1.3)]
    fails = {}
    for arm, name in enumerate(("no learning", "10 guesses", "30 guesses")):
        for way, factor in (("rises", 1.3), ("falls", 0.7)):
            late = settled[arm] * course({generation: 1, generation + 10: factor})
            fails[f"{name} {way} later"] = arms(metric, *settled[:arm], late, *settled[arm + 1 :])
    return Answers(STUDY, holds={"each at its own level": arms(metric, *settled)}, fails=fails)


def ends_more_diverse(metric):
    return learners_differ(metric, course({0: 10, 75: 1}), course({0: 8, 100: 0.5, 300: 2}), course({200: 9, 300: 0.5}))


def starts_less_diverse(metric):
    return learners_differ(metric, course({0: 10, 5: 1}), course({0: 8, 5: 2}), course({0: 12, 5: 0.5}))


SHARP, GRADUAL = course({0: 0.6, 10: 0.85}), course({0: 0.7, 100: 0.9})
FALLING = course({0: 10, 75: 4})

ANSWERS = {
    # Both learning populations converge to higher fitness than the one that only evolves.
    "Learning ends fitter": learners_differ(
        "fitness_mean", SHARP, course({100: 0.5, 300: 0.9}), course({100: 0.95, 300: 0.8})
    ),
    # Both begin with higher fitness.
    "Learners start fitter": learners_differ("fitness_mean", SHARP, course({0: 0.7, 5: 0.6}), course({0: 0.5, 5: 0.9})),
    # Each population converges within 100 generations.
    "Fitness has converged by generation 100": all_converge("fitness_mean", 0.5, 0.7, 100),
    # The non-learners' rise is sharp, and comes in the first 10 generations.
    "Non-learners reach their final fitness within 10 generations": Answers(
        STUDY,
        holds={"only they rise sharply": arms("fitness_mean", SHARP, GRADUAL, GRADUAL)},
        fails={
            "only learners do": arms("fitness_mean", GRADUAL, SHARP, SHARP),
            "they take 20": arms("fitness_mean", course({0: 0.6, 20: 0.85}), GRADUAL, GRADUAL),
            "they lose the gain": arms("fitness_mean", course({0: 0.6, 10: 0.85, 300: 0.7}), GRADUAL, GRADUAL),
        },
    ),
    # Diversity converges in all populations by generation 75.
    "Diversity has converged by generation 75": all_converge("diversity", 10, 1, 75),
    # The decrease is more gradual with learning. Learners also start lower, so the level alone does not show it.
    "Diversity falls more slowly with learning": Answers(
        STUDY,
        holds={
            "from the same start": arms("diversity", FALLING, *[course({0: 10, 150: 1})] * 2),
            "from a lower start": arms("diversity", FALLING, *[course({0: 6, 75: 4.5})] * 2),
        },
        fails={
            "as fast, from a higher start": arms("diversity", course({0: 8, 50: 4}), *[course({0: 10, 50: 6})] * 2),
            "faster": arms("diversity", FALLING, *[course({0: 10, 20: 4})] * 2),
            "only with 10 guesses": arms("diversity", FALLING, course({0: 10, 150: 4}), FALLING),
            "only with 30 guesses": arms("diversity", FALLING, FALLING, course({0: 10, 150: 4})),
        },
    ),
    # The learners' diversity converges at a higher level.
    "Diversity ends higher with learning": ends_more_diverse("diversity"),
    "Diversity ends higher with learning (by the paper's formula)": ends_more_diverse("diversity_scaled"),
    # Learning lets genetically weak agents be selected, so parents are less of an innate elite.
    "Learning hides weak genomes from selection": learners_differ(
        "innate_selection", course({20: 0.55, 100: 0}), 0.1, course({20: 0.8, 100: -0.1})
    ),
    # After 20 generations, 10 learning cycles have higher diversity than 30.
    "10 guesses keep more diversity than 30 after generation 20": Answers(
        STUDY,
        holds={"only after 20": arms("diversity", 9, course({20: 7, 21: 5}), course({20: 8, 21: 3}))},
        fails={
            "they are alike": arms("diversity", 1, 5, 5),
            "30 keep more": arms("diversity", 1, 3, 5),
            "only for a while": arms("diversity", 1, course({100: 5, 200: 2}), 3),
            "only in the end": arms("diversity", 1, course({100: 2, 200: 5}), 3),
        },
    ),
    # The learners' initial diversity is lower.
    "Learners start less diverse": starts_less_diverse("diversity"),
    "Learners start less diverse (by the paper's formula)": starts_less_diverse("diversity_scaled"),
}
