"""The fused kernel without a GPU: under Pallas's interpreter, and lowered for CUDA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.evolution import placement
from evojax_lab.evolution.placement import with_kernel
from evojax_lab.lanes import mosaic, trial
from evojax_lab.lanes.mapping import without_fallback
from evojax_lab.lanes.program import Loop
from tests import own_models, own_parts
from tests.lanes.mapping import assert_as_plain_jax, program_of
from tests.support import SMALL_FORAGE, interpreted, keys, slow_except, with_mosaic

pytestmark = with_mosaic
SMALL = {"network.hidden": 2, "world.food": 3, "world.side": 4}
ANIMATS = {
    "learning": {},
    "perceptron": {"learner.task": "none", "network.hidden": 0},
    "multi-layer": {"learner.task": "none"},
    "xor": {"learner.task": "xor"},
    "equinox": {"network.kind": own_parts.mlp},
    "adam": SMALL | {"learner.kind": "optax:adam", "learner.rate": 0.01},
    "rmsprop": {"learner.kind": "optax:rmsprop", "learner.rate": 0.01},
    "forgetting": SMALL | {"learner.forget": True, "world.edges": "torus", "world.tie": "first"},
    "activations": SMALL
    | {"network.bias": False, "network.feedback": "activations", "world.edges": "walls", "world.tie": "smallest_angle"},
}


def evaluate(model, key):
    return model.evaluate(key, *model.init(key)[:2])


@pytest.mark.lengthy
@interpreted
@pytest.mark.parametrize("settings", slow_except(ANIMATS, "learning", "adam"))
def test_the_kernel_matches_the_portable_path(settings, lenient, monkeypatch):
    monkeypatch.setattr(trial, "_SPARED", 0.01)
    with without_fallback():
        assert trial.verdict(SMALL_FORAGE.model({"learner.rate": 0.3} | settings).trial, "interpreted") is None


@interpreted
@pytest.mark.slow
def test_under_vmap_replicates_with_their_own_worlds_and_rates_share_blocks():
    def lives(form):
        models = [with_kernel(SMALL_FORAGE.model(SMALL | {"learner.rate": r}), "auto", form) for r in (0, 0.2, 0.6)]
        return jax.jit(jax.vmap(evaluate))(jax.tree.map(lambda *rates: jnp.stack(rates), *models), keys(3))

    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), lives("interpreted"), lives("tiles"))


@pytest.mark.parametrize("settings", slow_except(ANIMATS, "xor", "equinox", "forgetting"))
def test_a_batch_of_lifetimes_lowers_to_one_cuda_kernel(settings, lenient):
    batched = jax.jit(jax.vmap(evaluate, (None, 0)))
    traced = batched.trace(
        with_kernel(SMALL_FORAGE.model({"learner.rate": 0.3} | settings), "fused", "threads"), keys(3)
    )
    assert traced.lower(lowering_platforms=("cuda",)).as_text().count("custom_call @mosaic_gpu") == 1


def test_settings_without_a_fused_kernel_are_refused_one():
    with pytest.raises(lab.InputError, match=r"state is 6\d\d numbers, and a kernel holds 600"):
        SMALL_FORAGE.model({"learner.rate": 0.1, "network.hidden": 70}, kernel="fused")
    with pytest.raises(lab.InputError, match="this model has no fused kernel"):
        lab.load(own_models.Drift).model(kernel="fused")


def test_a_trial_is_remembered_by_its_life_and_not_by_the_population(monkeypatch):
    monkeypatch.setattr(trial, "failure", lambda lives, device, identity: identity)

    def identity_of(settings):
        return placement._failure_of_trial(SMALL_FORAGE.model(SMALL | settings)._structure, object())

    assert identity_of({}) == identity_of({"population": 9}) != identity_of({"world.tie": "first"})


def lowered_for_cuda(settings, replicates):
    model = with_kernel(SMALL_FORAGE.model(SMALL | settings), "fused", "threads")
    traced = jax.jit(jax.vmap(lambda *replicate: evaluate(*replicate), (None, 0))).trace(model, keys(replicates))
    return traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.lengthy
def test_a_programs_text_does_not_depend_on_the_kernels_that_were_lowered_before_it():
    """Otherwise it would miss the compilation cache."""
    texts = []
    for _ in range(2):
        jax.clear_caches()
        texts.append(lowered_for_cuda({}, 3))
    assert "mosaic_gpu" in texts[0]
    assert texts[0] == texts[1]


@interpreted
@pytest.mark.parametrize("blocks", [1, 4, 1000])
@pytest.mark.parametrize("reverse", [False, True])
def test_independent_iterations_give_the_same_however_they_are_shared_out(blocks, reverse, monkeypatch):
    monkeypatch.setattr(mosaic, "_BLOCKS_TO_FILL_A_GPU", blocks)

    def life(x):
        return jax.lax.scan(lambda _, step: (x * step, x + step), x, jnp.arange(2.0, 7.0), reverse=reverse)

    [loop] = (step for step in program_of(life, "threads", jnp.ones(130)).steps if isinstance(step, Loop))
    assert loop.has_independent_iterations
    assert_as_plain_jax(life, "interpreted", jnp.arange(130.0))
