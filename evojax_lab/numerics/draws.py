"""Bulk random draws that are the same on every device.

The words are those of `jax.random.bits`: Threefry-2x32 with 20 rounds (Salmon et al. 2011). JAX runs
the rounds as a loop on the CPU; written out, they fuse with whatever uses the words.
"""

import math
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float32, Int32, PRNGKeyArray, UInt32

from evojax_lab.numerics.hints import computed_once

Words: TypeAlias = Array | np.uint32  # in a GPU kernel, a constant is a NumPy scalar
# Threefry's constants. The rounds come in five groups of four, and a key is injected after each group.
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = 0x1BD11BDA


def threefry(
    secret: tuple[UInt32[Array, "..."], UInt32[Array, "..."]],
    row: int | UInt32[Array, "..."],
    column: UInt32[Array, "..."],
) -> UInt32[Array, "..."]:
    """Return the random words at these places of a table of 2^32 by 2^32, which the two `secret` words pick.

    `row` and `column` broadcast. A word depends on nothing but its place, so it is the same in any batch and order.
    """
    return jnp.bitwise_xor(*threefry_pair(secret, row, column))


def threefry_pair(secret: tuple[Words, Words], row: int | Array, column: Words) -> tuple[Array, Array]:
    """Encrypt the counter `(row, column)` with the key `secret`, and return both words of the result."""
    return _encrypted(*secret, *jnp.broadcast_arrays(secret[0] + row, secret[1] + column))


@jax.jit  # so that it is traced once for each shape
def _encrypted(first: Array, second: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """Run Threefry's 20 rounds on `(x, y)`, to which the key `(first, second)` has been added already."""
    schedule = first, second, first ^ second ^ _KEY_PARITY
    for group in range(1, 6):
        for rotation in _ROTATIONS[(group - 1) % 2]:
            x = lax.add(x, y)
            shifted = lax.shift_left(y, np.uint32(rotation)), lax.shift_right_logical(y, np.uint32(32 - rotation))
            y = lax.bitwise_xor(x, lax.bitwise_or(*shifted))
        # Added one after the other, or XLA would hoist each sum of two scalars out of a loop, as a kernel of its own.
        x, y = x + schedule[group % 3], y + schedule[(group + 1) % 3] + group
    return x, y


def substream(key: PRNGKeyArray, number: int | UInt32[Array, "..."], row: int | UInt32[Array, ""] = 0) -> jax.Array:
    """Derive a key for one number, or for each of an array of them. This is `jax.random.fold_in` without its loop.

    Each further `row` is another family of keys, independent of the first.
    """
    first, second = jax.random.key_data(key)[:2]
    return as_key(computed_once(jnp.stack(threefry_pair((first, second), row, jnp.uint32(number)), axis=-1)))


def substreams(key: PRNGKeyArray, count: int) -> jax.Array:
    """Derive `count` independent keys from one. Unlike with `jax.random.split`, no JAX option changes them."""
    return substream(key, jnp.arange(count, dtype=jnp.uint32))


def as_key(words: jax.Array) -> jax.Array:
    """Wrap the two words on the last axis as a Threefry key, whatever JAX's default generator is."""
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def words(key: PRNGKeyArray, shape: tuple[int, ...], row: int | UInt32[Array, ""] = 0) -> UInt32[Array, "..."]:
    """Draw uniform 32-bit words of this shape. Each `row` of a key is an independent stream."""
    return words_at(key, jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape), row)


def stored_words(key: PRNGKeyArray, shape: tuple[int, ...], row: int | UInt32[Array, ""] = 0) -> UInt32[Array, "..."]:
    """Draw the same numbers as `words`, and on a CPU write them to memory before they are used.

    The draw is then vectorised even if its user cannot be, as a gather or an integer division cannot.
    """
    return computed_once(words(key, (math.prod(shape),), row)).reshape(shape)


def words_at(key: PRNGKeyArray, places: UInt32[Array, "..."], row: int | UInt32[Array, ""] = 0) -> UInt32[Array, "..."]:
    """Return the words at these places of the stream that `words` draws from its start."""
    first, second = jax.random.key_data(key)[:2]
    return threefry((first, second), row, places)


def below(word: UInt32[Array, "*shape"], bound: int | Int32[Array, "..."]) -> Int32[Array, "*shape"]:
    """Map random words to whole numbers from 0 to `bound` - 1, each with a chance within 2^-32 of 1 / `bound`."""
    return lax.rem(word, jnp.asarray(bound, jnp.uint32)).astype(jnp.int32)


def scaled(word: UInt32[Array, "*shape"], bound: UInt32[Array, ""]) -> UInt32[Array, "*shape"]:
    """Map random words to whole numbers below `bound`, as `word` x `bound` / 2^32 rounded down.

    `below` gives its excess chance to the lowest numbers. This spreads it over the range, so it suits large bounds. The
    64-bit product is built from halves of 16 bits, since JAX has no uint64 by default.
    """
    word_high, word_low = word >> 16, word & 0xFFFF
    bound_high, bound_low = bound >> 16, bound & 0xFFFF
    first = word_high * bound_low + (word_low * bound_low >> 16)
    second = word_low * bound_high + (first & 0xFFFF)
    return word_high * bound_high + (first >> 16) + (second >> 16)


def unit(word: UInt32[Array, "*shape"]) -> Float32[Array, "*shape"]:
    """Map random words to uniform floats between 0 and 1. They are odd multiples of 2^-24, so nothing is rounded."""
    return (word >> 8 | 1).astype(jnp.float32) * 2.0**-24


def happens(word: UInt32[Array, "*shape"], chance: ArrayLike) -> Bool[Array, "*shape"]:
    """Map random words to booleans that are true with this chance, which is rounded down to a multiple of 2^-31."""
    return (word >> 1) < (jnp.asarray(chance, jnp.float32) * 2.0**31).astype(jnp.uint32)


def signed_unit(word: UInt32[Array, "*shape"]) -> Float32[Array, "*shape"]:
    """Map random words to uniform floats between -1 and 1, symmetric about 0 and free of rounding."""
    return (((word >> 7).astype(jnp.int32) | 1) - 2**24).astype(jnp.float32) * 2.0**-24


def is_key(leaf: object) -> bool:
    """Return whether a leaf of a pytree is a typed random key, or the shape of one."""
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
