"""The compiled programs that evolve a batch of replicates.

A replicate's state has two halves. `fixed` stays the same in every generation, such as a landscape that never changes.
`carried` passes from each generation to the next, such as the genomes.

- "start" initialises both halves.
- "draw" gives only `fixed`, and "populate" only `carried`, for cells that share their environments.
- "advance" runs a *block* of generations, and returns the new `carried` and the metrics.
"""

import functools
import threading
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias, cast, final

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import PyTreeDef
from jaxtyping import Array, ArrayLike, PyTree

from evojax_lab.evolution import init_key, step_key
from evojax_lab.evolution.metrics import Metrics
from evojax_lab.evolution.runnable import Batching, Runnable
from evojax_lab.numerics.compiler_options import WIDEST_VECTORS, accepted
from evojax_lab.numerics.once import shared_between_threads
from evojax_lab.numerics.paths import Arrays
from evojax_lab.sweep.mapping import in_any_replicate, map_at_once, map_in_slices
from evojax_lab.sweep.metric_rows import MetricRows, Rows
from evojax_lab.sweep.stops import Stop

# Loops are still vectorised, and a user's `jax.random` draws compile five times as fast.
_ONCE_ON_A_CPU = WIDEST_VECTORS | {"xla_backend_optimization_level": 1}
# Autotuning picks among kernels that round differently, by timings that differ from one process to the next.
_NO_AUTOTUNING = {"xla_gpu_autotune_level": 0}
_ANY_BATCH = Batching(fixed=None)
_SHORTEST_BLOCK, _LONGEST_BLOCK = 32, 512  # generations that the compiled loop has room for
_FIXED, _CARRIED = 0, 1  # the places of the halves in what `Runnable.begin` returns
PROGRAMS_KEPT = 16
ProgramName: TypeAlias = Literal["start", "draw", "populate", "advance"]


class Batch(NamedTuple):
    """A chunk as the compiled programs take it, with a row for each replicate.

    Its numbers are all traced, so other values need no new compilation.

    Attributes:
        floats: The models' traced floats, each stacked to have a value for each row. The other leaves are None.
        integers: The rest of the leaves, which are traced integers that all rows share.
        seed: The study's seed.
        stage: Which random draws a study with a start has. See `step_key`.
        replicates: The number of each row's replicate.
        live: How many rows count. The rest are padding, which keeps the shapes the same from chunk to chunk.
        thinning: `record_every` and the last generation, or None if every generation is measured.
        stop: The rule that ends a replicate early, if any.
    """

    floats: Runnable
    integers: Runnable
    seed: ArrayLike
    stage: ArrayLike
    replicates: ArrayLike
    live: ArrayLike
    thinning: tuple[ArrayLike, ArrayLike] | None
    stop: Stop | None = None

    def with_rows(self, rows: ArrayLike, live: ArrayLike) -> "Batch":
        """Return the batch that has these of its rows, of which the first `live` are no padding."""
        floats, replicates = jax.tree.map(lambda values: values[rows], (self.floats, self.replicates))
        return self._replace(floats=floats, replicates=replicates, live=live)

    def model(self, floats: Runnable) -> Runnable:
        """Return one replicate's model, given its row of `floats`."""
        return eqx.combine(floats, self.integers)


class BlockResult(NamedTuple):
    """What a block of generations gives. Each array has a row for each replicate.

    Attributes:
        carried: The state that the next generation takes.
        stored: The same as a folder keeps it, for a checkpoint.
        measured: The stored form of the state that the block's last generation was given, or the generation in which
            the replicate stopped. A finished piece keeps this one, since its last metrics describe it.
        metrics: Each metric as [replicate, generation of the block, ...].
    """

    carried: PyTree
    stored: Arrays
    measured: Arrays
    metrics: Metrics


class _StoppingLoop(NamedTuple):
    """What the loop over one replicate's generations carries, under a stop rule.

    Attributes:
        offset: The place of the next generation in the block.
        is_running: Whether the replicate has not yet stopped.
        before: The carried state that the replicate lived last while it was running.
        after: The carried state that the next generation takes.
        rows: The block's metrics so far.
    """

    offset: Array
    is_running: Array
    before: PyTree
    after: PyTree
    rows: Rows


