"""A task as a whole fused model, without a GPU: lowered for CUDA, and under Pallas's interpreter."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import evojax_lab as lab
from evojax_lab.evolution.placement import with_kernel
from evojax_lab.lanes.mapping import without_fallback
from tests.support import interpreted, keys, with_mosaic

pytestmark = [with_mosaic, pytest.mark.usefixtures("lenient")]


class Rambler(eqx.Module):
    """It reads its replicate's terrain, takes a remainder of floats, draws at each step, and learns from a teacher."""

    stride: float = 3.0

    def genome(self, key):
        return jax.random.uniform(key, (2,))

    def environment(self, key):
        return jax.random.randint(key, (20, 20), 0, 8) / 8

    def teach(self, key, genome, teacher):
        return (genome + teacher) / 2

    def live(self, key, genes, terrain):
        def step(place, key):
            height = terrain[place[0].astype(int), place[1].astype(int)]
            return (place + self.stride * (genes + height) + jax.random.bernoulli(key)) % 20, height

        place, heights = lax.scan(step, jnp.zeros(2), jax.random.split(key, 12))
        return lab.Outcome(heights.mean(), learned=place / 20, measures={"x": place[0]})


STUDY = lab.load("task", settings={"task.kind": Rambler, "population": 9, "culture.teachers": 2})


def two_generations(form, model):
    """Of three replicates, each with its own terrain and its own floats."""

    def replicate(model, key):
        return lax.scan(lambda state, key: model.step(key, state), model.init(key), jax.random.split(key))[1]

    models = jax.tree.map(lambda rate: rate * np.float32([1, 0.9, 0.8]), with_kernel(model, "auto", form))
    with without_fallback():
        return jax.jit(jax.vmap(replicate)).trace(models, keys(3)), (models, keys(3))


@pytest.mark.parametrize("name", ["rambler", pytest.param("culture-games", marks=pytest.mark.slow)])
def test_a_batch_of_replicates_lowers_to_kernels(name):
    model = STUDY.model() if name == "rambler" else lab.load(name).model({"culture.teachers": 10})
    choice = model.choice("gpu")
    assert (choice.form, choice.joins_replicates) == ("threads", True)
    text = two_generations("threads", model)[0].lower(lowering_platforms=("cuda",)).as_text()
    assert text.count("custom_call @mosaic_gpu") == (1 if name == "rambler" else 3)  # teaching, and two sets of games
    assert "27x20x20" not in text  # which would be a terrain for each agent
    assert "20x20x27" not in text


@pytest.mark.lengthy
@interpreted
def test_the_interpreted_kernel_evolves_as_plain_vmap_does():
    fused, plain = (
        traced.lower().compile()(*arguments)
        for traced, arguments in (two_generations(form, STUDY.model()) for form in ("interpreted", "vmap"))
    )
    jax.tree.map(lambda ours, theirs: np.testing.assert_allclose(ours, theirs, rtol=1e-4), fused, plain)
    assert len(np.unique(plain["x_mean"])) == 6
