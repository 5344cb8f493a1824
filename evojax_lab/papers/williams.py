"""Williams & Bounds (1993): learning and evolution in populations of backprop networks."""

from collections.abc import Mapping

import xarray as xr

from evojax_lab.analysis.claims import Check, Claim, Rule
from evojax_lab.analysis.curves import Chart, Panel
from evojax_lab.analysis.samples import ANY, Sample, at
from evojax_lab.analysis.statistics import share_interval
from evojax_lab.papers.paper import Paper
from evojax_lab.papers.policies import random_walk

END = 69  # the last generation
NO_LEARNING = {"network.hidden": 7, "learner.task": "none", "learner.forget": ANY, "learner.rate": ANY}
LEARNING = {"network.hidden": 7, "learner.task": "predict"}
_PERCEPTRON = NO_LEARNING | {"network.hidden": 0}
# Food per life, as the paper reports it.
_PUBLISHED_PEAK = 8.8
_PUBLISHED_RANDOM = 0.63
_PUBLISHED_HAND_CODED = 9.74
_PEAK_AND_MEAN = {"Peak": "fitness_best", "Mean": "fitness_mean"}


def _against_control(name: str, arm: Mapping[str, object], metric: str, generation: int, rule: Rule) -> list[Check]:
    """Return the one check of an arm against the multi-layer network without learning."""
    label = f"{metric} at {generation}: {name}"
    return [Check(label, at(metric, generation, arm), rule, at(metric, generation, NO_LEARNING))]


def _peak(generation: int) -> Sample:
    return at("fitness_best", generation, NO_LEARNING)


def _turns_left(results: xr.Dataset) -> xr.DataArray:
    """Return 1 for each run whose last best animat turns mostly left, 0 for mostly right, and otherwise NaN."""
    left = at("left", END, NO_LEARNING)(results)
    return (left > 0.5).where(left.notnull() & (left != 0.5))


def _peak_and_mean(arm: Mapping[str, object]) -> list[Panel]:
    """Return one panel of an arm's peak and mean fitness, with the paper's two levels marked."""
    marks = {"The paper's plateau without learning": _PUBLISHED_PEAK, "The paper's random walk": _PUBLISHED_RANDOM}
    return [Panel("Food eaten per life", {name: at(m, None, arm) for name, m in _PEAK_AND_MEAN.items()}, marks)]


def comparison(arms: Mapping[str, Mapping[str, object]]) -> list[Panel]:
    """Return a panel of peak fitness and one of mean fitness, with a line for each of these arms' settings by label."""
    return [
        Panel(f"{name} food eaten per life", {label: at(metric, None, arm) for label, arm in arms.items()})
        for name, metric in _PEAK_AND_MEAN.items()
    ]


PAPER = Paper(
    title="Learning and evolution in backprop networks (Williams & Bounds 1993)",
    studies=["forage-learning", "forage-perceptron"],
    model="forage",
    needs={"network.hidden": 7, "learner.task": "none"},
    claims=[
        Claim(
            "Without learning, the best animat levels off near 8.8 food per life",
            [
                Check(f"fitness_best at {END}", _peak(END), Rule.SAME, _PUBLISHED_PEAK),
                Check(f"fitness_best at {END - 10} - at {END}", _peak(END - 10), Rule.SAME, _peak(END)),
            ],
        ),
        Claim(
            "Networks beat random actions within 5 generations",
            [Check("fitness_mean at 5 - random actions", at("fitness_mean", 5, NO_LEARNING), Rule.ABOVE, random_walk)],
        ),
        Claim(
            "Learning does not raise the best animat's fitness",
            _against_control("learning - none", LEARNING, "fitness_best", END, Rule.NOT_ABOVE),
        ),
        Claim(
            "Learning does not raise mean fitness",
            _against_control("learning - none", LEARNING, "fitness_mean", END, Rule.NOT_ABOVE),
        ),
        Claim(
            "The best perceptron ends level with the best multi-layer network",
            _against_control("perceptron - multi-layer", _PERCEPTRON, "fitness_best", END, Rule.SAME),
        ),
        Claim(
            "Perceptrons evolve faster than multi-layer networks",
            _against_control("perceptron - multi-layer", _PERCEPTRON, "fitness_mean", 10, Rule.ABOVE),
        ),
        Claim(
            "The best late animats turn one way only",
            [Check(f"one_way at {END}", at("one_way", END, NO_LEARNING), Rule.SAME, 1.0)],
        ),
        Claim(
            "As many runs come to turn left as right",
            [Check(f"share of runs that turn left at {END}", _turns_left, Rule.SAME, 0.5, share_interval)],
        ),
    ],
    charts=[
        Chart("forage-figure-3", "The paper's figure 3: evolution without learning.", _peak_and_mean(NO_LEARNING)),
        Chart("forage-figure-4", "The paper's figure 4: evolution with predictive learning.", _peak_and_mean(LEARNING)),
        Chart(
            "forage-figure-5",
            "The paper's figure 5: the peak (a) and the mean (b), with and without predictive learning.",
            comparison(
                {
                    "No learning": NO_LEARNING,
                    "Learning": LEARNING | {"learner.forget": False},
                    "Learning, forgotten after each life": LEARNING | {"learner.forget": True},
                }
            ),
        ),
        Chart(
            "forage-figure-6",
            "The paper's figure 6: the peak (a) and the mean (b), with and without a hidden layer.",
            comparison({"Seven hidden units": NO_LEARNING, "Perceptron": _PERCEPTRON}),
        ),
    ],
    assumptions=[
        "Units are logistic, and the nearest food is the nearest in Euclidean distance.",
        "Worlds come one after another. Starts and headings are drawn afresh for each animat and generation.",
        "With no food left both senses are 0, and moving and learning go on.",
        "The weights that mutate in a child are distinct.",
    ],
)

POLICY_CLAIMS = [
    Claim(
        "Random actions eat 0.63 food per life", [Check("food per life", at("random"), Rule.SAME, _PUBLISHED_RANDOM)]
    ),
    Claim(
        "The hand-coded forager, with a 40° arc, eats 9.74 food per life",
        [Check("food per life", at("hand_coded", None, {"arc": 40}), Rule.SAME, _PUBLISHED_HAND_CODED)],
    ),
]
