"""The metrics of some replicates, as a run gathers them block by block."""

from collections.abc import Sequence

import numpy as np

from evojax_lab.store.pieces import Piece


class History:
    """Where generations go unrecorded, a record's `evaluations` counts all since the record before."""

    def __init__(self, begun: Sequence[Piece], replicates: int, every: int, generations: int) -> None:
        self._every, self._last = every, generations - 1
        self.spent = np.concatenate([piece.spent for piece in begun]) if begun else np.zeros(replicates)
        self._parts = []
        if begun and (records := -(-begun[0].generation // every)):
            self._parts.append(
                {name: np.concatenate([p.metrics[name][:, :records] for p in begun]) for name in begun[0].metrics}
            )

    def add(self, first: int, metrics: dict[str, np.ndarray]) -> None:
        """Each has a column for each generation from `first` on."""
        numbers = first + np.arange(next(iter(metrics.values())).shape[1])
        recorded = (numbers % self._every == 0) | (numbers == self._last)
        self._parts.append({name: values[:, recorded] for name, values in metrics.items()})
        if self._every > 1 and (each := metrics.get("evaluations")) is not None and each.ndim == 2:
            # Each record has a sum of its own, so that a NaN or an infinity spoils no later one.
            columns = np.column_stack([self.spent, each, np.zeros(len(each))])
            starts = np.append(0, np.flatnonzero(recorded) + 2)
            sums = np.add.reduceat(columns, starts, axis=1)
            self._parts[-1]["evaluations"], self.spent = sums[:, :-1], sums[:, -1]
            if numbers[-1] == self._last:  # An extension lives that generation again, and may no longer record it.
                self.spent = columns[:, starts[-2] : -2].sum(axis=1)

    def metrics(self) -> dict[str, np.ndarray]:
        return {name: np.concatenate([part[name] for part in self._parts], axis=1) for name in self._parts[-1]}
