"""Runs that start where another ended."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.store import bundles
from evojax_lab.sweep import start_sources
from tests.support import SMALL_BITS, SMALL_FORAGE, assert_same_results


class Walk:
    def init(self, key):
        return jnp.float32(0)

    def step(self, key, place):
        stride = jax.random.normal(key, (), jnp.float32)
        return place + stride, {"stride": stride}


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def walk(out=None, **changes):
    return lab.run(Walk, out=out, quiet=True, **{"replicates": 3, "generations": 4} | changes)


def test_no_stage_repeats_a_draw_of_another_whether_it_starts_from_a_folder_or_from_arrays():
    stages = [walk("0"), walk("1", start_from="0"), walk("2", start_from="1")]
    stages += [walk("3", start_from=lab.final_state("2")), walk("4", start_from=lab.final_state("3"))]
    stages += [walk("5", start_from="4")]
    assert len(np.unique([stage.stride for stage in stages])) == 6 * 3 * 4
    assert [stage.attrs["stage"] for stage in stages[:3]] == [0, 1, 2]
    for stage in stages:
        key = lab.step_key(0, 2, 3, stage.attrs["stage"])
        assert stage.stride[2, 3] == pytest.approx(Walk().step(key, 0)[1]["stride"])


def test_a_later_stage_keeps_the_landscape():
    first = lab.run(SMALL_BITS, settings={"learner.guesses": 0}, out="first", quiet=True)
    second = lab.run(SMALL_BITS, settings={"learner.guesses": 0}, start_from="first", quiet=True)
    np.testing.assert_array_equal(second.fitness_mean[..., 0], first.fitness_mean[..., -1])


@pytest.mark.slow
def test_a_later_stage_replays():
    lab.run(SMALL_FORAGE, out="first", quiet=True)
    best = lab.run(SMALL_FORAGE, start_from="first", out="second", quiet=True).fitness_best[0, :3, -1]
    eaten = [lab.replay("second", replicate=number).eaten.isel(move=-1).sum("food").mean() for number in range(3)]
    np.testing.assert_allclose(eaten, best, rtol=1e-6)


def test_a_copy_stands_in_only_for_the_run_that_it_is_of(tmp_path):
    walk("first")
    walk("second", start_from="first")
    (tmp_path / "first").rename("gone")
    with pytest.raises(lab.InputError, match="another: there is no run there"):
        walk("second", start_from="another")
    extended = walk("second", start_from=tmp_path / "first", generations=6)
    assert_same_results(extended, walk(start_from="gone", generations=6))


def test_a_damaged_copy_is_made_again_or_without_its_source_is_named(tmp_path):
    walk("first")
    walk("second", start_from="first", replicates=1)
    copy = min(tmp_path.glob("second/starts/**/*.npz"))  # there is one for each core that the first run had
    copy.write_bytes(b"damage")
    assert_same_results(walk("second", start_from="first", replicates=2), walk(start_from="first", replicates=2))
    (tmp_path / "first").rename("gone")
    copy.write_bytes(b"damage")
    with pytest.raises(lab.InputError, match=f"{copy.name} is damaged"):
        walk("second", start_from="first")


def test_starts_are_the_same_in_reads_of_any_size_and_a_change_in_any_read_is_refused(monkeypatch):
    places = np.arange(5, dtype=np.float32)
    whole = walk(start_from=places, replicates=5)
    monkeypatch.setattr(start_sources, "_READ_BYTES", 10)
    walk("out", start_from=places)
    assert_same_results(walk("out", start_from=places, replicates=5), whole)
    assert [lab.final_state("out", replicate=n)["state"] for n in range(5)] == pytest.approx(
        places + whole.stride.values[:, :-1].sum(axis=1), abs=1e-5
    )
    with pytest.raises(lab.InputError, match="was started from other genomes"):
        walk("out", start_from=np.minimum(places, 3), replicates=5)


def test_many_cells_read_their_sources_bundle_once_and_share_their_copies_files(tmp_path, monkeypatch):
    many = lab.load(SMALL_BITS, sweep={"mutation.rate": np.arange(1, 41) / 40}, replicates=2, generations=2)
    lab.run(many, out="first", chunk=80, quiet=True)
    opened, read = [], bundles.read_piece
    monkeypatch.setattr(bundles, "read_piece", lambda path: opened.append(path.parts[0]) or read(path))
    lab.run(many, start_from="first", out="second", generations=1, quiet=True)
    assert (opened.count("first"), len(list(tmp_path.glob("second/starts/**/*.npz")))) == (1, 1)
    cell = {"mutation.rate": 0.7}
    np.testing.assert_array_equal(lab.final_population("second", cell, 1), lab.final_population("first", cell, 1))
