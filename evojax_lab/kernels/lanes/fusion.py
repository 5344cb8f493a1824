"""Which values of a program a CPU should store.

XLA makes each stored array in a loop of its own, and copies into that loop all cheap work behind it. So
a value that several loops read, or that a broadcast reads many times, is computed again each time.
"""

from collections import defaultdict
from typing import Any

from evojax_lab.kernels.lanes.program import ELEMENTWISE, Loop, Program, Step, Value

_COSTLY = dict.fromkeys(("div", "rem", "sqrt", "rsqrt"), 6) | dict.fromkeys(
    (
        "exp",
        "exp2",
        "expm1",
        "log",
        "log1p",
        "pow",
        "logistic",
        "tanh",
        "sin",
        "cos",
        "atan2",
        "erf",
        "erfc",
        "erf_inv",
    ),
    20,
)
_PER_ELEMENT, _PER_LOOP = 1, 2  # what storing costs, in operations
_MOST_FUSED = 200  # operations behind one element


def worth_storing(program: Program) -> set[Value]:
    """The values that cost less to store than to compute for each of their readers."""
    steps = [step for step in program.steps if isinstance(step, Step)]
    loops = [step for step in program.steps if isinstance(step, Loop)]
    ends = {*program.outputs, *(value for loop in loops for value in loop.inputs)}
    repeats, stored = _repeats(steps, ends), set()
    work: dict[Value, dict[Value, float]] = defaultdict(dict)  # for one element, by the step that does it
    for step in steps:
        value = step.output
        behind = {source: cost for read in step.inputs for source, cost in work[read].items()}
        if step.name == "concatenate":
            behind = {source: cost / len(step.inputs) for source, cost in behind.items()}
        if step.name in ELEMENTWISE and value.varies:
            behind[value] = _COSTLY.get(step.name, 1)
        cost = sum(behind.values())
        price = 0 if value in ends else _PER_ELEMENT * value.size + _PER_LOOP
        if repeats.get(value, 0) * cost > price or (cost > _MOST_FUSED and step.name in ELEMENTWISE):
            stored.add(value)
        else:
            work[value] = behind
    return stored.union(*(worth_storing(loop.body) for loop in loops))


def _repeats(steps: list[Step], ends: set[Value]) -> dict[Value, float]:
    """How many elements of each value would be computed again, if all such values after it were stored."""
    readers: dict[Value, dict[Any, float]] = defaultdict(dict)  # elements read, by the loop and the way there
    repeats = {}
    for step in reversed(steps):
        value, ways = step.output, readers[step.output]
        if value in ends:
            ways[value] = value.size
        computed = step.name in ELEMENTWISE or step.name == "concatenate"
        if computed and (again := sum(ways.values()) - value.size) > 0.5:
            repeats[value], ways = again, {value: value.size}
        for source in step.inputs:
            if step.name in ELEMENTWISE and source.shape == value.shape:
                readers[source] |= ways
            else:
                share = source.size / max(value.size, 1) if step.name == "concatenate" else 1
                readers[source] |= {(way, value): count * share for way, count in ways.items()}
    return repeats
