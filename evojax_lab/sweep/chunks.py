"""Chunks, which are the unit of work, and the loop in which a worker evolves one.

A chunk is some replicates of one group of cells. One device evolves it for a while, and then hands back a piece, the
unit of stored work, for each cell's part of it. See `evojax_lab.sweep` for these words.
"""

import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, final

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree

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
    """One cell's part of a chunk, which becomes one piece.

    Attributes:
        cell: The cell's name.
        model: The cell's model.
        replicates: The numbers of the replicates to evolve.
        begun: The piece that they go on from, or None if they begin at random.
    """

    cell: str
    model: Runnable
    replicates: range
    begun: Piece | None


@final
@dataclasses.dataclass(frozen=True)
class Chunk:
    """Replicates that one device evolves together. They belong to one group, and have reached the same generation.

    A chunk holds all that a worker needs, so it can be sent to another machine.

    Attributes:
        orders: Each cell's replicates. They fill the rows of the batch in this order.
        seed: The study's seed.
        generations: How many generations the finished replicates have.
        width: The rows of the compiled batch. Those that the orders do not fill are padding.
        seconds: The time after which the chunk is handed back, finished or not, so that a checkpoint can be stored.
        record_every: The generations from one record of the metrics to the next.
        code: By its key in the manifest, a probe for each piece of a user's code, and the evidence that it gave.
        together: How many replicates a CPU core takes at a time.
        stage: Which random draws a study with a start has. See `step_key`.
        pairing: The costly environments that the chunk shares with other cells, if any.
        stop: The rule that ends a replicate early, if any.
    """

    orders: tuple[Order, ...]
    seed: int
    generations: int
    width: int
    seconds: float
    record_every: int = 1
    code: Mapping[str, tuple[CodeProbe, Evidence]] = dataclasses.field(default_factory=dict)
    together: int = 1
    stage: int = 0
    pairing: Pairing | None = None
    stop: Stop | None = None

    @staticmethod
    def of(model: Runnable, replicates: int, generations: int) -> "Chunk":
        """Make a chunk of one model's first replicates at seed 0, with no time limit, for measurements."""
        orders = (Order("", model, range(replicates), None),)
        together = min(replicates, model.replicates_together(replicates))
        return Chunk(orders, 0, generations, replicates, np.inf, together=together)

    @property
    def size(self) -> int:
        """How many replicates the chunk has, without padding."""
        return sum(len(order.replicates) for order in self.orders)

    @property
    def generation(self) -> int:
        """The generation that the chunk evaluates first."""
        begun = self.orders[0].begun
        return begun.generation if begun else 0

    @property
    def begun(self) -> list[Piece]:
        """The pieces that its orders go on from. Either all of them have one, or none has."""
        return [order.begun for order in self.orders if order.begun]

    def continuing(self, pieces: Sequence[Piece]) -> "Chunk":
        """Return the chunk that goes on from these pieces, which `evolve` gave for this one."""
        orders = (order._replace(begun=piece) for order, piece in zip(self.orders, pieces, strict=True))
        return dataclasses.replace(self, orders=tuple(orders))

    @property
    def program_names(self) -> tuple[ProgramName, ...]:
        """The programs that it needs, with the slowest to compile first."""
        return ("advance", "draw", "populate") if self.pairing else ("advance", "start")

    def on(self, device: jax.Device, awaits_trial: bool = True) -> Placed:
        """Return the first order's model as this device runs it, with its kernel chosen.

        It stands for all of the orders, since they differ only in traced floats. Unless `awaits_trial`, a fused kernel
        is assumed to pass its trial.
        """
        return placed(self.orders[0].model.generic(device.platform), device, awaits_trial)

    def programs(self, model: Runnable, platform: str) -> Programs:
        """Return its programs, given its model as the device runs it."""
        return programs_for(model, platform, self.generations, self.together)

    def compiled(self, name: ProgramName, programs: Programs, batch: Batch) -> jax.stages.Compiled:
        """Return one of its programs, compiled for the device that holds its batch."""
        if name == "draw" and self.pairing:
            batch = self.pairing.drawing_batch(batch)
        return programs.compiled(name, batch)

    def begin(self, programs: Programs, batch: Batch, environments: EnvironmentCache) -> tuple[PyTree, PyTree]:
        """Initialise each row of the batch for the chunk's generation, and return `(fixed, carried)`.

        `fixed` is the part of the state that no generation changes, and `carried` is the part that passes from one
        generation to the next. Nothing is restored from pieces here. A paired chunk takes `fixed` from `environments`.
        """
        generation = np.int32(self.generation)
        if self.pairing is None:
            environments.clear()
            return programs.compiled("start", batch)(batch, generation)
        fixed = environments.of_rows(self.pairing, programs, batch)
        return fixed, programs.compiled("populate", batch)(batch, generation)

    def batch(self, like: Runnable) -> Batch:
        """Stack the orders into the input of the compiled programs, on the host.

        `like` is the model that `on` gave. It supplies the structure and the traced integers, which all rows share.
        """
        sizes = [len(order.replicates) for order in self.orders]
        floats = zip(*(jax.tree.leaves(order.model) for order in self.orders), strict=True)
        stacked = [self.padded(np.repeat(np.stack(of_orders), sizes, axis=0)) for of_orders in floats]
        form, integers = eqx.partition(like, eqx.is_inexact_array)
        is_thinned = self.record_every > 1 and self.stop is None  # a stop rule needs its metric in every generation
        return Batch(
            floats=jax.tree.unflatten(jax.tree.structure(form), stacked),
            integers=integers,
            seed=np.uint32(self.seed),
            stage=np.uint32(self.stage),
            replicates=self.padded(np.concatenate([np.array(order.replicates, np.uint32) for order in self.orders])),
            live=np.int32(self.size),
            thinning=(np.int32(self.record_every), np.int32(self.generations - 1)) if is_thinned else None,
            stop=self.stop,
        )

    def padded(self, rows: np.ndarray) -> np.ndarray:
        """Fill an array to the batch's width, by repeating its last row."""
        return np.concatenate([rows, np.repeat(rows[-1:], self.width - len(rows), axis=0)])


