"""Hints that steer how XLA fuses, branches and dispatches. They change speed, and never what a model computes."""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, PyTree

Result = TypeVar("Result")


def branch(flag: ArrayLike, on: Callable[[], Result], off: Callable[[], Result]) -> Result:
    """Return `on()` if `flag` holds, and otherwise `off()`.

    For a JAX array this is `lax.cond`. For a Python or NumPy boolean, only the branch that is taken is traced. So the
    same code serves a setting whether or not a run traces it.
    """
    if isinstance(flag, jax.Array):
        return jax.lax.cond(flag, on, off)
    return on() if flag else off()


def cheap_branch(flag: ArrayLike, on: Callable[[], Result], off: Callable[[], Result]) -> Result:
    """Return what `branch` does, for two sides that cost little.

    A GPU computes both and selects, since a true branch there waits for the host.
    """
    if not isinstance(flag, jax.Array):
        return branch(flag, on, off)
    return jax.lax.platform_dependent(
        cpu=lambda: branch(flag, on, off), default=lambda: jax.tree.map(functools.partial(jnp.where, flag), on(), off())
    )


def computed_once(values: Result) -> Result:
    """Return a pytree of arrays unchanged, but on a CPU stop XLA from fusing a copy of their work into each user.

    A GPU is better off with the copies, since each further kernel is a further launch.
    """
    return jax.lax.platform_dependent(values, cpu=behind_barrier, default=lambda values: values)


def behind_barrier(values: Result) -> Result:
    """Return a pytree of arrays unchanged, behind a barrier that XLA does not fuse across on any device.

    This is `computed_once` for code that is already within one platform's branch of `lax.platform_dependent`.
    """
    if jax.__version_info__ >= (0, 11):
        return jax.lax.optimization_barrier(values)
    # A random key, or a number of a rare type, cannot be taken as words, and goes without.
    return jax.tree.map(lambda a: _divided_by_one(a) if getattr(a.dtype, "kind", "key") in "biuf" else a, values)


@jax.custom_jvp
def _divided_by_one(array: jax.Array) -> jax.Array:
    """Return the array unchanged, after dividing its bits by a 1 that XLA cannot see.

    Before JAX 0.11, XLA drops barriers before it fuses, but never copies a division. LLVM then removes this one.
    """
    words = _as_words(array)
    return _from_words(words // jax.lax.optimization_barrier(jnp.ones((), words.dtype)), array)


_divided_by_one.defjvp(lambda primals, tangents: (_divided_by_one(*primals), tangents[0]))


def _as_words(array: jax.Array) -> jax.Array:
    """Return an array's bits, as unsigned numbers of its own width."""
    return array.astype(jnp.uint8) if array.dtype == bool else array.view(f"uint{8 * array.dtype.itemsize}")


def _from_words(words: jax.Array, like: jax.Array) -> jax.Array:
    return words != 0 if like.dtype == bool else words.view(like.dtype)


@jax.custom_batching.custom_vmap
def anywhere(flag: jax.Array) -> jax.Array:
    """Return a scalar flag unchanged, or under `vmap` whether it holds anywhere in the batch.

    The result is not batched, so a `lax.cond` on it still runs only one branch. The true branch must therefore be right
    for the members of the batch whose own flag is false, too.
    """
    return flag


anywhere.def_vmap(lambda size, batched, flags: (anywhere(flags.any()), False))


def computed_apart(function: Callable[..., Result], *args: PyTree) -> Result:
    """Return `computed_once(function(*args))`, with the work kept out of even a sole user.

    Before JAX 0.11 that takes a call, so `function` and its arguments must suit `as_one_cpu_kernel`.
    """
    if jax.__version_info__ >= (0, 11):
        return computed_once(function(*args))
    return jax.lax.platform_dependent(*args, cpu=functools.partial(as_one_cpu_kernel, function), default=function)


def as_one_cpu_kernel(function: Callable[..., Result], *args: PyTree) -> Result:
    """Call `function` as one native function, loops included. For the CPU branch of a computation only.

    Otherwise XLA dispatches each fused operation of a loop's body separately, which can take most of the time. From
    JAX 0.12 it makes such a call by itself, but only for some loops. `function` must not sort, scatter or close over
    traced arrays, and has no derivative.
    """
    try:
        from jax.experimental.xla_metadata import set_xla_metadata
    except ImportError:  # it is experimental, and only speed depends on it
        return function(*args)

    def in_one_call(function: Callable[..., Result], *args: PyTree) -> Result:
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
