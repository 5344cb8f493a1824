"""Rough estimates of a function's memory and work, which come from tracing it and need no compilation."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
from jax.extend import core
from jaxtyping import PyTree

_ALIVE_AT_ONCE = 4  # how many of a program's largest arrays are assumed to be in memory together


class Cost(NamedTuple):
    """What one call of a function is estimated to need.

    Attributes:
        working_bytes: The summed size of the few largest arrays that it makes.
        operations: The elements of all the arrays that it makes, with a scan's body counted for each iteration.
        widest: The most elements in any one of those arrays.
    """

    working_bytes: int
    operations: int
    widest: int


def cost_of(function: Callable[..., PyTree], *arguments: PyTree) -> Cost:
    """Trace `function(*arguments)` and estimate its cost. The body of a loop of unknown length counts once."""
    made = list(_arrays(jax.make_jaxpr(function)(*arguments), 1))
    largest = sorted((size_in_bytes(aval) for aval, _ in made), reverse=True)[:_ALIVE_AT_ONCE]
    operations = sum(math.prod(aval.shape) * times for aval, times in made)
    return Cost(sum(largest), max(operations, 1), max((math.prod(aval.shape) for aval, _ in made), default=1))


def size_in_bytes(arrays: PyTree) -> int:
    """Return the summed size of a pytree's leaves, which need only have a shape and a dtype."""
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(arrays))


def _arrays(jaxpr: core.Jaxpr | core.ClosedJaxpr, times: int) -> Iterator[tuple[Any, int]]:
    """Yield the abstract value of each array that a jaxpr makes, and how often it is made in `times` calls."""
    for equation in jaxpr.eqns:
        iterations = equation.params["length"] if equation.primitive.name == "scan" else 1
        for inner in jax.tree.leaves(equation.params):
            if hasattr(inner, "eqns"):
                yield from _arrays(inner, times * iterations)
        yield from ((var.aval, times) for var in equation.outvars if hasattr(var.aval, "dtype"))
