"""From the lives of a retest to its metrics.

An agent's score is its mean over the environments. The metrics then describe those scores as a run's describe fitness.
"""

import warnings
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias, final

import jax
import numpy as np

from evojax_lab.evolution.metrics import Metric

Values: TypeAlias = jax.Array | np.ndarray
FITNESS_IN_RUN = "fitness_in_run"
_MEANINGS = {
    "fitness_mean": "Held-out fitness",
    "fitness_median": "Held-out fitness of the median agent",
    "fitness_best": "Held-out fitness of the best agent",
    "diverged": "Lives with NaN or infinite fitness",
    "evaluations": "Fitness evaluations spent in the retest",
    FITNESS_IN_RUN: "The champion's fitness in its last generation",
}


class Lives(NamedTuple):
    """What some lives came to. Each array has an axis of trials, and then one of agents.

    A trial is one replicate in one environment.

    Attributes:
        fitness: The fitness of each life.
        evaluations: The fitness evaluations that each spent.
        measures: A task's further measures by name, which may have more axes.
    """

    fitness: Values
    evaluations: Values
    measures: Mapping[str, Values]

    def of_agents(self, places: np.ndarray) -> "Lives":
        """Keep, in each trial, only the life of the agent at the given place."""
        return jax.tree.map(lambda values: values[np.arange(len(places)), places, None], self)


@final
class Scores:
    """Running totals for each agent of some replicates, so that memory does not grow with the environments."""

    def __init__(self, replicates: int) -> None:
        self._replicates = replicates
        self._totals: dict[tuple[str, str], np.ndarray] = {}  # each [replicate, agent, ...]

    def add(self, rows: np.ndarray, lives: Lives) -> None:
        """Count these trials. `rows` gives the replicate of each, counted from 0, in order and without gaps."""
        fitness, evaluations = np.asarray(lives.fitness), np.asarray(lives.evaluations)
        is_finite = np.isfinite(fitness)
        terms = {
            ("sum", "fitness"): np.where(is_finite, fitness, 0),
            ("count", "fitness"): is_finite,
            ("count", "diverged"): ~is_finite,
            ("sum", "evaluations"): np.where(np.isfinite(evaluations), evaluations, 0),
        }
        for name, measure in lives.measures.items():  # as in a run, a measure's mean leaves out only NaN
            values = np.asarray(measure)
            terms["measure", name] = np.where(np.isnan(values), 0, values)
            terms["measured", name] = ~np.isnan(values)
        present = np.arange(rows[0], rows[-1] + 1)
        starts = np.searchsorted(rows, present)
        for key, values in terms.items():
            if key not in self._totals:
                self._totals[key] = np.zeros((self._replicates, *values.shape[1:]))
            with np.errstate(invalid="ignore"):  # infinities of both signs have no sum
                self._totals[key][present] += np.add.reduceat(values, starts, axis=0, dtype=np.float64)

    def metrics(self) -> dict[str, np.ndarray]:
        """Return each metric by name, with a row for each replicate."""
        totals = self._totals
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a mean of nothing is NaN
            scores = totals["sum", "fitness"] / totals["count", "fitness"]
            best = np.arange(self._replicates), np.where(np.isnan(scores), -np.inf, scores).argmax(axis=1)
            metrics = {
                "fitness_mean": np.nanmean(scores, axis=1),
                "fitness_median": np.nanmedian(scores, axis=1),
                "fitness_best": scores[best],
                "diverged": totals["count", "diverged"].sum(axis=1),
                "evaluations": totals["sum", "evaluations"].sum(axis=1),
            }
            for name in (name for kind, name in totals if kind == "measure"):
                means = totals["measure", name] / totals["measured", name]
                metrics |= {f"{name}_mean": np.nanmean(means, axis=1), f"{name}_best": means[best]}
        return metrics


def described(name: str, axes: int) -> Metric:
    """Return the meaning and the dimensions of a retest's metric that has so many axes of its own."""
    if name in _MEANINGS:
        return Metric(_MEANINGS[name])
    measure, _, statistic = name.rpartition("_")
    meaning = f"Held-out {measure}" if statistic == "mean" else f"Held-out {measure} of the best agent"
    return Metric(meaning, tuple(f"{measure}_{axis}" for axis in range(axes)))
