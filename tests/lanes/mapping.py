"""What the tests of lanes share: the forms that rewrite a life, and their comparison with plain JAX."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from evojax_lab.lanes.mapping import mapped, without_fallback
from evojax_lab.lanes.traced_life import trace_life

AGENTS = 19


def program_of(function, form, *agents):
    return trace_life(function, agents)[0].program(form)


def opaque_names(function, form, *agents):
    return [step.name for step in program_of(function, form, *agents).opaque_steps()]


def one_by_one(function):
    """The reference: each agent by itself, so that not even `vmap` is trusted."""
    return lambda *agents: lax.map(lambda agent: function(*agent), agents)


def assert_as_plain_jax(function, form, *agents, shared=(), opaque=(), tolerance=2e-6):
    """`function` takes `shared`, which is traced, and then one agent. Only `opaque` primitives may be left to JAX."""

    def in_form(shared, *agents):
        assert set(opaque_names(lambda *agent: function(*shared, *agent), form, *agents)) <= set(opaque)
        return mapped(lambda *agent: function(*shared, *agent), form)(*agents)

    with without_fallback():
        actual = jax.jit(in_form)(shared, *agents)
    reference = jax.jit(lambda shared, *agents: one_by_one(lambda *agent: function(*shared, *agent))(*agents))
    with jax.default_matmul_precision("highest"):  # a GPU's default is TF32
        expected = reference(shared, *agents)
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for (path, ours), theirs in zip(jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), path
        if jnp.issubdtype(ours.dtype, jnp.inexact):
            np.testing.assert_allclose(*np.complex128([ours, theirs]), 10 * tolerance, tolerance, err_msg=str(path))
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=str(path))


def in_a_loop(function):
    """Only loops become kernels."""

    def twice(array):
        return jnp.stack([array, array])

    return lambda *agent: lax.scan(lambda _, rows: (None, function(*rows)), None, jax.tree.map(twice, agent))[1]
