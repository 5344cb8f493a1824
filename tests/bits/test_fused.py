"""Guessing as one kernel gives exactly what the portable form does."""

import tracemalloc

import jax
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.evolution.placement import with_kernel
from evojax_lab.lanes import mosaic, trial
from evojax_lab.lanes.mapping import without_fallback
from tests.reference import threads
from tests.support import SMALL_BITS, interpreted, keys, with_mosaic


def small(guesses):
    return SMALL_BITS.model({"mutation.rate": 0.5, "learner.guesses": guesses, "learner.cost": 0.1})


def first_lives(model, key):
    state = model.init(key)
    return model._live(key, state._replace(genomes=model.pack(state.genomes)))


@pytest.mark.lengthy
@pytest.mark.parametrize(("guesses", "is_traced"), [(0, True), (1, True), (7, True), (7, False)])
def test_replicates_in_one_kernel_guess_as_they_do_apart(guesses, is_traced, monkeypatch):
    monkeypatch.setattr(mosaic, "launch", threads.launch)
    monkeypatch.setattr(mosaic, "OLDEST_JAX", (0, 10))
    model = small(guesses).generic("gpu") if is_traced else small(guesses)
    lives = jax.jit(jax.vmap(first_lives, (None, 0)))
    with without_fallback():
        fused = lives(with_kernel(model, "auto", "threads"), keys(3))
    jax.tree.map(np.testing.assert_array_equal, fused, lives(with_kernel(model, "portable"), keys(3)))


@pytest.mark.lengthy
@interpreted
def test_the_kernel_passes_its_trial_and_a_wrong_one_fails(monkeypatch):
    model = small(4).generic("gpu")
    assert trial.failure(model.trial, jax.local_devices(backend="cpu")[0], "interpreted") is None
    monkeypatch.setattr(mosaic._InterpretedBlock, "gather", lambda block, table, rows: table[...][rows ^ 1])
    assert "of its trial lives agree" in trial.failure(model.trial, jax.local_devices(backend="cpu")[0], "interpreted")


@pytest.mark.lengthy
@with_mosaic
def test_a_thousand_of_the_papers_landscapes_lower_to_one_kernel_in_little_memory():
    model = with_kernel(lab.load("bits").model().generic("gpu"), "fused", "threads")
    tracemalloc.start()
    with without_fallback():
        traced = jax.jit(jax.vmap(first_lives, (None, 0))).trace(model, keys(1000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**28
    assert traced.lower(lowering_platforms=("cuda",)).as_text().count("custom_call @mosaic_gpu") == 1


@pytest.mark.parametrize("settings", [{"learner.kind": "hill_climbing"}, {"landscape.kind": "needle"}])
def test_other_learners_and_landscapes_are_refused_a_fused_kernel(settings):
    with pytest.raises(lab.InputError, match="only guessing on an NK landscape"):
        lab.load("bits", settings=settings).model(kernel="fused")
