"""Running a loop with a thread for each agent.

Every element of every array is a vector of its own, with a lane for each thread of a block, and so
stays in a register. An array is a NumPy array of such vectors, so rearranging it costs nothing.
"""

import abc
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from evojax_lab.kernels.lanes.program import ELEMENTWISE, Loop, Program, Step, Value, rearranged
from evojax_lab.kernels.lanes.thread_arithmetic import apply_elementwise

BLOCK = 128  # threads in a warpgroup


class Memory(NamedTuple):
    """An array in the card's memory, with a row for each element, from `first` on."""

    reference: Any
    first: Any


Held: TypeAlias = np.ndarray | Memory  # the array has a last axis of 1, for `rearranged`


class Block(abc.ABC):
    """The threads of one block. An element that is the same for all of them may be a scalar."""

    @abc.abstractmethod
    def load(self, reference: Any, row: Any, dtype: np.dtype) -> Any: ...

    @abc.abstractmethod
    def store(self, reference: Any, row: Any, vector: Any) -> None: ...

    @abc.abstractmethod
    def spread(self, scalar: Any) -> Any:
        """A vector of copies."""

    def run(self, loop: Loop, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """From references to the loop's inputs to those of its outputs."""
        held: dict[Value, Held] = {v: Memory(r, 0) for v, r in zip(loop.inputs, inputs, strict=True)}
        results = self._loop(loop, held, outputs[len(loop.carry) :])
        for reference, result in zip(outputs, results, strict=False):
            self._store_all(reference, 0, result)

    def _program(self, program: Program, arguments: Sequence[Held], outer: dict[Value, Held]) -> list[np.ndarray]:
        held = outer | dict(zip(program.inputs, arguments, strict=True))
        vector = functools.cache(lambda constant: self.spread(np.frombuffer(*constant)[0]))

        def spread(scalar: Any) -> Any:
            return vector((scalar.tobytes(), scalar.dtype)) if isinstance(scalar, np.generic) else self.spread(scalar)

        for step in program.steps:
            if isinstance(step, Loop):
                held.update(zip(step.outputs, self._loop(step, held), strict=True))
            elif step.name == "pick":
                [index] = self._elements(step.inputs[1], held).flat
                held[step.output] = self._row(step.inputs[0], index, held)
            else:
                held[step.output] = _apply(step, [self._elements(value, held) for value in step.inputs], spread)
        return [self._elements(value, held) for value in program.outputs]

    def _loop(self, loop: Loop, held: dict[Value, Held], destinations: Sequence[Any] | None = None) -> list[np.ndarray]:
        """Rows of its further outputs go to `destinations`, or else are carried in registers."""
        carried = len(loop.carry)
        kept = loop.outputs if destinations is None else loop.outputs[:carried]
        for value in kept_in_registers(loop):
            self._elements(value, held)

        def flat(arrays: Sequence[np.ndarray]) -> list[list[Any]]:
            return [
                [self._vector(element) if value.varies else element for element in array.flat]
                for array, value in zip(arrays, kept, strict=True)
            ]

        def shaped(carry: list[list[Any]]) -> list[np.ndarray]:
            return [_array(elements, value.shape) for elements, value in zip(carry, kept, strict=True)]

        def turn(number: Any, carry: list[list[Any]]) -> list[list[Any]]:
            number = loop.length - 1 - number if loop.length and loop.reverse else number
            arrays, rows = shaped(carry), [self._row(value, number, held) for value in loop.scanned]
            results = self._program(loop.body, [*arrays[:carried], *rows], held)
            for reference, row in zip(destinations or (), results[carried:], strict=False):
                self._store_all(reference, number * row.size, row)
            stacks = zip(arrays[carried:], results[carried:], strict=False)
            return flat([*results[:carried], *(self._with_row(stack, number, row) for stack, row in stacks)])

        first = [self._elements(value, dict(held)) for value in loop.carry]
        first += [_array([np.zeros((), v.dtype)[()]] * v.size, v.shape) for v in kept[carried:]]
        if loop.length is None:
            return shaped(jax.lax.while_loop(lambda carry: _any(*carry[0]), functools.partial(turn, 0), flat(first)))
        return shaped(jax.lax.fori_loop(np.int32(0), np.int32(loop.length), turn, flat(first)))

    def _elements(self, value: Value, held: dict[Value, Held]) -> np.ndarray:
        """From then on, `held` has it in registers."""
        if value.constant is not None and value.size == 1:
            return _array(list(value.constant.flat), value.shape)
        if isinstance(found := held[value], Memory):
            rows = (found.first + row for row in range(value.size))
            held[value] = found = _array([self.load(found.reference, row, value.dtype) for row in rows], value.shape)
        return found

    def _row(self, value: Value, index: Any, held: dict[Value, Held]) -> Held:
        if isinstance(found := held.get(value), Memory):
            return Memory(found.reference, found.first + index * (value.size // value.shape[0]))
        chosen, *others = self._elements(value, held)
        for number, row in enumerate(others, 1):
            chosen = self._where(index == number, row, chosen)
        return chosen

    def _with_row(self, stack: np.ndarray, index: Any, row: np.ndarray) -> np.ndarray:
        return np.stack([self._where(index == number, row, old) for number, old in enumerate(stack)])

    def _where(self, condition: Any, new: np.ndarray, old: np.ndarray) -> np.ndarray:
        def choose(*operands: Any) -> Any:
            return jax.lax.select(*(map(self._vector, operands) if any(map(np.ndim, operands)) else operands))

        return _array([choose(condition, *pair) for pair in zip(new.flat, old.flat, strict=True)], new.shape[:-1])

    def _store_all(self, reference: Any, first: Any, array: np.ndarray) -> None:
        for row, element in enumerate(array.flat):
            self.store(reference, first + row, self._vector(element))

    def _vector(self, element: Any) -> Any:
        return element if element.ndim else self.spread(element)


def kept_in_registers(loop: Loop) -> list[Value]:
    """What an innermost loop reads from outside at every turn. Other loops load a value where they use it."""
    if any(isinstance(step, Loop) for step in loop.body.steps):
        return []
    steps = (step for step in loop.body.steps if isinstance(step, Step))
    whole = {value for step in steps for value in step.inputs[step.name == "pick" :]}
    return [value for value in loop.captured if value in whole]


def _apply(step: Step, arrays: list[np.ndarray], spread: Callable[[Any], Any]) -> np.ndarray:
    if step.name not in ELEMENTWISE:
        return rearranged(np, step, arrays)
    columns = (np.broadcast_to(array, (*step.output.shape, 1)).flat for array in arrays)
    return _array([apply_elementwise(step, row, spread) for row in zip(*columns, strict=True)], step.output.shape)


def _array(elements: Sequence[Any], shape: tuple[int, ...]) -> np.ndarray:
    return np.fromiter(elements, object, len(elements)).reshape(*shape, 1)


def _any(vector: Any) -> Any:
    return jnp.max(vector.astype(jnp.float32)) > 0
