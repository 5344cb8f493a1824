"""Drawing a costly environment, such as an NK landscape, once for all the cells that have it.

A replicate's key does not depend on its cell. So cells with the same settings of the environment are *paired*: their
replicates of the same number have the same one. The environment is the `fixed` half of a replicate's state, which no
generation changes.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple, final

import jax
import numpy as np
from jaxtyping import PyTree

from evojax_lab.sweep.programs import Batch, Programs, sharding_of


class Pairing(NamedTuple):
    """The environments that a chunk shares with the chunks of other cells.

    Attributes:
        environment: The models' `costly_environment`, which is equal for all paired cells.
        span: How many replicates have their environments drawn together. Spans are counted from replicate 0.
        rows: The width of the batch in which they are drawn, which is at least `span`.
        replicates: Those of one span that any of the chunks needs.
    """

    environment: Hashable
    span: int
    rows: int
    replicates: range = range(1)

    def spans_of(self, replicates: range) -> Iterator[tuple[int, range]]:
        """Cut replicates where spans end. Yields each span's number, and those of the replicates that are in it."""
        for number in range(replicates.start // self.span, (replicates.stop - 1) // self.span + 1):
            start, stop = number * self.span, (number + 1) * self.span
            yield number, range(max(replicates.start, start), min(replicates.stop, stop))

    def drawing_batch(self, batch: Batch) -> Batch:
        """Return the batch that draws the environments, given a chunk's. They depend on none of its traced floats."""
        floats = jax.tree.map(lambda rows: np.repeat(np.asarray(rows)[:1], self.rows, axis=0), batch.floats)
        padded = np.pad(np.array(self.replicates, np.uint32), (0, self.rows - len(self.replicates)), mode="edge")
        drawing = batch._replace(floats=floats, replicates=padded, live=np.int32(len(self.replicates)))
        return jax.device_put(drawing, sharding_of(batch))


@final
class EnvironmentCache:
    """The environments that one worker drew last. The schedule gives it the chunks that need them one after another."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        """Forget the environments, which frees the device's memory."""
        self._identity: object = None
        self._drawn: PyTree = None

    def holds(self, pairing: Pairing | None) -> bool:
        """Return whether the cache has the environments of a chunk with this pairing."""
        return pairing is not None and (pairing.environment, pairing.replicates) == self._identity

    def of_rows(self, pairing: Pairing, programs: Programs, batch: Batch) -> PyTree:
        """Return the environment of each row of a chunk's batch. The whole span is drawn first, unless it is held."""
        if not self.holds(pairing):
            self.clear()
            drawing = pairing.drawing_batch(batch)
            self._drawn = programs.compiled("draw", drawing)(drawing, np.int32(0))
            self._identity = pairing.environment, pairing.replicates
        places = np.asarray(batch.replicates, np.int32) - pairing.replicates.start
        live = int(np.asarray(batch.live))
        if len(jax.tree.leaves(self._drawn)[0]) == len(places) and np.array_equal(places[:live], np.arange(live)):
            return self._drawn  # which saves a copy
        return _rows_at(self._drawn, places)


@jax.jit
def _rows_at(arrays: PyTree, places: jax.Array) -> PyTree:
    return jax.tree.map(lambda rows: rows.at[places].get(mode="promise_in_bounds"), arrays)
