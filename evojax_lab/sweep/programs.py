"""The compiled programs that evolve a batch of replicates."""

import functools
import threading
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from evojax_lab.evolution import init_key, step_key
from evojax_lab.evolution.metrics import Metrics
from evojax_lab.evolution.runnable import Batching, Runnable
from evojax_lab.numerics.compiler_options import WIDEST_VECTORS, accepted
from evojax_lab.numerics.once import shared_between_threads
from evojax_lab.numerics.paths import Arrays
from evojax_lab.sweep.mapping import in_any_replicate, map_at_once, map_in_turns
from evojax_lab.sweep.metric_rows import MetricRows, Rows
from evojax_lab.sweep.stops import Stop

# Loops are still vectorised, and a user's `jax.random` draws compile five times as fast.
_ONCE_ON_A_CPU = WIDEST_VECTORS | {"xla_backend_optimization_level": 1}
# Autotuning picks among kernels that round differently, by timings that differ from one process to the next.
_NO_AUTOTUNING = {"xla_gpu_autotune_level": 0}
_ANY_BATCH = Batching(fixed=None)
_LONGEST_BLOCK = 512
PROGRAMS_KEPT = 16
# "start" gives what is fixed and what is carried. Paired cells take those apart, from "draw" and "populate".
ProgramName: TypeAlias = Literal["start", "draw", "populate", "advance"]


class Batch(NamedTuple):
    """Replicates side by side, on a device. Those from `live` on are padding, which keeps the shapes fixed."""

    rates: Runnable  # stacked
    counts: Runnable  # the rest of the models' leaves, which they all share
    seed: ArrayLike
    stage: ArrayLike
    replicates: ArrayLike
    live: ArrayLike
    thinning: tuple[ArrayLike, ArrayLike] | None  # `record_every` and the last generation, unless all are measured
    stop: Stop | None = None

    def with_rows(self, rows: ArrayLike, live: ArrayLike) -> "Batch":
        """Return the batch that has these of its rows, of which the first `live` are no padding."""
        rates, replicates = jax.tree.map(lambda values: values[rows], (self.rates, self.replicates))
        return self._replace(rates=rates, replicates=replicates, live=live)

    def model(self, rates: Runnable) -> Runnable:
        return eqx.combine(rates, self.counts)


class BlockResult(NamedTuple):
    """The outcome of some generations."""

    carried: Any  # after them
    stored: Arrays  # the same, as a folder keeps it
    measured: Arrays  # as it was before the last of them, or before the one in which the replicate stopped
    metrics: Metrics  # [replicate, generation of the block, ...]


class _StoppingLoop(NamedTuple):
    """What the loop over one replicate's generations carries, under a stop rule."""

    offset: Array  # of the next generation in the block
    is_running: Array
    before: Any  # the state that the replicate lived last while it was running
    after: Any
    rows: Rows


