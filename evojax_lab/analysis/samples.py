"""Picking a metric's values out of results, whether a setting was swept or fixed.

An *axis* is a dimension that tells cells apart, and a *cell* is one combination of the axes' values. Claims and charts
are written in terms of `Sample`s, so that one of them serves any study that happens to have its cells.
"""

import functools
import itertools
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import TypeAlias, final

import numpy as np
import xarray as xr

from evojax_lab.errors import InputError, unknown
from evojax_lab.settings.declarations import SettingValue, spell
from evojax_lab.study.record import ARM, StudyRecord
from evojax_lab.study.stopping import STOPPED_AT

_OF_EVERY_RUN = ("replicate", "generation")
SLAB = 2**23  # numbers read at a time
ANY = object()  # in place of a value: the setting has no effect here, so any of its values will do

# A function that takes results and returns some of their numbers. What it returns keeps the dimension `replicate`, and
# each swept setting that it does not pin. It raises `NotInResultsError` if the results lack what it needs.
Sample: TypeAlias = Callable[[xr.Dataset], xr.DataArray]


@final
class NotInResultsError(LookupError):
    """The results lack a metric, a generation or a cell."""


def study_of(results: xr.Dataset) -> StudyRecord | None:
    """Return the study that results were made from, or None if they carry no record of one, as when made by hand."""
    return _parsed(str(results.attrs.get("study")))


@functools.lru_cache(8)
def _parsed(text: str) -> StudyRecord | None:
    try:
        return StudyRecord.model_validate_json(text)
    except ValueError:
        return None


def settings_of(results: xr.Dataset) -> dict[str, list[SettingValue]]:
    """Return, by name, every value that each setting takes in these results, which may be a selection."""
    study = study_of(results)
    values = study.grid.in_use() if study else {}
    labelled = (name for name in (*results.coords, *results.dims) if name not in _OF_EVERY_RUN)
    return values | {str(name): results[name].values.reshape(-1).tolist() for name in labelled}


def axes_of(values: xr.Dataset | xr.DataArray) -> list[str]:
    """Return the names of all dimensions other than `replicate` and `generation`."""
    return [str(dim) for dim in values.dims if dim not in _OF_EVERY_RUN]


def labels_of(values: xr.DataArray) -> dict[str, list[SettingValue]]:
    """Return the values along each dimension other than `replicate` and `generation`, by its name."""
    return {axis: values[axis].values.tolist() for axis in axes_of(values)}


def metric_dims(results: xr.Dataset, metric: str) -> list[str]:
    """Return the dimensions that a metric has beyond those of the sweep and the run, such as `life`.

    A run names them in an attribute. Results in format 1 lack it, and could have only `life` and `angle`.
    """
    added = results.attrs.get("metric_dims", "life angle" if study_of(results) else "").split()
    return [str(dim) for dim in results[metric].dims if dim in added]


def in_order(results: xr.Dataset, dims: Collection[Hashable]) -> list[str]:
    """Return those of these dimensions that are axes, in the order in which the results' metrics have them."""
    every = dict.fromkeys(axis for values in results.data_vars.values() for axis in axes_of(values))
    return [axis for axis in every if axis in dims]


def along_arms(results: xr.Dataset | xr.DataArray) -> dict[str, list[SettingValue]]:
    """Return each arm's value of every setting that differs between arms, by the setting's name."""
    return {str(name): c.values.tolist() for name, c in results.coords.items() if c.dims == (ARM,) and name != ARM}


def history_of(results: xr.Dataset, metric: str) -> xr.DataArray:
    """Return a metric with its dimensions in the usual order: any others, then `replicate` and rising `generation`.

    Raises `InputError` if there is no such metric, if it lacks either dimension, or if it has a generation twice.
    """
    if metric not in results.data_vars:
        raise unknown("metric", metric, map(str, results.data_vars))
    values = results[metric]
    if metric == STOPPED_AT and "generation" not in values.dims and "generation" in results.coords:
        values = _generations_until_stop(results)
    if "generation" not in values.dims and "generation" in values.coords:  # one was selected
        values = values.expand_dims("generation")
    for dim in _OF_EVERY_RUN:
        if dim not in values.dims:
            raise InputError(f"{metric} needs a dimension {dim}, but has {', '.join(map(str, values.dims)) or 'none'}")
    numbers = values["generation"].values
    if (np.diff(numbers) <= 0).any():
        if len(set(numbers)) < len(numbers):
            raise InputError(f"{metric} has a generation twice; number them apart, or drop one")
        values = values.sortby("generation")
    return values.transpose(..., *_OF_EVERY_RUN)


