"""The compiled programs that evolve a batch of replicates."""

import functools
import threading
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from evojax_lab.evolution import init_key, step_key
from evojax_lab.evolution.metrics import Metrics
from evojax_lab.evolution.runnable import Arrays, Batching, Runnable
from evojax_lab.kernels.compiler_options import WIDEST_VECTORS, accepted

# Loops are still vectorised, and a user's `jax.random` draws compile five times as fast.
_ONCE_ON_A_CPU = WIDEST_VECTORS | {"xla_backend_optimization_level": 1}
# Autotuning picks among kernels that round differently, by timings that differ from one process to the next.
_NO_AUTOTUNING = {"xla_gpu_autotune_level": 0}
_ANY_BATCH = Batching(fixed=None)
_LONGEST_BLOCK = 512
_PROGRAMS_KEPT = 16
_ONE_AT_A_TIME = threading.Lock()


class Batch(NamedTuple):
    """Replicates side by side, on a device. Those from `live` on are padding, which keeps the shapes fixed."""

    rates: Runnable  # stacked
    counts: Runnable  # the rest of the models' leaves, which they all share
    seed: ArrayLike
    stage: ArrayLike
    replicates: ArrayLike
    live: ArrayLike
    thinning: tuple[ArrayLike, ArrayLike] | None  # `record_every` and the last generation, unless all are recorded

    def model(self, rates: Runnable) -> Runnable:
        return eqx.combine(rates, self.counts)


class Block(NamedTuple):
    """The outcome of some generations."""

    carried: Any  # after them
    stored: Arrays  # the same, as a folder keeps it
    measured: Arrays  # as it was before the last of them
    metrics: Metrics  # [replicate, generation of the block, ...]


class Programs:
    """The programs that start and advance a batch.

    A CPU takes the replicates in turn, `together` at a time, each turn in its cache. Other devices take them all at
    once. Where `batching` fixes how many the compiler sees, any device takes that many at a time.
    """

    def __init__(self, platform: str, block: int, together: int = 1, batching: Batching = _ANY_BATCH) -> None:
        self.block = block  # the most generations in one call
        self.seconds_per_generation: dict[object, float] = {}  # of one replicate, as last measured with some counts
        self._map: Callable[..., Any] = _all_at_once
        once = often = dict[str, int]()
        if platform == "cpu" or batching.fixed:
            self._map = functools.partial(map_in_turns, batching.fixed or together, batching.always_vmapped)
            once, often = map(accepted, (_ONCE_ON_A_CPU, WIDEST_VECTORS) if platform == "cpu" else [_NO_AUTOTUNING] * 2)
        # A user's code draws genomes and environments off lanes, where it may round by the size of the batch.
        self._map_start = functools.partial(map_in_turns, 1, False) if batching.always_vmapped else self._map
        self.start, self.restore = (jax.jit(program, compiler_options=once) for program in (self._start, self._restore))
        self.advance = jax.jit(self._advance, compiler_options=often)
        self._tracing = threading.Lock()
        self._turns: dict[object, threading.Lock] = {}
        self._compiled: dict[object, jax.stages.Compiled] = {}

    def compiled(self, name: Literal["start", "advance"], batch: Batch) -> jax.stages.Compiled:
        """For batches of this form on this one's device. It is compiled once, however many threads ask."""
        replicates: Any = batch.replicates
        key = name, replicates.sharding, replicates.shape, batch.thinning is None
        with self._turns.setdefault(key, threading.Lock()):
            if key not in self._compiled:
                batch, number = shapes_on(replicates.sharding, (batch, np.int32(0)))
                with self._tracing:  # JAX then knows the trace
                    state = shapes_on(replicates.sharding, self.start.eval_shape(batch, number))
                program, rest = (self.start, ()) if name == "start" else (self.advance, (*state, number))
                self._compiled[key] = program.lower(batch, *rest, number).compile()
            return self._compiled[key]

    def _start(self, batch: Batch, generation: ArrayLike) -> tuple[Any, Any]:
        """What is fixed, and what is carried."""

        def start(rates: Runnable, replicate: Array) -> Any:
            return batch.model(rates).begin(init_key(batch.seed, replicate), generation)

        return self._map_start(start, batch.live, batch.rates, batch.replicates)

    def _restore(self, batch: Batch, carried: Any, stored: Arrays) -> Any:
        return self._map(
            lambda rates, *state: batch.model(rates).restored(*state), batch.live, batch.rates, carried, stored
        )

    def _advance(self, batch: Batch, fixed: Any, carried: Any, first: Array, count: Array) -> Block:
        """Run generations `first` to `first + count - 1`. On a GPU, each iteration of this loop waits for the host."""

        def advance(rates: Runnable, replicate: Array, fixed: Any, carried: Any) -> Block:
            model = batch.model(rates)

            @jax.jit
            def step(carried: Any, number: Array) -> tuple[Any, Metrics]:
                measuring = batch.thinning and (number % batch.thinning[0] == 0) | (number == batch.thinning[1])
                key = step_key(batch.seed, replicate, number, batch.stage)
                return model.advance(key, fixed, carried, number, measuring)

            def generation(offset: Array, loop: tuple[Any, Any, Metrics]) -> tuple[Any, Any, Metrics]:
                after, metrics = step(loop[1], first + offset)
                return loop[1], after, _with_row(loop[2], metrics, offset)

            history = _rows_of(step.eval_shape(carried, first)[1], self.block)
            before, after, history = jax.lax.fori_loop(jnp.int32(0), count, generation, (carried, carried, history))
            return Block(after, model.stored(after), model.stored(before), history)

        return self._map(advance, batch.live, batch.rates, batch.replicates, fixed, carried)


