"""Chunks: batches of replicates that one device evolves for a while, and then hands back as pieces."""

import dataclasses
import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from evojax_lab.evolution import Model
from evojax_lab.evolution.laned import placed
from evojax_lab.store.pieces import Piece
from evojax_lab.sweep.devices import origin
from evojax_lab.sweep.programs import Batch, programs_for

_BLOCK_SECONDS = 1.0  # between chances to show progress or stop


class Segment(NamedTuple):
    """One cell's replicates in a chunk."""

    cell: str
    model: Model
    replicates: range
    begun: Piece | None


@dataclasses.dataclass(frozen=True)
class Chunk:
    """Segments that share a compilation and have reached the same generation."""

    segments: tuple[Segment, ...]
    seed: int
    generations: int  # to reach
    width: int  # of the compiled batch
    seconds: float  # after which it is handed back, finished or not

    @property
    def size(self) -> int:
        return sum(len(segment.replicates) for segment in self.segments)

    @property
    def generation(self) -> int:
        """The next to be evaluated."""
        begun = self.segments[0].begun
        return begun.generation if begun else 0

    def continuing(self, pieces: Sequence[Piece]) -> "Chunk":
        segments = (segment._replace(begun=piece) for segment, piece in zip(self.segments, pieces, strict=True))
        return dataclasses.replace(self, segments=tuple(segments))

    def batch(self, like: Model) -> Batch:
        """`like` is a segment's model as its device runs it."""
        sizes = [len(segment.replicates) for segment in self.segments]
        rates = zip(*(jax.tree.leaves(segment.model) for segment in self.segments), strict=True)
        stacked = [self.padded(np.repeat(np.stack(rate), sizes, axis=0)) for rate in rates]
        return Batch(
            models=jax.tree.unflatten(jax.tree.structure(like), stacked),
            seed=np.uint32(self.seed),
            replicates=self.padded(np.concatenate([np.array(s.replicates, np.uint32) for s in self.segments])),
            live=np.int32(self.size),
        )

    def padded(self, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([rows, np.repeat(rows[-1:], self.width - len(rows), axis=0)])


def evolve(chunk: Chunk, device: Any, carry_on: Callable[[int], bool] = lambda generations: True) -> list[Piece]:
    """Evolve a chunk until it is finished, its time is up, or `carry_on` says no. Gives a piece for each segment.

    `carry_on` is told how many generations were just done. Raises `MemoryError` if the chunk does not fit.
    """
    try:
        return _evolve(chunk, device, carry_on)
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" in str(error) or "out of memory" in str(error).lower():
            raise MemoryError(str(error)) from None
        raise


def _evolve(chunk: Chunk, device: Any, carry_on: Callable[[int], bool]) -> list[Piece]:
    model, kernel, shortfall = placed(chunk.segments[0].model, device)
    programs = programs_for(model, device.platform, chunk.generations)
    batch = jax.device_put(chunk.batch(like=model), device)
    # The environment is never stored: it follows from the replicate's key.
    state = jax.block_until_ready(programs.start(batch, np.int32(chunk.generation)))
    generation, history = chunk.generation, []
    if begun := [segment.begun for segment in chunk.segments if segment.begun]:
        stored = chunk.padded(np.concatenate([piece.genomes for piece in begun]))
        state = state._replace(genomes=jax.device_put(stored, device))
        history.append(
            {name: np.concatenate([p.metrics[name][:, :generation] for p in begun]) for name in model.recorded}
        )

    deadline = time.monotonic() + chunk.seconds
    while True:
        pace = programs.seconds_per_generation
        affordable = int(min(_BLOCK_SECONDS, chunk.seconds) / (pace * chunk.size)) if pace else 1
        count = max(1, min(affordable, programs.block, chunk.generations - generation))
        started = time.perf_counter()
        block = programs.advance(batch, state, np.int32(generation), np.int32(count))
        history.append(
            {name: np.asarray(values)[: chunk.size, :count].copy() for name, values in block.metrics.items()}
        )
        programs.seconds_per_generation = (time.perf_counter() - started) / (count * chunk.size)
        state = block.state._replace(environment=state.environment) if block.state.environment is None else block.state
        generation += count
        if not carry_on(count) or generation == chunk.generations or time.monotonic() > deadline:
            break

    genomes, generation = (
        (block.measured, generation - 1) if generation == chunk.generations else (state.genomes, generation)
    )
    metrics = {name: np.concatenate([part[name] for part in history], axis=1) for name in model.recorded}
    made_by = origin(device) | {"kernel": kernel} | ({"shortfall": shortfall} if shortfall else {})
    whole = Piece("", range(chunk.size), generation, np.asarray(genomes), metrics, made_by)
    stops = itertools.accumulate(len(segment.replicates) for segment in chunk.segments)
    return [
        dataclasses.replace(whole.part(range(stop - len(s.replicates), stop)), cell=s.cell, replicates=s.replicates)
        for s, stop in zip(chunk.segments, stops, strict=True)
    ]
