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


def test_a_format_1_forage_folder_replays_and_extends(stored, forage_results):
    best = lab.open_results(stored / "forage").fitness_best[1, 1, -1]
    life = lab.replay(stored / "forage", {"learner.rate": 0.1}, 1)
    assert life.eaten.isel(move=-1).sum("food").mean() == pytest.approx(float(best))
    extended = lab.run(SMALL_FORAGE, out=stored / "forage", quiet=True)
    assert extended.attrs["format_version"] == 3
    for name in forage_results.data_vars:
        np.testing.assert_allclose(extended[name], forage_results[name], atol=1e-4)
    assert len(list(stored.glob("forage/pieces/*"))) == 2


def test_format_1_keeps_its_work_and_is_not_touched_by_a_refusal(stored, work):
    before = (stored / "bits/study.json").read_bytes()
    with pytest.raises(lab.InputError, match=r"landscape\.k: stored 3, now 2"):
        lab.run(SMALL_BITS, settings={"landscape.k": 2}, out=stored / "bits")
    assert (stored / "bits/study.json").read_bytes() == before
    lab.run(SMALL_BITS, replicates=2, generations=4, out=stored / "bits", quiet=True)
    assert not work


def test_format_1_with_a_users_code_needs_accepting_and_with_changed_numbers_another_folder(stored):
    mine = lab.load(
        SMALL_BITS,
        settings={"landscape.kind": "tests.own_parts:ones"},
        sweep={"mutation.rate": np.linspace(0, 0.3, 4)[1:3]},
    )
    assert lab.open_results(stored / "own").fitness_mean.shape == (2, 2, 4)
    with pytest.raises(lab.InputError, match=r"cannot tell whether tests\.own_parts:ones has changed"):
        lab.run(mine, out=stored / "own")
    results = lab.run(mine, out=stored / "own", accept_code=True, quiet=True)
    assert results.attrs["accepted_code"] == "tests.own_parts:ones"
    assert_same_results(results, lab.run(mine, quiet=True))
    assert lab.open_results(stored / "proportional").fitness_mean.shape == (2, 2, 4)
    with pytest.raises(lab.InputError, match="proportional selection lost small shares"):
        lab.run(SMALL_BITS, settings={"selection.kind": "proportional"}, out=stored / "proportional")


def test_format_1_with_a_cost_of_guessing_is_not_extended(stored):
    manifest = stored / "bits" / "study.json"
    manifest.write_text(manifest.read_text().replace('"learner.cost": 0.0', '"learner.cost": 0.1'))
    with pytest.raises(lab.InputError, match="rounding of the cost of learning"):
        lab.run(SMALL_BITS, settings={"learner.cost": 0.1}, out=stored / "bits")
