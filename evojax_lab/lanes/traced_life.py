"""One agent's life as a jaxpr, and that jaxpr for the agents of several populations at once."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from evojax_lab.lanes import mosaic
from evojax_lab.lanes.builder import LARGEST_COPIED
from evojax_lab.lanes.forms import IN_KERNELS, Form
from evojax_lab.lanes.program import Program
from evojax_lab.lanes.reading import read

_MOST_COPIED, _LONGEST_COPIED = 2**15, 64  # numbers for a whole population, and rows of one array


class TracedLife(NamedTuple):
    """A function of one agent, as a jaxpr that closes over no tracer.

    Attributes:
        jaxpr: It takes and returns flat lists of arrays.
        varying: Whether each argument differs between agents. The last always does.
    """

    jaxpr: Any
    varying: tuple[bool, ...]

    def of_one_agent(self, *arguments: Array) -> list[Array]:
        return jax.core.eval_jaxpr(self.jaxpr.jaxpr, self.jaxpr.consts, *arguments)

    def vmapped(self, *arguments: Array) -> list[Array]:
        """Run the life under `jax.vmap`. Each argument that varies has a leading axis of agents."""
        return jax.vmap(self.of_one_agent, [0 if varies else None for varies in self.varying])(*arguments)

    def program(self, form: Form) -> Program:
        """Read the life for a form of lanes. Raises `NotOnLanesError` if it cannot take that form."""
        program = read(self.jaxpr, self.varying, "cpu" if form == "tiles" else "cuda")
        if form in IN_KERNELS:
            mosaic.check(program)
        return program

    def shares_much(self, batched: Sequence[bool], agents: int) -> bool:
        """Return whether a CPU would be slow to copy a population's shared, `batched` arguments to each agent."""
        arguments = zip(self.jaxpr.in_avals, self.varying, batched, strict=True)
        copied = [aval for aval, varies, is_batched in arguments if is_batched and not varies]
        is_long = any(aval.shape and aval.shape[0] > _LONGEST_COPIED for aval in copied)
        return is_long or agents * sum(aval.size for aval in copied) > _MOST_COPIED

    def among_replicates(self, form: Form) -> "TracedLife":
        """Return the life as it is in a batch of replicates, each of which has its own of every shared argument."""
        return self.joined(2, [True] * len(self.varying), form)[0]

    def joined(self, populations: int, batched: Sequence[bool], form: Form) -> tuple["TracedLife", list[int]]:
        """Return the life of an agent in any one of several populations, and the places of its tables.

        `batched` says which arguments differ between the populations. A small one that a population shares becomes
        each agent's own. On a GPU a large one, a table, stays shared, with a new leading axis of populations. If
        there is any table, the life gains a last argument: the number of the agent's population.
        """
        avals = list(self.jaxpr.in_avals)
        tables = [
            place
            for place, aval in enumerate(avals)
            if batched[place] and not self.varying[place] and aval.size > LARGEST_COPIED and form != "tiles"
        ]
        varying = tuple((varies or batched[place]) and place not in tables for place, varies in enumerate(self.varying))
        if not tables:
            return TracedLife(self.jaxpr, varying), []

        def in_population(*arguments: Array) -> list[Array]:
            *arrays, number = arguments
            for place in tables:
                arrays[place] = lax.dynamic_index_in_dim(arrays[place], number, 0, False, allow_negative_indices=False)
            return self.of_one_agent(*arrays)

        shapes = [
            jax.ShapeDtypeStruct((populations, *aval.shape) if place in tables else aval.shape, aval.dtype)
            for place, aval in enumerate(avals)
        ]
        jaxpr = jax.make_jaxpr(in_population)(*shapes, jax.ShapeDtypeStruct((), jnp.int32))
        return TracedLife(jaxpr, (*varying, True)), tables


def trace_life(function: Callable[..., Any], agents: Any) -> tuple[TracedLife, list[Array], Any]:
    """Trace a function of one agent, given its arguments for a population.

    Returns the life, the arrays that the function closes over, and the tree structure of its result. The life takes
    those arrays first, and then the leaves of one agent's arguments.
    """
    one = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), agents)
    closed, result = jax.make_jaxpr(function, return_shape=True)(*one)
    tracers = {place: array for place, array in enumerate(closed.consts) if isinstance(array, jax.core.Tracer)}

    def opened(shared: list[Array], own: Any) -> list[Array]:
        given = dict(zip(tracers, shared, strict=True))
        constants = [given.get(place, array) for place, array in enumerate(closed.consts)]
        return jax.core.eval_jaxpr(closed.jaxpr, constants, *jax.tree.leaves(own))

    shared: list[Any] = list(tracers.values())
    varying = (False,) * len(shared) + (True,) * len(jax.tree.leaves(one))
    return TracedLife(jax.make_jaxpr(opened)(shared, one), varying), shared, jax.tree.structure(result)
