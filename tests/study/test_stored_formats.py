"""Folders that released versions wrote. They are never regenerated: a change that breaks them needs a migration."""

import shutil

import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.store.status import status
from tests.support import ROOT, SMALL_BITS, SMALL_FORAGE, assert_same_results


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(ROOT / "tests/data/format-1", tmp_path / "stored")


@pytest.mark.parametrize(
    ("name", "genes", "cell"), [("bits", (21, 10), {"mutation.rate": 0.5}), ("forage", (7, 67), {"learner.rate": 0.1})]
)
def test_format_1_opens_whole(stored, name, genes, cell):
    results = lab.open_results(stored / name)
    assert results.fitness_mean.shape == (2, 2, 4)
    assert all(np.isfinite(values).all() for values in results.data_vars.values())
    assert lab.final_population(stored / name, cell, 1).shape == genes
    assert (status(stored / name)["results.nc"], status(stored / name)["damaged pieces"]) == ("complete", "none")


def test_format_1_extends_to_todays_results(stored, bits_results):
    """This also fails if the bits model changes without a new version."""
    assert_same_results(lab.run(SMALL_BITS, out=stored / "bits", quiet=True), bits_results)


def test_the_forage_model_has_not_changed_without_a_new_version(stored, forage_results):
    then, now = lab.open_results(stored / "forage"), forage_results.isel(replicate=slice(2), generation=slice(4))
    assert SMALL_FORAGE.model_type.version == 2  # in which only the turns of an animat that never turns differ
    then = then.assign({name: then[name].where(then.one_way > 0) for name in ("one_way", "left")})
    for name in then.data_vars:
        np.testing.assert_allclose(now[name], then[name], atol=1e-4)
