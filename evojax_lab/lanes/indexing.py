"""Reading and writing an array at computed indices.

JAX's gathers, scatters and dynamic slices are rewritten as two primitives of our own, `READ` and `WRITE`. Each has
two implementations, between which the reader chooses by the array's size. Selects touch every element, but keep a
small array in vectors or registers. A pick or a put touches only the elements named, one agent at a time.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jaxtyping import Array

from evojax_lab.lanes.program import NotOnLanesError

# How a write combines the old elements with the update, or None if it replaces them.
Combine: TypeAlias = Callable[[Array, Array], Array] | None

_MOST_WRITES = 32  # of one scatter, which are written out in turn
_MODES = lax.GatherScatterMode


def _primitive(name: str, shape_of: Callable[..., tuple[int, ...]]) -> core.Primitive:
    """Make a primitive that can be traced but not run. Its result has the dtype of its first input."""
    primitive = core.Primitive(name)
    primitive.def_abstract_eval(
        lambda *avals, **params: jax.core.ShapedArray(shape_of(*avals, **params), avals[0].dtype)
    )
    return primitive


# READ(array, *starts, sizes) gives a window of these sizes. The starts, one for each axis, are within range. They
# are scalars or arrays of one shape, and the result has a window for each of their elements.
READ = _primitive("lanes_read", lambda array, *starts, sizes: (*batch_shape(starts), *sizes))
# WRITE(array, update, enabled, *starts, combine) changes one window, unless the scalar `enabled` is false.
WRITE = _primitive("lanes_write", lambda array, *_, combine: array.shape)
# PUT(array, update, *starts) is the step "put".
PUT = _primitive("lanes_put", lambda array, *_: array.shape)


def batch_shape(starts: Sequence[Any]) -> tuple[int, ...]:
    """Return the shape of those of a read's starts that are not scalars."""
    return np.broadcast_shapes(*(start.shape for start in starts))


def dynamic_slice(array: Array, *starts: Array, slice_sizes: Sequence[int]) -> Array:
    return READ.bind(array, *_within(array.shape, slice_sizes, starts)[0], sizes=tuple(slice_sizes))


def dynamic_update_slice(array: Array, update: Array, *starts: Array) -> Array:
    return WRITE.bind(array, update, np.True_, *_within(array.shape, update.shape, starts)[0], combine=None)


def gather(
    array: Array,
    indices: Array,
    *,
    dimension_numbers: lax.GatherDimensionNumbers,
    slice_sizes: Sequence[int],
    mode: lax.GatherScatterMode,
    fill_value: Any,
    unique_indices: bool,
    indices_are_sorted: bool,
) -> Array:
    """Rewrite `lax.gather` as one read. The last two parameters are promises that only allow shortcuts."""
    _check_mode(mode)
    numbers, batch = dimension_numbers, indices.shape[:-1]
    starts: list[Any] = [np.int32(0)] * array.ndim
    for place, axis in enumerate(numbers.start_index_map):
        starts[axis] = lax.index_in_dim(indices, place, indices.ndim - 1, keepdims=False)
    for axis, along in zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True):
        starts[axis] = lax.broadcasted_iota(jnp.int32, batch, along)
    starts, inside = _within(array.shape, slice_sizes, starts)
    windows = jnp.broadcast_to(READ.bind(array, *starts, sizes=tuple(slice_sizes)), (*batch, *slice_sizes))
    if mode == _MODES.FILL_OR_DROP:
        windows = lax.select(_on_leading_axes(inside, windows.shape), windows, lax.full_like(windows, fill_value))
    dropped = [len(batch) + axis for axis in (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)]
    windows = lax.squeeze(windows, dropped)
    return jnp.moveaxis(windows, range(len(batch), windows.ndim), numbers.offset_dims)


def scatter_with(combine: Combine) -> Callable[..., Array]:
    """Make the rewrite of the scatter that combines in this way. It writes the windows in the order given."""

    def scatter(
        array: Array,
        indices: Array,
        updates: Array,
        *,
        dimension_numbers: lax.ScatterDimensionNumbers,
        mode: lax.GatherScatterMode,
        update_jaxpr: Any,
        update_consts: Sequence[Any],
        unique_indices: bool,
        indices_are_sorted: bool,
    ) -> Array:
        _check_mode(mode)
        numbers, batch = dimension_numbers, indices.shape[:-1]
        if update_consts or (combine is None and update_jaxpr is not None):
            raise NotOnLanesError("it applies a function at an index")
        if math.prod(batch) > _MOST_WRITES:
            raise NotOnLanesError(f"it scatters to more than {_MOST_WRITES} places")
        windows = jnp.moveaxis(updates, numbers.update_window_dims, range(len(batch), updates.ndim))
        added = sorted((*numbers.inserted_window_dims, *numbers.operand_batching_dims))
        for place in np.ndindex(batch):
            window = lax.expand_dims(windows[place], added)
            starts: list[Any] = [np.int32(0)] * array.ndim
            for number, axis in enumerate(numbers.scatter_dims_to_operand_dims):
                starts[axis] = indices[(*place, number)]
            for axis, along in zip(numbers.operand_batching_dims, numbers.scatter_indices_batching_dims, strict=True):
                starts[axis] = np.int32(place[along])
            starts, inside = _within(array.shape, window.shape, starts)
            array = WRITE.bind(array, window, np.True_ if mode == _MODES.CLIP else inside, *starts, combine=combine)
        return array

    return scatter


