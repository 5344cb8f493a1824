"""Reading `cond`, `scan` and `while`. What is the same for all agents stays shared through each of them."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from evojax_lab.lanes import dataflow, random_keys
from evojax_lab.lanes.builder import LARGEST_COPIED
from evojax_lab.lanes.primitives import scan_arity
from evojax_lab.lanes.program import Branch, Loop, NotOnLanesError, Program, Value

if TYPE_CHECKING:
    from evojax_lab.lanes.reading import Reader

# The operations of a branch that are worth skipping: where all agents take the same one, and where they may not.
_WORTH_A_SHARED_BRANCH, _WORTH_A_GUARD = 200, 2000


def read_cond(reader: "Reader", inputs: list[Value], params: dict[str, Any]) -> list[Value]:
    """Read a `cond` or a `switch`.

    With a shared index, only the chosen branch runs. Otherwise each agent selects its own branch's results, and a
    costly branch is skipped when no agent of the tile takes it.
    """
    (index, *operands), branches = inputs, params["branches"]
    if index.constant is not None:
        return reader.call(branches[int(index.constant)], operands)
    readers = [functools.partial(reader.call, branch, operands) for branch in branches]
    if not index.varies and any(_is_costly(branch, _WORTH_A_SHARED_BRANCH) for branch in branches):
        return _add_branch(reader, index, readers)
    alternatives = []
    for number, (branch, read) in enumerate(zip(branches, readers, strict=True)):
        if _is_costly(branch, _WORTH_A_GUARD):
            with _taken_where(reader, *reader.traced(_is_branch, [index], number=number)) as taking:
                alternatives.append(_add_branch(reader, taking, [None, read]))
        else:
            alternatives.append(read())
    return [reader.traced(lax.select_n, [index, *cases])[0] for cases in zip(*alternatives, strict=True)]


def read_scan(reader: "Reader", inputs: list[Value], params: dict[str, Any]) -> list[Value]:
    """Read a `scan`, which is also what a `fori_loop` of known length is."""
    jaxpr, length, (fixed, carried) = params["jaxpr"], params["length"], scan_arity(params)
    constants, carry, scanned = inputs[:fixed], inputs[fixed : fixed + carried], inputs[fixed + carried :]
    if not length:  # as in the control arm of a study that sweeps the steps of learning
        return carry + [
            reader.builder.constant(np.zeros((0, *row.shape), row.dtype)) for row in jaxpr.out_avals[carried:]
        ]
    changed = dataflow.changed_places(jaxpr, fixed, carried)
    varying = dataflow.varying_in_scan(params, [value.varies for value in inputs])
    numbers = reader.traced(_counting, [], length=length)

    def iterate(state: list[Value], rows: list[Value]) -> list[Value]:
        *rows, number = rows
        rows = [_row(reader, whole, row, number) for whole, row in zip(scanned, rows, strict=True)]
        results = reader.call(jaxpr, [*constants, *_replaced(carry, changed, state), *rows])
        return [results[place] for place in changed] + results[carried:]

    first = [(carry[place], varying[place]) for place in changed]
    outputs = _add_loop(reader, iterate, first, [*scanned, *numbers], length, params["reverse"], params["unroll"])
    return _replaced(carry, changed, outputs) + outputs[len(changed) :]


def read_while(reader: "Reader", inputs: list[Value], params: dict[str, Any]) -> list[Value]:
    """Read a `while`. An agent that has finished keeps its carry, and waits for the others of its tile."""
    of_test, fixed = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    carry, taking = inputs[fixed:], reader.taking
    changed = dataflow.changed_places(params["body_jaxpr"], params["body_nconsts"], len(carry))
    varying = dataflow.varying_in_while(params, [value.varies for value in inputs])
    [test_varies] = dataflow.varying_outputs(params["cond_jaxpr"], [v.varies for v in inputs[:of_test]] + varying)

    def with_test(state: list[Value]) -> list[Value]:
        """Put two values in front: whether to go on, and for which rows. Only a `vmap` of a loop has rows."""
        [rows] = reader.call(params["cond_jaxpr"], [*inputs[:of_test], *_replaced(carry, changed, state)])
        [going] = reader.traced(jnp.any, [rows]) if rows.shape else [rows]
        if taking and test_varies:
            [going] = reader.traced(lax.bitwise_and, [going, taking])
        return [going, rows, *state]

    def iterate(state: list[Value], _: list[Value]) -> list[Value]:
        going, rows, *old = state
        with _taken_where(reader, going) if test_varies else contextlib.nullcontext():
            results = reader.call(params["body_jaxpr"], [*inputs[of_test:fixed], *_replaced(carry, changed, old)])
        new = [results[place] for place in changed]
        if test_varies or rows.shape:
            moving = rows if rows.shape else going
            new = [reader.traced(_where_rows, [moving, *pair])[0] for pair in zip(new, old, strict=True)]
        return with_test(new)

    first = with_test([carry[place] for place in changed])
    flags = [test_varies, test_varies, *(varying[place] for place in changed)]
    outputs = _add_loop(reader, iterate, list(zip(first, flags, strict=True)), [], None)
    return _replaced(carry, changed, outputs[2:])


def _add_loop(
    reader: "Reader",
    iterate: Callable[[list[Value], list[Value]], list[Value]],
    carry: Sequence[tuple[Value, bool]],
    scanned: Sequence[Value],
    length: int | None,
    reverse: bool = False,
    unroll: int = 1,
) -> list[Value]:
    """Add a loop, and return its outputs.

    `iterate(carry, rows)` reads one iteration. `carry` pairs each first value with whether it varies in the loop.
    """
    builder = reader.builder
    with builder.scope(hoisting=True) as steps:
        state = [Value(first.shape, first.dtype, varies, builder.depth) for first, varies in carry]
        rows = [Value(whole.shape[1:], whole.dtype, whole.varies, builder.depth) for whole in scanned]
        results = iterate(state, rows)
    if any(result.varies and not before.varies for before, result in zip(state, results, strict=False)):
        raise NotOnLanesError("its carry was expected to be shared")
    outputs = [Value(value.shape, value.dtype, value.varies, builder.depth) for value in state]
    outputs += [Value((length or 0, *row.shape), row.dtype, row.varies, builder.depth) for row in results[len(state) :]]
    body, first = Program([*state, *rows], steps, results), tuple(value for value, _ in carry)
    loop = Loop(body, first, tuple(scanned), (), tuple(outputs), length, reverse, unroll)
    builder.steps.append(loop.giving_only(set(outputs)))
    return outputs


def _add_branch(reader: "Reader", index: Value, readers: Sequence[Callable[[], list[Value]] | None]) -> list[Value]:
    """Add a branch with a body for each of `readers`, and return its outputs. None stands for a body of zeros."""
    builder, bodies = reader.builder, {}
    for number, read in enumerate(readers):
        if read:
            with builder.scope(hoisting=False) as steps:
                bodies[number] = Program([], steps, read())
    outputs = [
        Value(cases[0].shape, cases[0].dtype, any(value.varies for value in (index, *cases)), builder.depth)
        for cases in zip(*(body.outputs for body in bodies.values()), strict=True)
    ]
    zeros = Program([], [], [builder.constant(np.zeros(value.shape, value.dtype)) for value in outputs])
    branch = Branch(index, tuple(bodies.get(number, zeros) for number in range(len(readers))), (), tuple(outputs))
    builder.steps.append(branch.giving_only(set(outputs)))
    return outputs


@contextlib.contextmanager
def _taken_where(reader: "Reader", condition: Value) -> Iterator[Value]:
    """Read equations that only the agents take of whom the condition holds. Yields `reader.taking` for them."""
    outer = reader.taking
    reader.taking = taking = reader.traced(lax.bitwise_and, [outer, condition])[0] if outer else condition
    try:
        yield taking
    finally:
        reader.taking = outer


def _row(reader: "Reader", whole: Value, row: Value, number: Value) -> Value:
    """Return an iteration's row of a scanned array. Where possible, the whole array is then never made."""
    if whole in reader.split_from:
        return reader.traced(random_keys.fold_in, [reader.split_from[whole], number])[0]
    if whole.size > LARGEST_COPIED and reader.builder.is_view(whole) and reader.builder.view_of(whole).start:
        return reader.traced(lax.dynamic_index_in_dim, [whole, number], keepdims=False, allow_negative_indices=False)[0]
    return row


def _is_costly(branch: Any, operations: int) -> bool:
    return dataflow.holds_while_loop(branch) or sum(map(dataflow.work_of, branch.eqns)) > operations


def _replaced(carry: Sequence[Value], places: Sequence[int], values: Sequence[Value]) -> list[Value]:
    """Return the carry with the first of `values` in these places."""
    new = dict(zip(places, values, strict=False))
    return [new.get(place, old) for place, old in enumerate(carry)]


def _is_branch(index: Array, *, number: int) -> Array:
    return index == number


def _counting(*, length: int) -> Array:
    return lax.iota(jnp.int32, length)


def _where_rows(condition: Array, new: Array, old: Array) -> Array:
    return lax.select(lax.broadcast_in_dim(condition, new.shape, range(condition.ndim)), new, old)
