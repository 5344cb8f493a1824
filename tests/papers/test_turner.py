"""The one-way turner that self-selection is set against, and the mirroring of those that turn left."""

import json

import numpy as np
import pytest
import xarray as xr

import evojax_lab as lab
from evojax_lab.papers import self_selection
from evojax_lab.papers.policies import turner
from tests.papers.invented import by, invented, runs

ANGLES = range(0, 360, 45)


def of_the_turner(metric):
    study = lab.load("forage-self-selection", settings={"world.tie": "first", "world.count": 2})
    return turner(metric)(xr.Dataset({metric: 0}, {"replicate": [0, 1]}, {"study": json.dumps(study.resolved())}))


@pytest.mark.lengthy
@pytest.mark.parametrize(("turn", "own_side", "other_side"), [("right", 135, 225), ("left", 225, 135)])
def test_the_turner_is_labelled_with_the_way_that_it_turns(turn, own_side, other_side):
    appropriate = of_the_turner("appropriate").sel(turn=turn)
    assert (appropriate.sel(angle=own_side) == 1).all()
    assert (appropriate.sel(angle=other_side) < 0.9).all()


def test_the_turner_keeps_food_ahead_unless_it_is_placed_at_random():
    moving, placed = (of_the_turner(metric) for metric in ("angles_met", "angles_met_replaced"))
    assert (moving.sel(angle=0) > 2 * moving.sel(angle=180)).all()
    np.testing.assert_allclose(placed.sel(angle=0), placed.sel(angle=180), atol=0.04)


def test_left_turners_are_mirrored_and_meet_the_turner_that_turns_as_they_do(monkeypatch):
    turns_right, angles = runs(1, of=2), by("angle", {angle: angle for angle in ANGLES})
    turners = by("turn", {"right": 1000 + angles, "left": 2000 + angles})
    monkeypatch.setattr(self_selection, "turner", lambda metric: lambda results: turners)
    results = invented("forage-self-selection", angles_met=angles, right_turns=turns_right, left_turns=1 - turns_right)

    lines = self_selection.PAPER.charts[0].panels[0].lines
    animat, beside = (
        lines[name](results).isel({"world.tie": 0}).transpose("replicate", "angle")
        for name in ("Best animat", "One-way turner")
    )
    as_met, mirrored = np.array(ANGLES), np.array([0, 315, 270, 225, 180, 135, 90, 45])
    np.testing.assert_array_equal(animat, [as_met, mirrored])
    np.testing.assert_array_equal(beside, [1000 + as_met, 2000 + mirrored])
