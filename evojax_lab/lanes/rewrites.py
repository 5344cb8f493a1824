"""JAX's other primitives, written for one agent with the few that lanes run.

A rewrite is a JAX function of the primitive's inputs, and its keywords are the parameters that it understands. If
an equation has any other parameter, or the rewrite raises, the equation is left to JAX's own batching rule.

Sums become additions in a fixed order, so they round alike in any batch, and no product meets TF32.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from evojax_lab.lanes import indexing
from evojax_lab.lanes.program import NotOnLanesError

_LONGEST_CHAIN = 32  # of terms folded one after another
_PRODUCTS_IN_A_BLOCK = 16
_LONGEST_WRITTEN_OUT = 256


def _fold(combine: Callable[[Array, Array], Array], rows: Array) -> Array:
    """Combine the rows along an array's first axis. Many rows are first folded in blocks, side by side."""
    if len(rows) <= _LONGEST_CHAIN:
        return functools.reduce(combine, _rows(rows))
    whole = len(rows) - len(rows) % _LONGEST_CHAIN
    blocks = _fold(combine, rows[:whole].reshape(_LONGEST_CHAIN, -1, *rows.shape[1:]))
    return functools.reduce(combine, _rows(rows[whole:]), _fold(combine, blocks))


def _rows(array: Array, axis: int = 0) -> list[Array]:
    if array.shape[axis] > _LONGEST_WRITTEN_OUT:
        raise NotOnLanesError(f"it goes through {array.shape[axis]:,} elements in turn, too many to write out")
    return [lax.index_in_dim(array, row, axis, keepdims=False) for row in range(array.shape[axis])]


def _grouped(array: Array, *groups: Sequence[int]) -> Array:
    """Return the array with each group of axes merged into one axis, in front of the other axes."""
    front = [axis for group in groups for axis in group]
    moved = jnp.moveaxis(array, front, range(len(front)))
    return moved.reshape(*(_count(array, group) for group in groups), *moved.shape[len(front) :])


def _terms(array: Array, axes: Sequence[int]) -> list[Array]:
    """Return the slice at each index along these axes, which keep a length of 1.

    Slices are cut before any transposition, since XLA stores a transposed array that has many readers.
    """
    terms = [array]
    for axis in axes:
        terms = [lax.slice_in_dim(term, row, row + 1, axis=axis) for term in terms for row in range(array.shape[axis])]
    return terms


def _count(array: Array, axes: Sequence[int]) -> int:
    return math.prod(array.shape[axis] for axis in axes)


