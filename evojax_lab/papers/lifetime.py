"""Claims about what predictive learning does within a foraging animat's lifetime, and to parents and children."""

from evojax_lab.analysis.claims import Check, Claim, Rule
from evojax_lab.analysis.curves import Chart, Panel
from evojax_lab.analysis.samples import Sample, at, minus, part
from evojax_lab.papers.paper import Paper
from evojax_lab.papers.williams import END

_LEARNING = {"learner.task": "predict", "learner.rate": 0.6}
_RATE_ZERO = {"learner.task": "predict", "learner.rate": 0.0}


def _learner(metric: str, generation: int | None) -> Sample:
    return at(metric, generation, _LEARNING)


def _error(generation: int, life: int) -> Sample:
    return part(_learner("error_by_life", generation), life=life)


def _drop(generation: int) -> Sample:
    """Sample how far the prediction error falls from the first life to the last."""
    return minus(_error(generation, 0), _error(generation, -1))


def _child_gain(generation: int | None) -> Sample:
    """Sample the population's mean fitness with learning, minus that of the same genomes without it."""
    return minus(_learner("fitness_mean", generation), _learner("innate_mean", generation))


def _parent_gain(generation: int | None) -> Sample:
    """Sample the same gain from learning for the unmutated parents."""
    return minus(_learner("parent_mean", generation), _learner("parent_innate_mean", generation))


def _by_life(y_label: str, metric: str) -> Panel:
    lines = {"Generation 0": _learner(metric, 0), f"Generation {END}": _learner(metric, END)}
    return Panel(y_label, lines | {f"Generation {END}, rate 0": at(metric, END, _RATE_ZERO)}, x="life")


PAPER = Paper(
    title="What learning does within a lifetime",
    studies=["forage-lifetime"],
    model="forage",
    needs={"learner.task": "predict"},
    claims=[
        Claim(
            "Animats learn to predict",
            [Check(f"error at {END}: last life - first", _error(END, -1), Rule.BELOW, _error(END, 0))],
        ),
        Claim(
            "The ability to learn the prediction task becomes inherited",
            [
                Check(f"error in the last life: at {END} - at 0", _error(END, -1), Rule.BELOW, _error(0, -1)),
                Check(f"its fall over a lifetime: at {END} - at 0", _drop(END), Rule.ABOVE, _drop(0)),
            ],
        ),
        Claim(
            "Learning repairs mutated children (Harvey 1996)",
            [
                Check(f"children's gain from learning at {END}", _child_gain(END), Rule.ABOVE, 0.0),
                Check("children's gain - their parents'", _child_gain(END), Rule.ABOVE, _parent_gain(END - 1)),
            ],
        ),
        Claim(
            "Learning harms the unmutated parents",
            [Check(f"parents' gain from learning at {END - 1}", _parent_gain(END - 1), Rule.BELOW, 0.0)],
        ),
        Claim(
            "The same genomes reach a lower best fitness with learning than without",
            [
                Check(
                    f"fitness_best - innate_best at {END}",
                    _learner("fitness_best", END),
                    Rule.BELOW,
                    _learner("innate_best", END),
                )
            ],
        ),
    ],
    charts=[
        Chart(
            "lifetime-by-life",
            "Food and prediction error through a lifetime. The world changes after every twentieth life.",
            [_by_life("Food eaten", "food_by_life"), _by_life("Prediction error", "error_by_life")],
        ),
        Chart(
            "lifetime-repair",
            "Mutated children and their unmutated parents, with learning and in the same lives without it.",
            [
                Panel(
                    "Food eaten per life",
                    {
                        "Children": _learner("fitness_mean", None),
                        "Parents": _learner("parent_mean", None),
                        "Children, learning off": _learner("innate_mean", None),
                        "Parents, learning off": _learner("parent_innate_mean", None),
                    },
                ),
                Panel("Gain from learning", {"Children": _child_gain(None), "Parents": _parent_gain(None)}, {"": 0}),
            ],
        ),
    ],
    assumptions=[
        "Parents are measured in fresh lives, since those they were chosen on flatter them.",
        "Prediction error depends on an animat's path as well as its skill: one that halts has little to predict.",
    ],
)
