"""Hints to XLA. They change speed, never a model."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

Result = TypeVar("Result")


def branch(flag: Any, on: Callable[[], Result], off: Callable[[], Result]) -> Result:
    """`lax.cond`, but a flag that is known leaves the other branch untraced."""
    return jax.lax.cond(flag, on, off) if isinstance(flag, jax.Array) else on() if flag else off()


def cheap_branch(flag: Any, on: Callable[[], Result], off: Callable[[], Result]) -> Result:
    """`branch`, for sides that cost little. A GPU computes both, since a true branch there waits for the host."""
    if not isinstance(flag, jax.Array):
        return branch(flag, on, off)
    return jax.lax.platform_dependent(
        cpu=lambda: branch(flag, on, off), default=lambda: jax.tree.map(functools.partial(jnp.where, flag), on(), off())
    )


def computed_once(values: Result) -> Result:
    """On a CPU, stop XLA from fusing a copy of the work behind `values` into each of their users.

    A GPU is better off with the copies, since each kernel more is a launch more.
    """
    return jax.lax.platform_dependent(values, cpu=behind_barrier, default=lambda values: values)


def behind_barrier(values: Result) -> Result:
    """`computed_once`, for the CPU branch of a computation."""
    if jax.__version_info__ >= (0, 11):
        return jax.lax.optimization_barrier(values)
    # A random key, or a number of a rare type, cannot be taken as words, and goes without.
    return jax.tree.map(lambda a: _divided_by_one(a) if getattr(a.dtype, "kind", "key") in "biuf" else a, values)


@jax.custom_jvp
def _divided_by_one(array: jax.Array) -> jax.Array:
    """Older XLA drops barriers before it fuses, but never copies a division. LLVM then removes this one."""
    words = _as_words(array)
    return _from_words(words // jax.lax.optimization_barrier(jnp.ones((), words.dtype)), array)


_divided_by_one.defjvp(lambda primals, tangents: (_divided_by_one(*primals), tangents[0]))


def _as_words(array: jax.Array) -> jax.Array:
    """An array's bits, as unsigned numbers of its own width."""
    return array.astype(jnp.uint8) if array.dtype == bool else array.view(f"uint{8 * array.dtype.itemsize}")


def _from_words(words: jax.Array, like: jax.Array) -> jax.Array:
    return words != 0 if like.dtype == bool else words.view(like.dtype)


@jax.custom_batching.custom_vmap
def anywhere(flag: jax.Array) -> jax.Array:
    """`flag`, but under `vmap` whether it holds anywhere in the batch. A `cond` on that still runs only one branch."""
    return flag


anywhere.def_vmap(lambda size, batched, flags: (anywhere(flags.any()), False))


def computed_apart(function: Callable[..., Result], *args: Any) -> Result:
    """`computed_once(function(*args))`, and kept out of even a sole user, which before JAX 0.11 takes a call.

    `function` and its arguments must suit `as_one_cpu_kernel`.
    """
    if jax.__version_info__ >= (0, 11):
        return computed_once(function(*args))
    return jax.lax.platform_dependent(*args, cpu=functools.partial(as_one_cpu_kernel, function), default=function)


def as_one_cpu_kernel(function: Callable[..., Result], *args: Any) -> Result:
    """Call `function` as one native function, loops included. For the CPU branch of a computation only.

    Otherwise XLA dispatches each fused operation of a loop's body separately, which can take most of the time. From
    JAX 0.12 it makes such a call by itself, but only for some loops. `function` must not sort, scatter or close over
    traced arrays, and has no derivative.
    """
    try:
        from jax.experimental.xla_metadata import set_xla_metadata
    except ImportError:  # it is experimental, and only speed depends on it
        return function(*args)

    def in_one_call(function: Callable[..., Result], *args: Any) -> Result:
        return set_xla_metadata(jax.jit(function)(*args), xla_cpu_small_call="true", inlineable="false")

    if jax.__version_info__ >= (0, 12):
        return in_one_call(function, *args)
    leaves, structure = jax.tree.flatten(args)
    if any(leaf.dtype.itemsize > 4 for leaf in leaves):
        return function(*args)

    # Older XLA aborts the process if such a call has an operand that it optimised away, so there is only one.
    def on_one_buffer(buffer: jax.Array) -> Result:
        pieces = jnp.split(buffer, np.cumsum([leaf.size for leaf in leaves[:-1]]))
        restored = (
            _from_words(piece.astype(f"uint{8 * leaf.dtype.itemsize}"), leaf).reshape(leaf.shape)
            for piece, leaf in zip(pieces, leaves, strict=True)
        )
        return function(*jax.tree.unflatten(structure, restored))

    buffer = jnp.concatenate([_as_words(leaf).astype(jnp.uint32).ravel() for leaf in leaves])
    return in_one_call(on_one_buffer, buffer)
