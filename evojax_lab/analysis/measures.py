"""From a metric's generations to one number for each replicate."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from evojax_lab.analysis.samples import history_of, in_slabs, study_of
from evojax_lab.errors import InputError
from evojax_lab.settings.declarations import LARGEST_FLOAT32, Setting, whole_number
from evojax_lab.study.stopping import STOPPED_AT

_NUMBER = Setting(float, None, "assumed", "", -LARGEST_FLOAT32)


class Measured(NamedTuple):
    description: str
    values: np.ndarray  # [*axes, replicate]
    reached: np.ndarray | None = None  # likewise: 1 where a threshold was reached


def measured(results: xr.Dataset, metric: str, **ways: Any) -> Measured:
    """By the one of `generation`, `window`, `budget`, `above` and `below` that is given, or at the last generation."""
    history = history_of(results, metric)
    numbers = history["generation"].values
    if metric == STOPPED_AT and "generation" not in results[metric].dims:
        return _time_to_stop(history, [way for way, value in ways.items() if value is not None])
    given = {way: value for way, value in ways.items() if value is not None} or {"generation": numbers[-1]}
    if len(given) > 1:
        raise InputError(f"{' and '.join(given)} are different measures; choose one")
    [(way, value)] = given.items()
    if way in ("generation", "window"):
        ends = value if way == "window" else (value, value)
        return _mean_between(history, way, *(whole_number(way, end, int(numbers[0]), int(numbers[-1])) for end in ends))
    level = _NUMBER.check(way, value)
    return _at_budget(results, history, level) if way == "budget" else _time_to(history, level, rising=way == "above")


def _mean_between(history: xr.DataArray, way: str, first: int, last: int) -> Measured:
    if first > last:
        raise InputError(f"window = {first}:{last}: its first generation must not be after its last")
    numbers = history["generation"].values
    span = slice(np.searchsorted(numbers, first), np.searchsorted(numbers, last, side="right"))
    when = f"at generation {last}" if first == last else f"over generations {first} to {last}"
    if span.start == span.stop:
        raise InputError(
            f"{way}: nothing is recorded {when}; the nearest are {numbers[span.start - 1]} and {numbers[span.start]}"
        )
    return Measured(
        f"{history.name} {when}", in_slabs(history[..., span], lambda values: values.mean(axis=-1, dtype=np.float64))
    )


def _time_to_stop(history: xr.DataArray, ways: list[str]) -> Measured:
    """`history` has one generation, the run's last, and counts a replicate that never stopped as the one after."""
    if ways:
        raise InputError(f"{STOPPED_AT} is one number for each replicate, so it takes no {ways[0]}")
    times, last = history.values[..., 0].astype(np.float64), int(history["generation"][0])
    return Measured("generations until the stop", times, np.where(np.isnan(times), np.nan, times <= last))


def _time_to(history: xr.DataArray, level: float, rising: bool) -> Measured:
    numbers = history["generation"].values
    # As the metric is stored, so that a value exactly at the level counts.
    stored = history.dtype.type(level) if history.dtype.kind == "f" else level

    def first_there(values: np.ndarray) -> np.ndarray:
        there = values >= stored if rising else values <= stored
        times = np.where(there.any(axis=-1), numbers[there.argmax(axis=-1)], numbers[-1] + 1)
        # To keep only those unfinished runs that are there already would favour the quick.
        return np.where(np.isnan(values[..., -1]), np.nan, times)

    times = in_slabs(history, first_there)
    description = f"generations until {history.name} {'>=' if rising else '<='} {level:g}"
    return Measured(description, times, np.where(np.isnan(times), np.nan, times <= numbers[-1]))


def _at_budget(results: xr.Dataset, history: xr.DataArray, budget: float) -> Measured:
    numbers, study = history["generation"].values.tolist(), study_of(results)
    whole = study.recorded_generations if study and study.record_every > 1 else list(range(len(numbers)))
    if "evaluations" not in results.data_vars or numbers != whole[: len(numbers)]:
        raise InputError("a budget needs the metric evaluations, in every generation that was recorded, from 0")
    evaluations = history_of(results, "evaluations").broadcast_like(history).transpose(*history.dims)
    first, total = (
        in_slabs(values, lambda values: values.sum(axis=-1, dtype=np.float64))
        for values in (evaluations[..., :1], evaluations)
    )
    least, most = np.nanmax(first, initial=0), np.nanmin(total, initial=np.inf)
    if not least <= budget <= most:
        raise InputError(
            f"budget = {budget:,.0f}: one cell spends {least:,.0f} evaluations in its first "
            f"generation and {most:,.0f} in all, and the budget must lie between"
        )

    def last_affordable(values: np.ndarray) -> np.ndarray:
        spent = values.cumsum(axis=-1, dtype=np.float64)
        return np.where((spent >= budget).any(axis=-1), (spent <= budget).sum(axis=-1) - 1, -1)

    index, values = in_slabs(evaluations, last_affordable), np.full(first.shape, np.nan)
    for generation in np.unique(index[index >= 0]):
        values = np.where(index == generation, history[..., generation].values, values)
    return Measured(f"{history.name} after {budget:,.0f} evaluations", values)
