"""`mapped`, which is `jax.vmap` in a chosen form, and how it behaves under JAX's own transformations."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from evojax_lab.lanes import mosaic
from evojax_lab.lanes.arrays import OnArrays
from evojax_lab.lanes.dataflow import forwarded_inputs
from evojax_lab.lanes.forms import BLOCK_SIZES, FOR_A_CPU, IN_KERNELS, Form
from evojax_lab.lanes.nudging import OnNudgedArrays
from evojax_lab.lanes.primitives import is_threefry_key
from evojax_lab.lanes.tiles import in_tiles
from evojax_lab.lanes.traced_life import TracedLife, trace_life
from evojax_lab.numerics.draws import as_key

_FALLS_BACK = contextvars.ContextVar("falls_back", default=True)


def mapped(function: Callable[..., Any], form: Form) -> Callable[..., Any]:
    """Return `jax.vmap(function)`, computed in the given form and with matrix products in true float32.

    What all agents share, `function` closes over. If the form cannot take the function, for any reason at all, the
    result is that of plain `jax.vmap`. So are its derivatives.

    >>> mapped(lambda row: row @ row, "tiles")(jnp.ones((3, 2))).tolist()
    [2.0, 2.0, 2.0]
    """

    def precise(*agent: Any) -> Any:
        # A CPU's products are true float32 already, and asking for that makes them up to 25 times slower.
        with contextlib.nullcontext() if form in FOR_A_CPU else jax.default_matmul_precision("highest"):
            return function(*agent)

    def in_form(*agents: Any) -> Any:
        life, shared, structure = trace_life(precise, agents)

        @jax.custom_jvp
        def run(*arguments: Array) -> list[Array]:
            return _batchable(life, form)(*arguments)

        run.defjvp(functools.partial(jax.jvp, life.vmapped))
        return jax.tree.unflatten(structure, run(*shared, *jax.tree.leaves(agents)))

    return jax.vmap(precise) if form in ("vmap", "float32 vmap") else _or_else(in_form, jax.vmap(precise))


def on_this_device(run: Callable[[Form], Any], on_cpu: Form, on_gpu: Callable[[], Form]) -> Any:
    """Return `run(form)`, with the form for the device that the computation is compiled for."""
    if jax.default_backend() == "cpu":  # spares choosing and tracing a form that nothing here can run
        return run(on_cpu)
    return jax.lax.platform_dependent(cpu=lambda: run(on_cpu), default=lambda: run(on_gpu()))


@contextlib.contextmanager
def without_fallback() -> Iterator[None]:
    """Make `mapped` raise where it would fall back to `vmap`, so that a trial or a test judges the form itself."""
    token = _FALLS_BACK.set(False)
    try:
        yield
    finally:
        _FALLS_BACK.reset(token)


def _or_else(fast: Callable[..., Any], plain: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function that calls `plain` if `fast` raises. A mistake in the user's code then raises as in plain JAX."""

    def either(*arguments: Any) -> Any:
        try:
            return fast(*arguments)
        except Exception:
            if not _FALLS_BACK.get():
                raise
        return plain(*arguments)  # outside the handler, so that an error here does not show ours as its cause

    return either


