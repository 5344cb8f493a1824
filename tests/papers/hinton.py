"""Known answers for Hinton & Nowlan's result, as Curran et al. tell it (section 2.1), and for the shares of `?`."""

from tests.papers.invented import Answers, by, course, runs

STUDY = "hinton-nowlan"
STOJIC = {0: 0.5, 9: 0.443, 19: 0.339, 49: 0.239}


def arms(metric, alone, learning):
    return {metric: by("learner.guesses", {0: alone, 1000: learning})}


def guided(fitness, correct):
    return arms("fitness_mean", 1, course({0: 1, 30: fitness})) | arms("correct", 0.5, course({0: 0.25, 30: correct}))


ANSWERS = {
    # With learning the population converges on the solution, so learning guides the genes and not only the scores.
    "Learning guides evolution to the target": Answers(
        STUDY,
        holds={"genes and scores rise": guided(19, 0.75)},
        fails={"scores rise, but not the genes": guided(19, 0.25), "genes rise, but not the scores": guided(1, 0.75)},
    ),
    # An agent with one wrong allele can never guess the target. A quarter of the alleles start wrong.
    "With learning, incorrect alleles are eliminated": Answers(
        STUDY,
        holds={
            "none is left": arms("incorrect", 0.5, course({0: 0.25, 30: 0})),
            "one in a hundred is left": arms("incorrect", 0.5, course({0: 0.25, 30: 0.01})),
        },
        fails={
            "they stay": arms("incorrect", 0, 0.25),
            "just over a twentieth of them stay": arms("incorrect", 0, 0.013),
        },
    ),
    # The population that does not learn cannot find the optimum.
    "Evolution alone does not find the target": Answers(
        STUDY,
        holds={
            "every run drifts": arms("correct", 0.5 + 0.3 * runs(50, of=100), 1),
            "one run in fifty is lucky": arms("correct", 0.5 + 0.5 * runs(10, of=500), 1),
        },
        fails={
            "one run in ten finds it": arms("correct", 0.5 + course({0: 0, 40: 0.5}) * runs(50, of=500), 0.5),
            "every run finds it": arms("correct", runs(100, of=100), 0.5),
        },
    ),
    "With learning, the share of ? alleles stays near 0.46": Answers(
        STUDY,
        holds={"it stays": arms("plastic", 0, course({0: 0.5, 20: 0.45}))},
        fails={
            "it falls": arms("plastic", 0, course(STOJIC)),
            "it rises": arms("plastic", 0, course({0: 0.5, 40: 0.6})),
        },
    ),
    "The share of ? alleles falls as in Stojić's replication": Answers(
        STUDY,
        holds={"the same course": arms("plastic", 0, course(STOJIC))},
        fails={
            f"{way} at generation {at}": arms("plastic", 0, course(STOJIC | {at: STOJIC[at] * factor}))
            for at in (9, 19, 49)
            for way, factor in (("lower", 0.9), ("higher", 1.1))
        },
    ),
}
