"""Running a program with XLA, on arrays whose last axis has a lane for each agent, or one lane if they are shared."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from evojax_lab.lanes import random_keys
from evojax_lab.lanes.primitives import EXTREMES
from evojax_lab.lanes.program import Branch, Loop, Opaque, Program, Step, Value, rearranged


class OnArrays:
    """Runs each step as JAX operations on all lanes at once. A subclass may run some kinds of step in its own way."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes

    def run(self, program: Program, arguments: Sequence[Array], outer: dict[Value, Array] | None = None) -> list[Array]:
        """Return the program's outputs. `outer` has the arrays that a body reads from outside."""
        arrays = (outer or {}) | dict(zip(program.inputs, arguments, strict=True))

        def array(value: Value) -> Array:
            return arrays[value] if value.constant is None else _constant(value.constant)

        for step in program.steps:
            inputs = list(map(array, step.inputs))
            match step:
                case Step():
                    outputs = [self.step(step, inputs)]
                case Opaque():
                    outputs = self.opaque(step, inputs)
                case Loop():
                    outputs = self.loop(step, inputs)
                case Branch():
                    outputs = self.branch(step, inputs)
            arrays.update(zip(step.outputs, outputs, strict=True))
        return list(map(array, program.outputs))

    def loop(self, loop: Loop, inputs: list[Array]) -> list[Array]:
        arrays, carried = dict(zip(loop.inputs, inputs, strict=True)), len(loop.carry)

        def iterate(carry: list[Array], rows: Sequence[Array] = ()) -> tuple[list[Array], list[Array]]:
            results = self._widened(self.run(loop.body, [*carry, *rows], arrays), loop.outputs)
            return results[:carried], results[carried:]

        first = self._widened(inputs[:carried], loop.outputs[:carried])
        if loop.length is None:
            return lax.while_loop(lambda carry: carry[0].any(), lambda carry: iterate(carry)[0], first)
        scanned: Any = [arrays[value] for value in loop.scanned]
        last, stacked = lax.scan(iterate, first, scanned, loop.length, loop.reverse, loop.unroll)
        return [*last, *stacked]

    def branch(self, branch: Branch, inputs: list[Array]) -> list[Array]:
        arrays = dict(zip(branch.inputs, inputs, strict=True))

        def run(body: Program) -> list[Array]:
            return self._widened(self.run(body, [], arrays), branch.outputs)

        index = inputs[0].any() if branch.selector.varies else inputs[0][0]
        return lax.switch(index.astype(jnp.int32), [functools.partial(run, body) for body in branch.bodies])

    def opaque(self, step: Opaque, inputs: list[Array]) -> list[Array]:
        arrays = [array if value.varies else array[..., 0] for array, value in zip(inputs, step.inputs, strict=True)]
        if not step.outputs[0].varies:
            return [array[..., None] for array in step.function(*arrays)]
        return jax.vmap(step.function, [-1 if value.varies else None for value in step.inputs], -1)(*arrays)

    def step(self, step: Step, inputs: list[Array]) -> Array:
        shape = step.output.shape
        if step.is_elementwise:
            full = (*shape, max(array.shape[-1] for array in inputs))
            operands = [jnp.broadcast_to(array, full) for array in inputs]
            if step.primitive is random_keys.THREEFRY:
                return _threefry(*operands)
            result = step.primitive.bind(*operands, **step.params)
            return lax.convert_element_type(result, step.output.dtype)  # never weakly typed
        if step.name in EXTREMES:
            return step.primitive.bind(*inputs, **step.params)
        if step.name == "iota":
            return lax.broadcasted_iota(step.output.dtype, (*shape, 1), step.params["dimension"])
        if step.name == "pick":
            return self.pick(inputs[0], inputs[1], step.params["offsets"])
        if step.name == "put":
            return self.put(*inputs)
        return rearranged(jnp, step, inputs)

    def pick(self, array: Array, start: Array, offsets: np.ndarray) -> Array:
        """Return `array.ravel()[start[..., None] + offsets]` for each lane."""
        rows, first = array.reshape(-1, array.shape[-1]), offsets.flat[0]
        if start.size == 1 and np.array_equal(offsets.ravel(), first + np.arange(offsets.size)):
            block = lax.dynamic_slice_in_dim(
                rows, start.reshape(()) + first, offsets.size, allow_negative_indices=False
            )
            return block.reshape(*start.shape[:-1], *offsets.shape, -1)
        places = start.reshape(*start.shape[:-1], *(1 for _ in offsets.shape), -1)
        places = places + offsets.reshape(*(1 for _ in start.shape[:-1]), *offsets.shape, 1)
        if start.shape[-1] == 1:
            return _rows_at(rows, places[..., 0])
        if rows.shape[-1] > 1:
            places = places * rows.shape[-1] + lax.broadcasted_iota(jnp.int32, places.shape, places.ndim - 1)
        return _rows_at(rows.ravel(), places)

    def put(self, array: Array, update: Array, *starts: Array) -> Array:
        """Return `dynamic_update_slice(array, update, starts)` for each lane."""
        lanes = max(operand.shape[-1] for operand in (array, update, *starts))
        array, update = (jnp.broadcast_to(operand, (*operand.shape[:-1], lanes)) for operand in (array, update))
        if all(start.size == 1 for start in starts):
            return updated(array, update, [*(start[0] for start in starts), np.int32(0)])
        return self.put_in_each_lane(array, update, [jnp.broadcast_to(start, lanes) for start in starts])

    def put_in_each_lane(self, array: Array, update: Array, starts: list[Array]) -> Array:
        """Do a put whose starts differ between lanes."""
        return jax.vmap(updated, -1, -1)(array, update, starts)

    def _widened(self, arrays: Sequence[Array], like: Sequence[Value]) -> list[Array]:
        """Give each array all lanes, if the value that it stands for varies."""
        return [
            jnp.broadcast_to(array, (*array.shape[:-1], self.lanes if value.varies else 1))
            for array, value in zip(arrays, like, strict=True)
        ]


def updated(array: Array, update: Array, starts: Sequence[Any]) -> Array:
    """Return `dynamic_update_slice` for starts that are known not to be negative."""
    return lax.dynamic_update_slice(array, update, starts, allow_negative_indices=False)


def _constant(elements: np.ndarray) -> Array:
    """Return a constant as a shared array. If its elements are all alike it is a broadcast, which XLA simplifies."""
    if elements.size > 1 and elements.tobytes() == elements.ravel()[:1].tobytes() * elements.size:
        return lax.broadcast(elements.flat[0], (*elements.shape, 1))
    return jnp.asarray(elements[..., None])


def _rows_at(rows: Array, places: Array) -> Array:
    """Return `rows[places]`, for places that are within range."""
    numbers = lax.GatherDimensionNumbers(tuple(range(places.ndim, places.ndim + rows.ndim - 1)), (0,), (0,))
    return lax.gather(rows, places[..., None], numbers, (1, *rows.shape[1:]), mode="promise_in_bounds")


@jax.jit  # so that it is traced once for each shape
def _threefry(first: Array, second: Array, count: Array, word: Array) -> Array:
    x, y, both = random_keys.cipher_words(first, second, count)
    return lax.select(word == random_keys.BOTH_WORDS, both, lax.select(word == 0, x, y))
