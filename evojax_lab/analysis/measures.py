"""Measures, which reduce a metric's history to one number for each replicate, so that cells can be compared."""

import contextlib
from typing import Any, NamedTuple, SupportsFloat

import numpy as np
import xarray as xr

from evojax_lab.analysis.samples import history_of, in_slabs, study_of
from evojax_lab.errors import InputError
from evojax_lab.settings.declarations import LARGEST_FLOAT32, spell, whole_number
from evojax_lab.study.stopping import STOPPED_AT

MEASURES = ("generation", "window", "budget", "above", "below")


class Measured(NamedTuple):
    """A measure of every replicate of every cell.

    Attributes:
        description: The measure in words, such as "fitness_mean at generation 99".
        values: The numbers, with shape [*axes, replicate]. A replicate that has not run far enough is NaN.
        reached: For the time to a threshold or a stop, 1 where a replicate got there and 0 where it never did, in the
            same shape. It is None for the other measures.
    """

    description: str
    values: np.ndarray
    reached: np.ndarray | None = None


def finite_number(name: str, value: object, *, signed: bool) -> float:
    """Return an option's value as a float, or raise an `InputError` that names the option.

    The value may be any real number or scalar array within float32's range, and negative only if `signed`.
    """
    number = np.asarray(value).item() if getattr(value, "shape", None) == () else value
    lowest = -LARGEST_FLOAT32 if signed else 0
    if isinstance(number, SupportsFloat) and not isinstance(number, bool) and not getattr(number, "shape", ()):
        with contextlib.suppress(OverflowError):  # of an integer that no float can hold
            if lowest <= float(number) <= LARGEST_FLOAT32:
                return float(number)
    allowed = "a finite number" if signed else "a finite number, 0 or more"
    raise InputError(f"{name} = {spell(value)}: must be {allowed}")


def measured(results: xr.Dataset, metric: str, **ways: Any) -> Measured:
    """Reduce a metric to one number for each replicate of each cell.

    `ways` takes the keywords in `MEASURES`, which `compare` explains, and at most one may be other than None. With
    none, the measure is the metric at the last generation.
    """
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
    level = finite_number(way, value, signed=True)
    if way == "budget":
        return _at_budget(results, history, level)
    return _time_to(history, level, rising=way == "above")


def _mean_between(history: xr.DataArray, way: str, first: int, last: int) -> Measured:
    """Measure the mean over the recorded generations from `first` to `last`. `way` names the option, for errors."""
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
    """Measure when each replicate met the study's stop rule. `ways` are the measures asked for, and none is allowed.

    `history` has one generation, the run's last, and counts a replicate that never stopped as the one after.
    """
    if ways:
        raise InputError(f"{STOPPED_AT} is one number for each replicate, so it takes no {ways[0]}")
    times = history.values[..., 0].astype(np.float64)
    last = int(history["generation"][0])
    return Measured("generations until the stop", times, np.where(np.isnan(times), np.nan, times <= last))


def _time_to(history: xr.DataArray, level: float, rising: bool) -> Measured:
    """Measure the first generation at which the metric reaches a level, or one after the last if it never does."""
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
    """Measure the metric at the last generation by which a replicate has spent no more than `budget` evaluations."""
    numbers = history["generation"].values.tolist()
    study = study_of(results)
    whole = study.recorded_generations if study and study.record_every > 1 else list(range(len(numbers)))
    if "evaluations" not in results.data_vars or numbers != whole[: len(numbers)]:
        raise InputError("a budget needs the metric evaluations, in every generation that was recorded, from 0")
    evaluations = history_of(results, "evaluations").broadcast_like(history).transpose(*history.dims)
    first, total = (
        in_slabs(values, lambda values: values.sum(axis=-1, dtype=np.float64))
        for values in (evaluations[..., :1], evaluations)
    )
    least = np.nanmax(first, initial=0)
    # A replicate that has stopped spends no more, so any larger budget gives its last record.
    has_stopped = np.zeros(total.shape, bool)
    if STOPPED_AT in results.data_vars:
        like = history.isel(generation=0, drop=True)
        has_stopped = results[STOPPED_AT].broadcast_like(like).transpose(*like.dims).values <= numbers[-1]
    most = np.nanmin(total, initial=np.inf, where=~has_stopped)
    if not least <= budget <= most:
        raise InputError(
            f"budget = {budget:,.0f}: one replicate spends {least:,.0f} evaluations in its first generation"
            + (f" and one {most:,.0f} in all, and the budget must lie between" if np.isfinite(most) else "")
        )

    def last_affordable(values: np.ndarray) -> np.ndarray:
        spent = values.cumsum(axis=-1, dtype=np.float64)
        return np.where((spent >= budget).any(axis=-1), (spent <= budget).sum(axis=-1) - 1, -1)

    index = in_slabs(evaluations, last_affordable)  # -1 for an unfinished replicate that has not yet spent the budget
    index = np.where(has_stopped & (index < 0), len(numbers) - 1, index)
    values = np.full(first.shape, np.nan)
    for generation in np.unique(index[index >= 0]):
        values = np.where(index == generation, history[..., generation].values, values)
    return Measured(f"{history.name} after {budget:,.0f} evaluations", values)
