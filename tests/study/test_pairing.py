"""Paired cells draw each costly landscape once between them, which changes no result."""

import types

import jax
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.bits import Bits
from evojax_lab.sweep import pairing, pools
from tests.support import assert_same_results

STUDY = lab.load(
    "bits",
    settings={"population": 12, "landscape.n": 16},
    sweep={"landscape.k": [2, 5], "learner.guesses": [0, 3], "mutation.rate": [0.1, 0.5]},
    replicates=5,
    generations=4,
)


@pytest.fixture(scope="module")
def unshared():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Bits, "costly_environment", lambda model: None)
        return lab.run(STUDY, quiet=True, chunk=2)


@pytest.fixture
def drawn(monkeypatch):
    """The k and the replicate of each landscape that is drawn. There is one worker, as on a GPU."""
    drawn, of_rows, capacity = [], pairing.EnvironmentCache.of_rows, pools.local_capacity()

    def noting(cache, paired, programs, batch):
        def compiled(name, drawing):
            replicates = drawing.replicates[: drawing.live].tolist()
            drawn.extend((int(drawing.integers.landscape.k), replicate) for replicate in replicates)
            return programs.compiled(name, drawing)

        return of_rows(cache, paired, types.SimpleNamespace(compiled=compiled), batch)

    monkeypatch.setattr(pairing.EnvironmentCache, "of_rows", noting)
    monkeypatch.setattr(pools, "local_capacity", lambda: capacity._replace(workers=1))
    return drawn


@pytest.mark.lengthy
@pytest.mark.parametrize(
    "chunk", [2, pytest.param(7, marks=pytest.mark.slow), pytest.param(None, marks=pytest.mark.slow)]
)
def test_each_landscape_is_drawn_once(chunk, drawn, unshared):
    assert_same_results(lab.run(STUDY, quiet=True, chunk=chunk), unshared)
    assert sorted(drawn) == [(k, replicate) for k in (2, 5) for replicate in range(5)]


def test_an_extension_shares_them_too(drawn, unshared, tmp_path):
    lab.run(STUDY, generations=2, replicates=3, out=tmp_path, quiet=True, chunk=2)
    drawn.clear()
    assert_same_results(lab.run(STUDY, out=tmp_path, quiet=True, chunk=2), unshared)
    assert sorted(drawn) == [(k, replicate) for k in (2, 5) for replicate in range(5)]


def test_shards_and_several_workers_give_the_same(unshared, tmp_path):
    *_, results = (lab.run(STUDY, out=tmp_path, shard=(number, 2), quiet=True, chunk=2) for number in range(2))
    assert_same_results(results, unshared)


def test_a_chunk_may_hold_a_replicate_twice_and_out_of_order(unshared):
    results = lab.run(STUDY, replicates=3, quiet=True, chunk=4)
    assert_same_results(results, unshared.isel(replicate=slice(3)))
    assert len(np.unique(results.fitness_mean.isel(generation=0, replicate=0))) > 2


def test_fewer_are_drawn_at_a_time_when_the_device_runs_out(drawn, unshared, monkeypatch, capsys):
    of_rows = pairing.EnvironmentCache.of_rows

    def small_device(cache, paired, programs, batch):
        if paired.rows > 2:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate")
        return of_rows(cache, paired, programs, batch)

    monkeypatch.setattr(pairing.EnvironmentCache, "of_rows", small_device)
    assert_same_results(lab.run(STUDY, quiet=True, chunk=4), unshared)
    assert "going on in chunks of 1" not in capsys.readouterr().err
