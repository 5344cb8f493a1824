"""The summed whole-number contributions of every string of an NK landscape.

Strings form a grid, with their low bits as the column and their high bits as the row. An entry's index
is the OR of what the two give, so it is worked out for each row and each column, not for each string.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int32, UInt32

from evojax_lab.kernels.bitsets import to_words
from evojax_lab.kernels.hints import computed_once

Entries: TypeAlias = jax.tree_util.Partial  # from a locus to its table
Grid: TypeAlias = UInt32[Array, "rows columns"]

_COLUMN_BITS = 7
_ROWS_PER_TURN = 128


def tabulate(
    loci: Int32[Array, "n inputs"], entries: Entries, bits: int, rest: int | UInt32[Array, ""] = 0
) -> UInt32[Array, " strings"]:
    """The totals of the 2^`bits` strings whose remaining loci spell `rest`."""
    n, inputs = loci.shape
    # What a 1 at each locus adds to each locus's index, which is 0 where it is not read.
    worth = to_words(loci[:, None, :] == jnp.arange(n, dtype=jnp.int32)[None, :, None], inputs)[..., 0]
    low, high, remaining = jnp.split(worth, [min(bits // 2, _COLUMN_BITS), bits], axis=1)
    columns = _subset_sums(low) | _subset_sums(remaining, jnp.full(1, rest, jnp.uint32))
    return jax.lax.platform_dependent(
        cpu=lambda: _by_distinct_rows(entries, high, columns), default=lambda: _by_every_row(entries, high, columns)
    ).ravel()


def _by_every_row(entries: Entries, high: UInt32[Array, "n bits"], columns: UInt32[Array, "n columns"]) -> Grid:
    def add_locus(totals: Grid, table: Array, rows: Array, columns: Array) -> Grid:
        return totals + _looked_up(table, rows, columns)

    return _over_loci(add_locus, entries, _empty_grid(high, columns), _subset_sums(high), columns)


@jax.custom_batching.sequential_vmap  # a batched loop of varying length would copy the grid at every turn
def _by_distinct_rows(entries: Entries, high: UInt32[Array, "n bits"], columns: UInt32[Array, "n columns"]) -> Grid:
    """Rows that differ only in bits that a locus does not read are alike, and a CPU copies faster than it looks up."""
    read = high > 0
    distinct = _subset_sums(jnp.take_along_axis(high, jnp.argsort(~read, axis=1), axis=1))  # first, then repeats
    counts = 1 << read.sum(axis=1, dtype=jnp.int32)
    like = _subset_sums(jnp.where(read, 1 << jnp.cumsum(read, axis=1, dtype=jnp.uint32) >> 1, 0))

    def add_locus(grids: tuple[Grid, Grid], table: Array, like: Array, *wanted: Array) -> tuple[Grid, Grid]:
        rows = _with_first_rows(grids[1], table, *wanted)
        return grids[0] + rows.at[like].get(mode="promise_in_bounds"), rows

    return _over_loci(add_locus, entries, (_empty_grid(high, columns),) * 2, like, distinct, columns, counts)[0]


def _with_first_rows(grid: Grid, table: Array, rows: Array, columns: Array, count: Int32[Array, ""]) -> Grid:
    """The grid with at least its first `count` rows looked up."""
    size = min(_ROWS_PER_TURN, len(rows))

    def with_block(block: Array, grid: Grid) -> Grid:
        values = _looked_up(table, jax.lax.dynamic_slice_in_dim(rows, block * size, size), columns)
        return jax.lax.dynamic_update_slice_in_dim(grid, values, block * size, axis=0)

    return jax.lax.fori_loop(jnp.int32(0), -(-count // size), with_block, grid)


def _over_loci(add_locus: Callable[..., Any], entries: Entries, start: Any, *by_locus: Array) -> Any:
    """Fold `add_locus(so far, its table, its row of each array)` over the loci."""

    # Entries are drawn a turn ahead, or XLA would draw them anew for every string that reads them.
    def turn(carry: tuple[Any, Array], locus: tuple[Array, ...]) -> tuple[tuple[Any, Array], None]:
        return (add_locus(*carry, *locus[1:]), entries(locus[0])), None

    following = jnp.arange(1, len(by_locus[0]) + 1, dtype=jnp.uint32)
    return jax.lax.scan(turn, (start, entries(jnp.uint32(0))), (following, *by_locus))[0][0]


def _subset_sums(worth: UInt32[Array, "n bits"], subsets: Array | None = None) -> UInt32[Array, "n subsets"]:
    """The summed worth of the bits that are set in each of these numbers, or in every number of so many bits."""
    subsets = jnp.arange(1 << worth.shape[1], dtype=jnp.uint32) if subsets is None else subsets
    bits = subsets[None, :] >> jnp.arange(worth.shape[1], dtype=jnp.uint32)[:, None] & 1
    return (worth[:, :, None] * bits[None]).sum(axis=1, dtype=jnp.uint32)


def _looked_up(table: Array, rows: Array, columns: Array) -> Array:
    return table.at[rows[:, None] | columns[None, :]].get(mode="promise_in_bounds")


def _empty_grid(high: Array, columns: Array) -> Grid:
    return jnp.zeros((1 << high.shape[1], columns.shape[1]), jnp.uint32)


def from_tables(loci: Int32[Array, "n inputs"], tables: Array, strings: UInt32[Array, "*agents words"]) -> Array:
    """The totals of some strings, a locus at a time, so that its table stays in the cache."""
    words = jnp.moveaxis(strings, -1, 0)

    def add_locus(totals: Array, locus: tuple[Array, Array]) -> tuple[Array, None]:
        inputs, table = locus
        rows = (
            jax.lax.dynamic_index_in_dim(words, i >> 5, keepdims=False, allow_negative_indices=False) for i in inputs
        )
        bits = ((row >> (i & 31) & 1) << place for place, (row, i) in enumerate(zip(rows, inputs, strict=True)))
        return totals + table.at[computed_once(functools.reduce(jnp.bitwise_or, bits))].get(
            mode="promise_in_bounds"
        ), None

    def in_turn() -> Array:
        return jax.lax.scan(add_locus, none, by_locus)[0]

    def at_once() -> Array:  # on a card each turn of a loop is a launch
        return jax.vmap(add_locus, (None, 0))(none, by_locus)[0].sum(axis=0, dtype=tables.dtype)

    none, by_locus = jnp.zeros(strings.shape[:-1], tables.dtype), (loci.astype(jnp.uint32), tables)
    return jax.lax.platform_dependent(cpu=in_turn, default=at_once)
