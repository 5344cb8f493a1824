"""Self-selection of stimuli (Parisi, Nolfi & Cecconi) against one-way turning (Williams & Bounds 1993)."""

from collections.abc import Callable

import xarray as xr

from evojax_lab.analysis.claims import Check, Claim, Rule
from evojax_lab.analysis.curves import Chart, Panel
from evojax_lab.analysis.samples import Sample, at, minus
from evojax_lab.papers.paper import Paper
from evojax_lab.papers.policies import turner
from evojax_lab.papers.williams import END

# Whoever is observed. It takes a stimulus metric's name, and samples that with angles toward the side that it turns to.
Subject = Callable[[str], Sample]
_TURNING_SIDE = [45, 90, 135]
_OTHER_SIDE = [225, 270, 315]
_ANGLE = "Angle of the food, toward the turning side"


def _toward_turning_side(results: xr.Dataset, if_right: xr.DataArray, if_left: xr.DataArray) -> xr.DataArray:
    """Return, for each run, `if_right` if its best animat turns mostly right, and otherwise `if_left` mirrored.

    Angles then count toward the turning side in every run. Otherwise opposite biases would cancel in the mean.
    """
    mirrored = if_left.copy(data=if_left.sel(angle=(360 - if_left["angle"].values) % 360).values)
    return if_right.where(at("left_turns", END)(results) <= at("right_turns", END)(results), mirrored)


def _evolved(metric: str) -> Sample:
    """Sample a stimulus metric of each run's last best animat. It is a `Subject`."""

    def sample(results: xr.Dataset) -> xr.DataArray:
        values = at(metric, END)(results)
        return _toward_turning_side(results, values, values)

    return sample


def _turner(metric: str) -> Sample:
    """Sample a stimulus metric of a hand-coded turner that turns as each run's best animat does. It is a `Subject`."""

    def sample(results: xr.Dataset) -> xr.DataArray:
        if_right, if_left = turner(metric)(results).drop_vars("turn").transpose("turn", ...)
        return _toward_turning_side(results, if_right, if_left)

    return sample


def _met(subject: Subject, angles: list[int]) -> Sample:
    """Sample the share of moves on which the food is at one of these angles."""
    return lambda results: subject("angles_met")(results).sel(angle=angles).sum("angle")


def _side_bias(subject: Subject) -> Sample:
    """Sample how much more often the food is on the turning side than on the other."""
    return minus(_met(subject, _TURNING_SIDE), _met(subject, _OTHER_SIDE))


def _appropriate(subject: Subject, suffix: str = "", angles: list[int] | slice = slice(None)) -> Sample:
    """Sample the share of actions that are appropriate, over the moves with the food at these angles.

    The suffix "_replaced" selects the lives in which the subject is placed at random after each move.
    """

    def sample(results: xr.Dataset) -> xr.DataArray:
        met, answered = (subject(name + suffix)(results).sel(angle=angles) for name in ("angles_met", "appropriate"))
        return (met * answered).sum("angle") / met.sum("angle").where(met.sum("angle") > 0)

    return sample


def _loss(subject: Subject) -> Sample:
    """Sample how far the share of appropriate actions falls when the subject is placed at random."""
    return minus(_appropriate(subject), _appropriate(subject, "_replaced"))


def _meets_one_side(subject: Subject, who: str) -> Check:
    return Check(f"{who}: food met, turning side - other", _side_bias(subject), Rule.ABOVE, 0.0)


def _loses_when_placed(subject: Subject, who: str) -> Check:
    return Check(f"{who}: appropriate, moving itself - placed", _loss(subject), Rule.ABOVE, 0.0)


def _by_angle(y_label: str, metric: str) -> Panel:
    lines = {
        f"{who}{how}": subject(metric + suffix)
        for who, subject in (("Best animat", _evolved), ("One-way turner", _turner))
        for how, suffix in (("", ""), (", placed at random", "_replaced"))
    }
    return Panel(y_label, lines, x="angle", x_label=_ANGLE)


PAPER = Paper(
    title="Self-selection of stimuli, or one-way turning? (Williams & Bounds 1993)",
    studies=["forage-self-selection"],
    model="forage",
    needs={},
    claims=[
        Claim("Food is met more often on the side that an animat turns to", [_meets_one_side(_evolved, "best animat")]),
        Claim(
            "Actions are more often appropriate with food on that side",
            [
                Check(
                    "best animat: appropriate, turning side - other",
                    _appropriate(_evolved, angles=_TURNING_SIDE),
                    Rule.ABOVE,
                    _appropriate(_evolved, angles=_OTHER_SIDE),
                )
            ],
        ),
        Claim(
            "Actions are less often appropriate if an animat is placed at random",
            [_loses_when_placed(_evolved, "best animat")],
        ),
        Claim(
            "Animats select their stimuli, beyond what one-way turning does",
            [
                Check("side bias: best animat - turner", _side_bias(_evolved), Rule.ABOVE, _side_bias(_turner)),
                Check("loss from placement: best animat - turner", _loss(_evolved), Rule.ABOVE, _loss(_turner)),
            ],
        ),
        Claim(
            "One-way turning in a converged population explains those observations",
            [
                Check(f"one_way at {END}", at("one_way", END), Rule.SAME, 1.0),
                Check(
                    f"weight_diversity at {END} - at 0",
                    at("weight_diversity", END),
                    Rule.BELOW,
                    at("weight_diversity", 0),
                ),
                _meets_one_side(_turner, "turner"),
                _loses_when_placed(_turner, "turner"),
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
        "By its rule the turner always answers food on its turning side appropriately, so that is not checked.",
        "Random placement draws a new cell and heading. Eaten food stays eaten, and the last action is still fed back.",
        "The papers give no test between the explanations; the checks are this project's.",
    ],
)
