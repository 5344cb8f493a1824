"""A chunk's replicates on a device, which evolves them one block of generations after another."""

import time
from typing import TYPE_CHECKING, final

import jax
import numpy as np

from evojax_lab.evolution.runnable import Runnable
from evojax_lab.store.pieces import joined_arrays
from evojax_lab.sweep.pairing import EnvironmentCache
from evojax_lab.sweep.programs import BlockResult, keep_rows

if TYPE_CHECKING:
    from evojax_lab.sweep.chunks import Chunk

_BLOCK_SECONDS = 1.0  # between chances to show progress or stop
# Where a device takes a few replicates at a time, one that has stopped keeps its place among them until its block ends.
# So a block is then at most this share of the generations so far.
_MOST_WAITED_AFTER_A_STOP = 0.25
_SHORTEST_BLOCK_UNDER_A_STOP = 8


@final
class DeviceBatch:
    """Some of a chunk's replicates, with their state on the device between one block of generations and the next.

    That state is `fixed`, which no generation changes, and `carried`, which each block replaces. Both are initialised
    here, and `carried` is then restored from the pieces that the chunk goes on from.

    Args:
        chunk: The chunk that the replicates belong to.
        model: The chunk's model as this device runs it.
        device: Where they run.
        environments: The worker's cache of costly environments.
        rows: Which of the chunk's replicates to evolve. Those that have already stopped are left out.

    Attributes:
        rows: The replicates that still run. They fill the first rows of the batch, and the rest is padding.
    """

    def __init__(
        self, chunk: "Chunk", model: Runnable, device: jax.Device, environments: EnvironmentCache, rows: np.ndarray
    ) -> None:
        self.rows, self._chunk, self._model = rows, chunk, model
        self._programs = programs = chunk.programs(model, device.platform)
        batch = chunk.batch(like=model).with_rows(chunk.padded(rows), np.int32(len(rows)))
        # One program serves several groups, and its speed depends on their traced integers.
        self._pace_key = *map(int, jax.tree.leaves(batch.integers)), chunk.stop is None
        self._batch = jax.device_put(batch, device)
        self._fixed, self._carried = jax.block_until_ready(chunk.begin(programs, self._batch, environments))
        self._advance = programs.compiled("advance", self._batch)
        if (begun := chunk.begun) and begun[0].state:  # a user's model may have no arrays to restore
            stored = joined_arrays([piece.state for piece in begun])
            stored = {path: values[chunk.padded(rows)] for path, values in stored.items()}
            self._carried = programs.restore(self._batch, self._carried, stored)

    def advance(self, first: int) -> tuple[int, dict[str, np.ndarray], BlockResult]:
        """Run a block of generations from `first` on, as many as take about a second at the pace last measured.

        Returns:
            How many generations ran; their metrics on the host, as [replicate, generation, ...] without padding; and
                the block's result on the device.
        """
        chunk, size = self._chunk, len(self.rows)
        paces = self._programs.seconds_per_generation
        pace = paces.get(self._pace_key)
        affordable = int(min(_BLOCK_SECONDS, chunk.seconds) / (pace * size)) if pace else 1
        if chunk.stop and self._programs.slice_size > 1:
            affordable = min(affordable, max(_SHORTEST_BLOCK_UNDER_A_STOP, int(first * _MOST_WAITED_AFTER_A_STOP)))
        count = max(1, min(affordable, self._programs.block, chunk.generations - first))
        started = time.perf_counter()
        block = self._advance(self._batch, self._fixed, self._carried, np.int32(first), np.int32(count))
        metrics = {name: np.asarray(rows)[:size, :count] for name, rows in block.metrics.items()}
        lived = chunk.stop.generations_lived(metrics).sum() if chunk.stop else count * size
        paces[self._pace_key] = (time.perf_counter() - started) / lived
        self._carried = block.carried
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
