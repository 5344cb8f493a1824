"""Picking a metric's values out of results, whether a setting was swept or fixed."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from evojax_lab.errors import InputError, unknown
from evojax_lab.settings.declarations import spell
from evojax_lab.study.record import ARM, StudyRecord
from evojax_lab.study.stopping import STOPPED_AT

_OF_EVERY_RUN = ("replicate", "generation")
SLAB = 2**23  # numbers read at a time
ANY = object()  # in place of a value: the setting has no effect here, so any of its values will do

# Keeps the replicates, and the swept settings that it does not pin.
Sample: TypeAlias = Callable[[xr.Dataset], xr.DataArray]


class NotInResultsError(LookupError):
    """The results lack a metric, a generation or a cell."""


def study_of(results: xr.Dataset) -> StudyRecord | None:
    """The study that results were made from, unless they were made by hand."""
    return _parsed(str(results.attrs.get("study")))


@functools.lru_cache(8)
def _parsed(text: str) -> StudyRecord | None:
    try:
        return StudyRecord.model_validate_json(text)
    except ValueError:
        return None


def settings_of(results: xr.Dataset) -> dict[str, list[Any]]:
    """Every value that each setting takes in these results, which may be a selection from a study's."""
    values = study.grid.in_use() if (study := study_of(results)) else {}
    labelled = (name for name in (*results.coords, *results.dims) if name not in _OF_EVERY_RUN)
    return values | {str(name): results[name].values.reshape(-1).tolist() for name in labelled}


def axes_of(values: xr.Dataset | xr.DataArray) -> list[str]:
    """The dimensions that tell cells apart."""
    return [str(dim) for dim in values.dims if dim not in _OF_EVERY_RUN]


def labels_of(values: xr.DataArray) -> dict[str, list[Any]]:
    """The values along each axis."""
    return {axis: values[axis].values.tolist() for axis in axes_of(values)}


def own_dims(results: xr.Dataset, metric: str) -> list[str]:
    """Those that a metric adds, such as `life`, which a run names in an attribute. Format 1 had only two."""
    added = results.attrs.get("metric_dims", "life angle" if study_of(results) else "").split()
    return [str(dim) for dim in results[metric].dims if dim in added]


def in_order(results: xr.Dataset, dims: Collection[Any]) -> list[str]:
    """The axes among these dimensions, as the results' metrics order them."""
    every = dict.fromkeys(axis for values in results.data_vars.values() for axis in axes_of(values))
    return [axis for axis in every if axis in dims]


def along_arms(results: xr.Dataset | xr.DataArray) -> dict[str, list[Any]]:
    """The settings that differ between arms."""
    return {str(name): c.values.tolist() for name, c in results.coords.items() if c.dims == (ARM,) and name != ARM}


def history_of(results: xr.Dataset, metric: str) -> xr.DataArray:
    """A metric with its dimensions in the usual order: any others, then `replicate` and `generation`."""
    if metric not in results.data_vars:
        raise unknown("metric", metric, map(str, results.data_vars))
    values = results[metric]
    if metric == STOPPED_AT and "generation" not in values.dims and "generation" in results.coords:
        values = _generations_until_stop(results)
    if "generation" not in values.dims and "generation" in values.coords:  # one was selected
        values = values.expand_dims("generation")
    for dim in set(_OF_EVERY_RUN) - set(values.dims):
        raise InputError(f"{metric} needs a dimension {dim}, but has {', '.join(map(str, values.dims)) or 'none'}")
    if (np.diff(numbers := values["generation"].values) <= 0).any():
        if len(set(numbers)) < len(numbers):
            raise InputError(f"{metric} has a generation twice; number them apart, or drop one")
        values = values.sortby("generation")
    return values.transpose(..., *_OF_EVERY_RUN)


def _generations_until_stop(results: xr.Dataset) -> xr.DataArray:
    """Return `stopped_at` as a metric of the last generation.

    A replicate that never stopped counts as the length of the run, or a mean would be over the quick ones alone. For
    the same reason an unfinished one is NaN, whether or not it has stopped.
    """
    last, study = int(results["generation"].max()), study_of(results)
    times = results[STOPPED_AT].fillna(last + 1).clip(max=last + 1)
    if study and study.stop and results.attrs.get("complete", 1) < 1:
        for name in (name for name in results.data_vars if str(name).lower() == study.stop.metric):
            times = times.where(history_of(results, str(name)).isel(generation=-1, drop=True).notnull())
    return times.assign_coords(generation=last).rename(STOPPED_AT).assign_attrs(long_name="Generations until the stop")


def at(metric: str, generation: int | None = None, where: Mapping[str, Any] | None = None) -> Sample:
    """A metric at one generation, or at all of them, in the cells with these settings."""

    def sample(results: xr.Dataset) -> xr.DataArray:
        if metric not in results.data_vars:
            raise NotInResultsError(f"the metric {metric}")
        values, settings = results[metric], settings_of(results)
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
    """A sample at an index along one of its own dimensions, such as the last `life`."""
    return lambda results: sample(results).isel(position, drop=True)


def minus(first: Sample, second: Sample) -> Sample:
    return lambda results: first(results) - second(results)


def cells(results: xr.Dataset, axes: Sequence[str]) -> Iterator[tuple[str, dict[str, int]]]:
    """Each combination of these axes: its label, and its index along each."""
    settings = settings_of(results)
    for position in itertools.product(*(range(len(settings[name])) for name in axes)):
        place = dict(zip(axes, position, strict=True))
        yield ", ".join(f"{name} = {plain(settings[name][index])}" for name, index in place.items()), place


def in_slabs(values: xr.DataArray, reduce: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """`reduce` takes away the last axis. Slabs go through it in turn, so that a large sweep is never all in memory."""
    if values.size <= SLAB or values.ndim < 3:
        return reduce(values.values)
    if (rows := SLAB * len(values) // values.size) < 2:
        return np.stack([in_slabs(row, reduce) for row in values])
    return np.concatenate(
        [reduce(values[first : min(first + rows, len(values))].values) for first in range(0, len(values), rows)]
    )


def spaced(count: int, most: int) -> list[int]:
    """At most so many of `count` indices, evenly spaced from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def plain(value: object) -> str:
    """A setting's value for a label."""
    return value if isinstance(value, str) else "unset" if value is None else spell(value)
