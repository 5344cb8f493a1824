"""How much work of each kind a program does, which is all that the choice of a form goes by.

Work is counted in vector operations on one element of one agent, each of which takes about 0.01 ns on a Zen 5 core.
The weights are fitted to the lives of `benchmarks.lives.FITTED`.
"""

import dataclasses
from collections.abc import Iterator
from typing import final

from evojax_lab.lanes.dataflow import ASSUMED_ITERATIONS
from evojax_lab.lanes.fusion import operations
from evojax_lab.lanes.program import Branch, Instruction, Loop, Opaque, Program, Step, Value

_VECTOR = 16  # float32 numbers
_PICK, _PUT = 50, 250  # of one element, which a CPU does for one agent at a time
_TRANSPOSING = 80  # one element
_LIBRARY_CALL = 600
_SHARED_STEP = 50  # beside its elements, since they are often too few to fill a vector
_OPAQUE = 1000  # of each element, as in a sort. Products and convolutions are as quick as other arithmetic.
_FROM_THE_LIBRARY = frozenset({"tan", "asin", "acos", "atan", "atan2", "pow", "cbrt"})
_FROM_THE_LIBRARY_UNDER_VMAP = frozenset({"sin", "cos", "rem"})


@final
@dataclasses.dataclass
class Workload:
    """The work of one life.

    Attributes:
        on_lanes: What differs between agents, for one agent on lanes.
        under_vmap: The same work under `jax.vmap`.
        wide: The part of `on_lanes` that is on arrays wide enough to fill vectors by themselves.
        columns: The part of `wide` that multiplies a matrix by a column.
        in_loops: The part of `on_lanes` that is done by steps inside a loop.
        outside_loops: The part that is done by other steps.
        shared: What is the same for all agents, and is done once for each tile or block.
        state: The most numbers of one agent that an iteration of a loop goes through, apart from tables.
        tables: The most numbers of one agent that a loop only picks from or puts to.
    """

    on_lanes: float = 1
    under_vmap: float = 1
    wide: float = 0
    columns: float = 0
    in_loops: float = 0
    outside_loops: float = 0
    shared: float = 0
    state: int = 0
    tables: int = 0


def workload_of(program: Program) -> Workload:
    """Add up the work of a program's steps."""
    total = Workload()
    moved = sum(value.size for value in {*program.inputs, *program.outputs} if value.varies)
    total.on_lanes += _TRANSPOSING * moved  # lanes transpose each agent's inputs and outputs
    for step, times, is_in_loop in _counted(program, 1, False):
        if isinstance(step, Loop):
            state, tables = _touched(step)
            total.state, total.tables = max(total.state, state), max(total.tables, tables)
        elif isinstance(step, Step | Opaque):
            on_lanes, under_vmap = (times * work for work in _work(step))
            if not step.outputs[0].varies:
                total.shared += on_lanes + (times * _SHARED_STEP if on_lanes else 0)
                continue
            total.on_lanes += on_lanes
            total.under_vmap += under_vmap
            total.in_loops += on_lanes if is_in_loop else 0
            total.outside_loops += 0 if is_in_loop else on_lanes
            if _minor_length(step.outputs[0]) >= _VECTOR:
                total.wide += on_lanes
                total.columns += on_lanes if step.outputs[0].shape[-1] == 1 else 0
    return total


def _counted(program: Program, times: float, is_in_loop: bool) -> Iterator[tuple[Instruction, float, bool]]:
    """Yield each step at any depth, about how often it runs, and whether it is inside a loop."""
    for step in program.steps:
        yield step, times, is_in_loop
        if isinstance(step, Loop):
            yield from _counted(step.body, times * (step.length or ASSUMED_ITERATIONS), True)
        elif isinstance(step, Branch):
            for body in step.bodies:
                yield from _counted(body, times / len(step.bodies), is_in_loop)


def _work(step: Step | Opaque) -> tuple[float, float]:
    """Return the work of running a step once, on lanes and under `vmap`."""
    if isinstance(step, Opaque):
        work = step.work * (1 if step.name in ("dot_general", "conv_general_dilated") else _OPAQUE)
        return 1.3 * work + _PICK * sum(value.size for value in step.outputs), work
    size = step.output.size
    if step.name == "pick":
        work = size * (_PICK if step.inputs[1].varies else 1)
        return work, work
    if step.name == "put":
        work = step.inputs[1].size * (_PUT if any(start.varies for start in step.inputs[2:]) else 1)
        return work, work
    if step.name == "concatenate":
        return size, size * _slowness_under_vmap(step)
    if not step.is_elementwise:
        return (step.inputs[0].size,) * 2 if step.name.startswith("reduce") else (0, 0)
    if step.name in _FROM_THE_LIBRARY:
        return size * _LIBRARY_CALL, size * _LIBRARY_CALL
    work = size * operations(step)
    if step.name in _FROM_THE_LIBRARY_UNDER_VMAP and step.output.dtype.kind == "f":
        return 2 * work, size * _LIBRARY_CALL / 4
    return work, work * _slowness_under_vmap(step)


def _slowness_under_vmap(step: Step) -> float:
    """Return how many times longer a step takes under `vmap`, which vectorises along an array's last axis."""
    minor = _minor_length(step.output)
    if step.name == "lanes_threefry":  # JAX runs the cipher's rounds as a loop
        return 4
    if minor < _VECTOR:
        return 1.5 if minor in (1, _VECTOR // 2) else 3
    if step.output.shape[-1] == 1:  # a matrix times a column, which XLA sums across its vectors
        return 3.5 if minor < 2 * _VECTOR else 2.2
    is_matrix_product = step.name == "mul" and all(value.size < step.output.size for value in step.inputs)
    if is_matrix_product:
        return 3 if minor == _VECTOR else 0
    return 0.8


def _minor_length(value: Value) -> int:
    return next((length for length in reversed(value.shape) if length > 1), 1)


def _touched(loop: Loop) -> tuple[int, int]:
    """Count an agent's numbers that an iteration of the loop reads whole, and those that it only indexes."""
    own = [value for value in (*loop.body.inputs, *loop.captured) if value.varies]
    read_whole = {
        value
        for step in loop.body.every_step()
        for value in step.inputs[isinstance(step, Step) and step.name in ("pick", "put") :]
    }
    state = sum(value.size for value in own if value in read_whole)
    return state, sum(value.size for value in own) - state
