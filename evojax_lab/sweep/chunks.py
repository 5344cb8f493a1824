"""Chunks: replicates that one device evolves for a while, and then hands back as pieces."""

import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from evojax_lab.evolution.placement import Placed, placed
from evojax_lab.evolution.runnable import Runnable
from evojax_lab.progress import Progress, fitness_in_words
from evojax_lab.store.pieces import Piece
from evojax_lab.sweep.device_batch import DeviceBatch
from evojax_lab.sweep.devices import origin
from evojax_lab.sweep.history import History
from evojax_lab.sweep.pairing import EnvironmentCache, Pairing
from evojax_lab.sweep.programs import Batch, ProgramName, Programs, programs_for
from evojax_lab.sweep.stops import Stop, Stopped
from evojax_lab.usercode.evidence import CodeProbe, Evidence


class Order(NamedTuple):
    """A piece to be made."""

    cell: str
    model: Runnable
    replicates: range
    begun: Piece | None


@dataclasses.dataclass(frozen=True)
class Chunk:
    """Orders that share a compilation and have reached the same generation."""

    orders: tuple[Order, ...]
    seed: int
    generations: int  # to reach
    width: int  # of the compiled batch
    seconds: float  # after which it is handed back, finished or not
    record_every: int = 1
    code: Mapping[str, tuple[CodeProbe, Evidence]] = dataclasses.field(default_factory=dict)  # the user's, by key
    together: int = 1  # replicates that a core takes at a time
    stage: int = 0  # see `step_key`
    pairing: Pairing | None = None  # if other cells have the same costly environments
    stop: Stop | None = None

    @staticmethod
    def of(model: Runnable, replicates: int, generations: int) -> "Chunk":
        """One model's first replicates at seed 0, for measurements."""
        orders = (Order("", model, range(replicates), None),)
        together = min(replicates, model.replicates_together(replicates))
        return Chunk(orders, 0, generations, replicates, np.inf, together=together)

    @property
    def size(self) -> int:
        return sum(len(order.replicates) for order in self.orders)

    @property
    def generation(self) -> int:
        """The next to be evaluated."""
        begun = self.orders[0].begun
        return begun.generation if begun else 0

    @property
    def begun(self) -> list[Piece]:
        """The pieces that its orders go on from. Either all of them have one, or none has."""
        return [order.begun for order in self.orders if order.begun]

    def continuing(self, pieces: Sequence[Piece]) -> "Chunk":
        orders = (order._replace(begun=piece) for order, piece in zip(self.orders, pieces, strict=True))
        return dataclasses.replace(self, orders=tuple(orders))

    @property
    def program_names(self) -> tuple[ProgramName, ...]:
        """The programs that it needs, with the slowest to compile first."""
        return ("advance", "draw", "populate") if self.pairing else ("advance", "start")

    def on(self, device: Any, awaits_trial: bool = True) -> Placed:
        """Return an order's model as this device runs it."""
        return placed(self.orders[0].model.generic(device.platform), device, awaits_trial)

    def programs(self, model: Runnable, platform: str) -> Programs:
        """Return its programs, given its model as the device runs it."""
        return programs_for(model, platform, self.generations, self.together)

    def compiled(self, name: ProgramName, programs: Programs, batch: Batch) -> jax.stages.Compiled:
        """Return one of its programs, compiled for the device that holds its batch."""
        if name == "draw" and self.pairing:
            batch = self.pairing.drawing_batch(batch)
        return programs.compiled(name, batch)

    def begin(self, programs: Programs, batch: Batch, environments: EnvironmentCache) -> tuple[Any, Any]:
        """Return what is fixed and what is carried, as each row begins at the chunk's generation."""
        generation = np.int32(self.generation)
        if self.pairing is None:
            environments.clear()
            return programs.compiled("start", batch)(batch, generation)
        fixed = environments.of_rows(self.pairing, programs, batch)
        return fixed, programs.compiled("populate", batch)(batch, generation)

    def batch(self, like: Runnable) -> Batch:
        """`like` is an order's model as its device runs it."""
        sizes = [len(order.replicates) for order in self.orders]
        rates = zip(*(jax.tree.leaves(order.model) for order in self.orders), strict=True)
        stacked = [self.padded(np.repeat(np.stack(rate), sizes, axis=0)) for rate in rates]
        form, counts = eqx.partition(like, eqx.is_inexact_array)
        is_thinned = self.record_every > 1 and self.stop is None  # a stop rule needs its metric in every generation
        return Batch(
            rates=jax.tree.unflatten(jax.tree.structure(form), stacked),
            counts=counts,
            seed=np.uint32(self.seed),
            stage=np.uint32(self.stage),
            replicates=self.padded(np.concatenate([np.array(order.replicates, np.uint32) for order in self.orders])),
            live=np.int32(self.size),
            thinning=(np.int32(self.record_every), np.int32(self.generations - 1)) if is_thinned else None,
            stop=self.stop,
        )

    def padded(self, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([rows, np.repeat(rows[-1:], self.width - len(rows), axis=0)])


def compile_ahead(chunk: Chunk, device: Any, name: ProgramName) -> None:
    """Compile one of a chunk's programs, in the hope that its fused kernel, if it has one, will pass its trial."""
    model = chunk.on(device, awaits_trial=False).model
    chunk.compiled(name, chunk.programs(model, device.platform), jax.device_put(chunk.batch(like=model), device))


def evolve(
    chunk: Chunk,
    device: Any,
    carry_on: Callable[[Progress], bool] = lambda progress: True,
    environments: EnvironmentCache | None = None,
) -> list[Piece]:
    """Evolve a chunk until it is finished, its time is up, or `carry_on` says no. Gives a piece for each order.

    `carry_on` is told of each block of generations. `environments` lets a worker keep those of its last chunk.
    Raises `MemoryError` if the chunk does not fit.
    """
    try:
        return _evolve(chunk, device, carry_on, environments or EnvironmentCache())
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" in str(error) or "out of memory" in str(error).lower():
            raise MemoryError(str(error)) from None
        raise


def _evolve(
    chunk: Chunk, device: Any, carry_on: Callable[[Progress], bool], environments: EnvironmentCache
) -> list[Piece]:
    placement, generation, state = chunk.on(device), chunk.generation, dict[str, np.ndarray]()
    history = History(chunk.begun, chunk.size, chunk.record_every, chunk.generations)
    stopped = Stopped(chunk.stop, chunk.begun, chunk.size) if chunk.stop else None
    running = stopped.running if stopped else np.arange(chunk.size)
    if len(running):
        batch = DeviceBatch(chunk, placement.model, device, environments, running)
        deadline, goes_on = time.perf_counter() + chunk.seconds, True
        while goes_on and len(running) and generation < chunk.generations:
            batch.keep(running)
            count, metrics, block = batch.advance(generation)
            if stopped:
                metrics = stopped.take(generation, count, metrics, block.measured)
                running = stopped.running
            history.add(generation + np.arange(count), metrics)
            generation += count
            progress = Progress(count, fitness_in_words(*history.latest) if history.latest else "")
            goes_on = carry_on(progress) and time.perf_counter() <= deadline
        state = jax.device_get(block.measured if generation == chunk.generations else block.stored)
        if stopped:
            stopped.hold_running(batch.rows, state)

    if stopped and not len(running) and generation < chunk.generations:  # the rest of the run only repeats records
        numbers = history.records_from(generation)
        history.add(numbers, stopped.repeated(numbers))
        carry_on(Progress(chunk.generations - generation))
        generation = chunk.generations
    finished, records = generation == chunk.generations, history.metrics()
    if stopped:
        state, records = stopped.states, records if finished else stopped.for_checkpoint(records, generation)
    made_by = origin(device) | placement.facts
    code = {key: evidence.digest for key, (_, evidence) in chunk.code.items()}
    whole = Piece("", range(chunk.size), generation, generation - finished, state, records, history.spent, [], code)
    pieces = whole.split((order.cell, order.replicates) for order in chunk.orders)
    earlier = (order.begun.origins if order.begun else () for order in chunk.orders)
    return [
        dataclasses.replace(piece, origins=[*(other for other in others if other != made_by), made_by])
        for piece, others in zip(pieces, earlier, strict=True)
    ]
