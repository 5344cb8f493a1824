"""The fused kernel without a card: under Pallas's interpreter, and lowered for CUDA."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.evolution.placement import with_kernel
from evojax_lab.kernels.digest import digest
from evojax_lab.kernels.lanes import trial
from evojax_lab.kernels.lanes.mapping import without_fallback
from tests import own_parts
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
        lab.load("nk-diversity").model(kernel="fused")


def test_a_real_kernel_has_a_digest_of_its_own_by_which_its_trial_is_remembered():
    def digest_of(settings):
        return digest(functools.partial(SMALL_FORAGE.model(SMALL | settings).trial, "threads"))

    assert digest_of({}) == digest_of({"population": 9}) != digest_of({"world.tie": "first"})