def read_by_selects(array: Array, *starts: Array, sizes: Sequence[int], known: Sequence[int | None]) -> Array:
    """Implement `READ` by choosing, along each axis in turn, among all the windows that the start could name.

    `known` has each start that is a constant scalar, and None for the others.
    """
    batch = batch_shape(starts)
    for axis, first in enumerate(known):
        if first is not None:
            array = lax.slice_in_dim(array, first, first + sizes[axis], axis=axis)
    array = lax.broadcast(array, batch)
    for axis, (start, size, first) in enumerate(zip(starts, sizes, known, strict=True), len(batch)):
        if first is None:
            chosen = lax.slice_in_dim(array, 0, size, axis=axis)
            for first in range(1, array.shape[axis] - size + 1):
                here = _on_leading_axes(lax.eq(start, np.int32(first)), chosen.shape)
                chosen = lax.select(here, lax.slice_in_dim(array, first, first + size, axis=axis), chosen)
            array = chosen
    return array


def flat_index(*starts: Array, strides: Sequence[int]) -> Any:
    """Return the sum of each start times its stride."""
    return sum((start * np.int32(stride) for start, stride in zip(starts, strides, strict=True)), np.int32(0))


def write_by_selects(
    array: Array, update: Array, enabled: Array, *starts: Array, combine: Combine, known: Sequence[int | None]
) -> Array:
    """Implement `WRITE` by moving the update to its place in an array of full size, and selecting from that."""
    inside = lax.broadcast(enabled, array.shape)
    for axis, (start, first) in enumerate(zip(starts, known, strict=True)):
        size, length = update.shape[axis], array.shape[axis]
        if size == length:
            continue
        offset = lax.broadcasted_iota(jnp.int32, array.shape, axis) - start
        inside &= offset == 0 if size == 1 else (offset >= 0) & (offset < size)
        if size > 1:
            update = _moved(update, axis, length, start if first is None else first)
    update = jnp.broadcast_to(update, array.shape)
    return lax.select(inside, combine(array, update) if combine else update, array)


def _moved(update: Array, axis: int, length: int, start: Array | int) -> Array:
    """Lengthen an axis of the update, so that its rows begin at `start`. The other rows are arbitrary."""
    size, shape = update.shape[axis], (*update.shape[:axis], length, *update.shape[axis + 1 :])
    if isinstance(start, int):
        padding = [(start, length - size - start, 0) if other == axis else (0, 0, 0) for other in range(update.ndim)]
        return lax.pad(update, np.zeros((), update.dtype), padding)
    offset = lax.broadcasted_iota(jnp.int32, shape, axis) - start
    moved, *rows = (jnp.broadcast_to(lax.slice_in_dim(update, row, row + 1, axis=axis), shape) for row in range(size))
    for number, row in enumerate(rows, 1):
        moved = lax.select(offset == number, row, moved)
    return moved


def write_by_put(array: Array, update: Array, enabled: Array, *starts: Array, combine: Combine) -> Array:
    """Implement `WRITE` by reading the old window, and putting the new one in its place."""
    old = READ.bind(array, *starts, sizes=update.shape)
    return PUT.bind(array, lax.select(enabled, combine(old, update) if combine else update, old), *starts)


def _within(shape: Sequence[int], sizes: Sequence[int], starts: Sequence[Any]) -> tuple[list[Any], Any]:
    """Return int32 starts at which a window of these sizes fits, and whether all of those given were such."""
    clamped: list[Any] = []
    inside: Any = np.True_
    for length, size, start in zip(shape, sizes, starts, strict=True):
        last = np.asarray(min(length - size, jnp.iinfo(start.dtype).max), start.dtype)
        fitting = lax.min(lax.max(start, np.zeros_like(last)), last)
        inside = lax.bitwise_and(inside, lax.eq(fitting, start))
        clamped.append(fitting.astype(jnp.int32) if last else np.int32(0))
    return clamped, inside


def _on_leading_axes(array: Any, shape: Sequence[int]) -> Array:
    return lax.broadcast_in_dim(array, shape, range(np.ndim(array)))


def _check_mode(mode: lax.GatherScatterMode) -> None:
    if mode not in (_MODES.CLIP, _MODES.FILL_OR_DROP, _MODES.PROMISE_IN_BOUNDS):
        raise NotOnLanesError(f"it indexes in the mode {mode}")
