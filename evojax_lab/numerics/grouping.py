"""Ordering packed strings so that equal ones are neighbours, which is how distinct strings are counted."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, UInt32

from evojax_lab.numerics.hints import anywhere, computed_once

_HASH_MULTIPLIER = np.uint32(0x9E3779B1)  # an odd number near 2^32 over the golden ratio


def like_with_like(strings: UInt32[Array, "strings words"]) -> UInt32[Array, "words strings"]:
    """Return the strings as columns, with equal ones side by side. The order of the groups differs between devices."""
    if strings.shape[1] == 1:
        return _sorted(strings)
    return jax.lax.platform_dependent(strings, cpu=_by_hash, default=_sorted)


def unlike_the_last(columns: UInt32[Array, "words strings"]) -> Bool[Array, " later"]:
    """Return, for each column but the first, whether it differs from the column before it."""
    return functools.reduce(jnp.logical_or, columns[:, 1:] != columns[:, :-1])


def _sorted(strings: Array) -> Array:
    return jnp.stack(jax.lax.sort(tuple(strings.T), num_keys=strings.shape[1], is_stable=False))


def _by_hash(strings: Array) -> Array:
    """Group strings by sorting one word for each, which a CPU does far faster than it sorts by several keys.

    That word has the string's hash in its high bits and its index in its low bits. If two different strings share a
    hash, they might interleave, so the full sort is used after all.
    """
    hashes = jnp.zeros(len(strings), jnp.uint32)
    for word in strings.T:
        hashes = (hashes ^ hashes >> 15 ^ word) * _HASH_MULTIPLIER
    bits = (len(strings) - 1).bit_length()
    keys = jax.lax.sort(hashes >> bits << bits | jnp.arange(len(strings), dtype=jnp.uint32), is_stable=False)
    columns = computed_once(strings.at[keys & (1 << bits) - 1].get(mode="promise_in_bounds").T)
    clash = ((keys[1:] ^ keys[:-1]) >> bits == 0) & unlike_the_last(columns)
    return jax.lax.cond(anywhere(clash.any()), _sorted, lambda strings: columns, strings)
