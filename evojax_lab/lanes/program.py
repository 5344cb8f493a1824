"""A `Program`: one agent's life as a list of simple steps, which every form of lanes can run.

`reading` makes a program from a jaxpr. Each value in it is an array as one agent sees it, and knows whether it
differs between agents. A runner adds the axis of agents.
"""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, final

import numpy as np

from evojax_lab.lanes.primitives import ELEMENTWISE, Params


class NotOnLanesError(Exception):
    """Raised when lanes cannot take a step or a life. The message says why."""


class TooLongError(NotOnLanesError):
    """Raised when a whole life is too long for lanes, which leaving one step to JAX would not mend."""


@final
@dataclasses.dataclass(eq=False)
class Value:
    """An array, as one agent sees it. Values compare by identity, as the variables of a jaxpr do.

    Attributes:
        shape: Its shape, without the axis of agents.
        dtype: Its dtype. A random key is held as a last axis of two `uint32` words.
        varies: Whether it may differ between agents. Otherwise it is shared, and is computed only once.
        depth: How many loops and branches enclose the step that makes it.
        constant: Its elements, if they are known while tracing.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    varies: bool
    depth: int = 0
    constant: np.ndarray | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Step(NamedTuple):
    """An operation that runners implement themselves.

    It is an elementwise primitive, a rearrangement, an iota, a minimum or maximum along axes, or one of these:

    - "pick" takes an array and flat indices `start`, and gives `array.ravel()[start[..., None] + offsets]`.
    - "put" takes an array, an update and a start for each axis, as `dynamic_update_slice` does.
    """

    name: str
    primitive: Any
    params: Params
    inputs: tuple[Value, ...]
    output: Value

    @property
    def outputs(self) -> tuple[Value]:
        return (self.output,)

    @property
    def is_elementwise(self) -> bool:
        return self.name in ELEMENTWISE


class Opaque(NamedTuple):
    """An equation that lanes do not rewrite. `jax.vmap` batches it, by JAX's own rule for its primitive.

    Attributes:
        name: The name of the primitive.
        function: The equation as a function of one agent's inputs, which returns a list of its outputs.
        work: About how many operations it takes for one agent.
    """

    name: str
    function: Callable[..., list[Any]]
    work: float
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]


class Loop(NamedTuple):
    """A `scan` or a `while_loop`.

    The body takes the carry and a row of each of `scanned`. It returns the next carry, and then a row of each
    further output. `captured` lists what it reads from outside. If `length` is None, the first of the carry is a
    boolean, and the loop goes on for as long as that is true of any agent.
    """

    body: "Program"
    carry: tuple[Value, ...]
    scanned: tuple[Value, ...]
    captured: tuple[Value, ...]
    outputs: tuple[Value, ...]
    length: int | None
    reverse: bool = False
    unroll: int = 1

    @property
    def inputs(self) -> tuple[Value, ...]:
        return (*self.carry, *self.scanned, *self.captured)

    @property
    def bodies(self) -> tuple["Program"]:
        return (self.body,)

    @property
    def has_independent_iterations(self) -> bool:
        """Whether the iterations may run side by side, since none reads what another has carried."""
        carry = self.body.inputs[: len(self.carry)]
        return self.length is not None and self.body.read_from_outside().keys().isdisjoint(carry)

    def giving_only(self, wanted: set[Value]) -> "Loop":
        """Return the loop without the outputs, and the parts of its carry, that the wanted outputs do not need."""
        carried = len(self.carry)
        kept = [
            place for place, value in enumerate(self.outputs) if value in wanted or (place, self.length) == (0, None)
        ]
        while True:
            body = Program.needing([], self.body.steps, [self.body.outputs[place] for place in kept])
            read = body.read_from_outside()
            missing = [place for place in range(carried) if self.body.inputs[place] in read and place not in kept]
            if not missing:
                break
            kept = sorted(kept + missing)
        carry = {self.body.inputs[place]: self.carry[place] for place in kept if place < carried}
        scanned = zip(self.body.inputs[carried:], self.scanned, strict=True)
        rows = {row: whole for row, whole in scanned if row in read}
        return self._replace(
            body=body._replace(inputs=[*carry, *rows]),
            carry=tuple(carry.values()),
            scanned=tuple(rows.values()),
            captured=tuple(value for value in read if value not in carry and value not in rows),
            outputs=tuple(self.outputs[place] for place in kept),
        )


class Branch(NamedTuple):
    """A `switch`, of which only one body runs. The bodies take no inputs, and read `captured` from outside.

    A shared `selector` is the number of that body. One that varies is a boolean: the second body runs for all agents
    if it is true of any, and the first otherwise.
    """

    selector: Value
    bodies: tuple["Program", ...]
    captured: tuple[Value, ...]
    outputs: tuple[Value, ...]

    @property
    def inputs(self) -> tuple[Value, ...]:
        return (self.selector, *self.captured)

    def giving_only(self, wanted: set[Value]) -> "Branch":
        """Return the branch with only the wanted outputs, and only the steps that they need."""
        kept = [place for place, value in enumerate(self.outputs) if value in wanted]
        bodies = [Program.needing([], body.steps, [body.outputs[place] for place in kept]) for body in self.bodies]
        captured = dict.fromkeys(value for body in bodies for value in body.read_from_outside())
        return Branch(self.selector, tuple(bodies), tuple(captured), tuple(self.outputs[place] for place in kept))


Instruction: TypeAlias = Step | Opaque | Loop | Branch


class Program(NamedTuple):
    """Steps in the order in which they run, from the inputs to the outputs."""

    inputs: Sequence[Value]
    steps: Sequence[Instruction]
    outputs: Sequence[Value]

    @staticmethod
    def needing(inputs: Sequence[Value], steps: Sequence[Instruction], outputs: Sequence[Value]) -> "Program":
        """Make a program of only the work that the outputs need, inside loops and branches too."""
        needed, kept = set(outputs), []
        for step in reversed(steps):
            if needed.isdisjoint(step.outputs):
                continue
            if isinstance(step, Loop | Branch) and not needed.issuperset(step.outputs):
                step = step.giving_only(needed)
            needed.update(step.inputs)
            kept.append(step)
        return Program(inputs, kept[::-1], outputs)

    def read_from_outside(self) -> dict[Value, None]:
        """Return, as an ordered set, the values that the program reads and that none of its steps makes."""
        made = {value for step in self.steps for value in step.outputs}
        read = (*(value for step in self.steps for value in step.inputs), *self.outputs)
        return dict.fromkeys(value for value in read if value not in made)

    def every_step(self) -> Iterator[Instruction]:
        """Yield each step, including those inside loops and branches."""
        for step in self.steps:
            yield step
            if isinstance(step, Loop | Branch):
                for body in step.bodies:
                    yield from body.every_step()

    def opaque_steps(self) -> list[Opaque]:
        """Return the steps, at any depth, that are left to JAX's own batching rules."""
        return [step for step in self.every_step() if isinstance(step, Opaque)]


def rearranged(xp: Any, step: Step, arrays: Sequence[Any]) -> Any:
    """Apply a rearranging step to arrays that have a last axis of lanes. `xp` is NumPy or `jax.numpy`."""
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
