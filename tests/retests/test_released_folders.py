"""Folders that released versions wrote give back their studies and their champions."""

import numpy as np
import pytest

import evojax_lab as lab
from tests.study.format_2_studies import STUDIES
from tests.study.test_format_2 import TRACES_ALIKE
from tests.support import ROOT, slow_except

DATA = ROOT / "tests/data"
FOLDERS = [f"format-1/{name}" for name in ("bits", "forage", "own", "proportional")]
FOLDERS += [f"format-2/{name}" for name in STUDIES if name != "model"]


@pytest.mark.lengthy
@pytest.mark.parametrize("name", slow_except({name: name for name in FOLDERS}, "format-1/bits", "format-2/forage"))
def test_their_champions_have_the_fitness_that_was_recorded(name, lenient):
    accept_code = name == "format-1/own" or not TRACES_ALIKE
    tested = lab.retest(DATA / name, environments=2, agents="champion", accept_code=accept_code, quiet=True)
    results = lab.open_results(DATA / name)
    if "fitness_best" in results:
        np.testing.assert_allclose(tested.fitness_in_run[..., 0], results.fitness_best[..., -1], rtol=1e-4, atol=1e-5)
    assert (tested.fitness_in_run[..., 0] >= results.fitness_mean[..., -1] - 1e-5).all()
    cell = {axis: values[-1] for axis, values in lab.load(DATA / name).grid.axes.items()}
    assert lab.champion(DATA / name, cell, 1, accept_code=accept_code) is not None


@pytest.mark.parametrize("name", STUDIES)
def test_they_give_back_their_studies(name, lenient):
    assert lab.load(DATA / "format-2" / name).resolved() == STUDIES[name].resolved()


def test_format_1_cannot_vouch_for_a_users_code():
    with pytest.raises(lab.InputError, match="format 1 kept nothing to compare"):
        lab.retest(DATA / "format-1/own")
