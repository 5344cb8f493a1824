"""Which values of a program a CPU should store.

XLA makes each stored array in a loop of its own, and copies into that loop all cheap work behind it. So
a value that several loops read, or that a broadcast reads many times, is computed again each time.
"""

from collections import defaultdict
from typing import Any

from evojax_lab.lanes.program import Branch, Loop, Program, Step, Value

_COSTLY = (
    dict.fromkeys(["div", "rem", "sqrt", "rsqrt"], 6)
    | dict.fromkeys(["exp", "exp2", "expm1", "log", "log2", "log1p", "pow", "cbrt", "logistic", "tanh"], 20)
    | dict.fromkeys(["sin", "cos", "tan", "asin", "acos", "atan", "atan2", "erf", "erfc", "erf_inv"], 20)
    | {"lanes_threefry": 70}
)
_PER_ELEMENT, _PER_LOOP = 1, 2  # what storing costs, in operations
_MOST_FUSED = 200  # operations behind one element


def operations(step: Step) -> int:
    """Return about how many vector instructions an elementwise step takes for one element."""
    return _COSTLY.get(step.name, 1)


def worth_storing(program: Program) -> set[Value]:
    """Return the values, at any depth, that cost less to store than to compute for each of their readers."""
    steps = [step for step in program.steps if isinstance(step, Step)]
    others = [step for step in program.steps if not isinstance(step, Step)]
    ends = {*program.outputs, *(value for step in others for value in step.inputs)}  # which XLA stores in any case
    ends |= {value for step in steps if step.name == "put" or _is_gather(step) for value in step.inputs}
    indices = {step.inputs[1] for step in steps if _is_gather(step)}
    repeats, stored = _repeats(steps, ends), set()
    work: dict[Value, dict[Value, float]] = defaultdict(dict)  # for one element, by the step that does it
    for step in steps:
        value = step.output
        behind = {source: cost for read in step.inputs for source, cost in work[read].items()}
        if step.name == "concatenate":
            behind = {source: cost / len(step.inputs) for source, cost in behind.items()}
        if step.is_elementwise and value.varies:
            behind[value] = operations(step)
        cost = sum(behind.values())
        price = 0 if value in ends else _PER_ELEMENT * value.size + _PER_LOOP
        if step.name == "put":
            continue
        is_index = value in indices and cost > 0
        if (
            _is_gather(step)
            or is_index
            or repeats.get(value, 0) * cost > price
            or (cost > _MOST_FUSED and step.is_elementwise)
        ):
            stored.add(value)
        else:
            work[value] = behind
    bodies = (body for step in others if isinstance(step, Loop | Branch) for body in step.bodies)
    return stored.union(*map(worth_storing, bodies))


def _is_gather(step: Step) -> bool:
    """Return whether a step reads at each agent's own index, which keeps a loop around it from being vectorised."""
    return step.name == "pick" and step.inputs[1].varies


def _repeats(steps: list[Step], ends: set[Value]) -> dict[Value, float]:
    """Count the elements of each value that would be computed again, if all such values after it were stored."""
    readers: dict[Value, dict[Any, float]] = defaultdict(dict)  # elements read, by the loop and the way there
    repeats = {}
    for step in reversed(steps):
        value, ways = step.output, readers[step.output]
        if value in ends:
            ways[value] = value.size
        computed = step.is_elementwise or step.name == "concatenate"
        if computed and (again := sum(ways.values()) - value.size) > 0.5:
            repeats[value], ways = again, {value: value.size}
        for source in step.inputs:
            if step.is_elementwise and source.shape == value.shape:
                readers[source] |= ways
            else:
                share = source.size / max(value.size, 1) if step.name == "concatenate" else 1
                readers[source] |= {(way, value): count * share for way, count in ways.items()}
    return repeats
