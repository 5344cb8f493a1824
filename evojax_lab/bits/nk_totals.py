"""The *totals* of an NK landscape's strings: the sums of their whole-number contributions.

`from_tables` scores given strings, and `tabulate` scores all of them. For that, strings form a grid, with their low
bits as the column and their high bits as the row. An entry's index is the OR of what the two give, so it is worked out
for each row and each column, not for each string.

The *worth* of a string's bit, to a locus, is what a 1 there adds to that locus's index: a power of two, or 0 if the
locus does not read it. Arrays of worths have a row for each locus and a column for each bit.
"""

import functools
from collections.abc import Callable
from typing import TypeAlias, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int32, UInt32

from evojax_lab.numerics.bitsets import to_words
from evojax_lab.numerics.hints import anywhere, behind_barrier, branch, computed_once

Entries: TypeAlias = jax.tree_util.Partial  # from a locus, and indices into its table, to the entries there
Totals: TypeAlias = UInt32[Array, "rows columns"]

_Carry = TypeVar("_Carry")

_COLUMN_BITS = 7  # at most
_ROWS_PER_ITERATION = 16  # that a CPU draws together
_TABLE_BITS_FEWER = 4  # than a string has, so that the tables of all loci take about the memory of the totals


def tabulate(
    loci: Int32[Array, "n inputs"], entries: Entries, bits: int, rest: int | UInt32[Array, ""] = 0
) -> UInt32[Array, " strings"]:
    """Return the totals of every setting of the first `bits` loci, indexed with locus i as bit i.

    Args:
        loci: Row i has the loci that locus i reads, from the lowest bit of its index up.
        entries: Gives the entries of a locus's table at an array of indices.
        bits: How many loci vary.
        rest: The alleles of the remaining loci, as the bits of a number.
    """
    n, inputs = loci.shape
    worth = to_words(loci[:, None, :] == jnp.arange(n, dtype=jnp.int32)[None, :, None], inputs)[..., 0]
    low, high, remaining = jnp.split(worth, [min(bits // 2, _COLUMN_BITS), bits], axis=1)
    of_rest = _subset_sums(remaining, jnp.full(1, rest, jnp.uint32))
    columns = _subset_sums(low) | of_rest

    def on_gpu() -> Totals:
        by_every_row = functools.partial(_by_every_row, entries, high, columns)
        table_bits = min(inputs, bits - _TABLE_BITS_FEWER)
        if table_bits < 2:
            return by_every_row()
        by_tables = functools.partial(_by_tables, entries, low, high, of_rest, table_bits)
        # Where k is traced, only the wiring tells how many loci are read.
        reads = (worth[:, :bits] > 0).sum(axis=1, dtype=jnp.int32)
        return branch(table_bits < inputs and anywhere(reads.max() > table_bits), by_every_row, by_tables)

    return jax.lax.platform_dependent(cpu=lambda: _by_distinct_rows(entries, high, columns), default=on_gpu).ravel()


def _by_tables(entries: Entries, low: Array, high: Array, of_rest: Array, table_bits: int) -> Totals:
    """Draw each locus's table once, and add up lookups. No locus may read more than `table_bits` of the bits.

    A table is stored in the order of the strings, not of the wiring, so that neighbouring threads read neighbours.
    """
    places, worth = _without_unread(jnp.concatenate([low, high], axis=1))
    first, second = (_subset_sums(half) for half in jnp.split(worth[:, :table_bits], [table_bits // 2], axis=1))
    loci = jnp.arange(len(low), dtype=jnp.uint32)[:, None, None]
    tables = entries(loci, second[:, :, None] | (first | of_rest)[:, None, :]).reshape(len(low), -1)
    columns, rows = (_subset_sums(part) for part in jnp.split(places, [low.shape[1]], axis=1))
    by_locus = zip(behind_barrier(tables), rows, columns, strict=True)
    found = (table.at[row[:, None] | column[None]].get(mode="promise_in_bounds") for table, row, column in by_locus)
    return functools.reduce(jnp.add, found)


def _by_every_row(entries: Entries, high: UInt32[Array, "n bits"], columns: UInt32[Array, "n columns"]) -> Totals:
    """Draw each locus's entry anew for every string, from the worths of the row's bits and the columns' indices."""

    def add_locus(totals: Totals, locus: Array, rows: Array, columns: Array) -> Totals:
        return totals + entries(locus, rows[:, None] | columns[None, :])

    return _over_loci(add_locus, _empty_grid(high, columns), _subset_sums(high), columns)


@jax.custom_batching.sequential_vmap  # a batched loop of varying length would copy the grid at every iteration
def _by_distinct_rows(entries: Entries, high: UInt32[Array, "n bits"], columns: UInt32[Array, "n columns"]) -> Totals:
    """Draw each locus's entries for only its distinct rows, and copy those to the rest of the grid.

    Rows that differ only in bits that a locus does not read are alike, and a CPU copies faster than it draws.
    """
    # For each locus: which distinct row each row is like, what each distinct row adds to an index, and their number.
    like, distinct = _subset_sums(jnp.concatenate(_without_unread(high))).reshape(2, len(high), -1)
    counts = 1 << (high > 0).sum(axis=1, dtype=jnp.int32)
    size = min(_ROWS_PER_ITERATION, distinct.shape[1])

    def add_locus(
        grids: tuple[Totals, Totals], locus: Array, like: Array, rows: Array, columns: Array, count: Array
    ) -> tuple[Totals, Totals]:
        totals, scratch = grids

        def with_block(block: Array, grid: Totals) -> Totals:
            some = jax.lax.dynamic_slice_in_dim(rows, block * size, size)
            values = computed_once(entries(locus, some[:, None] | columns[None, :]))
            return jax.lax.dynamic_update_slice_in_dim(grid, values, block * size, axis=0)

        found = jax.lax.fori_loop(jnp.int32(0), -(-count // size), with_block, scratch)
        return totals + found.at[like].get(mode="promise_in_bounds"), found

    return _over_loci(add_locus, (_empty_grid(high, columns),) * 2, like, distinct, columns, counts)[0]


def _without_unread(worth: UInt32[Array, "n bits"]) -> tuple[UInt32[Array, "n bits"], UInt32[Array, "n bits"]]:
    """Close the gaps between the bits that each locus reads, which are those with any worth.

    Returns the place value that each bit then has, or 0 if it is not read, and the worth of the bit in each place.
    """
    read = worth > 0
    places = 1 << jnp.arange(worth.shape[1], dtype=jnp.uint32)
    reads = jnp.where(read, places[None], 0).sum(axis=1, dtype=jnp.uint32)
    packed = computed_once(jnp.where(read, 1 << jax.lax.population_count(reads[:, None] & places[None] - 1), 0))
    return packed, jnp.where(packed[:, None] == places[None, :, None], worth[:, None], 0).sum(axis=2, dtype=jnp.uint32)


def _over_loci(add_locus: Callable[..., _Carry], start: _Carry, *by_locus: Array) -> _Carry:
    """Fold `add_locus(carry, locus, *rows)` over the loci, where `rows` has the locus's row of each array."""
    loci = jnp.arange(len(by_locus[0]), dtype=jnp.uint32)
    return jax.lax.scan(lambda carry, locus: (add_locus(carry, *locus), None), start, (loci, *by_locus))[0]


def _subset_sums(worth: UInt32[Array, "n bits"], subsets: Array | None = None) -> UInt32[Array, "n subsets"]:
    """Return, for each locus, the summed worth of the bits that are set in each of `subsets`.

    By default, the subsets are all the numbers of so many bits.
    """
    subsets = jnp.arange(1 << worth.shape[1], dtype=jnp.uint32) if subsets is None else subsets
    bits = subsets[None, :] >> jnp.arange(worth.shape[1], dtype=jnp.uint32)[:, None] & 1
    return (worth[:, :, None] * bits[None]).sum(axis=1, dtype=jnp.uint32)


def _empty_grid(high: Array, columns: Array) -> Totals:
    return jnp.zeros((1 << high.shape[1], columns.shape[1]), jnp.uint32)


def from_tables(loci: Int32[Array, "n inputs"], tables: Array, strings: UInt32[Array, "*agents words"]) -> Array:
    """Return the totals of packed strings, given each locus's stored table.

    A CPU takes one locus at a time, so that its table stays in the cache.
    """
    words = jnp.moveaxis(strings, -1, 0)
    zeros = jnp.zeros(strings.shape[:-1], tables.dtype)
    by_locus = loci.astype(jnp.uint32), tables

    def add_locus(totals: Array, locus: tuple[Array, Array]) -> tuple[Array, None]:
        inputs, table = locus
        # Locus i is bit i & 31 of word i >> 5.
        rows = (
            jax.lax.dynamic_index_in_dim(words, i >> 5, keepdims=False, allow_negative_indices=False) for i in inputs
        )
        bits = ((row >> (i & 31) & 1) << place for place, (row, i) in enumerate(zip(rows, inputs, strict=True)))
        index = computed_once(functools.reduce(jnp.bitwise_or, bits))
        return totals + table.at[index].get(mode="promise_in_bounds"), None

    def one_by_one() -> Array:
        return jax.lax.scan(add_locus, zeros, by_locus)[0]

    def at_once() -> Array:  # on a GPU each iteration of a loop is a launch
        return jax.vmap(add_locus, (None, 0))(zeros, by_locus)[0].sum(axis=0, dtype=tables.dtype)

    return jax.lax.platform_dependent(cpu=one_by_one, default=at_once)
