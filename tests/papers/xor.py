"""Known answers for Parisi, Nolfi & Cecconi's XOR experiment, as Williams & Bounds tell it."""

from tests.papers.invented import Answers, by, course, ends_at

STUDY = "forage-xor"
FAST, SLOW = course({0: 0.3, 20: 6}), course({0: 0.3, 60: 7})


def arms(metric, learning, rate_zero, none=float("nan")):
    return {metric: by("learner.task", {"none": none, "xor": by("learner.rate", {0.6: learning, 0.0: rate_zero})})}


def errors(birth, death):
    """The learners' errors in the first generations and in the last. At rate 0 they stay at 0.125."""
    birth, death = (ends_at(late, start=early) for early, late in (birth, death))
    return arms("xor_error_birth", birth, 0.125) | arms("xor_error_death", death, 0.125)


ANSWERS = {
    # Learning can accelerate evolution even when its task is unrelated.
    "Learning XOR speeds evolution": Answers(
        STUDY,
        holds={"learners are faster": arms("fitness_mean", FAST, SLOW, SLOW)},
        fails={
            "learners are slower": arms("fitness_mean", SLOW, FAST, FAST),
            "the extra output does as much": arms("fitness_mean", FAST, FAST, SLOW),
            "the plain network is as fast": arms("fitness_mean", FAST, SLOW, FAST),
        },
    ),
    # The animats are trained on XOR during their lives.
    "Animats get better at XOR within a lifetime": Answers(
        STUDY,
        holds={"they do": errors(birth=(0.125, 0.125), death=(0.125, 0.01))},
        fails={
            "they are only born better": errors(birth=(0.125, 0.05), death=(0.01, 0.05)),
            "they get worse": errors(birth=(0.125, 0.05), death=(0.01, 0.1)),
        },
    ),
    # Performance on XOR becomes related to fitness: an ascent on one surface is an ascent on the other.
    "Animats that are better at XOR come to be fitter": Answers(
        STUDY,
        holds={"the fitter err less": arms("xor_correlation", ends_at(-0.4, start=0), 0)},
        fails={
            "no relation": arms("xor_correlation", ends_at(0, start=-0.4), -0.4),
            "the fitter err more": arms("xor_correlation", ends_at(0.4, start=0), -0.4),
        },
    ),
    "Skill at XOR becomes innate": Answers(
        STUDY,
        holds={"learners come to be born better": errors(birth=(0.125, 0.05), death=(0.01, 0.01))},
        fails={
            "they only learn it": errors(birth=(0.125, 0.125), death=(0.1, 0.01)),
            "they come to be born worse": errors(birth=(0.125, 0.2), death=(0.01, 0.01)),
            "only those that never learn get worse": arms("xor_error_birth", 0.125, ends_at(0.2, start=0.125)),
            "those that never learn improve as much": arms("xor_error_birth", *[ends_at(0.05, start=0.125)] * 2),
        },
    ),
    # An ability to learn a task can emerge and be passed on, for uncorrelated tasks too.
    "The ability to learn XOR becomes inherited": Answers(
        STUDY,
        holds={"late animats learn more": errors(birth=(0.125, 0.125), death=(0.1, 0.01))},
        fails={
            "all generations learn alike": errors(birth=(0.125, 0.125), death=(0.01, 0.01)),
            "late animats are born skilled, and learn nothing": errors(birth=(0.125, 0.01), death=(0.1, 0.01)),
            "late animats are only born worse": errors(birth=(0.125, 0.2), death=(0.01, 0.01)),
        },
    ),
}
