"""The results of a study that is a part of the one that a folder has finished."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from evojax_lab.errors import InputError
from evojax_lab.store.coordinates import coordinates, dimensions
from evojax_lab.store.manifest import Contents
from evojax_lab.store.results import open_results
from evojax_lab.study.record import StudyRecord
from evojax_lab.study.stopping import STOPPED_AT

_MOST_READ_AT_ONCE = 2**25  # numbers. Each read has a price, which many small cells should pay only once.


class Subset(NamedTuple):
    """A study whose results are all among those in a folder's `results.nc`.

    Attributes:
        folder: The run's.
        whole: The study that its `results.nc` holds.
        wanted: The study with fewer cells, replicates, generations or metrics.
    """

    folder: Path
    whole: Contents
    wanted: Contents

    def check_recorded(self) -> None:
        """Refuse a length whose last generation the folder did not record, since it could only be computed."""
        last, recorded = self.wanted.study.generations - 1, self.whole.study.recorded_generations
        if last not in recorded:
            after = int(np.searchsorted(recorded, last))
            raise InputError(
                f"generations = {last + 1}: {self.folder} holds a longer run, which did not record generation {last}. "
                f"Ask for {recorded[after - 1] + 1} or {recorded[after] + 1} generations, or use another folder"
            )

    def read(self) -> xr.Dataset:
        """Return, in memory, what a run of the wanted study would give."""
        study, dims = self.wanted.study, dimensions(self.wanted.study)
        coords = coordinates(study, self.wanted.labels)
        with open_results(self.folder) as results:
            if StudyRecord.model_validate_json(results.attrs["study"]) != self.whole.study:
                raise InputError(f"another run has just changed the results in {self.folder}; ask again")
            shapes = {name: (*dims, *metric.dims) for name, metric in self.wanted.metrics.items()}
            shapes |= {STOPPED_AT: dims[:-1]} if study.stop else {}
            variables = {
                name: (own, self._of_cells(results[name], [len(coords[dim][1]) for dim in own]), results[name].attrs)
                for name, own in shapes.items()
            }
            attributes = results.attrs | {"study": study.model_dump_json()}
        part = xr.Dataset(variables, coords, attributes)
        if study.stop:
            part[STOPPED_AT] = part[STOPPED_AT].where(part[STOPPED_AT] < study.generations)
        return part

    def _of_cells(self, stored: xr.DataArray, shape: list[int]) -> np.ndarray:
        """Read a variable for the wanted cells, and the first so many along each further dimension."""
        places = dict(zip(self.whole.cells, self.whole.study.grid.positions(), strict=True))
        further = tuple(map(slice, shape[len(self.wanted.study.grid.shape) :]))
        source: Any = stored.values if stored.size <= _MOST_READ_AT_ONCE else stored.variable
        values = np.empty(shape, stored.dtype)
        for position, cell in zip(self.wanted.study.grid.positions(), self.wanted.cells, strict=True):
            values[position] = np.asarray(source[*places[cell], *further])
        return values