@final
class Programs:
    """The programs that start and advance a batch, each compiled when it is first needed.

    A CPU takes the replicates in slices, one after another, so that each slice stays in its cache. Other devices take
    the whole batch at once.

    Args:
        platform: The kind of device, such as "cpu".
        block: The most generations in one call of "advance".
        together: The replicates in a slice on a CPU.
        batching: Where this fixes how many replicates the compiler sees, any device takes slices of that many.

    Attributes:
        slice_size: The replicates that the device takes at a time, or 0 if it takes the whole batch.
        seconds_per_generation: The pace of one replicate, as `DeviceBatch` last measured it for each kind of batch.
        restore: A jitted function of a batch, its carried state and stored arrays. It returns the carried state with
            those arrays written into it.
    """

    def __init__(self, platform: str, block: int, together: int = 1, batching: Batching = _ANY_BATCH) -> None:
        self.block = block
        self.seconds_per_generation: dict[object, float] = {}
        self._map: Callable[..., PyTree] = map_at_once
        self.slice_size = 0
        once = often = dict[str, int]()  # the compiler's options for what runs once in a chunk, and for "advance"
        if platform == "cpu" or batching.fixed:
            self.slice_size = batching.fixed or together
            self._map = functools.partial(map_in_slices, self.slice_size, batching.always_vmapped)
            often = compiler_options(platform)
            once = accepted(_ONCE_ON_A_CPU) if platform == "cpu" else often
        # A user's code draws genomes and environments off lanes, where it may round by the size of the batch.
        self._map_start = functools.partial(map_in_slices, 1, False) if batching.always_vmapped else self._map
        self.restore = jax.jit(self._restore, compiler_options=once)
        starts = {"start": self._start, "draw": self._draw, "populate": self._populate}
        self._jitted = {name: jax.jit(program, compiler_options=once) for name, program in starts.items()}
        self._jitted["advance"] = jax.jit(self._advance, compiler_options=often)
        self._tracing = threading.Lock()
        self._compiled = shared_between_threads(self._compile, size=None)

    def compiled(self, name: ProgramName, batch: Batch) -> jax.stages.Compiled:
        """Return a program for batches of this form on this one's device. Any number of threads compile it once."""
        leaves, structure = jax.tree.flatten(shapes_on(sharding_of(batch), batch))
        return self._compiled(name, structure, tuple(leaves))

    def _compile(
        self, name: ProgramName, structure: PyTreeDef, leaves: tuple[jax.ShapeDtypeStruct, ...]
    ) -> jax.stages.Compiled:
        batch, sharding = jax.tree.unflatten(structure, leaves), leaves[0].sharding
        number = shapes_on(sharding, np.int32(0))
        with self._tracing:  # threads that traced side by side would each do all of the work
            state = shapes_on(sharding, self._jitted["start"].eval_shape(batch, number))
        arguments = (*state, number, number) if name == "advance" else (number,)
        return self._jitted[name].lower(batch, *arguments).compile()

    def _start(self, batch: Batch, generation: ArrayLike, half: int | slice = slice(None)) -> PyTree:
        """Initialise each replicate for this generation. Returns `(fixed, carried)`, or only one `half`."""

        def start(floats: Runnable, replicate: Array) -> PyTree:
            return batch.model(floats).begin(init_key(batch.seed, replicate), generation)[half]

        return self._map_start(start, batch.live, batch.floats, batch.replicates)

    def _draw(self, batch: Batch, generation: ArrayLike) -> PyTree:
        return self._start(batch, generation, half=_FIXED)

    def _populate(self, batch: Batch, generation: ArrayLike) -> PyTree:
        return self._start(batch, generation, half=_CARRIED)

    def _restore(self, batch: Batch, carried: PyTree, stored: Arrays) -> PyTree:
        return self._map(
            lambda floats, *state: batch.model(floats).restored(*state), batch.live, batch.floats, carried, stored
        )

    def _advance(self, batch: Batch, fixed: PyTree, carried: PyTree, first: Array, count: Array) -> BlockResult:
        """Run generations `first` to `first + count - 1`. On a GPU, each iteration of this loop waits for the host.

        Under a stop rule, the replicates that are side by side end early once all of them have stopped. What follows a
        replicate's stop in its metrics, and what it then carries, mean nothing.
        """

        def advance(floats: Runnable, replicate: Array, fixed: PyTree, carried: PyTree) -> BlockResult:
            model = batch.model(floats)

            @jax.jit
            def step(carried: PyTree, number: Array) -> tuple[PyTree, Metrics]:
                measuring = None
                if batch.thinning:
                    every, last = batch.thinning
                    measuring = (number % every == 0) | (number == last)
                key = step_key(batch.seed, replicate, number, batch.stage)
                return model.advance(key, fixed, carried, number, measuring)

            def generation(offset: Array, loop: tuple[PyTree, PyTree, Rows]) -> tuple[PyTree, PyTree, Rows]:
                _, before, rows = loop
                after, metrics = step(before, first + offset)
                return before, after, history.with_row(rows, metrics, offset)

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

        return self._map(advance, batch.live, batch.floats, batch.replicates, fixed, carried)


@jax.jit
def keep_rows(batch: Batch, state: PyTree, rows: Array, live: Array) -> tuple[Batch, PyTree]:
    """Return a batch and its state with only these rows, in this order. The first `live` of them are no padding."""
    return batch.with_rows(rows, live), jax.tree.map(lambda values: values[rows], state)


def programs_for(model: Runnable, platform: str, generations: int, together: int) -> Programs:
    """Return the programs that all models of this one's structure share.

    Only the most recent are kept, so that memory does not grow with a sweep's cells.
    """
    batching = model.batching(platform)
    together = batching.fixed or together
    return _programs(jax.tree.structure(model), platform, block_length(generations), together, batching)


def compiler_options(platform: str) -> dict[str, int]:
    """Return the options for a program in which agents live, if it is to round as a run's programs do."""
    return accepted(WIDEST_VECTORS if platform == "cpu" else _NO_AUTOTUNING)


def block_length(generations: int) -> int:
    """Return the most generations in a block. It is a power of two, so that a somewhat longer run compiles nothing."""
    return min(_LONGEST_BLOCK, max(_SHORTEST_BLOCK, 1 << (generations - 1).bit_length()))


@functools.partial(shared_between_threads, size=PROGRAMS_KEPT)
def _programs(structure: object, platform: str, block: int, together: int, batching: Batching) -> Programs:
    return Programs(platform, block, together, batching)


def sharding_of(batch: Batch) -> jax.sharding.Sharding:
    """Return the sharding of a batch that has been put on a device."""
    return cast(Array, batch.replicates).sharding


def shapes_on(sharding: jax.sharding.Sharding, arrays: PyTree) -> PyTree:
    """Describe each array of a pytree by its shape, its dtype and this sharding, to compile for it ahead of time."""
    return jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=sharding), arrays)
