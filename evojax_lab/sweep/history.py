"""The metrics of some replicates, as a run gathers them block by block."""

from collections.abc import Sequence
from typing import final

import numpy as np

from evojax_lab.store.pieces import Piece, joined_arrays


@final
class History:
    """The recorded metrics of a chunk's replicates, from generation 0 on.

    Every `every`-th generation is recorded, and so is the last. Where generations go unrecorded, a record's
    `evaluations` counts all since the record before.

    Args:
        begun: The pieces that the chunk goes on from, if any. Their records come first.
        replicates: How many the chunk has.
        every: The study's `record_every`.
        generations: The study's length.

    Attributes:
        spent: Each replicate's evaluations that no record counts yet.
        latest: The generation and the metrics of the newest record that `add` took, if any.
    """

    def __init__(self, begun: Sequence[Piece], replicates: int, every: int, generations: int) -> None:
        self._every, self._last = every, generations - 1
        self.spent = np.concatenate([piece.spent for piece in begun]) if begun else np.zeros(replicates)
        self.latest: tuple[int, dict[str, np.ndarray]] | None = None
        self._parts = []
        if begun and begun[0].generation:
            records = -(-begun[0].generation // every)
            earlier = [{name: values[:, :records] for name, values in piece.metrics.items()} for piece in begun]
            self._parts.append(joined_arrays(earlier))

    def records_from(self, first: int) -> np.ndarray:
        """Return the numbers of the recorded generations, from this one to the end of the run."""
        return np.append(np.arange(first + -first % self._every, self._last, self._every), self._last)

    def add(self, numbers: np.ndarray, metrics: dict[str, np.ndarray]) -> None:
        """Take in the generations with these numbers, for which each metric has a column.

        They follow those that came before. Only generations that are not recorded, and spend nothing, may be left out.
        """
        recorded = (numbers % self._every == 0) | (numbers == self._last)
        if recorded.any():
            column = np.flatnonzero(recorded)[-1]
            self.latest = int(numbers[column]), {name: values[:, column] for name, values in metrics.items()}
        self._parts.append({name: values[:, recorded] for name, values in metrics.items()})
        if self._every > 1 and (each := metrics.get("evaluations")) is not None and each.ndim == 2:
            # Each record has a sum of its own, so that a NaN or an infinity spoils no later one.
            columns = np.column_stack([self.spent, each, np.zeros(len(each))])
            # A sum ends after its record's column, which `spent` has moved one to the right.
            starts = np.append(0, np.flatnonzero(recorded) + 2)
            sums = np.add.reduceat(columns, starts, axis=1)
            self._parts[-1]["evaluations"], self.spent = sums[:, :-1], sums[:, -1]
            if numbers[-1] == self._last:  # An extension lives that generation again, and may no longer record it.
                self.spent = columns[:, starts[-2] : -2].sum(axis=1)

    def metrics(self) -> dict[str, np.ndarray]:
        """Return every record so far, as an array [replicate, record, ...] for each metric."""
        return {name: np.concatenate([part[name] for part in self._parts], axis=1) for name in self._parts[-1]}
