"""Strings of bits, packed into uint32 words so that one operation handles 32 loci.

Locus i is bit i % 32 of word i // 32. The words are on the last axis, and the spare bits of the last word are 0.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int8, Int32, UInt32

from evojax_lab.numerics.hints import computed_once

WORD = 32  # bits


def to_words(bits: ArrayLike, n: int) -> UInt32[Array, "... words"]:
    """Pack strings of n bits, which lie on the last axis, into words."""
    return placed_bits(bits, n).sum(axis=-1, dtype=jnp.uint32)


def placed_bits(bits: ArrayLike, n: int) -> UInt32[Array, "... words places"]:
    """Shift each bit to its place in its word, so that a sum over the last axis gives `to_words`.

    Raises a `ValueError` unless the last axis of `bits` has n loci.
    """
    bits = jnp.asarray(bits)
    if bits.shape[-1:] != (n,):
        raise ValueError(f"expected {n} loci on the last axis, but the shape is {bits.shape}")
    padding = [(0, 0)] * (bits.ndim - 1) + [(0, -n % min(n, WORD))]
    rows = jnp.pad(bits.astype(jnp.uint32), padding).reshape(*bits.shape[:-1], -1, min(n, WORD))
    return rows << _places(rows.shape)


def drawn_words(bit: Callable[[Array], Array], agents: int, n: int) -> UInt32[Array, "agents words"]:
    """Return a packed string of n bits for each agent, where `bit` computes the bits.

    `bit` takes the numbers of the loci, with shape [n, 1], and returns booleans that broadcast to [n, agents]. The
    result equals `to_words(bit(loci).T, n)`. With the agents on the last axis, a CPU vectorises costly bits, such as
    random ones, however short the strings are.
    """
    loci = jnp.arange(n, dtype=jnp.uint32)[:, None]
    rows = computed_once(jnp.broadcast_to(bit(loci).astype(jnp.uint32) << (loci % WORD), (n, agents)))
    by_word = jnp.pad(rows, ((0, -n % min(n, WORD)), (0, 0))).reshape(-1, min(n, WORD), agents)
    return functools.reduce(jnp.bitwise_or, jnp.unstack(by_word, axis=1)).T


def nth_one(words: UInt32[Array, "*agents words"], number: Int32[Array, "*agents"]) -> UInt32[Array, "*agents words"]:
    """Clear all the set bits of each string but the one with this number, from 0. With too few, none is left."""
    counts = jax.lax.population_count(words).astype(jnp.int32)
    to_skip = number[..., None] - (jnp.cumsum(counts, axis=-1) - counts)  # set bits, from the start of each word
    place = jnp.zeros_like(words)
    is_in_word = (to_skip >= 0) & (to_skip < counts)
    # A binary search in every word at once: step over the lower half if all of its set bits are to be skipped.
    for half in (16, 8, 4, 2, 1):
        in_half = jax.lax.population_count(words >> place & (1 << half) - 1).astype(jnp.int32)
        to_skip, place = (
            jnp.where(to_skip >= in_half, to_skip - in_half, to_skip),
            jnp.where(to_skip >= in_half, place + half, place),
        )
    return jnp.where(is_in_word, 1 << place, 0)


def to_bits(words: UInt32[Array, "*agents words"], n: int) -> Int8[Array, "*agents n"]:
    """Unpack words into strings of n zeros and ones, on the last axis. This undoes `to_words`."""
    bits = words[..., None] >> _places((*words.shape, min(n, WORD))) & 1
    return bits.reshape(*words.shape[:-1], -1)[..., :n].astype(jnp.int8)


def all_loci(n: int, agents: tuple[int, ...]) -> UInt32[Array, "... words"]:
    """Return the packed string of n ones, broadcast over the leading shape `agents`."""
    words = np.array([(1 << min(WORD, n - first)) - 1 for first in range(0, n, WORD)], np.uint32)
    return jnp.broadcast_to(words, (*agents, len(words)))


def loci_from(first: Int32[Array, "*agents"], n: int) -> UInt32[Array, "*agents words"]:
    """Return packed strings of n bits, in which locus `first` and all later ones are set."""
    every = all_loci(n, first.shape)
    place = first[..., None] - WORD * _places(every.shape).astype(jnp.int32)
    return jnp.where(place < WORD, every & ~jnp.uint32(0) << jnp.clip(place, 0, WORD - 1).astype(jnp.uint32), 0)


def count_ones(words: UInt32[Array, "*agents words"]) -> Int32[Array, "*agents"]:
    """Count the set bits of each packed string."""
    return jax.lax.population_count(words).astype(jnp.int32).sum(axis=-1, dtype=jnp.int32)


def _places(shape: tuple[int, ...]) -> UInt32[Array, "..."]:
    """Return an array of this shape that holds each element's index along the last axis."""
    return jax.lax.broadcasted_iota(jnp.uint32, shape, len(shape) - 1)