def _batchable(life: TracedLife, form: Form) -> Callable[..., list[Array]]:
    """Make a function that runs the life in this form, for one population or, under `vmap`, for a batch of them.

    On lanes the batch joins the agents, so that small populations fill vectors and blocks of threads together. A
    CPU takes populations in turn if they share much, or are not on lanes.
    """
    run = jax.custom_batching.custom_vmap(_or_else(functools.partial(run_in_form, life, form), life.vmapped))

    def in_turn(size: int, batched: list[bool], *arguments: Array) -> list[Array]:
        rows, common = eqx.partition(list(arguments), batched)
        return jax.lax.map(lambda row: run(*eqx.combine(row, common)), rows)

    def together(size: int, batched: list[bool], *arguments: Array) -> list[Array]:
        agents = arguments[-1].shape[batched[-1]]
        joined, tables = life.joined(size, batched, form)
        arrays = list(arguments)
        for place, (varies, is_batched) in enumerate(zip(life.varying, batched, strict=True)):
            if joined.varying[place]:
                array = jnp.expand_dims(arrays[place], [a for a, has in enumerate((is_batched, varies)) if not has])
                arrays[place] = jax.lax.collapse(jnp.broadcast_to(array, (size, agents, *array.shape[2:])), 0, 2)
        if tables:
            arrays.append(jnp.repeat(jnp.arange(size, dtype=jnp.int32), agents))
        return [array.reshape(size, agents, *array.shape[1:]) for array in _batchable(joined, form)(*arrays)]

    @run.def_vmap
    def run_batch(size: int, batched: list[bool], *arguments: Array) -> tuple[list[Array], list[bool]]:
        agents = arguments[-1].shape[batched[-1]]
        takes_turns = form in BLOCK_SIZES or (form == "tiles" and life.shares_much(batched, agents))
        outputs = (in_turn if takes_turns else _or_else(together, in_turn))(size, batched, *arguments)
        return outputs, [True] * len(outputs)

    return run


def run_in_form(life: TracedLife, form: Form, *arguments: Array) -> list[Array]:
    """Run one population, or raise if the form cannot. Each argument that varies has a leading axis of agents."""
    # An output that is one of the agent's arguments, as a genome that never learns is, need not be moved at all.
    sources = [None if at is None or not life.varying[at] else at for at in forwarded_inputs(life.jaxpr)]
    wanted = [place for place, source in enumerate(sources) if source is None]
    run = _in_blocks if form in BLOCK_SIZES else _on_lanes
    computed = iter(run(life, form, arguments, wanted))
    return [next(computed) if source is None else arguments[source] for source in sources]


def _on_lanes(life: TracedLife, form: Form, arguments: Sequence[Array], wanted: Sequence[int]) -> list[Array]:
    """Return the wanted outputs, computed with the agents on the last axis."""
    program, agents = life.program(form), len(arguments[-1])
    program = program._replace(outputs=[program.outputs[place] for place in wanted])
    plain = (jax.random.key_data(array) if is_threefry_key(array) else array for array in arguments)
    lanes = [jnp.moveaxis(a, 0, -1) if varies else a[..., None] for a, varies in zip(plain, life.varying, strict=True)]
    if form == "tiles":
        outputs = in_tiles(program, lanes, agents)
    elif form in IN_KERNELS:
        outputs = mosaic.InKernels(agents, interpret=form == "interpreted").run(program, lanes)
    else:
        outputs = (OnNudgedArrays if form == "nudged" else OnArrays)(agents).run(program, lanes)
    outputs = [jnp.moveaxis(jnp.broadcast_to(a, (*a.shape[:-1], agents)), -1, 0) for a in outputs]
    avals = (life.jaxpr.out_avals[place] for place in wanted)
    return [as_key(array) if is_threefry_key(aval) else array for array, aval in zip(outputs, avals, strict=True)]


def _in_blocks(life: TracedLife, form: Form, arguments: Sequence[Array], wanted: Sequence[int]) -> list[Array]:
    """Return the wanted outputs, for one block of agents after another. Copies of the last agent fill the last."""
    size, agents = BLOCK_SIZES[form], len(arguments[-1])
    own, shared = eqx.partition(list(arguments), list(life.varying))

    def run(function: Callable[..., list[Array]], own: list[Array | None]) -> list[Array]:
        outputs = function(*eqx.combine(own, shared))
        return [outputs[place] for place in wanted]

    if size == 1:
        return jax.lax.map(functools.partial(run, life.of_one_agent), own)
    blocks = jnp.minimum(jnp.arange(-(-agents // size) * size, dtype=jnp.int32), agents - 1).reshape(-1, size)
    outputs = jax.lax.map(lambda block: run(life.vmapped, jax.tree.map(lambda rows: rows[block], own)), blocks)
    return [jax.lax.collapse(array, 0, 2)[:agents] for array in outputs]