def _generations_until_stop(results: xr.Dataset) -> xr.DataArray:
    """Return `stopped_at` as a metric of the last generation.

    A replicate that never stopped counts as the length of the run, or a mean would be over the quick ones alone. For
    the same reason an unfinished one is NaN, whether or not it has stopped.
    """
    last = int(results["generation"].max())
    study = study_of(results)
    times = results[STOPPED_AT].fillna(last + 1).clip(max=last + 1)
    if study and study.stop and results.attrs.get("complete", 1) < 1:
        for name in (name for name in results.data_vars if str(name).lower() == study.stop.metric):
            times = times.where(history_of(results, str(name)).isel(generation=-1, drop=True).notnull())
    return times.assign_coords(generation=last).rename(STOPPED_AT).assign_attrs(long_name="Generations until the stop")


def at(metric: str, generation: int | None = None, where: Mapping[str, object] | None = None) -> Sample:
    """Make a sample of a metric in the cells with given settings.

    Args:
        metric: The metric's name.
        generation: The generation to pick, or None to keep them all.
        where: The value that each of these settings must have, whether it was swept or fixed. `ANY` picks the first.
    """

    def sample(results: xr.Dataset) -> xr.DataArray:
        if metric not in results.data_vars:
            raise NotInResultsError(f"the metric {metric}")
        values = results[metric]
        settings: Mapping[str, Sequence[object]] = settings_of(results)
        for name, value in (where or {}).items():
            if value is not ANY and (value not in settings.get(name, ()) or name in along_arms(results)):
                raise NotInResultsError(f"{name} = {spell(value)}")
            if name in values.dims:
                values = values.isel({name: 0 if value is ANY else settings[name].index(value)}, drop=True)
        if generation is None:
            return values
        if generation not in results["generation"]:
            raise NotInResultsError(f"generation {generation}")
        return values.sel(generation=generation, drop=True)

    return sample


def part(sample: Sample, **position: int) -> Sample:
    """Make a sample that picks from another by index along a dimension, such as `life=-1` for the last life."""
    return lambda results: sample(results).isel(position, drop=True)


def minus(first: Sample, second: Sample) -> Sample:
    """Make a sample of the paired differences between two others."""
    return lambda results: first(results) - second(results)


def cells(results: xr.Dataset, axes: Sequence[str]) -> Iterator[tuple[str, dict[str, int]]]:
    """Yield each combination of these axes' values, as a label such as "a = 1, b = 2" and an index along each axis."""
    settings = settings_of(results)
    for position in itertools.product(*(range(len(settings[name])) for name in axes)):
        place = dict(zip(axes, position, strict=True))
        yield ", ".join(f"{name} = {plain(settings[name][index])}" for name, index in place.items()), place


def in_slabs(values: xr.DataArray, reduce: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Apply `reduce`, which removes an array's last axis, to a slab of `values` at a time, and join the results.

    Results are read lazily from disk, so a large sweep is never all in memory.
    """
    if values.size <= SLAB or values.ndim < 3:
        return reduce(values.values)
    rows = SLAB * len(values) // values.size
    if rows < 2:
        return np.stack([in_slabs(row, reduce) for row in values])
    return np.concatenate(
        [reduce(values[first : min(first + rows, len(values))].values) for first in range(0, len(values), rows)]
    )


def spaced(count: int, most: int) -> list[int]:
    """Return at most `most` of the indices below `count`, evenly spaced from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def plain(value: object) -> str:
    """Return a setting's value as text for a label: as a study file writes it, but with no quotes around text."""
    if value is None:
        return "unset"
    return value if isinstance(value, str) else spell(value)
