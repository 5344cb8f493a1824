"""Exact maxima of NK landscapes too large to tabulate. They work on each string's summed whole-number contributions."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int32, UInt32

from evojax_lab.bits.nk_totals import Entries, tabulate
from evojax_lab.numerics.hints import computed_once

_BLOCK_BITS = 22


def by_enumeration(loci: Int32[Array, "n inputs"], entries: Entries) -> UInt32[Array, ""]:
    """The greatest total of all strings, a block at a time so that no table of them all is held."""
    bits = min(len(loci), _BLOCK_BITS)
    rests = jnp.arange(1 << (len(loci) - bits), dtype=jnp.uint32)
    return jax.lax.map(lambda rest: tabulate(loci, entries, bits, rest).max(), rests).max()


def around_the_ring(n: int, k: int, entries: Entries) -> UInt32[Array, ""]:
    """The greatest total under adjacent wiring, by dynamic programming."""
    return _closed_rings(n, k, entries).max().astype(jnp.uint32)


def _closed_rings(n: int, k: int, entries: Entries) -> Int32[Array, " windows"]:
    """For each k bits that a string can begin with, its greatest total. The ring closes on those bits."""
    return jnp.diagonal(_along_the_ring(n, k, entries, jnp.arange(1 << k, dtype=jnp.int32))[0])


def _along_the_ring(n: int, k: int, entries: Entries, beginnings: Array) -> tuple[Array, Array]:
    """`best[a, b]`, the most that the loci can give if the string begins with the bits a and goes on with b.

    And for the first beginning, at each locus and for each b, whether that took a 1 there.
    """

    def add_locus(best: Array, locus: UInt32[Array, ""]) -> tuple[Array, Array]:
        # An entry's index is the window with the next bit on top, and the new window drops its lowest bit.
        extended = jnp.tile(best, (1, 2)) + computed_once(entries(locus, indices)).astype(jnp.int32)[None, :]
        return jnp.maximum(extended[:, 0::2], extended[:, 1::2]), extended[:1, 1::2] > extended[:1, 0::2]

    indices = jnp.arange(2 << k, dtype=jnp.uint32)
    begun = jnp.where(beginnings[:, None] == jnp.arange(1 << k, dtype=jnp.int32)[None], 0, jnp.int32(-(2**30)))
    return jax.lax.scan(add_locus, begun, jnp.arange(n, dtype=jnp.uint32))


def optimum_by_enumeration(loci: Int32[Array, "n inputs"], entries: Entries) -> UInt32[Array, ""]:
    """The first string with the greatest total, with locus i as bit i."""
    bits = min(len(loci), _BLOCK_BITS)
    rests = jnp.arange(1 << (len(loci) - bits), dtype=jnp.uint32)
    rest = jax.lax.argmax(jax.lax.map(lambda rest: tabulate(loci, entries, bits, rest).max(), rests), 0, jnp.uint32)
    return rest << bits | jax.lax.argmax(tabulate(loci, entries, bits, rest), 0, jnp.uint32)


def optimum_around_the_ring(n: int, k: int, entries: Entries) -> Int32[Array, " n"]:
    """A string with the greatest total: the best beginning is followed again, and its choices are traced back."""
    first = jax.lax.argmax(_closed_rings(n, k, entries), 0, jnp.int32)

    def step_back(window: Array, choices: Array) -> tuple[Array, Array]:
        bit = choices[0, window].astype(jnp.int32)
        return (2 * window + bit) % (1 << k), bit

    return jax.lax.scan(step_back, first, _along_the_ring(n, k, entries, first[None])[1], reverse=True)[1]
