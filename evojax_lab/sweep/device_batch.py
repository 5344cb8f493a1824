"""A chunk's replicates on a device, which evolves them one block of generations after another."""

import time
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from evojax_lab.evolution.runnable import Runnable
from evojax_lab.sweep.pairing import EnvironmentCache
from evojax_lab.sweep.programs import BlockResult, keep_rows

if TYPE_CHECKING:
    from evojax_lab.sweep.chunks import Chunk

_BLOCK_SECONDS = 1.0  # between chances to show progress or stop
# Where a device takes a few replicates at a time, one that has stopped keeps its place among them until its block ends.
# So a block is then at most this share of the generations so far.
_MOST_WAITED_AFTER_A_STOP, _SHORTEST_BLOCK_UNDER_A_STOP = 0.25, 8


class DeviceBatch:
    """Some of a chunk's replicates, as a device evolves them.

    Attributes:
        rows: Which of the chunk's replicates they are. They fill the first rows of the batch, and the rest is padding.
    """

    def __init__(
        self, chunk: "Chunk", model: Runnable, device: Any, environments: EnvironmentCache, rows: np.ndarray
    ) -> None:
        self.rows, self._chunk, self._model = rows, chunk, model
        self._programs = programs = chunk.programs(model, device.platform)
        batch = chunk.batch(like=model).with_rows(chunk.padded(rows), np.int32(len(rows)))
        self._pace_key = *map(int, jax.tree.leaves(batch.counts)), chunk.stop is None
        self._batch = jax.device_put(batch, device)
        self._fixed, self._carried = jax.block_until_ready(chunk.begin(programs, self._batch, environments))
        self._advance = programs.compiled("advance", self._batch)
        if (begun := chunk.begun) and begun[0].state:  # a user's model may have no arrays to restore
            stored = {path: np.concatenate([piece.state[path] for piece in begun]) for path in begun[0].state}
            stored = {path: values[chunk.padded(rows)] for path, values in stored.items()}
            self._carried = programs.restore(self._batch, self._carried, stored)

    def advance(self, first: int) -> tuple[int, dict[str, np.ndarray], BlockResult]:
        """Run a block of generations that takes about a second. Returns how many, their metrics, and the block."""
        chunk, paces, size = self._chunk, self._programs.seconds_per_generation, len(self.rows)
        pace = paces.get(self._pace_key)
        affordable = int(min(_BLOCK_SECONDS, chunk.seconds) / (pace * size)) if pace else 1
        if chunk.stop and self._programs.turn_size > 1:
            affordable = min(affordable, max(_SHORTEST_BLOCK_UNDER_A_STOP, int(first * _MOST_WAITED_AFTER_A_STOP)))
        count = max(1, min(affordable, self._programs.block, chunk.generations - first))
        started = time.perf_counter()
        block = self._advance(self._batch, self._fixed, self._carried, np.int32(first), np.int32(count))
        metrics = {name: np.asarray(rows)[:size, :count] for name, rows in block.metrics.items()}
        lived = chunk.stop.generations_lived(metrics).sum() if chunk.stop else count * size
        paces[self._pace_key], self._carried = (time.perf_counter() - started) / lived, block.carried
        if "evaluations" in metrics:
            metrics["evaluations"] = self._model.total_evaluations(metrics["evaluations"])
        return count, metrics, block

    def keep(self, rows: np.ndarray) -> None:
        """Go on with only these of the chunk's replicates. The rest become padding, which costs a CPU no time."""
        if len(rows) < len(self.rows):
            places = self._chunk.padded(np.searchsorted(self.rows, rows).astype(np.int32))
            state = self._fixed, self._carried
            self._batch, (self._fixed, self._carried) = keep_rows(self._batch, state, places, np.int32(len(rows)))
            self.rows = rows
