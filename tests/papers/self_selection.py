"""Known answers for the three observations and two explanations in Williams & Bounds's last results.

Half of the runs turn right and half left, so a bias shows only if left-turners are mirrored. The turner's
metrics are invented too, under names that begin with `turner_`.
"""

import xarray as xr

from tests.papers.invented import Answers, by, ends_at, runs

STUDY = "forage-self-selection"
TURNS_RIGHT = runs(2, of=4)


def around(turning_side, other_side, ahead, behind):
    """By the angle clockwise from the heading, for one that turns right and for one that turns left."""

    def sectors(right, left):
        return xr.DataArray([ahead, *[right] * 3, behind, *[left] * 3], {"angle": range(0, 360, 45)})

    return by("turn", {"right": sectors(turning_side, other_side), "left": sectors(other_side, turning_side)})


def stimuli(bias=0.0, skill=0.0, loss=0.0):
    """How much more food is met on the turning side, how much better it is answered, and what placing costs."""
    return {
        "angles_met": around(0.125 + bias / 6, 0.125 - bias / 6, 0.125, 0.125),
        "appropriate": around(0.5 + skill / 2, 0.5 - skill / 2, 0.5, 0.5),
        "angles_met_replaced": around(0.125, 0.125, 0.125, 0.125),
        "appropriate_replaced": around(*[0.5 - loss] * 4),
    }


def animat(metrics, one_way=1.0, diversity=0.1):
    own = {
        name: xr.where(TURNS_RIGHT, values.sel(turn="right", drop=True), values.sel(turn="left", drop=True))
        for name, values in metrics.items()
    }
    turns = {"right_turns": 10 + 900 * TURNS_RIGHT, "left_turns": 910 - 900 * TURNS_RIGHT}
    return own | turns | {"one_way": ends_at(one_way), "weight_diversity": ends_at(diversity, start=0.58)}


def turner(metrics):
    return {f"turner_{name}": values for name, values in metrics.items()}


def observed(effect, **also_holds):
    """The other two observations go the opposite way, so that neither can stand in for this one."""

    def of(size):
        return animat(stimuli(**dict.fromkeys(["bias", "skill", "loss"], -size / 4) | {effect: size}))

    return Answers(
        STUDY, holds={"it is so": of(0.25), **also_holds}, fails={"no difference": of(0), "the opposite": of(-0.25)}
    )


# Food ahead is always answered well, and no other. Placing changes only how often it is ahead.
AHEAD = dict.fromkeys(["appropriate", "appropriate_replaced"], around(0, 0, 1, 0))
KEEPS_FOOD_AHEAD = stimuli() | AHEAD | {"angles_met": around(0.0625, 0.0625, 0.5625, 0.0625)}
ALL_THREE, WEAKLY = stimuli(0.375, 0.25, 0.25), stimuli(0.1875, 0.25, 0.125)

ANSWERS = {
    # A late animat met food much more often on one side. Williams & Bounds take it to be the side it turns to.
    "Food is met more often on the side that an animat turns to": observed("bias"),
    # The same animat more often chose an appropriate action when the food was on that side.
    "Actions are more often appropriate with food on that side": observed("skill"),
    # Animats put at a random place after each move made more inappropriate choices.
    "Actions are less often appropriate if an animat is placed at random": observed(
        "loss", only_the_angles_differ=animat(KEEPS_FOOD_AHEAD)
    ),
    # Parisi, Nolfi & Cecconi: the animat contrives to meet the stimuli that it answers well.
    "Animats select their stimuli, beyond what one-way turning does": Answers(
        STUDY,
        holds={"more than a turner": animat(ALL_THREE) | turner(WEAKLY)},
        fails={
            "as a turner does": animat(ALL_THREE) | turner(ALL_THREE),
            "less than a turner": animat(WEAKLY) | turner(ALL_THREE),
            "no greater bias": animat(stimuli(0.1875, 0.25, 0.25)) | turner(WEAKLY),
            "no greater loss": animat(stimuli(0.375, 0.25, 0.0625)) | turner(WEAKLY),
        },
    ),
    # Williams & Bounds: a population loses diversity and converges on one-way turning, which accounts for it all.
    "One-way turning in a converged population explains those observations": Answers(
        STUDY,
        holds={"it does": animat(ALL_THREE) | turner(WEAKLY)},
        fails={
            "animats turn both ways": animat(ALL_THREE, one_way=0.9) | turner(ALL_THREE),
            "diversity is kept": animat(ALL_THREE, diversity=0.58) | turner(ALL_THREE),
            "diversity grows": animat(ALL_THREE, diversity=0.9) | turner(ALL_THREE),
            "a turner meets food on both sides alike": animat(ALL_THREE) | turner(stimuli(0, 0.25, 0.25)),
            "a turner loses nothing when placed": animat(ALL_THREE) | turner(stimuli(0.375, 0, 0)),
        },
    ),
}
