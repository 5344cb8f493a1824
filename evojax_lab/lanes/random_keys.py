"""JAX's typed Threefry keys on lanes, where a key is a last axis of two words. The draws are JAX's own."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jaxtyping import Array

from evojax_lab.lanes.program import NotOnLanesError
from evojax_lab.numerics.draws import threefry_pair

# The primitives that only move keys about, besides the rearrangements.
MOVING_KEYS = ("dynamic_slice", "select_n", "split", "stack", "unstack")
_MOST_SPLIT_APART = 3  # keys of a split that each get a step of their own, so that an unused one is not computed

# THREEFRY(first, second, count, word) is elementwise. It encrypts the count with a key's two words, and gives word
# 0 or 1 of the result, or for `BOTH_WORDS` their exclusive or. As one step, not a hundred, it is quick to read.
THREEFRY = core.Primitive("lanes_threefry")
THREEFRY.def_abstract_eval(lambda first, second, count, word: jax.core.ShapedArray(first.shape, np.uint32))
BOTH_WORDS = 2


def cipher_words(first: Array, second: Array, count: Array) -> tuple[Array, Array, Array]:
    """Return what `THREEFRY` gives for each of the three values of `word`."""
    x, y = threefry_pair((first, second), 0, count)
    return x, y, x ^ y


def wordwise(*arrays: Array, primitive: Any, keys: Sequence[bool], params: Sequence[tuple[str, Any]]) -> list[Array]:
    """Apply a primitive that only moves keys about to arrays of their words. `keys` says which inputs are keys."""
    axes = [-1 if is_key else None for is_key in keys]
    return jax.tree.leaves(jax.vmap(lambda *words: primitive.bind(*words, **dict(params)), axes, -1)(*arrays))


def check_partitionable() -> None:
    """Raise `NotOnLanesError` if JAX is set to split keys and draw bits in its older way."""
    if not jax.config.jax_threefry_partitionable:
        raise NotOnLanesError("it draws random numbers while jax_threefry_partitionable is off")


def fold_in(keys: Array, data: Array) -> Array:
    shape = (*jnp.broadcast_shapes(keys.shape[:-1], data.shape), 2)
    operands = keys[..., :1], keys[..., 1:], data.astype(jnp.uint32)[..., None], jnp.arange(2, dtype=jnp.uint32)
    return THREEFRY.bind(*(jnp.broadcast_to(operand, shape) for operand in operands))


def _counts(keys: Array, shape: Sequence[int]) -> tuple[Array, Array]:
    """Return the keys with new axes for the shape, and a different count for each element of it."""
    counts = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape((1,) * (keys.ndim - 1) + tuple(shape))
    return keys.reshape(*keys.shape[:-1], *(1 for _ in shape), 2), counts


def _split(keys: Array, *, shape: Sequence[int]) -> Array:
    if keys.ndim == 1 and len(shape) == 1 and shape[0] <= _MOST_SPLIT_APART:
        return lax.concatenate([fold_in(keys, jnp.uint32(count))[None] for count in range(shape[0])], 0)
    return fold_in(*_counts(keys, shape))


def _bits(keys: Array, *, bit_width: int, shape: Sequence[int]) -> Array:
    if bit_width > 32:
        raise NotOnLanesError("it draws 64-bit random numbers")
    keys, counts = _counts(keys, shape)
    operands = jnp.broadcast_arrays(keys[..., 0], keys[..., 1], counts, np.uint32(BOTH_WORDS))
    return THREEFRY.bind(*operands).astype(f"uint{bit_width}")


def _seed(seeds: Array, *, impl: Any) -> Array:
    """Make keys from seeds. `impl` is Threefry, since lanes hold no other kind of key."""
    if seeds.dtype.itemsize != 4:
        raise NotOnLanesError(f"it makes a key from a seed of {seeds.dtype}")
    return jnp.stack([jnp.zeros(seeds.shape, jnp.uint32), seeds.astype(jnp.uint32)], axis=-1)


KEY_REWRITES: dict[str, Callable[..., Array]] = {
    "random_bits": _bits,
    "random_fold_in": fold_in,
    "random_seed": _seed,
    "random_split": _split,
}
