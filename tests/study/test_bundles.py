"""Many tiny cells share files, and stay as safe as those that have their own."""

import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.store import bundles
from evojax_lab.store.assembly import assemble
from evojax_lab.store.folder import Folder
from tests.support import SMALL_BITS, assert_same_results

MANY = lab.load(SMALL_BITS, sweep={"mutation.rate": np.arange(1, 201) / 200}, replicates=2, generations=4)


@pytest.fixture(scope="module")
def unbundled():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bundles, "_FEWEST_PIECES", 10**6)
        return lab.run(MANY, replicates=3, generations=6, quiet=True)


def piece_store_of(out):
    return Folder(out).piece_store(Folder(out).manifest())


def shortened(results):
    return results.isel(replicate=slice(2), generation=slice(4))


@pytest.mark.lengthy
def test_bundles_are_extended_and_then_deleted(tmp_path, unbundled, work):
    assert_same_results(lab.run(MANY, out=tmp_path, chunk=100, quiet=True), shortened(unbundled))
    first = set(tmp_path.rglob("*.npz"))
    assert len(first) == 4
    work.clear()
    assert_same_results(lab.run(MANY, out=tmp_path, generations=6, quiet=True), unbundled.isel(replicate=slice(2)))
    assert sum(work) == 200 * 2 * 3  # the last generation is lived again
    assert not first & set(tmp_path.rglob("*.npz"))
    assert_same_results(lab.run(MANY, out=tmp_path, replicates=3, generations=6, quiet=True), unbundled)


def test_shards_finish_one_folder(tmp_path, unbundled):
    assert lab.run(MANY, out=tmp_path, shard=(0, 2), quiet=True) is None
    assert lab.open_results(tmp_path, partial=True).attrs["complete"] == 0.5
    assert_same_results(lab.run(MANY, out=tmp_path, shard=(1, 2), quiet=True), shortened(unbundled))


def test_only_a_damaged_bundle_is_computed_again(tmp_path, unbundled, work):
    lab.run(MANY, out=tmp_path, chunk=100, quiet=True).close()
    genomes = lab.final_population(tmp_path, {"mutation.rate": 0.5}, 1)
    victim = next(tmp_path.rglob("*.npz"))
    victim.write_bytes(victim.read_bytes()[:5000])
    assert [file.path for file, _ in piece_store_of(tmp_path).damaged()] == [victim]
    work.clear()
    assert_same_results(lab.run(MANY, out=tmp_path, quiet=True), shortened(unbundled))
    assert sum(work) == 100 * 4
    assert not victim.exists()
    np.testing.assert_array_equal(lab.final_population(tmp_path, {"mutation.rate": 0.5}, 1), genomes)


def test_a_finishing_run_leaves_the_bundles_of_an_extension(tmp_path):
    lab.run(MANY, sweep={"mutation.rate": MANY.sweep["mutation.rate"][:100]}, out=tmp_path, quiet=True).close()
    earlier = piece_store_of(tmp_path)
    lab.run(MANY, out=tmp_path, quiet=True).close()
    files = set(tmp_path.rglob("*.npz"))
    earlier.prune()
    assert set(tmp_path.rglob("*.npz")) == files


@pytest.mark.lengthy
def test_adding_replicates_and_generations_at_once_still_makes_bundles(tmp_path, unbundled):
    lab.run(MANY, out=tmp_path, quiet=True).close()
    assert_same_results(lab.run(MANY, out=tmp_path, replicates=3, generations=6, chunk=400, quiet=True), unbundled)
    assert len(list(tmp_path.rglob("*.npz"))) == 2


@pytest.mark.lengthy
def test_results_are_gathered_bundle_by_bundle_however_few_fit_in_memory(tmp_path, monkeypatch):
    for shard in range(2):
        lab.run(MANY, out=tmp_path, shard=(shard, 2), chunk=200, quiet=True)
    opened, read = [], bundles.read_piece
    monkeypatch.setattr(bundles, "_OPEN_BYTES", 0)
    monkeypatch.setattr(bundles, "read_piece", lambda path: opened.append(path) or read(path))
    assemble(Folder(tmp_path).manifest(), piece_store_of(tmp_path), tmp_path / "again.nc")
    assert len(opened) == 2 * 2  # once to list each, and once to read it
