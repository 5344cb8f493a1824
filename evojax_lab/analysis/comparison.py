"""Paired comparisons between the cells of a sweep."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from evojax_lab.analysis import statistics
from evojax_lab.analysis.claims import Verdict, verdict_on
from evojax_lab.analysis.samples import axes_of, cells, settings_of, study_of
from evojax_lab.errors import InputError, unknown
from evojax_lab.parts.settings import LARGEST_FLOAT32, Setting
from evojax_lab.store.results import place_of
from evojax_lab.study.study import Named

_NUMBER = Setting(float, None, "assumed", "", -LARGEST_FLOAT32)
_SIZE = Setting(float, None, "assumed", "")
_EQUIVALENCE = {Verdict.HOLDS: "yes", Verdict.FAILS: "no", Verdict.UNRESOLVED: "unresolved"}


def compare(
    results: xr.Dataset,
    metric: str,
    against: Named,
    *,
    generation: int | None = None,
    window: tuple[int, int] | None = None,
    budget: float | None = None,
    above: float | None = None,
    below: float | None = None,
    margin: float | None = None,
    effect: float | None = None,
) -> pd.DataFrame:
    """A row for each cell, beside the control cell that differs from it only by the settings in `against`.

    Each replicate gives one number: by default, the metric at the last generation. Or choose one of:

    Args:
        generation: The metric at this generation.
        window: Its mean from the first of these generations to the second, both included.
        budget: Its value at the last generation by which a replicate has spent no more evaluations than this.
        above: The first generation at which it is this or more. A replicate that never gets there counts as
            the length of the run, so the means are restricted means.
        below: Likewise, for this or less.
        margin: Also say whether the interval lies within this distance of 0.
        effect: The effect for which `replicates_needed` is computed, in place of the observed one.
    """
    reduce = _Reduction(results, metric, generation=generation, window=window, budget=budget, above=above, below=below)
    margin, effect = _SIZE.check("margin", margin), _SIZE.check("effect", effect)
    settings, axes = settings_of(results), axes_of(results, study_of(results))
    control = place_of({axis: settings[axis] for axis in axes}, against)
    rows = []
    for _, place in cells(results, axes):
        if place | control != place:
            row = _compared(reduce(place), reduce(place | control), margin, effect)
            rows.append({axis: settings[axis][index] for axis, index in place.items()} | row)
    if not rows:
        raise InputError("there is nothing to compare: against must name a swept setting that has other values too")
    table = pd.DataFrame(rows)
    table.insert(list(table.columns).index("p") + 1, "p_holm", statistics.holm(table["p"]))
    table.attrs["measure"] = reduce.description
    return table


def _compared(
    cell: Mapping[str, np.ndarray], control: Mapping[str, np.ndarray], margin: float | None, effect: float | None
) -> dict[str, Any]:
    differences = cell["value"] - control["value"]
    paired, interval = np.isfinite(differences), statistics.mean_interval(differences)
    row: dict[str, Any] = {
        "pairs": int(paired.sum()),
        "mean": statistics.mean_interval(cell["value"][paired]).estimate,
        "control": statistics.mean_interval(control["value"][paired]).estimate,
        **dict(zip(("difference", "low", "high"), interval, strict=True)),
        "p": statistics.p_value(differences),
        "replicates_needed": statistics.replicates_needed(differences, effect),
    }
    if margin is not None:
        row["equivalent"] = _EQUIVALENCE[verdict_on(interval, -margin, margin)]
    if "reached" in cell:
        row |= {"reached": cell["reached"].mean(), "control_reached": control["reached"].mean()}
    return row


class _Reduction:
    """From a cell's generations to one number for each replicate."""

    def __init__(self, results: xr.Dataset, metric: str, **ways: Any) -> None:
        if metric not in results.data_vars:
            raise unknown("metric", metric, map(str, results.data_vars))
        if extra := set(results[metric].dims) - {*study_of(results)["sweep"], "replicate", "generation"}:
            raise InputError(f"{metric} also varies by {extra.pop()}; in Python, select or average over that first")
        self._results, self._metric, self._numbers = results, metric, results["generation"].values
        given = {way: value for way, value in ways.items() if value is not None} or {"generation": self._numbers[-1]}
        if len(given) > 1:
            raise InputError(f"{' and '.join(given)} are different measures; choose one")
        [(self._way, value)] = given.items()
        if self._way in ("generation", "window"):
            span = Setting(int, 0, "assumed", "", int(self._numbers[0]), int(self._numbers[-1]))
            first, last = (span.check(self._way, end) for end in (value if self._way == "window" else (value, value)))
            if first > last:
                raise InputError(f"window = {first}:{last}: its first generation must not be after its last")
            self._span = slice(first, last)
            self.description = (
                f"{metric} at generation {last}" if first == last else f"{metric} over generations {first} to {last}"
            )
        else:
            self._level = _NUMBER.check(self._way, value)
            described = {
                "budget": f"{metric} after {value:,.0f} evaluations",
                "above": f"generations until {metric} >= {value:g}",
            }
            self.description = described.get(self._way, f"generations until {metric} <= {value:g}")

    def __call__(self, place: Mapping[str, int]) -> dict[str, np.ndarray]:
        history = self._results[self._metric].isel(place)
        if self._way in ("generation", "window"):
            return {"value": history.sel(generation=self._span).values.mean(axis=1, dtype=np.float64)}
        if self._way == "budget":
            return {
                "value": np.take_along_axis(history.values, self._affordable(place)[:, None], axis=1)[:, 0].astype(
                    np.float64
                )
            }
        level = np.float32(self._level)  # as the metric is stored, so that a value exactly at it counts
        there = history.values >= level if self._way == "above" else history.values <= level
        first = np.where(there.any(axis=1), self._numbers[there.argmax(axis=1)], self._numbers[-1] + 1)
        return {"value": first.astype(np.float64), "reached": there.any(axis=1)}

    def _affordable(self, place: Mapping[str, int]) -> np.ndarray:
        if "evaluations" not in self._results.data_vars or self._numbers.tolist() != list(range(len(self._numbers))):
            raise InputError("a budget needs the metric evaluations, in every generation from 0")
        spent = self._results["evaluations"].isel(place).values.cumsum(axis=1, dtype=np.float64)
        if not spent[:, 0].max() <= self._level <= spent[:, -1].min():
            raise InputError(
                f"budget = {self._level:,.0f}: one cell spends {spent[:, 0].max():,.0f} evaluations in its first "
                f"generation and {spent[:, -1].min():,.0f} in all, and the budget must lie between"
            )
        return (spent <= self._level).sum(axis=1) - 1
