"""Hints to XLA. They change speed, never a model."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata

Result = TypeVar("Result")


def computed_once(values: Result) -> Result:
    """On a CPU, stop XLA from fusing a copy of the work behind `values` into each of their users.

    A GPU is better off with the copies, since each kernel more is a launch more.
    """
    return jax.lax.platform_dependent(values, cpu=_behind_barrier, default=lambda values: values)


def _behind_barrier(values: Result) -> Result:
    if jax.__version_info__ >= (0, 11):
        return jax.lax.optimization_barrier(values)

    # Older XLA drops barriers before it fuses, but never copies a division. LLVM then removes this one.
    def divided_by_one(array: jax.Array) -> jax.Array:
        bits = jax.lax.bitcast_convert_type(array, jnp.uint32)
        return jax.lax.bitcast_convert_type(bits // jax.lax.optimization_barrier(jnp.uint32(1)), array.dtype)

    return jax.tree.map(divided_by_one, values)


def computed_apart(function: Callable[..., Result], *args: Any) -> Result:
    """`computed_once(function(*args))`, and kept out of even a sole user, which before JAX 0.11 takes a call.

    `function` and its arguments must suit `as_one_cpu_kernel`.
    """
    if jax.__version_info__ >= (0, 11):
        return computed_once(function(*args))
    return jax.lax.platform_dependent(*args, cpu=functools.partial(as_one_cpu_kernel, function), default=function)


def as_one_cpu_kernel(function: Callable[..., Result], *args: Any) -> Result:
    """Call `function` as one native function, loops included. For the CPU branch of a computation only.

    Before JAX 0.12, which does this by itself, XLA dispatches each fused operation of a loop body
    separately, and that takes half the time of a move. `function` must not sort, scatter or close
    over arrays, and its arguments must be 32 bits wide.
    """
    if jax.__version_info__ >= (0, 12):
        return function(*args)
    leaves, structure = jax.tree.flatten(args)
    leaves = [jnp.asarray(leaf) for leaf in leaves]

    # XLA aborts the process if such a call has an operand that it optimised away, so there is only one.
    def on_one_buffer(buffer: jax.Array) -> Result:
        pieces = jnp.split(buffer, np.cumsum([leaf.size for leaf in leaves[:-1]]))
        return function(
            *jax.tree.unflatten(
                structure,
                (
                    jax.lax.bitcast_convert_type(piece, leaf.dtype).reshape(leaf.shape)
                    for piece, leaf in zip(pieces, leaves, strict=True)
                ),
            )
        )

    buffer = jnp.concatenate([jax.lax.bitcast_convert_type(leaf, jnp.uint32).ravel() for leaf in leaves])
    return set_xla_metadata(jax.jit(on_one_buffer)(buffer), xla_cpu_small_call="true", inlineable="false")
