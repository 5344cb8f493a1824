"""Drawing a costly environment, such as an NK landscape, once for all the cells that have it."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from evojax_lab.sweep.programs import Batch, Programs


class Pairing(NamedTuple):
    """How a group's chunks share their environments with other cells.

    Attributes:
        environment: The models' `costly_environment`.
        block: A chunk's replicates all come from one block of so many, counted from replicate 0.
        rows: The width of the batch in which environments are drawn, which is at least `block`.
    """

    environment: Hashable
    block: int
    rows: int

    def blocks_of(self, replicates: range) -> Iterator[tuple[int, range]]:
        """Cut replicates where blocks end. Yields each block's number, and those of the replicates that are in it."""
        for number in range(replicates.start // self.block, (replicates.stop - 1) // self.block + 1):
            yield (
                number,
                range(max(replicates.start, number * self.block), min(replicates.stop, (number + 1) * self.block)),
            )


class EnvironmentCache:
    """The environments that one worker drew last. The schedule gives it the chunks that need them one after another."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        """Free the device's memory."""
        self._environment: Hashable = None
        self._replicates = np.zeros(0, np.uint32)  # in order
        self._drawn: Any = None

    def holds(self, pairing: Pairing | None, replicates: np.ndarray) -> bool:
        """Return whether it has the environment of each of these replicates."""
        is_same_kind = pairing is not None and pairing.environment == self._environment
        return is_same_kind and bool(np.isin(replicates, self._replicates).all())

    def of_rows(self, pairing: Pairing, replicates: np.ndarray, programs: Programs, batch: Batch) -> Any:
        """Return an environment for each row of a batch, whose first rows are of these replicates."""
        if not self.holds(pairing, replicates):
            self.clear()
            distinct = np.unique(replicates)
            drawing = drawing_batch(batch, distinct, pairing)
            self._drawn = programs.compiled("draw", drawing)(drawing, np.int32(0))
            self._environment, self._replicates = pairing.environment, distinct
        places, width = np.searchsorted(self._replicates, replicates), np.size(batch.replicates)
        if len(jax.tree.leaves(self._drawn)[0]) == width and np.array_equal(places, np.arange(len(places))):
            return self._drawn
        return _rows_at(self._drawn, np.pad(places, (0, width - len(places)), mode="edge").astype(np.int32))


def drawing_batch(batch: Batch, replicates: np.ndarray, pairing: Pairing) -> Batch:
    """Return the batch that draws these replicates' environments, which depend on no traced float."""
    rates = jax.tree.map(lambda rows: np.repeat(np.asarray(rows)[:1], pairing.rows, axis=0), batch.rates)
    padded = np.pad(replicates, (0, pairing.rows - len(replicates)), mode="edge")
    given: Any = batch.replicates
    return jax.device_put(
        batch._replace(rates=rates, replicates=padded, live=np.int32(len(replicates))), given.sharding
    )


@jax.jit
def _rows_at(arrays: Any, places: jax.Array) -> Any:
    return jax.tree.map(lambda rows: rows.at[places].get(mode="promise_in_bounds"), arrays)
