"""Strings of bits, packed into words: bit i is bit i % 32 of word i // 32."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int8, Int32, UInt32

from evojax_lab.numerics.hints import computed_once

WORD = 32


def to_words(bits: ArrayLike, n: int) -> UInt32[Array, "... words"]:
    """Strings of n bits, on the last axis, as words."""
    return placed_bits(bits, n).sum(axis=-1, dtype=jnp.uint32)


def placed_bits(bits: ArrayLike, n: int) -> UInt32[Array, "... words places"]:
    """What each bit adds to its word."""
    bits = jnp.asarray(bits)
    if bits.shape[-1:] != (n,):
        raise ValueError(f"expected {n} loci on the last axis, but the shape is {bits.shape}")
    padding = [(0, 0)] * (bits.ndim - 1) + [(0, -n % min(n, WORD))]
    rows = jnp.pad(bits.astype(jnp.uint32), padding).reshape(*bits.shape[:-1], -1, min(n, WORD))
    return rows << _places(rows.shape)


def drawn_words(bit: Callable[[Array], Array], agents: int, n: int) -> UInt32[Array, "agents words"]:
    """`to_words(bit(loci).T)`, where `loci` is [n, 1], so that costly bits are worked out in whole vectors."""
    loci = jnp.arange(n, dtype=jnp.uint32)[:, None]
    rows = computed_once(jnp.broadcast_to(bit(loci).astype(jnp.uint32) << (loci % WORD), (n, agents)))
    by_word = jnp.pad(rows, ((0, -n % min(n, WORD)), (0, 0))).reshape(-1, min(n, WORD), agents)
    return functools.reduce(jnp.bitwise_or, jnp.unstack(by_word, axis=1)).T


def nth_one(words: UInt32[Array, "*agents words"], number: Int32[Array, "*agents"]) -> UInt32[Array, "*agents words"]:
    """Words with only this one of their set bits, counted from 0; or with none, if there are too few."""
    counts = jax.lax.population_count(words).astype(jnp.int32)
    left, place = number[..., None] - (jnp.cumsum(counts, axis=-1) - counts), jnp.zeros_like(words)
    here = (left >= 0) & (left < counts)
    for half in (16, 8, 4, 2, 1):
        below = jax.lax.population_count(words >> place & (1 << half) - 1).astype(jnp.int32)
        left, place = jnp.where(left >= below, left - below, left), jnp.where(left >= below, place + half, place)
    return jnp.where(here, 1 << place, 0)


def to_bits(words: UInt32[Array, "*agents words"], n: int) -> Int8[Array, "*agents n"]:
    """The inverse of `to_words`."""
    bits = words[..., None] >> _places((*words.shape, min(n, WORD))) & 1
    return bits.reshape(*words.shape[:-1], -1)[..., :n].astype(jnp.int8)


def all_loci(n: int, agents: tuple[int, ...]) -> UInt32[Array, "... words"]:
    """Words with the bit of every locus set."""
    words = np.array([(1 << min(WORD, n - first)) - 1 for first in range(0, n, WORD)], np.uint32)
    return jnp.broadcast_to(words, (*agents, len(words)))


def loci_from(first: Int32[Array, "*agents"], n: int) -> UInt32[Array, "*agents words"]:
    """Words with the bits of locus `first` and all after it set."""
    every = all_loci(n, first.shape)
    place = first[..., None] - WORD * _places(every.shape).astype(jnp.int32)
    return jnp.where(place < WORD, every & ~jnp.uint32(0) << jnp.clip(place, 0, WORD - 1).astype(jnp.uint32), 0)


def count_ones(words: UInt32[Array, "*agents words"]) -> Int32[Array, "*agents"]:
    return jax.lax.population_count(words).astype(jnp.int32).sum(axis=-1, dtype=jnp.int32)


def _places(shape: tuple[int, ...]) -> UInt32[Array, "..."]:
    return jax.lax.broadcasted_iota(jnp.uint32, shape, len(shape) - 1)
