"""What lanes do not fully understand is left to JAX: as one step if possible, and else as the whole life."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from evojax_lab import lanes
from evojax_lab.lanes import builder, mapping, reading, rewrites
from evojax_lab.numerics import compiler_options
from tests.lanes.mapping import AGENTS, assert_as_plain_jax, in_a_loop, opaque_names

pytestmark = pytest.mark.usefixtures("lenient")
GENES = jnp.asarray(np.random.default_rng(0).normal(size=(AGENTS, 3)), jnp.float32)

LEFT_TO_JAX = {
    "sort": (jnp.sort, ["sort"]),
    "a function at an index": (lambda x: x.at[x.argmax()].apply(jnp.exp), ["scatter"]),
    "a product of booleans": (lambda x: (x[:, None] > x) @ (x > 0), ["dot_general"]),
    "a wider product": (
        lambda x: lax.dot(*[(99 * x).astype(jnp.int8)] * 2, preferred_element_type="int32"),
        ["dot_general"],
    ),
    "float16": (
        lambda x: (300 * x[:2] / x[:2]).astype("float16") @ jnp.array([300, -300], "float16"),
        ["convert_element_type", "dot_general"],
    ),
    "complex numbers": (lambda x: jnp.abs(lax.complex(x, x)), ["complex", "abs"]),
    "bits of another width": (lambda x: lax.bitcast_convert_type(x, jnp.uint8), ["bitcast_convert_type"]),
    "a draw by rejection": (lambda x: jax.random.gamma(jax.random.key(x.argmax()), 2.0), ["random_gamma"]),
    "a sum of nothing": (lambda x: jnp.tile(x, 0).sum() + x[0], ["reduce_sum"]),
    "a callback": (lambda x: jax.pure_callback(np.negative, x, x, vmap_method="expand_dims"), ["pure_callback"]),
}


@pytest.mark.lengthy
@pytest.mark.parametrize("form", ["tiles", "arrays"])
def test_an_unknown_step_costs_only_that_step(form):
    def life(x):
        return {name: step(jnp.tanh(x)) for name, (step, _) in LEFT_TO_JAX.items()}

    left = {name for _, names in LEFT_TO_JAX.values() for name in names}
    assert set(opaque_names(in_a_loop(life), form, GENES)) == left
    assert_as_plain_jax(in_a_loop(life), form, GENES, opaque=left)


def test_a_life_with_an_unknown_step_outside_its_loop_still_fuses(form):
    def life(x):
        return jnp.sort(lax.fori_loop(0, 3, lambda _, x: jnp.tanh(x) + 1, jnp.sort(x) * x))

    assert_as_plain_jax(life, form, GENES, opaque=["sort"])


@pytest.mark.parametrize("primitive", ["tanh", "scan", "jit", "reduce_sum", "reshape", "random_bits"])
def test_a_new_parameter_costs_speed_and_nothing_else(primitive, changed_parameters):
    def life(x):
        noise = jax.random.uniform(jax.random.key(x.argmax()), (3, 1)).reshape(3)
        return lax.fori_loop(0, 3, lambda _, x: jax.jit(jnp.tanh)(x + noise), x).sum()

    changed_parameters(primitive, added={"novelty": 1})
    assert primitive in opaque_names(life, "tiles", GENES)
    assert_as_plain_jax(life, "tiles", GENES, opaque=[primitive])


def broken(*_, **__):
    raise KeyError("a fault of ours")


@pytest.mark.parametrize(
    ("owner", "name"), [(reading.Reader, "call"), (mapping, "in_tiles"), (mapping, "trace_life"), (rewrites, "_terms")]
)
def test_any_exception_of_ours_means_a_fallback(monkeypatch, owner, name):
    def life(x):
        return jnp.tile(x, 5).sum() * x

    monkeypatch.setattr(owner, name, broken)
    np.testing.assert_allclose(lanes.mapped(life, "tiles")(GENES), jax.vmap(life)(GENES), atol=1e-5)


def test_a_choice_that_raises_is_vmap_with_the_reason():
    choice = lanes.choose(broken, "cpu", 100)
    assert (choice.form, choice.fallback_reason) == ("vmap", "reading it raised KeyError: 'a fault of ours'")


def test_a_life_too_long_to_write_out_takes_vmap_as_a_whole(monkeypatch):
    monkeypatch.setattr(builder, "_MOST_STEPS", 5)
    choice = lanes.choose(lambda: lanes.trace_life(in_a_loop(jax.nn.softmax), [GENES])[0], "cpu", 100)
    assert (choice.form, choice.fallback_reason) == ("vmap", "it takes more than 5 steps to write out")


def test_a_users_own_mistake_raises_as_in_plain_jax():
    with pytest.raises(TypeError, match="dot_general requires") as raised:
        lanes.mapped(lambda x: x @ x[:2], "tiles")(GENES)
    assert not isinstance(raised.value.__context__, TypeError)


def test_another_kind_of_key_and_side_effects_take_vmap():
    seen = []

    def life(x):
        jax.debug.callback(seen.append, x[0])
        return x

    lanes.mapped(life, "tiles")(GENES)
    jax.effects_barrier()
    assert len(seen) == AGENTS

    def drawing(x):
        return jax.random.uniform(jax.random.key(0, impl="rbg")) * x

    np.testing.assert_array_equal(lanes.mapped(drawing, "tiles")(GENES), jax.vmap(drawing)(GENES))


@pytest.mark.parametrize("form", ["vmap", "float32 vmap"])
def test_the_last_fallback_reads_no_jaxpr(form, monkeypatch):
    monkeypatch.setattr(mapping, "trace_life", lambda *_: pytest.fail("it was traced"))
    np.testing.assert_array_equal(lanes.mapped(jnp.negative, form)(GENES), -GENES)


@pytest.mark.parametrize("form", ["arrays", "float32 vmap"])
def test_products_on_an_accelerator_are_true_float32(form):
    matrix = jnp.ones((100, 100))
    lowered = jax.jit(lanes.mapped(lambda x: x @ matrix, form)).lower(matrix).as_text()
    assert "precision = [HIGHEST, HIGHEST]" in lowered


def test_an_option_that_xla_refuses_is_dropped():
    options = {"xla_no_such_option": 1, "xla_backend_optimization_level": 1}
    assert compiler_options.accepted(options) == {"xla_backend_optimization_level": 1}
