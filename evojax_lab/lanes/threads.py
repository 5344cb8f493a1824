"""Running a loop with a GPU thread for each agent.

Every element of every array is a vector of its own, with a lane for each thread of a block, and so stays in a
register. An array is a NumPy array of such vectors, so rearranging it costs nothing. An element that all agents
share may be a scalar.
"""

import abc
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from evojax_lab.lanes.program import Branch, Loop, Program, Step, Value, rearranged
from evojax_lab.lanes.thread_arithmetic import SPECIAL_FUNCTIONS, Arithmetic, in_any_thread

BLOCK = 128  # threads in a warpgroup


class Memory(NamedTuple):
    """An array in the GPU's memory, which has a row for each element, from row `first` on."""

    reference: Any
    first: Any


class Span(NamedTuple):
    """The iterations of a loop from `start` up to `stop`, both of which may be traced."""

    start: Any
    stop: Any


class Held(NamedTuple):
    """Where the values so far are. An array in registers has a last axis of 1, as `rearranged` needs."""

    memory: dict[Value, Memory]
    registers: dict[Value, np.ndarray]

    def with_added(self, values: Sequence[Value] = (), arrays: Sequence["Array"] = ()) -> "Held":
        """Return a copy for a body, whose own values and loads must not be seen outside it."""
        held = Held(dict(self.memory), dict(self.registers))
        for value, array in zip(values, arrays, strict=True):
            (held.memory if isinstance(array, Memory) else held.registers)[value] = array  # type: ignore[assignment]
        return held


Array: TypeAlias = np.ndarray | Memory


