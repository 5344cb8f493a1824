"""Self-selection of stimuli (Parisi, Nolfi & Cecconi) against one-way turning (Williams & Bounds 1993)."""

from collections.abc import Callable

import xarray as xr

from evojax_lab.analysis.claims import Check, Claim, Rule
from evojax_lab.analysis.curves import Chart, Panel
from evojax_lab.analysis.samples import Sample, at, minus
from evojax_lab.papers.paper import Paper
from evojax_lab.papers.policies import turner
from evojax_lab.papers.williams import END

Subject = Callable[[str], Sample]  # gives a stimulus metric, with angles toward the side that it turns to
_TURNING_SIDE, _OTHER_SIDE = [45, 90, 135], [225, 270, 315]
_ANGLE = "Angle of the food, toward the turning side"


def _toward_turning_side(results: xr.Dataset, if_right: xr.DataArray, if_left: xr.DataArray) -> xr.DataArray:
    """By the way that each run's best animat turns. Left-turners are mirrored, or opposite biases would cancel."""
    mirrored = if_left.copy(data=if_left.sel(angle=(360 - if_left["angle"].values) % 360).values)
    return if_right.where(at("left_turns", END)(results) <= at("right_turns", END)(results), mirrored)


def _evolved(metric: str) -> Sample:
    return lambda results: _toward_turning_side(results, *[at(metric, END)(results)] * 2)


def _turner(metric: str) -> Sample:
    return lambda results: _toward_turning_side(
        results, *turner(metric)(results).drop_vars("turn").transpose("turn", ...)
    )


def _met(subject: Subject, angles: list[int], suffix: str = "") -> Sample:
    return lambda results: subject(f"angles_met{suffix}")(results).sel(angle=angles).sum("angle")


def _side_bias(subject: Subject, suffix: str = "") -> Sample:
    return minus(_met(subject, _TURNING_SIDE, suffix), _met(subject, _OTHER_SIDE, suffix))


def _appropriate(subject: Subject, suffix: str = "", angles: list[int] | slice = slice(None)) -> Sample:
    """The share of actions that are appropriate, over the moves with the food at these angles."""

    def sample(results: xr.Dataset) -> xr.DataArray:
        met, answered = (subject(name + suffix)(results).sel(angle=angles) for name in ("angles_met", "appropriate"))
        return (met * answered).sum("angle") / met.sum("angle").where(met.sum("angle") > 0)

    return sample


def _loss(subject: Subject) -> Sample:
    return minus(_appropriate(subject), _appropriate(subject, "_replaced"))


def _observations(subject: Subject, who: str) -> list[Check]:
    by_side = [_appropriate(subject, "_replaced", angles) for angles in (_TURNING_SIDE, _OTHER_SIDE)]
    return [
        Check(f"{who}: food met, turning side - other", _side_bias(subject), Rule.ABOVE, 0.0),
        Check(f"{who}: appropriate when placed, turning side - other", by_side[0], Rule.ABOVE, by_side[1]),
        Check(f"{who}: appropriate, moving itself - placed", _loss(subject), Rule.ABOVE, 0.0),
    ]


def _by_angle(y_label: str, metric: str) -> Panel:
    lines = {
        f"{who}{how}": subject(metric + suffix)
        for who, subject in (("Best animat", _evolved), ("One-way turner", _turner))
        for how, suffix in (("", ""), (", placed at random", "_replaced"))
    }
    return Panel(y_label, lines, x="angle", x_label=_ANGLE)


_SIDE, _SKILL, _PLACEMENT = _observations(_evolved, "best animat")

PAPER = Paper(
    title="Self-selection of stimuli, or one-way turning? (Williams & Bounds 1993)",
    studies=["forage-self-selection"],
    model="forage",
    needs={},
    claims=[
        Claim("Observed: food is met more often on one side", [_SIDE]),
        Claim("Observed: actions are more appropriate on that side", [_SKILL]),
        Claim("Observed: random placement makes actions less appropriate", [_PLACEMENT]),
        Claim(
            "Explanation 1: animats select their stimuli, beyond what one-way turning does",
            [
                Check("side bias: best animat - turner", _side_bias(_evolved), Rule.ABOVE, _side_bias(_turner)),
                Check("loss from placement: best animat - turner", _loss(_evolved), Rule.ABOVE, _loss(_turner)),
            ],
        ),
        Claim(
            "Explanation 2: one-way turning, from a converged population, gives all three",
            [
                Check(f"one_way at {END}", at("one_way", END), Rule.SAME, 1.0),
                Check(
                    f"weight_diversity at {END} - at 0",
                    at("weight_diversity", END),
                    Rule.BELOW,
                    at("weight_diversity", 0),
                ),
                *_observations(_turner, "turner"),
            ],
        ),
    ],
    charts=[
        Chart(
            "self-selection-angles",
            "Angles met and appropriate actions, for the final best animat and a hand-coded one-way turner.",
            [
                _by_angle("Share of moves", "angles_met"),
                _by_angle("Share of actions that are appropriate", "appropriate"),
            ],
        ),
        Chart(
            "self-selection-convergence",
            "The best animat's turn bias, and the population's weight diversity.",
            [
                Panel("Share of turns that go the commoner way", {"one_way": at("one_way")}),
                Panel("Standard deviation of a gene", {"weight_diversity": at("weight_diversity")}),
            ],
        ),
    ],
    assumptions=[
        "Angles fall in eight sectors, and moves with no food left are not counted. Left-turners are mirrored.",
        "The turner advances when that brings the food nearer, and otherwise turns as that run's best animat does.",
        "Random placement draws a new cell and heading. Eaten food stays eaten, and the last action is still fed back.",
        "The papers give no test between the explanations; the checks are this project's.",
    ],
)
