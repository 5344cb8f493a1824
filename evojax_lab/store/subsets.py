"""The results of a study that is a part of the one that a folder has finished."""

import numpy as np
import xarray as xr

from evojax_lab.errors import InputError
from evojax_lab.store.coordinates import coordinates, dimensions
from evojax_lab.store.extension import Subset
from evojax_lab.store.results import open_results
from evojax_lab.study.record import StudyRecord
from evojax_lab.study.stopping import STOPPED_AT

_MOST_READ_AT_ONCE = 2**25  # numbers. Each read has a price, which many small cells should pay only once.


def read_subset(subset: Subset) -> xr.Dataset:
    """Return, in memory, what a run of the wanted study would give."""
    study, dims = subset.wanted.study, dimensions(subset.wanted.study)
    coords = coordinates(study, subset.wanted.labels)
    with open_results(subset.folder) as results:
        if StudyRecord.model_validate_json(results.attrs["study"]) != subset.whole.study:
            raise InputError(f"another run has just changed the results in {subset.folder}; ask again")
        shapes = {name: (*dims, *metric.dims) for name, metric in subset.wanted.metrics.items()}
        if study.stop:
            shapes[STOPPED_AT] = dims[:-1]
        variables = {
            name: (own, _of_cells(subset, results[name], [len(coords[dim][1]) for dim in own]), results[name].attrs)
            for name, own in shapes.items()
        }
        attributes = results.attrs | {"study": study.model_dump_json()}
    part = xr.Dataset(variables, coords, attributes)
    if study.stop:
        part[STOPPED_AT] = part[STOPPED_AT].where(part[STOPPED_AT] < study.generations)
    return part


def _of_cells(subset: Subset, stored: xr.DataArray, shape: list[int]) -> np.ndarray:
    """Read a variable for the wanted cells, and the first so many along each further dimension."""
    places = dict(zip(subset.whole.cells, subset.whole.study.grid.positions(), strict=True))
    further = [slice(size) for size in shape[len(subset.wanted.study.grid.shape) :]]
    source = stored.values if stored.size <= _MOST_READ_AT_ONCE else stored.variable
    values = np.empty(shape, stored.dtype)
    for position, cell in zip(subset.wanted.study.grid.positions(), subset.wanted.cells, strict=True):
        slab: tuple[int | slice, ...] = (*places[cell], *further)
        values[position] = np.asarray(source[slab])
    return values