def compile_ahead(chunk: Chunk, device: jax.Device, name: ProgramName) -> None:
    """Compile one of a chunk's programs, in the hope that its fused kernel, if it has one, will pass its trial."""
    model = chunk.on(device, awaits_trial=False).model
    chunk.compiled(name, chunk.programs(model, device.platform), jax.device_put(chunk.batch(like=model), device))


def evolve(
    chunk: Chunk,
    device: jax.Device,
    carry_on: Callable[[Progress], bool] = lambda progress: True,
    environments: EnvironmentCache | None = None,
) -> list[Piece]:
    """Evolve a chunk until it is finished, its time is up, or `carry_on` returns False.

    Args:
        chunk: The replicates to evolve.
        device: Where they run.
        carry_on: It is called with the progress of each block of generations, and returns whether to run another.
        environments: The worker's cache, which may hold what the chunk needs from an earlier chunk.

    Returns:
        A piece for each order. If the chunk is unfinished, they are checkpoints for `Chunk.continuing`.

    Raises:
        MemoryError: The chunk does not fit on the device.
    """
    try:
        return _evolve(chunk, device, carry_on, environments or EnvironmentCache())
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" in str(error) or "out of memory" in str(error).lower():
            raise MemoryError(str(error)) from None
        raise


def _evolve(
    chunk: Chunk, device: jax.Device, carry_on: Callable[[Progress], bool], environments: EnvironmentCache
) -> list[Piece]:
    placement = chunk.on(device)
    generation = chunk.generation
    state: dict[str, np.ndarray] = {}
    history = History(chunk.begun, chunk.size, chunk.record_every, chunk.generations)
    stopped = Stopped(chunk.stop, chunk.begun, chunk.size) if chunk.stop else None
    running = stopped.running if stopped else np.arange(chunk.size)
    if len(running):
        batch = DeviceBatch(chunk, placement.model, device, environments, running)
        deadline = time.perf_counter() + chunk.seconds
        goes_on = True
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
    is_finished = generation == chunk.generations
    records = history.metrics()
    if stopped:
        state = stopped.states
        if not is_finished:
            records = stopped.for_checkpoint(records, generation)
    whole = Piece(
        cell="",
        replicates=range(chunk.size),
        measured=generation,
        generation=generation - 1 if is_finished else generation,
        state=state,
        metrics=records,
        spent=history.spent,
        origins=[],
        code={key: evidence.digest for key, (_, evidence) in chunk.code.items()},
    )
    return _pieces_of(chunk, whole, made_by=origin(device) | placement.facts)


def _pieces_of(chunk: Chunk, whole: Piece, made_by: dict[str, str]) -> list[Piece]:
    """Split a piece of all of a chunk's rows into one for each order, whose `origins` end with `made_by`."""
    pieces = whole.split((order.cell, order.replicates) for order in chunk.orders)
    earlier = (order.begun.origins if order.begun else () for order in chunk.orders)
    return [
        dataclasses.replace(piece, origins=[*(other for other in others if other != made_by), made_by])
        for piece, others in zip(pieces, earlier, strict=True)
    ]
