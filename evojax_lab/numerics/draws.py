"""Bulk random draws that are the same on every device.

The words are those of `jax.random.bits`: Threefry-2x32 with 20 rounds (Salmon et al. 2011). JAX runs
the rounds as a loop on the CPU; written out, they fuse with whatever uses the words.
"""

import math
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float32, Int32, PRNGKeyArray, UInt32

from evojax_lab.numerics.hints import computed_once

Words: TypeAlias = Array | np.uint32  # in a GPU kernel, a constant is a NumPy scalar
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = 0x1BD11BDA


def threefry(
    secret: tuple[UInt32[Array, "..."], UInt32[Array, "..."]],
    row: int | UInt32[Array, "..."],
    column: UInt32[Array, "..."],
) -> UInt32[Array, "..."]:
    """The words at these places of a table of 2^32 by 2^32 random words, which two secret words pick."""
    return jnp.bitwise_xor(*threefry_pair(secret, row, column))


def threefry_pair(secret: tuple[Words, Words], row: int | Array, column: Words) -> tuple[Array, Array]:
    """Both words of the cipher."""
    return _encrypted(*secret, *jnp.broadcast_arrays(secret[0] + row, secret[1] + column))


@jax.jit  # so that it is traced once for each shape
def _encrypted(first: Array, second: Array, x: Array, y: Array) -> tuple[Array, Array]:
    schedule = first, second, first ^ second ^ _KEY_PARITY
    for group in range(1, 6):
        for rotation in _ROTATIONS[(group - 1) % 2]:
            x = lax.add(x, y)
            turned = lax.shift_left(y, np.uint32(rotation)), lax.shift_right_logical(y, np.uint32(32 - rotation))
            y = lax.bitwise_xor(x, lax.bitwise_or(*turned))
        # Added in turn, since XLA would compile a kernel for each sum of two scalars that it moves out of a loop.
        x, y = x + schedule[group % 3], y + schedule[(group + 1) % 3] + group
    return x, y


def substream(key: PRNGKeyArray, number: int | UInt32[Array, "..."], row: int | UInt32[Array, ""] = 0) -> jax.Array:
    """`jax.random.fold_in`, for one number or an array of them, as one operation in place of a loop.

    Each further `row` is another family of keys, independent of the first.
    """
    first, second = jax.random.key_data(key)[:2]
    return as_key(computed_once(jnp.stack(threefry_pair((first, second), row, jnp.uint32(number)), axis=-1)))


def substreams(key: PRNGKeyArray, count: int) -> jax.Array:
    """`count` independent keys. Unlike `jax.random.split`, no JAX option changes them."""
    return substream(key, jnp.arange(count, dtype=jnp.uint32))


def as_key(words: jax.Array) -> jax.Array:
    """Two words as a key, whatever JAX's default generator is."""
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def words(key: PRNGKeyArray, shape: tuple[int, ...], row: int | UInt32[Array, ""] = 0) -> UInt32[Array, "..."]:
    """Uniform 32-bit words. Each `row` of a key is an independent stream."""
    return words_at(key, jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape), row)


def stored_words(key: PRNGKeyArray, shape: tuple[int, ...], row: int | UInt32[Array, ""] = 0) -> UInt32[Array, "..."]:
    """`words`, drawn in whole vectors before a use that a CPU could not vectorise with them."""
    return computed_once(words(key, (math.prod(shape),), row)).reshape(shape)


def words_at(key: PRNGKeyArray, places: UInt32[Array, "..."], row: int | UInt32[Array, ""] = 0) -> UInt32[Array, "..."]:
    """The words at these places of a stream."""
    first, second = jax.random.key_data(key)[:2]
    return threefry((first, second), row, places)


def below(word: UInt32[Array, "*shape"], bound: int | Int32[Array, "..."]) -> Int32[Array, "*shape"]:
    """Whole numbers from 0 to `bound` - 1, each with a chance within 2^-32 of 1 / `bound`."""
    return lax.rem(word, jnp.asarray(bound, jnp.uint32)).astype(jnp.int32)


def scaled(word: UInt32[Array, "*shape"], bound: UInt32[Array, ""]) -> UInt32[Array, "*shape"]:
    """`word` x `bound` / 2^32, rounded down. Unlike `below`, it spreads its unevenness, so it suits large bounds."""
    word_high, word_low, bound_high, bound_low = word >> 16, word & 0xFFFF, bound >> 16, bound & 0xFFFF
    first = word_high * bound_low + (word_low * bound_low >> 16)
    second = word_low * bound_high + (first & 0xFFFF)
    return word_high * bound_high + (first >> 16) + (second >> 16)


def unit(word: UInt32[Array, "*shape"]) -> Float32[Array, "*shape"]:
    """Uniform between 0 and 1, free of rounding."""
    return (word >> 8 | 1).astype(jnp.float32) * 2.0**-24


def happens(word: UInt32[Array, "*shape"], chance: ArrayLike) -> Bool[Array, "*shape"]:
    """True with this chance, which is rounded down to a multiple of 2^-31."""
    return (word >> 1) < (jnp.asarray(chance, jnp.float32) * 2.0**31).astype(jnp.uint32)


def signed_unit(word: UInt32[Array, "*shape"]) -> Float32[Array, "*shape"]:
    """Uniform between -1 and 1, symmetric about 0 and free of rounding."""
    return (((word >> 7).astype(jnp.int32) | 1) - 2**24).astype(jnp.float32) * 2.0**-24


def is_key(leaf: Any) -> bool:
    """Whether a leaf of a pytree is a typed random key, or the shape of one."""
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
