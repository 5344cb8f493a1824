"""JAX's other primitives, written for one agent with the few that lanes run.

Sums become additions in a fixed order, so they round alike in any batch, and no product meets TF32.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from evojax_lab.kernels.lanes.program import NotOnLanesError

_LONGEST_CHAIN = 32  # of terms folded one after another
_LONGEST_WRITTEN_OUT = 256


def _fold(combine: Callable[[Array, Array], Array], rows: Array) -> Array:
    """Over the first axis. Many rows are first folded in blocks, side by side."""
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
    """With each group of axes as one axis, in front of the others."""
    front = [axis for group in groups for axis in group]
    moved = jnp.moveaxis(array, front, range(len(front)))
    return moved.reshape(
        *(math.prod(array.shape[axis] for axis in group) for group in groups), *moved.shape[len(front) :]
    )


def _reduction(combine: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    return lambda array, *, axes, **_: _fold(combine, _grouped(array, axes))


def _place_of(extreme: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    def place(array: Array, *, axes: Sequence[int], index_dtype: Any) -> Array:
        rows = _grouped(array, axes)
        found = (rows == _fold(extreme, rows)[None]) | (rows != rows)  # the first NaN wins, as in XLA
        return _fold(lax.min, jnp.where(found, lax.broadcasted_iota(index_dtype, rows.shape, 0), len(rows)))

    return place


def _cumsum(array: Array, *, axis: int, reverse: bool) -> Array:
    order = -1 if reverse else 1
    totals = list(itertools.accumulate(_rows(array, axis)[::order]))
    return _stack(*totals[::order], axis=axis)


def _dot(left: Array, right: Array, *, dimension_numbers: Any, preferred_element_type: Any, **_: Any) -> Array:
    dtype = preferred_element_type or left.dtype
    contracted, batch = dimension_numbers
    shape = [left.shape[axis] for axis in batch[0]]
    left, right = (_grouped(a.astype(dtype), c, b) for a, c, b in zip((left, right), contracted, batch, strict=True))
    shape += [*left.shape[2:], *right.shape[2:]]
    terms = zip(_rows(left.reshape(*left.shape[:2], -1, 1)), _rows(right.reshape(*right.shape[:2], 1, -1)), strict=True)
    return functools.reduce(lax.add, (a * b for a, b in terms)).reshape(shape)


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


def select_row(rows: Array, index: Array) -> Array:
    """`_lanes_pick`, where the index differs between agents."""
    chosen, *others = _rows(rows)
    for number, row in enumerate(others, 1):
        chosen = jnp.where(index == number, row, chosen)
    return chosen


def _dynamic_slice(array: Array, *starts: Array, slice_sizes: Sequence[int]) -> Array:
    for axis, (start, size) in enumerate(zip(starts, slice_sizes, strict=True)):
        if size < array.shape[axis]:
            rows, first = jnp.moveaxis(array, axis, 0), _clamped(start, array.shape[axis] - size)
            array = _stack(*(_lanes_pick(rows, first + row) for row in range(size)), axis=axis)
    return array


def _dynamic_update_slice(array: Array, update: Array, *starts: Array) -> Array:
    inside = jnp.ones(array.shape, bool)
    for axis, start in enumerate(starts):
        if (size := update.shape[axis]) < array.shape[axis]:
            offset = lax.broadcasted_iota(jnp.int32, array.shape, axis) - _clamped(start, array.shape[axis] - size)
            inside &= (offset >= 0) & (offset < size)
            if size > 1:
                raise NotOnLanesError("it updates a slice of several rows at a computed place")
    return jnp.where(inside, update, array)


def _gather(
    array: Array, indices: Array, *, dimension_numbers: Any, slice_sizes: Any, mode: Any, fill_value: Any, **_: Any
) -> Array:
    """Of single rows or elements, as `array[i]`, `array[:, i]` and `array[i, j]` are."""
    axes, offsets = dimension_numbers.start_index_map, dimension_numbers.offset_dims
    wanted = tuple(1 if axis in axes else length for axis, length in enumerate(array.shape))
    if dimension_numbers.operand_batching_dims or tuple(slice_sizes) != wanted:
        raise NotOnLanesError("it gathers more than single rows or elements")
    rows, found = _grouped(array, axes), []
    for place in _rows(indices.reshape(-1, len(axes))):
        index, inside = _flat_index(place, [array.shape[axis] for axis in axes])
        row = _lanes_pick(rows, index)
        found.append(jnp.where(inside, row, fill_value) if mode == lax.GatherScatterMode.FILL_OR_DROP else row)
    window = [size for axis, size in enumerate(slice_sizes) if axis not in dimension_numbers.collapsed_slice_dims]
    gathered = _stack(*found, axis=0).reshape((*indices.shape[:-1], *window))
    return jnp.moveaxis(gathered, range(indices.ndim - 1, gathered.ndim), offsets)


def _scatter(combine: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    """To single rows or elements, as with `array.at[i]`, in the order given."""

    def scatter(array: Array, indices: Array, updates: Array, *, dimension_numbers: Any, mode: Any, **_: Any) -> Array:
        axes, window = dimension_numbers.scatter_dims_to_operand_dims, dimension_numbers.update_window_dims
        rows = _grouped(array, axes)
        if (
            dimension_numbers.operand_batching_dims
            or tuple(axes) != dimension_numbers.inserted_window_dims
            or tuple(updates.shape[axis] for axis in window) != rows.shape[1:]
        ):
            raise NotOnLanesError("it scatters more than single rows or elements")
        updates = _grouped(updates, [axis for axis in range(updates.ndim) if axis not in window])
        for place, update in zip(_rows(indices.reshape(-1, len(axes))), _rows(updates), strict=True):
            index, inside = _flat_index(place, [array.shape[axis] for axis in axes])
            here = lax.broadcasted_iota(jnp.int32, rows.shape, 0) == index
            here = here if mode == lax.GatherScatterMode.CLIP else here & inside
            rows = jnp.where(here, combine(rows, jnp.broadcast_to(update, rows.shape)), rows)
        ungrouped = rows.reshape((*(array.shape[axis] for axis in axes), *rows.shape[1:]))
        return jnp.moveaxis(ungrouped, range(len(axes)), axes)

    return scatter


def _flat_index(place: Array, lengths: Sequence[int]) -> tuple[Array, Array]:
    """A clamped index into these axes as one, and whether it needed no clamping."""
    index, inside = jnp.int32(0), jnp.bool(True)
    for along, length in zip(_rows(place), lengths, strict=True):
        clamped = _clamped(along, length - 1)
        index, inside = index * length + clamped, inside & (clamped.astype(along.dtype) == along)
    return index, inside


def _clamped(index: Array, last: int) -> Array:
    return jnp.clip(index, 0, min(last, jnp.iinfo(index.dtype).max)).astype(jnp.int32)


@jax.jit
def _lanes_pick(rows: Array, index: Array) -> Array:
    """The row at an index that is within range. The reader knows this call by its name."""
    return lax.dynamic_index_in_dim(rows, index, keepdims=False)


PICK = "_lanes_pick"
REWRITES: dict[str, Callable[..., Any]] = {
    "add_any": lax.add,
    "argmax": _place_of(lax.max),
    "argmin": _place_of(lax.min),
    "clamp": lambda low, array, high: lax.min(lax.max(array, low), high),
    "cumsum": _cumsum,
    "dot_general": _dot,
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": _gather,
    "one_minus_square": lambda array: (1 + array) * (1 - array),
    "pad": _pad,
    "reduce_and": _reduction(lax.bitwise_and),
    "reduce_max": _reduction(lax.max),
    "reduce_min": _reduction(lax.min),
    "reduce_or": _reduction(lax.bitwise_or),
    "reduce_prod": _reduction(lax.mul),
    "reduce_sum": _reduction(lax.add),
    "scatter": _scatter(lambda old, new: new),
    "scatter-add": _scatter(lax.add),
    "split": _split,
    "stack": _stack,
    "tile": _tile,
    "unstack": lambda array, *, axis: _rows(array, axis),
}