def _reduction(combine: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    def reduce(array: Array, *, axes: Sequence[int]) -> Array:
        if _count(array, axes) > _LONGEST_CHAIN:
            return _fold(combine, _grouped(array, axes))
        return functools.reduce(combine, (lax.squeeze(term, axes) for term in _terms(array, axes)))

    return reduce


def _place_of(extreme: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    def place(array: Array, *, axes: Sequence[int], index_dtype: Any) -> Array:
        rows = _grouped(array, axes)
        found = (rows == _fold(extreme, rows)[None]) | (rows != rows)  # the first NaN wins, as in XLA
        return _fold(lax.min, jnp.where(found, lax.broadcasted_iota(index_dtype, rows.shape, 0), len(rows) - 1))

    return place


def _cumulative(combine: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    def accumulate(array: Array, *, axis: int, reverse: bool) -> Array:
        order = -1 if reverse else 1
        totals = list(itertools.accumulate(_rows(array, axis)[::order], combine))
        return _stack(*totals[::order], axis=axis)

    return accumulate


def _dot(left: Array, right: Array, *, dimension_numbers: Any, precision: Any, preferred_element_type: Any) -> Array:
    """Rewrite `dot_general` as multiply-adds. They have the full precision of the dtype, whichever level is asked."""
    dtype = np.dtype(preferred_element_type or left.dtype)
    if not (left.dtype == right.dtype == dtype and dtype.kind in "iuf"):
        raise NotOnLanesError(f"it multiplies {left.dtype} by {right.dtype} into {dtype}")
    if not (precision is None or isinstance(precision, lax.Precision | tuple)):
        raise NotOnLanesError(f"it multiplies by the algorithm {precision}")
    contracted, batch = dimension_numbers
    shape = jax.eval_shape(functools.partial(lax.dot_general, dimension_numbers=dimension_numbers), left, right).shape

    def aligned(left: Array, right: Array) -> tuple[Array, Array]:
        """Give both the axes [contracted, batch, rows, columns], the last two of which broadcast."""
        left, right = (_grouped(*operand) for operand in zip((left, right), contracted, batch, strict=True))
        return left.reshape(*left.shape[:2], -1, 1), right.reshape(*right.shape[:2], 1, -1)

    if _count(left, contracted[0]) > 2 * _LONGEST_CHAIN:
        return _long_sum_of_products(*aligned(left, right)).reshape(shape)
    pairs = map(aligned, _terms(left, contracted[0]), _terms(right, contracted[1]))
    return functools.reduce(lax.add, itertools.starmap(lax.mul, pairs)).reshape(shape)


def _long_sum_of_products(left: Array, right: Array) -> Array:
    """Multiply many rows and add them up, first in blocks of neighbours, so that memory is read in sequence."""
    whole = len(left) - len(left) % _PRODUCTS_IN_A_BLOCK
    in_blocks = (rows[:whole].reshape(-1, _PRODUCTS_IN_A_BLOCK, *rows.shape[1:]) for rows in (left, right))
    blocks = functools.reduce(lax.add, map(lax.mul, *(_rows(rows, axis=1) for rows in in_blocks)))
    return functools.reduce(lax.add, map(lax.mul, _rows(left[whole:]), _rows(right[whole:])), _fold(lax.add, blocks))


def _in_total_order(compare: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    """Make the comparison that `searchsorted` uses, in which -0 is less than 0 and NaN is greatest."""

    def rank(array: Array) -> Array:
        if not jnp.issubdtype(array.dtype, jnp.floating):
            return array
        bits = array.view(f"int{8 * array.dtype.itemsize}")
        return jnp.where(bits < 0, bits ^ jnp.iinfo(bits.dtype).max, bits)

    return lambda left, right: compare(rank(left), rank(right))


def _stack(*arrays: Array, axis: int) -> Array:
    return lax.concatenate([lax.expand_dims(array, [axis]) for array in arrays], axis)


def _split(array: Array, *, sizes: Sequence[int], axis: int) -> list[Array]:
    return [
        lax.slice_in_dim(array, end - size, end, axis=axis)
        for size, end in zip(sizes, itertools.accumulate(sizes), strict=True)
    ]


def _tile(array: Array, *, reps: Sequence[int]) -> Array:
    for axis, copies in enumerate(reps):
        array = lax.concatenate([array] * copies, axis)
    return array


def _pad(array: Array, value: Array, *, padding_config: Sequence[tuple[int, int, int]]) -> Array:
    def filler(axis: int, length: int) -> list[Array]:
        return [jnp.full((*array.shape[:axis], length, *array.shape[axis + 1 :]), value)] if length > 0 else []

    for axis, (before, after, between) in enumerate(padding_config):
        pieces = [array]
        if between:
            rows = (lax.expand_dims(row, [axis]) for row in _rows(array, axis))
            pieces = [piece for row in rows for piece in (*filler(axis, between), row)][1:]
        array = lax.concatenate([*filler(axis, before), *pieces, *filler(axis, after)], axis)
        array = lax.slice_in_dim(array, max(-before, 0), array.shape[axis] + min(after, 0), axis=axis)
    return array


REWRITES: dict[str, Callable[..., Any]] = {
    "add_any": lambda left, right: left + right,
    "argmax": _place_of(lax.max),
    "argmin": _place_of(lax.min),
    "call_hi_primitive": lambda *arrays, _prim: _prim.expand(*arrays),
    "clamp": lambda low, array, high: lax.min(lax.max(array, low), high),
    "cummax": _cumulative(lax.max),
    "cummin": _cumulative(lax.min),
    "cumprod": _cumulative(lax.mul),
    "cumsum": _cumulative(lax.add),
    "dot_general": _dot,
    "dynamic_slice": indexing.dynamic_slice,
    "dynamic_update_slice": indexing.dynamic_update_slice,
    "empty": lambda *, shape, dtype: jnp.zeros(shape, dtype),
    "gather": indexing.gather,
    "le_to": _in_total_order(lax.le),
    "lt_to": _in_total_order(lax.lt),
    "one_minus_square": lambda array: (1 + array) * (1 - array),
    "pad": _pad,
    "reduce_and": _reduction(lax.bitwise_and),
    "reduce_max": _reduction(lax.max),
    "reduce_min": _reduction(lax.min),
    "reduce_or": _reduction(lax.bitwise_or),
    "reduce_prod": _reduction(lax.mul),
    "reduce_sum": _reduction(lax.add),
    "reduce_xor": _reduction(lax.bitwise_xor),
    "scatter": indexing.scatter_with(None),
    "scatter-add": indexing.scatter_with(lax.add),
    "scatter-max": indexing.scatter_with(lax.max),
    "scatter-min": indexing.scatter_with(lax.min),
    "scatter-mul": indexing.scatter_with(lax.mul),
    "scatter-sub": indexing.scatter_with(lax.sub),
    "split": _split,
    "stack": _stack,
    "tile": _tile,
    "unstack": lambda array, *, axis: _rows(array, axis),
}
