"""Picking a metric's values out of results, whether a setting was swept or fixed."""

import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from evojax_lab.parts.settings import spell
from evojax_lab.store.manifest import values_in_use

ANY = object()  # in place of a value: the setting has no effect here, so any of its values will do

# Keeps the replicates, and the swept settings that it does not pin.
Sample: TypeAlias = Callable[[xr.Dataset], xr.DataArray]


class NotInResultsError(LookupError):
    """The results lack a metric, a generation or a cell."""


def study_of(results: xr.Dataset) -> dict[str, Any]:
    """The resolved study that results were made from."""
    return json.loads(results.attrs["study"])


def settings_of(results: xr.Dataset) -> dict[str, list[Any]]:
    """Every value that each setting takes in these results, which may be a selection from a study's."""
    values = values_in_use(study_of(results))
    return values | {name: results[name].values.reshape(-1).tolist() for name in values if name in results.coords}


def axes_of(results: xr.Dataset | xr.DataArray, study: Mapping[str, Any]) -> list[str]:
    """The dimensions that are swept settings."""
    return [name for name in study["sweep"] if name in results.dims]


def at(metric: str, generation: int | None = None, where: Mapping[str, Any] | None = None) -> Sample:
    """A metric at one generation, or at all of them, in the cells with these settings."""

    def sample(results: xr.Dataset) -> xr.DataArray:
        if metric not in results.data_vars:
            raise NotInResultsError(f"the metric {metric}")
        values, settings = results[metric], settings_of(results)
        for name, value in (where or {}).items():
            if value is not ANY and value not in settings.get(name, ()):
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


def by_cell(values: xr.DataArray) -> Iterator[np.ndarray]:
    """A metric's values one cell at a time, so that a large sweep is never all in memory."""
    for position in np.ndindex(values.shape[: values.dims.index("replicate")]):
        yield values[position].values


def plain(value: object) -> str:
    """A setting's value for a label."""
    return value if isinstance(value, str) else "unset" if value is None else spell(value)
