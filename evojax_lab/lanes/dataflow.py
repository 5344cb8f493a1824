"""Questions about a jaxpr that must be answered before its loops and branches are read."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import jax
from jax.extend import core

from evojax_lab.lanes.primitives import CALLS, called_jaxpr, is_understood, scan_arity

ASSUMED_ITERATIONS = 200  # of a while loop, whose length only running it can tell


def varying_outputs(jaxpr: Any, varying: Sequence[bool]) -> list[bool]:
    """Return whether each output of a jaxpr may differ between agents, given which of its inputs do."""
    inner = getattr(jaxpr, "jaxpr", jaxpr)
    varies = {var for var, flag in zip(inner.invars, varying, strict=True) if flag}

    def flags(atoms: Sequence[Any]) -> list[bool]:
        return [not isinstance(atom, core.Literal) and atom in varies for atom in atoms]

    for equation in inner.eqns:
        if any(inputs := flags(equation.invars)):
            outputs = _varying_results(equation, inputs)
            varies.update(var for var, flag in zip(equation.outvars, outputs, strict=True) if flag)
    return flags(inner.outvars)


def _varying_results(equation: Any, inputs: list[bool]) -> list[bool]:
    name, params = equation.primitive.name, equation.params
    if name in CALLS and is_understood(equation):
        return varying_outputs(called_jaxpr(equation), inputs)
    if name == "cond" and is_understood(equation) and not inputs[0]:
        by_branch = (varying_outputs(branch, inputs[1:]) for branch in params["branches"])
        return list(map(any, zip(*by_branch, strict=True)))
    if name == "scan" and is_understood(equation):
        return varying_in_scan(params, inputs)
    if name == "while" and is_understood(equation):
        return varying_in_while(params, inputs)
    return [True] * len(equation.outvars)


def varying_in_scan(params: dict[str, Any], inputs: list[bool]) -> list[bool]:
    """Return whether each output of a `scan` varies. Part of the carry does if it does in any iteration."""
    constants, carried = scan_arity(params)
    carry = inputs[constants : constants + carried]
    while True:
        outputs = varying_outputs(params["jaxpr"], [*inputs[:constants], *carry, *inputs[constants + carried :]])
        following = list(map(operator.or_, carry, outputs))
        if following == carry:
            return [*carry, *outputs[carried:]]
        carry = following


def varying_in_while(params: dict[str, Any], inputs: list[bool]) -> list[bool]:
    """Return whether each part of the carry of a `while` varies. All that it changes does, if its test does."""
    of_test, constants = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    carry = inputs[constants:]
    changed = changed_places(params["body_jaxpr"], params["body_nconsts"], len(carry))
    while True:
        [test] = varying_outputs(params["cond_jaxpr"], [*inputs[:of_test], *carry])
        outputs = varying_outputs(params["body_jaxpr"], [*inputs[of_test:constants], *carry])
        following = [carry[place] or outputs[place] or (test and place in changed) for place in range(len(carry))]
        if following == carry:
            return carry
        carry = following


def changed_places(body: Any, constants: int, carried: int) -> list[int]:
    """Return the places of a loop's carry that its body does not return unchanged.

    The others are hoisted out of the loop, where a table stays in memory and is not copied at each iteration.
    """
    return [place for place, source in enumerate(forwarded_inputs(body)[:carried]) if source != constants + place]


def forwarded_inputs(jaxpr: Any) -> list[int | None]:
    """Return for each output the place of the input that it is, if any. JAX's own loops do not look inside calls."""
    inner = getattr(jaxpr, "jaxpr", jaxpr)
    places: dict[int, int | None] = {id(var): place for place, var in enumerate(inner.invars)}
    for equation in inner.eqns:
        if equation.primitive.name in CALLS and is_understood(equation):
            for var, source in zip(equation.outvars, forwarded_inputs(called_jaxpr(equation)), strict=True):
                places[id(var)] = None if source is None else places.get(id(equation.invars[source]))
    return [places.get(id(atom)) for atom in inner.outvars]


def work_of(equation: Any) -> float:
    """Estimate the operations of an equation, from the sizes of its arrays and the lengths of its loops."""
    name = equation.primitive.name
    if bodies := _inner_jaxprs(equation):
        once = sum(work_of(inner) for body in bodies for inner in body.eqns)
        if name in ("scan", "while"):
            return once * equation.params.get("length", ASSUMED_ITERATIONS)
        if name in CALLS or name == "cond":
            return once
    inputs, outputs = ([_size(atom) for atom in atoms] for atoms in (equation.invars, equation.outvars))
    if name in ("dot_general", "conv_general_dilated"):
        return math.sqrt(math.prod([*inputs, *outputs]))  # exact for a product of two matrices
    return sum(outputs) if "slice" in name or name == "gather" else max([*inputs, *outputs], default=0)


def holds_while_loop(jaxpr: Any) -> bool:
    """Return whether a jaxpr has, at any depth, a loop whose length is not known."""
    return any(
        equation.primitive.name == "while" or any(map(holds_while_loop, _inner_jaxprs(equation)))
        for equation in jaxpr.eqns
    )


def _inner_jaxprs(equation: Any) -> list[Any]:
    return [parameter for parameter in jax.tree.leaves(equation.params) if hasattr(parameter, "eqns")]


def _size(atom: Any) -> int:
    return math.prod(getattr(atom.aval, "shape", ()))
