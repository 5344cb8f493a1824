"""The fused kernel without a card: under Pallas's interpreter, and lowered for CUDA."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.forage import Forage, fused, fused_check
from evojax_lab.sweep import kernels, pools, schedule
from tests.support import SMALL_FORAGE, keys, slow_except

pytestmark = pytest.mark.skipif(jax.__version_info__ < (0, 11), reason="older JAX has the portable kernel only")
interpreted = pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="the interpreter needs JAX 0.12")
ANIMATS = {
    "perceptron": {"learner.task": "none", "network.hidden": 0},
    "multi-layer": {"learner.task": "none"},
    "learning": {},
}
SMALL = {"network.hidden": 2, "world.food": 3, "world.side": 4}
OTHERS = {
    "forgetting": SMALL | {"learner.forget": True, "world.edges": "torus", "world.tie": "first"},
    "activations": SMALL
    | {"network.bias": False, "network.feedback": "activations", "world.edges": "walls", "world.tie": "smallest_angle"},
}


@interpreted
@pytest.mark.parametrize("settings", slow_except(ANIMATS | OTHERS, *ANIMATS))
def test_the_kernel_matches_the_portable_path(settings):
    assert fused_check.agreement(SMALL_FORAGE.model(settings).lifetime, interpret=True) > 0.99


@interpreted
@pytest.mark.slow
def test_under_vmap_replicates_with_their_own_worlds_and_rates_share_blocks():
    def evaluate(kernel):
        models = [
            dataclasses.replace(SMALL_FORAGE.model(SMALL | {"learner.rate": r}), kernel=kernel) for r in (0, 0.2, 0.6)
        ]
        stacked = jax.tree.map(lambda *rates: jnp.stack(rates), *models)
        return jax.jit(jax.vmap(lambda model, key: model.evaluate(key, *model.init(key)[:2])))(stacked, keys(3))

    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), evaluate("interpreted"), evaluate("portable")
    )


@pytest.mark.parametrize("settings", slow_except(ANIMATS | OTHERS, *ANIMATS))
def test_a_batch_of_lifetimes_lowers_to_one_cuda_kernel(settings):
    model = dataclasses.replace(SMALL_FORAGE.model(settings), kernel="fused")
    batched = jax.jit(jax.vmap(lambda key: model.evaluate(key, *model.init(key)[:2])))
    assert batched.trace(keys(3)).lower(lowering_platforms=("cuda",)).as_text().count("custom_call @mosaic_gpu") == 1


@interpreted
def test_the_quick_check_catches_a_wrong_kernel_and_a_wrong_device(monkeypatch):
    lifetime = SMALL_FORAGE.model(SMALL).lifetime
    assert jax.default_backend() != "cpu" or "needs an NVIDIA card" in fused_check.fault(lifetime)
    monkeypatch.setattr(fused, "through_logistic", lambda step, output: step * output)
    assert "agree with the portable kernel" in fused_check.fault(lifetime, interpret=True)


@pytest.fixture
def card(monkeypatch):
    """A pretended card, on which the check finds `card.fault`. Runs compute on the portable kernel."""

    def capacity(pool):
        return pool._capacity._replace(platform="gpu")

    def with_kernel(model, kernel):
        capacity.used.add(kernels.with_kernel(model, kernel).kernel)
        return model

    capacity.fault, capacity.used = None, set()
    monkeypatch.setattr(pools.LocalPool, "capacity", capacity)
    monkeypatch.setattr(Forage, "fused_fault", lambda model: capacity.fault)
    monkeypatch.setattr(schedule, "with_kernel", with_kernel)
    return capacity


@pytest.mark.parametrize(
    ("asked", "fault", "chosen"),
    [("auto", None, "fused"), ("auto", "it is wrong", "portable"), ("portable", None, "portable")],
)
def test_a_run_chooses_its_kernel_once(card, tmp_path, asked, fault, chosen):
    card.fault = fault
    lab.run(SMALL_FORAGE, replicates=1, kernel=asked, out=tmp_path, chunk=1, quiet=True)
    card.fault = None
    lab.run(SMALL_FORAGE, replicates=2, out=tmp_path, chunk=1, quiet=True)
    assert card.used == {chosen}
    with pytest.raises(lab.InputError, match=f"began with the {chosen} kernel"):
        lab.run(SMALL_FORAGE, kernel="portable" if chosen == "fused" else "fused", out=tmp_path)
    if chosen == "fused":
        card.fault = "there is no card"
        with pytest.raises(lab.InputError, match="began with the fused kernel, but there is no card"):
            lab.run(SMALL_FORAGE, out=tmp_path)


def test_forcing_the_fused_kernel_on_settings_without_one_is_refused(card):
    with pytest.raises(lab.InputError, match="not every cell's settings have one"):
        lab.run(SMALL_FORAGE, sweep={"learner.task": ["predict", "xor"]}, kernel="fused")
