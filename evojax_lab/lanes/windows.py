"""Choosing how each read and write of `indexing` is done: by selects over the whole array, or by a pick or a put."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from evojax_lab.lanes import indexing
from evojax_lab.lanes.builder import LARGEST_COPIED, Builder, View
from evojax_lab.lanes.program import NotOnLanesError, Value

if TYPE_CHECKING:
    from evojax_lab.lanes.reading import Reader

# What reading one element for each agent costs, in selects. A CPU reads its lanes one by one.
_SELECTS_PER_PICK = {"cpu": 24, "cuda": 8}
# The most elements that selects go through to write. A GPU thread's arrays are in registers, which have no index.
_LARGEST_SELECTED = {"cpu": 128, "cuda": 1024}


def read_window(reader: "Reader", inputs: list[Value], params: dict[str, Any]) -> list[Value]:
    """Read a `READ` equation."""
    (array, *starts), sizes = inputs, params["sizes"]
    known = _known(starts)
    if None not in known or _is_read_by_selects(reader, array, starts, sizes):
        return reader.traced(indexing.read_by_selects, inputs, sizes=sizes, known=known)
    window = tuple(slice(first or 0, (first or 0) + size) for first, size in zip(known, sizes, strict=True))
    view, strides = _window_at_origin(reader.builder, array, window)
    if view.base.size >= 2**31:
        raise NotOnLanesError("it reads a table that 32-bit indices cannot reach")
    terms = {axis: (starts[axis], strides[axis]) for axis, first in enumerate(known) if first is None}
    moving, their_strides = zip(*terms.values(), *([(view.start, 1)] if view.start else []), strict=True)
    [start] = reader.traced(indexing.flat_index, moving, strides=their_strides)
    return [reader.builder.pick(view._replace(start=start))]


def _window_at_origin(builder: Builder, array: Value, window: tuple[slice, ...]) -> tuple[View, list[int]]:
    """Find where a window of an array lies, and how far it moves there for a step along each of the array's axes."""
    if builder.is_view(array):
        view = builder.view_of(array)
        if (strides := _strides(view.offsets)) is not None:
            return view._replace(offsets=view.offsets[window]), strides
    # Only the window's own offsets are listed, since the tables of all replicates may have a billion elements.
    strides = [math.prod(array.shape[axis + 1 :]) for axis in range(len(window))]
    along_axes = np.ix_(*(np.arange(part.start, part.stop) * step for part, step in zip(window, strides, strict=True)))
    return View(array, None, sum(along_axes, np.zeros((), int))), strides


def write_window(reader: "Reader", inputs: list[Value], params: dict[str, Any]) -> list[Value]:
    """Read a `WRITE` equation."""
    array, _, _, *starts = inputs
    if array.size <= _LARGEST_SELECTED[reader.platform]:
        return reader.traced(indexing.write_by_selects, inputs, known=_known(starts), **params)
    return reader.traced(indexing.write_by_put, inputs, **params)


def put_window(reader: "Reader", inputs: list[Value], params: dict[str, Any]) -> list[Value]:
    """Read a `PUT` equation."""
    return [reader.builder.step("put", None, params, inputs, inputs[0])]


def _is_read_by_selects(reader: "Reader", array: Value, starts: Sequence[Value], sizes: Sequence[int]) -> bool:
    starts_vary = any(start.varies for start in starts)
    if reader.platform == "cuda":
        base = reader.builder.view_of(array).base if reader.builder.is_view(array) else array
        if base.depth > 0 or (base.varies and starts_vary):  # it is in registers, or a thread cannot index it
            return array.size <= _LARGEST_SELECTED["cuda"]
    if not starts_vary or array.size > LARGEST_COPIED:
        return False
    selects, shape = 0, list(array.shape)
    for axis, first in sorted(enumerate(_known(starts)), key=lambda place: place[1] is None):
        choices = shape[axis] - sizes[axis] + 1 if first is None else 0
        shape[axis] = sizes[axis]
        selects += choices * math.prod(shape)
    return selects <= _SELECTS_PER_PICK[reader.platform] * math.prod(sizes)


def _known(starts: Sequence[Value]) -> tuple[int | None, ...]:
    """Return each start that is a constant scalar, and None for each other."""
    return tuple(None if start.constant is None or start.shape else int(start.constant) for start in starts)


def _strides(offsets: np.ndarray) -> list[int] | None:
    """Return how far the offsets move for a step along each axis, or None if that is not the same everywhere."""
    steps = [np.diff(offsets, axis=axis).ravel() for axis in range(offsets.ndim)]
    if any((along != along[:1]).any() for along in steps):
        return None
    return [int(along[0]) if len(along) else 0 for along in steps]
