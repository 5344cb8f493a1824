"""`on_lanes`, and how it behaves under JAX's own transformations."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array

from evojax_lab.kernels.draws import as_key
from evojax_lab.kernels.lanes import mosaic
from evojax_lab.kernels.lanes.arrays import OnArrays
from evojax_lab.kernels.lanes.program import NotOnLanesError, Program
from evojax_lab.kernels.lanes.random_keys import is_key
from evojax_lab.kernels.lanes.reading import LONGEST_SEARCHED, read
from evojax_lab.kernels.lanes.tiles import in_tiles

# In tiles for a CPU; all at once, by XLA; with each loop as a Mosaic GPU kernel; that, under Pallas's interpreter.
Form: TypeAlias = Literal["tiles", "arrays", "threads", "interpreted"]
_MOST_COPIED = 2**15  # numbers for a population, where joining a batch gives each agent its own of what they share


def on_lanes(function: Callable[..., Any], form: Form) -> Callable[..., Any]:
    """`jax.vmap(function)`, with the agents on the lanes of a vector unit or the threads of a card.

    What all agents share, `function` closes over. Its derivatives take `vmap`, as it does given an `obstacle`.

    >>> on_lanes(lambda row: row @ row, "tiles")(jnp.ones((3, 2))).tolist()
    [2.0, 2.0, 2.0]
    """

    def mapped(*agents: Any) -> Any:
        jaxpr, shared, structure = _traced(function, agents)
        own = jax.tree.leaves(agents)
        varying = (False,) * len(shared) + (True,) * len(own)

        @jax.custom_jvp
        def run(*arguments: Array) -> list[Array]:
            return _batchable(jaxpr, varying, form)(*arguments)

        run.defjvp(functools.partial(jax.jvp, _vmapped(jaxpr, varying)))
        return jax.tree.unflatten(structure, run(*shared, *own))

    return mapped


def on_this_device(run: Callable[[Form], Any], on_card: Form = "arrays") -> Any:
    """`run(form)`, in the form for the device that the computation is compiled for."""
    if jax.default_backend() == "cpu":  # spares tracing a form that nothing here can run
        return run("tiles")
    return jax.lax.platform_dependent(cpu=lambda: run("tiles"), default=lambda: run(on_card))


def obstacle(function: Callable[..., Any], form: Form, *agents: Any) -> str | None:
    """Why `on_lanes` takes `vmap` for agents of these shapes, or None if it does not."""
    jaxpr, shared, _ = _traced(function, agents)
    try:
        # What a caller's `vmap` may yet make differ is traced; the rest is the same for all.
        _program(
            jaxpr, [isinstance(leaf, jax.core.Tracer) for leaf in shared] + [True] * len(jax.tree.leaves(agents)), form
        )
    except NotOnLanesError as error:
        return str(error)
    return None


def _traced(function: Callable[..., Any], agents: Any) -> tuple[Any, list[Array], Any]:
    """A jaxpr of what the function closes over and one agent's leaves; the former; and the form of its result."""
    one = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), agents)
    closed, result = jax.make_jaxpr(function, return_shape=True)(*one)
    shared = list(closed.consts)

    def opened(shared: list[Array], own: Any) -> list[Array]:
        return jax.core.eval_jaxpr(closed.jaxpr, shared, *jax.tree.leaves(own))

    return jax.make_jaxpr(opened)(shared, one), shared, jax.tree.structure(result)


def _program(jaxpr: Any, varying: Sequence[bool], form: Form) -> Program:
    program = read(jaxpr, varying, "cpu" if form == "tiles" else "cuda")
    if form in ("threads", "interpreted"):
        mosaic.check(program)
    return program


def _vmapped(jaxpr: Any, varying: Sequence[bool]) -> Callable[..., list[Array]]:
    run = functools.partial(jax.core.eval_jaxpr, jaxpr.jaxpr, jaxpr.consts)
    return jax.vmap(run, [0 if varies else None for varies in varying])


def _batchable(jaxpr: Any, varying: Sequence[bool], form: Form) -> Callable[..., list[Array]]:
    """Under `vmap` the batch joins the agents, so that small populations fill vectors and blocks together.

    A CPU takes populations that share much in turn.
    """

    @jax.custom_batching.custom_vmap
    def run(*arguments: Array) -> list[Array]:
        try:
            program = _program(jaxpr, varying, form)
        except NotOnLanesError:
            return _vmapped(jaxpr, varying)(*arguments)
        agents = len(arguments[-1])
        plain = (jax.random.key_data(array) if is_key(array) else array for array in arguments)
        lanes = [jnp.moveaxis(a, 0, -1) if varies else a[..., None] for a, varies in zip(plain, varying, strict=True)]
        if form == "tiles":
            outputs = in_tiles(program, lanes, agents)
        else:
            runner = OnArrays(agents) if form == "arrays" else mosaic.InKernels(agents, form == "interpreted")
            outputs = runner.run(program, lanes)
        outputs = [jnp.moveaxis(jnp.broadcast_to(a, (*a.shape[:-1], agents)), -1, 0) for a in outputs]
        return [as_key(array) if is_key(aval) else array for array, aval in zip(outputs, jaxpr.out_avals, strict=True)]

    @run.def_vmap
    def run_batch(size: int, batched: list[bool], *arguments: Array) -> tuple[list[Array], list[bool]]:
        agents = arguments[-1].shape[batched[-1]]

        def joined(array: Array, varies: bool, is_batched: bool) -> Array:
            if not (varies or is_batched):
                return array
            array = jnp.expand_dims(array, [axis for axis, has in enumerate((is_batched, varies)) if not has])
            return jnp.broadcast_to(array, (size, agents, *array.shape[2:])).reshape(size * agents, *array.shape[2:])

        def in_turn(rows: list[Array | None]) -> list[Array]:
            return run(*(array if row is None else row for array, row in zip(arguments, rows, strict=True)))

        copied = [a for a, varies, has in zip(arguments, varying, batched, strict=True) if has and not varies]
        tables = any(array.ndim > 1 and array.shape[1] > LONGEST_SEARCHED for array in copied)
        if form == "tiles" and (tables or agents * sum(array.size for array in copied) > size * _MOST_COPIED):
            outputs = jax.lax.map(
                in_turn, [a if is_batched else None for a, is_batched in zip(arguments, batched, strict=True)]
            )
            return outputs, [True] * len(outputs)
        wider = [varies or is_batched for varies, is_batched in zip(varying, batched, strict=True)]
        outputs = _batchable(jaxpr, wider, form)(*map(joined, arguments, varying, batched))
        return [array.reshape(size, agents, *array.shape[1:]) for array in outputs], [True] * len(outputs)

    return run
