"""What a function needs, roughly, found by tracing it."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax

_ALIVE_AT_ONCE = 4  # of the largest arrays


class Cost(NamedTuple):
    working_bytes: int
    operations: int
    widest: int  # the most elements in one array


def cost_of(function: Callable[..., Any], *arguments: Any) -> Cost:
    """A loop of unknown length counts once."""
    made = list(_arrays(jax.make_jaxpr(function)(*arguments), 1))
    largest = sorted((size_in_bytes(aval) for aval, _ in made), reverse=True)[:_ALIVE_AT_ONCE]
    operations = sum(math.prod(aval.shape) * times for aval, times in made)
    return Cost(sum(largest), max(operations, 1), max((math.prod(aval.shape) for aval, _ in made), default=1))


def size_in_bytes(arrays: Any) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(arrays))


def _arrays(jaxpr: Any, times: int) -> Iterator[tuple[Any, int]]:
    """Each array that the program makes, and how often."""
    for equation in jaxpr.eqns:
        turns = equation.params["length"] if equation.primitive.name == "scan" else 1
        for inner in jax.tree.leaves(equation.params):
            if hasattr(inner, "eqns"):
                yield from _arrays(inner, times * turns)
        yield from ((var.aval, times) for var in equation.outvars if hasattr(var.aval, "dtype"))
