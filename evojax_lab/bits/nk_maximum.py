"""Exact maxima and optima of NK landscapes that are too large to tabulate.

A string's *total* is the sum of its whole-number contributions. Up to about 30 loci, every total can be computed. With
adjacent wiring, dynamic programming serves for any number of loci.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int32, UInt32

from evojax_lab.bits.nk_totals import Entries, tabulate
from evojax_lab.numerics.hints import computed_once

_BLOCK_BITS = 22  # an enumeration holds the totals of 2^this strings at a time
_IMPOSSIBLE = -(2**30)  # a total that no contributions can raise to 0


def by_enumeration(loci: Int32[Array, "n inputs"], entries: Entries) -> UInt32[Array, ""]:
    """Return the greatest total of all strings, a block at a time so that no table of them all is held."""
    return _block_maxima(loci, entries, min(len(loci), _BLOCK_BITS)).max()


def optimum_by_enumeration(loci: Int32[Array, "n inputs"], entries: Entries) -> UInt32[Array, ""]:
    """Return the first string with the greatest total, as a word with locus i as bit i."""
    bits = min(len(loci), _BLOCK_BITS)
    rest = jax.lax.argmax(_block_maxima(loci, entries, bits), 0, jnp.uint32)
    return rest << bits | jax.lax.argmax(tabulate(loci, entries, bits, rest), 0, jnp.uint32)


def _block_maxima(loci: Int32[Array, "n inputs"], entries: Entries, bits: int) -> UInt32[Array, " blocks"]:
    """Return the greatest total in each block of strings that differ only in their first `bits` loci."""
    rests = jnp.arange(1 << (len(loci) - bits), dtype=jnp.uint32)
    return jax.lax.map(lambda rest: tabulate(loci, entries, bits, rest).max(), rests)


def around_the_ring(n: int, k: int, entries: Entries) -> UInt32[Array, ""]:
    """Return the greatest total where each locus reads itself and the next k, by dynamic programming."""
    return _closed_rings(n, k, entries).max().astype(jnp.uint32)


def _closed_rings(n: int, k: int, entries: Entries) -> Int32[Array, " windows"]:
    """Return the greatest total for each k bits that a string can begin with. The ring must close on those bits."""
    return jnp.diagonal(_along_the_ring(n, k, entries, jnp.arange(1 << k, dtype=jnp.int32))[0])


def _along_the_ring(n: int, k: int, entries: Entries, beginnings: Array) -> tuple[Array, Array]:
    """Go once around the ring, keeping the best total for each *window*: the k bits from the next locus on.

    Returns `best` and `choices`. `best[a, b]` is the most that all the loci can give if the first window is
    `beginnings[a]` and the last is b. `choices[i, 0, b]` says, for the first beginning alone, whether the best way to
    the window b after locus i has a 1 at locus i.
    """

    def add_locus(best: Array, locus: UInt32[Array, ""]) -> tuple[Array, Array]:
        # An entry's index is the window with the next bit on top, and the new window drops its lowest bit.
        extended = jnp.tile(best, (1, 2)) + computed_once(entries(locus, indices)).astype(jnp.int32)[None, :]
        return jnp.maximum(extended[:, 0::2], extended[:, 1::2]), extended[:1, 1::2] > extended[:1, 0::2]

    indices = jnp.arange(2 << k, dtype=jnp.uint32)
    begun = jnp.where(beginnings[:, None] == jnp.arange(1 << k, dtype=jnp.int32)[None], 0, jnp.int32(_IMPOSSIBLE))
    return jax.lax.scan(add_locus, begun, jnp.arange(n, dtype=jnp.uint32))


def optimum_around_the_ring(n: int, k: int, entries: Entries) -> Int32[Array, " n"]:
    """Return a string with the greatest total, by following the best beginning again and tracing its choices back."""
    first = jax.lax.argmax(_closed_rings(n, k, entries), 0, jnp.int32)

    def step_back(window: Array, choices: Array) -> tuple[Array, Array]:
        bit = choices[0, window].astype(jnp.int32)
        return (2 * window + bit) % (1 << k), bit

    return jax.lax.scan(step_back, first, _along_the_ring(n, k, entries, first[None])[1], reverse=True)[1]
