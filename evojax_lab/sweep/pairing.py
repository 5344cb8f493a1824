"""Drawing a costly environment, such as an NK landscape, once for all the cells that have it."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from evojax_lab.sweep.programs import Batch, Programs


class Pairing(NamedTuple):
    """The environments that a chunk shares with the chunks of other cells.

    Attributes:
        environment: The models' `costly_environment`.
        block: How many replicates have theirs drawn together. Blocks are counted from replicate 0.
        rows: The width of the batch in which they are drawn, which is at least `block`.
        replicates: Those of one block that any of the chunks needs.
    """

    environment: Hashable
    block: int
    rows: int
    replicates: range = range(1)

    def blocks_of(self, replicates: range) -> Iterator[tuple[int, range]]:
        """Cut replicates where blocks end. Yields each block's number, and those of the replicates that are in it."""
        for number in range(replicates.start // self.block, (replicates.stop - 1) // self.block + 1):
            start, stop = number * self.block, (number + 1) * self.block
            yield number, range(max(replicates.start, start), min(replicates.stop, stop))

    def drawing_batch(self, batch: Batch) -> Batch:
        """Return the batch that draws the environments, given a chunk's. They depend on none of its traced floats."""
        rates = jax.tree.map(lambda rows: np.repeat(np.asarray(rows)[:1], self.rows, axis=0), batch.rates)
        padded = np.pad(np.array(self.replicates, np.uint32), (0, self.rows - len(self.replicates)), mode="edge")
        on_device: Any = batch.replicates
        drawing = batch._replace(rates=rates, replicates=padded, live=np.int32(len(self.replicates)))
        return jax.device_put(drawing, on_device.sharding)


class EnvironmentCache:
    """The environments that one worker drew last. The schedule gives it the chunks that need them one after another."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        """Free the device's memory."""
        self._identity: object = None
        self._drawn: Any = None

    def holds(self, pairing: Pairing | None) -> bool:
        return pairing is not None and (pairing.environment, pairing.replicates) == self._identity

    def of_rows(self, pairing: Pairing, programs: Programs, batch: Batch) -> Any:
        """Return the environment of each row of a batch."""
        if not self.holds(pairing):
            self.clear()
            drawing = pairing.drawing_batch(batch)
            self._drawn = programs.compiled("draw", drawing)(drawing, np.int32(0))
            self._identity = pairing.environment, pairing.replicates
        places, live = np.asarray(batch.replicates, np.int32) - pairing.replicates.start, int(np.asarray(batch.live))
        if len(jax.tree.leaves(self._drawn)[0]) == len(places) and np.array_equal(places[:live], np.arange(live)):
            return self._drawn  # which saves a copy
        return _rows_at(self._drawn, places)


@jax.jit
def _rows_at(arrays: Any, places: jax.Array) -> Any:
    return jax.tree.map(lambda rows: rows.at[places].get(mode="promise_in_bounds"), arrays)