class ThreadBlock(abc.ABC):
    """The threads of one block. A subclass gives the few operations that depend on how a kernel is compiled."""

    @abc.abstractmethod
    def load(self, reference: Any, row: Any, dtype: np.dtype) -> Any:
        """Load one element for each thread. `row` is a scalar or, for a shared array, a vector of each thread's own."""

    @abc.abstractmethod
    def store(self, reference: Any, row: Any, vector: Any) -> None:
        """Store one element for each thread."""

    @abc.abstractmethod
    def spread(self, scalar: Any) -> Any:
        """Return a vector of copies of a scalar."""

    def special(self, name: str, vector: Any) -> Any:
        """Apply one of the `SPECIAL_FUNCTIONS` to a vector of floats."""
        return SPECIAL_FUNCTIONS[name](vector)

    def run(self, loop: Loop, inputs: Sequence[Memory], outputs: Sequence[Any], span: Span | None = None) -> None:
        """Run a loop, given where its inputs lie and references to the memory of its outputs.

        If its iterations are independent, a block may run only a `span` of them. The last span stores the carry.
        """
        held = Held(dict(zip(loop.inputs, inputs, strict=True)), {})
        results = self._loop(loop, held, outputs[len(loop.carry) :], span)

        def store_carry() -> None:
            for reference, result in zip(outputs, results, strict=False):
                self._store_all(reference, 0, result)

        if span is None:
            store_carry()
        elif loop.carry:
            jax.lax.cond(span.stop == loop.length, store_carry, lambda: None)

    def _program(self, program: Program, arguments: Sequence[Array], outer: Held) -> list[np.ndarray]:
        held, arithmetic = outer.with_added(program.inputs, arguments), Arithmetic(self.spread, self.special)
        for step in program.steps:
            match step:
                case Loop():
                    outputs = self._loop(step, held)
                case Branch():
                    outputs = self._branch(step, held)
                case Step(name="pick"):
                    outputs = [self._pick(step, held)]
                case Step():
                    outputs = [_apply(step, [self._elements(value, held) for value in step.inputs], arithmetic.apply)]
            held.registers.update(zip(step.outputs, outputs, strict=True))
        return [self._elements(value, held) for value in program.outputs]

    def _loop(
        self, loop: Loop, held: Held, destinations: Sequence[Any] | None = None, span: Span | None = None
    ) -> list[np.ndarray]:
        """Run a loop. The rows of its further outputs go to `destinations`, or else are carried in registers."""
        carried = len(loop.carry)
        kept = loop.outputs if destinations is None else loop.outputs[:carried]
        for value in kept_in_registers(loop):
            self._elements(value, held)

        def iterate(number: Any, carry: list[list[Any]]) -> list[list[Any]]:
            number = loop.length - 1 - number if loop.length and loop.reverse else number
            arrays, rows = _shaped(carry, kept), [self._row(value, number, held) for value in loop.scanned]
            results = self._program(loop.body, [*arrays[:carried], *rows], held)
            for reference, row in zip(destinations or (), results[carried:], strict=False):
                self._store_all(reference, number * row.size, row)
            stacks = zip(arrays[carried:], results[carried:], strict=False)
            return self._flat(
                [*results[:carried], *(self._with_row(stack, number, row) for stack, row in stacks)], kept
            )

        arrays = [self._elements(value, held.with_added()) for value in loop.carry]
        arrays += [_array([np.zeros((), value.dtype)[()]] * value.size, value.shape) for value in kept[carried:]]
        first = self._flat(arrays, kept)
        if loop.length is None:
            return _shaped(
                jax.lax.while_loop(lambda carry: in_any_thread(*carry[0]), functools.partial(iterate, 0), first), kept
            )
        start, stop = span or Span(np.int32(0), np.int32(loop.length))
        return _shaped(jax.lax.fori_loop(start, stop, iterate, first), kept)

    def _branch(self, branch: Branch, held: Held) -> list[np.ndarray]:
        def run(body: Program) -> list[list[Any]]:
            return self._flat(self._program(body, [], held), branch.outputs)

        [index] = self._elements(branch.selector, held).flat
        number = jnp.int32(in_any_thread(index) if index.dtype == bool else index)
        return _shaped(jax.lax.switch(number, [functools.partial(run, body) for body in branch.bodies]), branch.outputs)

    def _pick(self, step: Step, held: Held) -> np.ndarray:
        (array, starts), offsets = step.inputs, step.params["offsets"]
        reference, first = held.memory[array]
        rows = (start + (first + offset) for start in self._elements(starts, held).flat for offset in offsets.flat)
        return _array([self.load(reference, row, array.dtype) for row in rows], step.output.shape)

    def _elements(self, value: Value, held: Held) -> np.ndarray:
        """Return a value's elements. If they have to be loaded, `held` has them in registers from then on."""
        if value.constant is not None:
            return _array(list(value.constant.flat), value.shape)
        if value not in held.registers:
            reference, first = held.memory[value]
            loaded = [self.load(reference, first + row, value.dtype) for row in range(value.size)]
            held.registers[value] = _array(loaded, value.shape)
        return held.registers[value]

    def _row(self, value: Value, index: Any, held: Held) -> Array:
        if value in held.memory:
            reference, first = held.memory[value]
            return Memory(reference, first + index * (value.size // value.shape[0]))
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

    def _flat(self, arrays: Sequence[np.ndarray], like: Sequence[Value]) -> list[list[Any]]:
        """Return arrays as lists that JAX's control flow can carry: of vectors where the value varies."""
        return [
            [self._vector(element) if value.varies else element for element in array.flat]
            for array, value in zip(arrays, like, strict=True)
        ]

    def _store_all(self, reference: Any, first: Any, array: np.ndarray) -> None:
        for row, element in enumerate(array.flat):
            self.store(reference, first + row, self._vector(element))

    def _vector(self, element: Any) -> Any:
        return element if element.ndim else self.spread(element)


def kept_in_registers(loop: Loop) -> list[Value]:
    """Return what an innermost loop reads whole from outside at every iteration.

    Those values are loaded once, before the loop. Any other is loaded where it is used.
    """
    if any(isinstance(step, Loop) for step in loop.body.steps):
        return []
    steps = (step for step in loop.body.steps if isinstance(step, Step))
    whole = {value for step in steps for value in step.inputs[step.name == "pick" :]}
    return [value for value in loop.captured if value in whole]


def _apply(step: Step, arrays: list[np.ndarray], elementwise: Callable[[Step, Sequence[Any]], Any]) -> np.ndarray:
    if not step.is_elementwise:
        return rearranged(np, step, arrays)
    columns = (np.broadcast_to(array, (*step.output.shape, 1)).flat for array in arrays)
    return _array([elementwise(step, row) for row in zip(*columns, strict=True)], step.output.shape)


def _shaped(lists: Sequence[Sequence[Any]], like: Sequence[Value]) -> list[np.ndarray]:
    return [_array(elements, value.shape) for elements, value in zip(lists, like, strict=True)]


def _array(elements: Sequence[Any], shape: tuple[int, ...]) -> np.ndarray:
    return np.fromiter(elements, object, len(elements)).reshape(*shape, 1)
