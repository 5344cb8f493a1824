"""Writing `results.nc` from a folder's pieces, one slab at a time."""

import collections
import contextlib
import functools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self, final

import h5netcdf
import h5py
import numpy as np

from evojax_lab.store import checksum
from evojax_lab.store.coordinates import coordinates, dimensions
from evojax_lab.store.manifest import FORMAT_VERSION, Manifest
from evojax_lab.store.piece_store import PieceStore
from evojax_lab.store.pieces import STOP_COLUMN, DamagedPieceError, Piece, reading_order
from evojax_lab.study.stopping import STOPPED_AT

_MOST_HELD_BYTES = 2**25  # of results that are gathered in memory


@final
class ResultsWriter:
    """A `results.nc` in the making. A run adds pieces as they come, so that little is left to write at its end.

    It is a context manager, which closes the file. The file is made when it is first needed, and is whole only after
    `finish`.

    Args:
        manifest: It describes the study.
        path: Where to write. The caller moves the finished file into its folder.
    """

    def __init__(self, manifest: Manifest, path: Path) -> None:
        self.path, self._manifest = path, manifest
        self._positions = collections.defaultdict(list)  # the places in the grid that each cell fills
        for position, cell in zip(manifest.study.grid.positions(), manifest.cells, strict=True):
            self._positions[cell].append(position)
        self._is_written = {cell: np.zeros(manifest.study.replicates, bool) for cell in self._positions}
        self._origins: dict[tuple[tuple[str, str], ...], dict[str, str]] = {}
        self._diverged = 0  # replicates
        self._measured = 0  # generations, summed over replicates
        self._open = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._open.close()

    def add(self, pieces: Iterable[Piece]) -> None:
        """Write these pieces' metrics. A replicate that is given again must have the same ones, and counts once."""
        study = self._manifest.study
        for piece in pieces:
            rows = slice(piece.replicates.start, piece.replicates.stop)
            is_new = ~self._is_written[piece.cell][rows]
            self._is_written[piece.cell][rows] = True
            self._origins |= {tuple(sorted(origin.items())): origin for origin in piece.origins}
            self._measured += int(is_new.sum()) * piece.measured
            if "diverged" in piece.metrics:
                self._diverged += int(piece.metrics["diverged"].any(axis=1)[is_new].sum())
            for name, values in piece.metrics.items():
                if name == STOP_COLUMN:
                    name, values = STOPPED_AT, values[:, -1]
                elif piece.measured < study.generations:  # whose last record may be one that the study lacks
                    values = values[:, : -(-piece.measured // study.record_every)]
                for position in self._positions[piece.cell]:
                    slab: tuple[int | slice, ...] = (*position, rows, *(slice(size) for size in values.shape[1:]))
                    self._variables[name][slab] = values

    def finish(self, manifest: Manifest, piece_store: PieceStore, partial: bool = False) -> int:
        """Add the stored pieces that were not given to `add`, close the file, and seal it with a checksum.

        Args:
            manifest: The folder's manifest as it is now, since other runs may have accepted code meanwhile.
            piece_store: Where the pieces are read.
            partial: Whether to leave NaN for what is missing or damaged, in place of raising `DamagedPieceError`.

        Returns:
            How many replicates had an agent whose fitness was NaN or infinite.
        """
        self.add(self._unwritten(piece_store, partial))
        file, study = self._file, manifest.study
        for name, variable in self._variables.items():
            if isinstance(variable, np.ndarray):
                file[name][...] = variable
        for fact in ("device", "kernel"):
            file.attrs[fact] = ", ".join(sorted({origin[fact] for origin in self._origins.values()}))
        file.attrs["computed_with"] = json.dumps([self._origins[key] for key in sorted(self._origins)])
        file.attrs["complete"] = self._measured / (len(self._positions) * study.replicates * study.generations)
        if manifest.accepted_code:
            file.attrs["accepted_code"] = ", ".join(manifest.accepted_code)
        self._open.close()
        checksum.seal(self.path)
        return self._diverged

    @functools.cached_property
    def _file(self) -> h5py.File:
        _write_skeleton(self._manifest, self.path)
        # Through a Python file, so that a full disk is an ordinary OSError.
        return self._open.enter_context(h5py.File(self._open.enter_context(self.path.open("rb+")), "r+"))

    @functools.cached_property
    def _variables(self) -> dict[str, np.ndarray | h5py.Dataset]:
        """The array that each metric is written to. Small results stay in memory, since each write to HDF5 is slow."""
        names = [*self._manifest.metrics, STOPPED_AT] if self._manifest.study.stop else self._manifest.metrics
        stored = {name: self._file[name] for name in names}
        is_small = sum(variable.nbytes for variable in stored.values()) <= _MOST_HELD_BYTES
        return {name: variable[...] if is_small else variable for name, variable in stored.items()}

    def _unwritten(self, piece_store: PieceStore, partial: bool) -> Iterator[Piece]:
        runs = [
            (file, cell, replicates) for cell in piece_store.cells for replicates, file in piece_store.furthest(cell)
        ]
        for file, cell, replicates in sorted(runs, key=lambda run: reading_order(run[0])):
            if not partial and (file is None or file.measured < piece_store.study.generations):
                raise DamagedPieceError(f"a piece of cell {cell} has gone")
            try:
                if file is not None and not self._is_written[cell][replicates.start : replicates.stop].all():
                    yield piece_store.read(file).part(replicates)
            except DamagedPieceError:
                if not partial:  # else a run has just replaced it, or will
                    raise


def assemble(manifest: Manifest, piece_store: PieceStore, path: Path, partial: bool = False) -> None:
    """Write results to `path` from the stored pieces alone. If `partial`, what is not yet stored is NaN."""
    with ResultsWriter(manifest, path) as writer:
        writer.finish(manifest, piece_store, partial)


def _write_skeleton(manifest: Manifest, path: Path) -> None:
    """Write a file with the coordinates, the attributes, and a variable full of NaN for each metric."""
    study = manifest.study
    labels = coordinates(study, manifest.labels)
    differing = [name for name, (dim, _) in labels.items() if name != dim]  # settings that differ between arms
    attributes = {
        "format_version": FORMAT_VERSION,
        "model_version": manifest.model_version,
        "stage": manifest.stage,
        "study": study.model_dump_json(),
    }
    if manifest.labels:
        attributes["metric_dims"] = " ".join(manifest.labels)
    with path.open("wb+") as raw, h5netcdf.File(raw, "w") as file:
        file.attrs.update(attributes)
        for name, (dim, values) in labels.items():
            if name == dim:
                file.dimensions[dim] = len(values)
            _write_coordinate(file, name, dim, values)
        variables = {name: ((*dimensions(study), *m.dims), m.meaning) for name, m in manifest.metrics.items()}
        if study.stop:
            variables[STOPPED_AT] = dimensions(study)[:-1], f"The generation in which {study.stop}; NaN if none"
        for name, (dims, meaning) in variables.items():
            dtype = np.float64 if name == "evaluations" else np.float32
            variable = file.create_variable(name, dims, dtype, fillvalue=dtype(np.nan))
            variable.attrs["long_name"] = meaning
            if differing:
                variable.attrs["coordinates"] = " ".join(differing)


def _write_coordinate(file: h5netcdf.File, name: str, dim: str, values: np.ndarray) -> None:
    """Write a coordinate as xarray would. That is not used, since it takes seconds to import Dask if it finds it."""
    if values.dtype.kind == "U":
        file.create_variable(name, (dim,), h5py.string_dtype(), values.astype(object))
    elif values.dtype.kind == "b":
        file.create_variable(name, (dim,), data=values.astype(np.int8)).attrs["dtype"] = "bool"
    else:
        file.create_variable(name, (dim,), data=values)
