"""A stop rule at work: its test on the device, and on the host the records of the replicates that it has ended."""

from collections.abc import Mapping, Sequence
from typing import Self, final

import equinox as eqx
import numpy as np
from jaxtyping import Array, ArrayLike

from evojax_lab.evolution.metrics import Metric, Metrics
from evojax_lab.store.pieces import STOP_COLUMN, Piece, joined_arrays
from evojax_lab.study.stopping import StopRule


@final
class Stop(eqx.Module):
    """A stop rule as a compiled program takes it. Only the metric is static, so a new level needs no compilation.

    Attributes:
        metric: The name of a recorded metric that is one number.
        low, high: A replicate ends when the metric lies between these, both included. One of them is infinite.
    """

    metric: str = eqx.field(static=True)
    low: ArrayLike
    high: ArrayLike

    @classmethod
    def of(cls, rule: StopRule, metrics: Mapping[str, Metric]) -> Self:
        """Prepare a study's rule for cells that record these metrics. The level becomes float32, as they are."""
        low, high = (-np.inf, rule.below) if rule.above is None else (rule.above, np.inf)
        return cls(rule.recorded_name(metrics), np.float32(low), np.float32(high))

    def is_reached(self, metrics: Metrics | Mapping[str, np.ndarray]) -> Array | np.ndarray:
        """Return where these metrics end a replicate, which NaN never does."""
        return (self.low <= metrics[self.metric]) & (metrics[self.metric] <= self.high)

    def generations_lived(self, metrics: Mapping[str, np.ndarray]) -> np.ndarray:
        """Count each replicate's generations in a block of metrics [replicate, generation], up to its stop if any."""
        reached = np.asarray(self.is_reached(metrics))
        return np.where(reached.any(axis=1), reached.argmax(axis=1) + 1, reached.shape[1])


@final
class Stopped:
    """Which of a chunk's replicates have stopped, with the last record and the last state of each.

    Args:
        stop: The rule.
        begun: The pieces that the chunk goes on from, if any.
        replicates: How many the chunk has.

    Attributes:
        states: By path, an array with a row for each replicate. That of a stopped one is the state that it lived last.
    """

    def __init__(self, stop: Stop, begun: Sequence[Piece], replicates: int) -> None:
        self._stop = stop
        self._stopped_at = np.full(replicates, np.nan, np.float32)
        self._records: dict[str, np.ndarray] = {}  # each replicate's latest, which is its last once it has stopped
        self.states: dict[str, np.ndarray] = {}
        if begun and begun[0].generation:
            self._records = joined_arrays([{name: rows[:, -1] for name, rows in p.metrics.items()} for p in begun])
            self.states = joined_arrays([piece.state for piece in begun])
            # An extension lives the last generation again, so a replicate that stopped just then stops once more.
            stopped_at = self._records.pop(STOP_COLUMN)
            self._stopped_at = np.where(stopped_at < begun[0].generation, stopped_at, self._stopped_at)

    @property
    def running(self) -> np.ndarray:
        """The rows of the replicates that have not stopped."""
        return np.flatnonzero(np.isnan(self._stopped_at))

    def take(
        self, first: int, count: int, lived: Mapping[str, np.ndarray], states: Mapping[str, ArrayLike]
    ) -> dict[str, np.ndarray]:
        """Take in a block of generations, and return its records for all of the chunk's replicates.

        Args:
            first, count: The block's first generation, and how many it has.
            lived: The metrics of the replicates that were `running`, as [replicate, generation, ...]. Whatever follows
                a replicate's stop is ignored.
            states: For the same replicates, and perhaps for padding after them, the state that each lived last.
        """
        rows = self.running
        last = self._stop.generations_lived(lived) - 1
        ends = np.asarray(self._stop.is_reached(lived)).any(axis=1)
        self._stopped_at[rows[ends]] = first + last[ends]
        for name, values in lived.items():
            self._rows_in(self._records, name, values[:, 0])[rows] = values[np.arange(len(rows)), last]
        if ends.any():  # only then are the states worth fetching from the device
            for path in states:
                values = np.asarray(states[path])[: len(rows)]
                self._rows_in(self.states, path, values)[rows[ends]] = values[ends]
        records = self.repeated(first + np.arange(count))
        row, column = np.nonzero(np.arange(count) <= last[:, None])
        for name, values in lived.items():
            records[name][rows[row], column] = values[row, column]
        return records

    def repeated(self, generations: np.ndarray) -> dict[str, np.ndarray]:
        """Return records for these generations in which each replicate repeats its latest, and spends nothing."""
        records = {name: np.repeat(latest[:, None], len(generations), axis=1) for name, latest in self._records.items()}
        if "evaluations" in records:
            records["evaluations"][:] = 0
        stopped_at = self._stopped_at[:, None]
        return records | {STOP_COLUMN: np.where(stopped_at <= generations, stopped_at, np.float32(np.nan))}

    def for_checkpoint(self, records: Mapping[str, np.ndarray], generation: int) -> dict[str, np.ndarray]:
        """Return the records before this generation, with a further column that a resumed run reads.

        It holds what the stopped replicates repeat, which under `record_every` no record may have yet.
        """
        latest = self.repeated(np.array([generation - 1]))
        return {name: np.concatenate([values, latest[name]], axis=1) for name, values in records.items()}

    def hold_running(self, rows: np.ndarray, states: Mapping[str, np.ndarray]) -> None:
        """Complete `states` with those of the replicates that still run, which are among these rows of the chunk."""
        still = np.isnan(self._stopped_at[rows])
        for path, values in states.items():
            self._rows_in(self.states, path, values)[rows[still]] = values[: len(rows)][still]

    def _rows_in(self, arrays: dict[str, np.ndarray], name: str, like: np.ndarray) -> np.ndarray:
        """Return the array of this name that has a row for each replicate, and make it if there is none yet."""
        if name not in arrays:
            arrays[name] = np.zeros((len(self._stopped_at), *like.shape[1:]), like.dtype)
        return arrays[name]