class Programs:
    """The programs that start and advance a batch.

    A CPU takes the replicates in turn, `together` at a time, each turn in its cache. Other devices take them all at
    once. Where `batching` fixes how many the compiler sees, any device takes that many at a time.
    """

    def __init__(self, platform: str, block: int, together: int = 1, batching: Batching = _ANY_BATCH) -> None:
        self.block = block  # the most generations in one call
        self.seconds_per_generation: dict[object, float] = {}  # of one replicate, as last measured with some counts
        self._map: Callable[..., Any] = map_at_once
        self.turn_size = 0  # the replicates that the device takes at a time, or 0 if it takes the whole batch
        once = often = dict[str, int]()
        if platform == "cpu" or batching.fixed:
            self.turn_size = batching.fixed or together
            self._map = functools.partial(map_in_turns, self.turn_size, batching.always_vmapped)
            once, often = map(accepted, (_ONCE_ON_A_CPU, WIDEST_VECTORS) if platform == "cpu" else [_NO_AUTOTUNING] * 2)
        # A user's code draws genomes and environments off lanes, where it may round by the size of the batch.
        self._map_start = functools.partial(map_in_turns, 1, False) if batching.always_vmapped else self._map
        self.restore = jax.jit(self._restore, compiler_options=once)
        starts = {"start": self._start, "draw": self._draw, "populate": self._populate}
        self._jitted = {name: jax.jit(program, compiler_options=once) for name, program in starts.items()}
        self._jitted["advance"] = jax.jit(self._advance, compiler_options=often)
        self._tracing = threading.Lock()
        self._compiled = shared_between_threads(self._compile, size=None)

    def compiled(self, name: ProgramName, batch: Batch) -> jax.stages.Compiled:
        """Return a program for batches of this form on this one's device. Any number of threads compile it once."""
        replicates: Any = batch.replicates
        leaves, structure = jax.tree.flatten(shapes_on(replicates.sharding, batch))
        return self._compiled(name, structure, tuple(leaves))

    def _compile(self, name: ProgramName, structure: Any, leaves: tuple[jax.ShapeDtypeStruct, ...]) -> Any:
        batch, sharding = jax.tree.unflatten(structure, leaves), leaves[0].sharding
        number = shapes_on(sharding, np.int32(0))
        with self._tracing:  # threads that traced side by side would each do all of the work
            state = shapes_on(sharding, self._jitted["start"].eval_shape(batch, number))
        arguments = (*state, number, number) if name == "advance" else (number,)
        return self._jitted[name].lower(batch, *arguments).compile()

    def _start(self, batch: Batch, generation: ArrayLike, half: int | slice = slice(None)) -> Any:
        """Begin each replicate. Returns what is fixed and what is carried, or only the `half` with that index."""

        def start(rates: Runnable, replicate: Array) -> Any:
            return batch.model(rates).begin(init_key(batch.seed, replicate), generation)[half]

        return self._map_start(start, batch.live, batch.rates, batch.replicates)

    def _draw(self, batch: Batch, generation: ArrayLike) -> Any:
        return self._start(batch, generation, half=0)

    def _populate(self, batch: Batch, generation: ArrayLike) -> Any:
        return self._start(batch, generation, half=1)

    def _restore(self, batch: Batch, carried: Any, stored: Arrays) -> Any:
        return self._map(
            lambda rates, *state: batch.model(rates).restored(*state), batch.live, batch.rates, carried, stored
        )

    def _advance(self, batch: Batch, fixed: Any, carried: Any, first: Array, count: Array) -> BlockResult:
        """Run generations `first` to `first + count - 1`. On a GPU, each iteration of this loop waits for the host.

        Under a stop rule, the replicates that are side by side end early once all of them have stopped. What follows a
        replicate's stop in its metrics, and what it then carries, mean nothing.
        """

        def advance(rates: Runnable, replicate: Array, fixed: Any, carried: Any) -> BlockResult:
            model = batch.model(rates)

            @jax.jit
            def step(carried: Any, number: Array) -> tuple[Any, Metrics]:
                measuring = batch.thinning and (number % batch.thinning[0] == 0) | (number == batch.thinning[1])
                key = step_key(batch.seed, replicate, number, batch.stage)
                return model.advance(key, fixed, carried, number, measuring)

            def generation(offset: Array, loop: tuple[Any, Any, Rows]) -> tuple[Any, Any, Rows]:
                after, metrics = step(loop[1], first + offset)
                return loop[1], after, history.with_row(loop[2], metrics, offset)

            def unless_stopped(loop: _StoppingLoop) -> _StoppingLoop:
                assert batch.stop is not None
                after, metrics = step(loop.after, first + loop.offset)
                before = jax.tree.map(functools.partial(jax.lax.select, loop.is_running), loop.after, loop.before)
                is_running = loop.is_running & ~batch.stop.is_reached(metrics)
                rows = history.with_row(loop.rows, metrics, loop.offset)
                return _StoppingLoop(loop.offset + 1, is_running, before, after, rows)

            history = MetricRows(step.eval_shape(carried, first)[1], self.block)
            start = carried, carried, history.empty()
            if batch.stop is None:
                before, after, rows = jax.lax.fori_loop(jnp.int32(0), count, generation, start)
            else:
                *_, before, after, rows = jax.lax.while_loop(
                    lambda loop: (loop.offset < count) & in_any_replicate(loop.is_running),
                    unless_stopped,
                    _StoppingLoop(jnp.int32(0), jnp.bool(True), *start),
                )
            return BlockResult(after, model.stored(after), model.stored(before), history.by_name(rows))

        return self._map(advance, batch.live, batch.rates, batch.replicates, fixed, carried)


@jax.jit
def keep_rows(batch: Batch, state: Any, rows: Array, live: Array) -> tuple[Batch, Any]:
    """Return a batch and its state with only these rows, in this order. The first `live` of them are no padding."""
    return batch.with_rows(rows, live), jax.tree.map(lambda values: values[rows], state)


def programs_for(model: Runnable, platform: str, generations: int, together: int) -> Programs:
    """The programs of this model's structure. Only recent ones are kept, so memory is flat in a sweep's cells."""
    batching = model.batching(platform)
    together = batching.fixed or together
    return _programs(jax.tree.structure(model), platform, block_length(generations), together, batching)


def compiler_options(platform: str) -> dict[str, int]:
    """Return the options for a program in which agents live, if it is to round as a run's programs do."""
    return accepted(WIDEST_VECTORS if platform == "cpu" else _NO_AUTOTUNING)


def block_length(generations: int) -> int:
    """A power of two, so that a somewhat longer run needs no new compilation."""
    return min(_LONGEST_BLOCK, max(32, 1 << (generations - 1).bit_length()))


@functools.partial(shared_between_threads, size=PROGRAMS_KEPT)
def _programs(structure: object, platform: str, block: int, together: int, batching: Batching) -> Programs:
    return Programs(platform, block, together, batching)


def shapes_on(sharding: jax.sharding.Sharding, arrays: Any) -> Any:
    return jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=sharding), arrays)