def programs_for(model: Runnable, platform: str, generations: int, together: int) -> Programs:
    """The programs of this model's structure. Only recent ones are kept, so memory is flat in a sweep's cells."""
    batching = model.batching(platform)
    together = batching.fixed or together
    with _ONE_AT_A_TIME:
        return _programs(jax.tree.structure(model), platform, block_length(generations), together, batching)


def compiler_options(platform: str) -> dict[str, int]:
    """Return the options for a program in which agents live, if it is to round as a run's programs do."""
    return accepted(WIDEST_VECTORS if platform == "cpu" else _NO_AUTOTUNING)


def block_length(generations: int) -> int:
    """A power of two, so that a somewhat longer run needs no new compilation."""
    return min(_LONGEST_BLOCK, max(32, 1 << (generations - 1).bit_length()))


@functools.lru_cache(_PROGRAMS_KEPT)
def _programs(structure: object, platform: str, block: int, together: int, batching: Batching) -> Programs:
    return Programs(platform, block, together, batching)


def shapes_on(sharding: jax.sharding.Sharding, arrays: Any) -> Any:
    return jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=sharding), arrays)


def _all_at_once(function: Callable[..., Any], live: ArrayLike, *args: Any) -> Any:
    return jax.vmap(function)(*args)


def map_in_turns(size: int, always_vmapped: bool, function: Callable[..., Any], live: ArrayLike, *args: Any) -> Any:
    """Map a function over the first `live` rows of its arguments, `size` rows at a time.

    A last turn that would pass the end of the batch starts earlier, and repeats some work. A batch that is narrower
    than one turn is filled with copies of its last row.
    """
    width = len(jax.tree.leaves(args)[0])
    if width < size:
        filled = jax.tree.map(lambda rows: rows[np.minimum(np.arange(size), width - 1)], args)
        return jax.tree.map(lambda rows: rows[:width], map_in_turns(size, always_vmapped, function, live, *filled))

    @jax.jit
    def turn(*rows: Any) -> Any:
        if size > 1 or always_vmapped:
            return jax.vmap(function)(*rows)
        return jax.tree.map(lambda one: one[None], function(*jax.tree.map(lambda one: one[0], rows)))

    def rows(number: Any) -> Any:
        return jax.tree.map(lambda many: jax.lax.dynamic_slice_in_dim(many, number * size, size), args)

    def with_turn(number: Array, outputs: Any) -> Any:
        update = functools.partial(jax.lax.dynamic_update_slice_in_dim, start_index=number * size, axis=0)
        return jax.tree.map(update, outputs, turn(*rows(number)))

    outputs = jax.tree.map(lambda like: jnp.zeros((width, *like.shape[1:]), like.dtype), turn.eval_shape(*rows(0)))
    return jax.lax.fori_loop(jnp.int32(0), (jnp.asarray(live) + size - 1) // size, with_turn, outputs)


def _rows_of(shapes: Any, count: int) -> Any:
    return jax.tree.map(lambda shape: jnp.zeros((count, *shape.shape), shape.dtype), shapes)


def _with_row(rows: Any, row: Any, index: Array) -> Any:
    return jax.tree.map(lambda many, one: jax.lax.dynamic_update_index_in_dim(many, one, index, 0), rows, row)
