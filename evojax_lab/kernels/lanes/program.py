"""One agent's rules as a list of steps, each elementwise, a rearrangement, a pick or a loop."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

ELEMENTWISE = frozenset(
    {
        *("add", "sub", "mul", "div", "rem", "neg", "abs", "sign", "max", "min", "floor", "ceil", "round"),
        *("exp", "exp2", "expm1", "log", "log1p", "pow", "integer_pow", "square", "sqrt", "rsqrt"),
        *("logistic", "tanh", "sin", "cos", "atan2", "erf", "erfc", "erf_inv", "is_finite"),
        *("eq", "ne", "lt", "le", "gt", "ge", "select_n", "and", "or", "xor", "not"),
        *(
            "shift_left",
            "shift_right_logical",
            "shift_right_arithmetic",
            "convert_element_type",
            "bitcast_convert_type",
        ),
    }
)
EXTREMES = frozenset({"reduce_min", "reduce_max"})  # which only a program for a CPU may hold
REARRANGING = frozenset({"broadcast_in_dim", "reshape", "squeeze", "transpose", "slice", "concatenate", "rev"})


class NotOnLanesError(Exception):
    """The message says what lanes cannot do."""


@dataclasses.dataclass(eq=False)
class Value:
    """An array, as one agent sees it."""

    shape: tuple[int, ...]
    dtype: np.dtype
    varies: bool  # between agents
    depth: int = 0  # of the loops in which it changes
    constant: np.ndarray | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Step(NamedTuple):
    """One of JAX's primitives, or "pick": the row of its first input that its second gives."""

    name: str
    primitive: Any
    params: dict[str, Any]
    inputs: tuple[Value, ...]
    output: Value

    @property
    def outputs(self) -> tuple[Value]:
        return (self.output,)


class Program(NamedTuple):
    inputs: Sequence[Value]
    steps: Sequence["Step | Loop"]
    outputs: Sequence[Value]

    @staticmethod
    def needing(inputs: Sequence[Value], steps: Sequence["Step | Loop"], outputs: Sequence[Value]) -> "Program":
        """With only the steps that the outputs need."""
        needed, kept = set(outputs), []
        for step in reversed(steps):
            if needed.intersection(step.outputs):
                needed.update(step.inputs)
                kept.append(step)
        return Program(inputs, kept[::-1], outputs)

    def used(self) -> list[Value]:
        """Every value that a step or an output reads, once."""
        return list(dict.fromkeys([*(value for step in self.steps for value in step.inputs), *self.outputs]))

    def every_step(self) -> Iterable["Step | Loop"]:
        """Those inside loops too."""
        for step in self.steps:
            yield step
            if isinstance(step, Loop):
                yield from step.body.every_step()


class Loop(NamedTuple):
    """The body maps the carry, and a row of each of `scanned`, to the next carry and a row of each further output."""

    body: Program
    carry: tuple[Value, ...]
    scanned: tuple[Value, ...]
    captured: tuple[Value, ...]  # which the body reads from outside
    outputs: tuple[Value, ...]
    length: int | None  # None: for as long as the first of the carry is true of any agent
    reverse: bool = False
    unroll: int = 1

    @property
    def inputs(self) -> tuple[Value, ...]:
        return (*self.carry, *self.scanned, *self.captured)


def rearranged(xp: Any, step: Step, arrays: Sequence[Any]) -> Any:
    """A rearranging step, by NumPy or `jax.numpy`, on arrays that have a last axis of lanes."""
    array, params, shape = arrays[0], step.params, step.output.shape
    lanes = max(array.shape[-1] for array in arrays)
    match step.name:
        case "broadcast_in_dim":
            sizes = dict(zip(params["broadcast_dimensions"], array.shape, strict=False))
            spread = array.reshape(*(sizes.get(axis, 1) for axis in range(len(shape))), lanes)
            return xp.broadcast_to(spread, (*shape, lanes))
        case "squeeze":
            return array.reshape(*shape, lanes)
        case "reshape":
            ordered = array.transpose(*params["dimensions"], array.ndim - 1) if params["dimensions"] else array
            return ordered.reshape(*shape, lanes)
        case "transpose":
            return array.transpose(*params["permutation"], len(shape))
        case "slice":
            strides = params["strides"] or [1] * len(shape)
            return array[tuple(map(slice, params["start_indices"], params["limit_indices"], strides))]
        case "rev":
            return xp.flip(array, params["dimensions"])
    return xp.concatenate([xp.broadcast_to(a, (*a.shape[:-1], lanes)) for a in arrays], params["dimension"])
