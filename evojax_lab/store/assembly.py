"""Writing `results.nc` from a folder's pieces, one slab at a time."""

import collections
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np

from evojax_lab.store import checksum
from evojax_lab.store.coordinates import coordinates, dimensions
from evojax_lab.store.manifest import FORMAT_VERSION, Manifest
from evojax_lab.store.pieces import STOP_COLUMN, DamagedPieceError, Piece, reading_order
from evojax_lab.store.shelf import Shelf
from evojax_lab.study.stopping import STOPPED_AT

_MOST_HELD = 2**25  # bytes


def assemble(manifest: Manifest, shelf: Shelf, path: Path, partial: bool = False) -> int:
    """Write the results. If `partial`, what is not yet there is NaN.

    Returns how many replicates had a diverged agent.
    """
    study, origins, diverged, measured = manifest.study, dict[Any, dict[str, str]](), 0, 0
    positions = collections.defaultdict(list)
    for position, cell in zip(study.grid.positions(), manifest.cells, strict=True):
        positions[cell].append(position)
    _write_skeleton(manifest, path)
    # Through a Python file, so that a full disk is an ordinary OSError.
    with path.open("rb+") as raw, h5py.File(raw, "r+") as file:
        # Each write to HDF5 has a price, which small results pay only once.
        names = [*manifest.metrics, STOPPED_AT] if study.stop else list(manifest.metrics)
        small = sum(file[name].nbytes for name in names) <= _MOST_HELD
        variables = {name: file[name][...] if small else file[name] for name in names}
        for piece in _pieces(shelf, partial):
            origins |= {tuple(sorted(origin.items())): origin for origin in piece.origins}
            diverged += int(piece.metrics["diverged"].any(axis=1).sum()) if "diverged" in piece.metrics else 0
            measured += len(piece.replicates) * piece.measured
            for name, values in piece.metrics.items():
                if name == STOP_COLUMN:
                    name, values = STOPPED_AT, values[:, -1]
                elif piece.measured < study.generations:  # whose last record may be one that the study lacks
                    values = values[:, : -(-piece.measured // study.record_every)]
                slab = slice(piece.replicates.start, piece.replicates.stop), *map(slice, values.shape[1:])
                for position in positions[piece.cell]:
                    variables[name][*position, *slab] = values
        for name in variables if small else ():
            file[name][...] = variables[name]
        complete = measured / (len(positions) * study.replicates * study.generations)
        for fact in ("device", "kernel"):
            file.attrs[fact] = ", ".join(sorted({origin[fact] for origin in origins.values()}))
        file.attrs["computed_with"] = json.dumps([origins[key] for key in sorted(origins)])
        file.attrs["complete"] = complete
    checksum.seal(path)
    return diverged


def _pieces(shelf: Shelf, partial: bool) -> Iterator[Piece]:
    runs = [(file, cell, replicates) for cell in shelf.cells for replicates, file in shelf.furthest(cell)]
    for file, cell, replicates in sorted(runs, key=lambda run: reading_order(run[0])):
        if not partial and (file is None or file.measured < shelf.study.generations):
            raise DamagedPieceError(f"a piece of cell {cell} has gone")
        try:
            if file is not None:
                yield shelf.read(file).part(replicates)
        except DamagedPieceError:
            if not partial:  # else a run has just replaced it, or will
                raise


def _write_skeleton(manifest: Manifest, path: Path) -> None:
    """The coordinates, the attributes, and a variable full of NaN for each metric."""
    study = manifest.study
    labels = coordinates(study, manifest.labels)
    differing = [name for name, (dim, _) in labels.items() if name != dim]
    attributes = {
        "format_version": FORMAT_VERSION,
        "model_version": manifest.model_version,
        "stage": manifest.stage,
        "study": study.model_dump_json(),
    }
    attributes |= {"accepted_code": ", ".join(manifest.accepted_code)} if manifest.accepted_code else {}
    attributes |= {"metric_dims": " ".join(manifest.labels)} if manifest.labels else {}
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
            variable.attrs.update({"long_name": meaning} | ({"coordinates": " ".join(differing)} if differing else {}))


def _write_coordinate(file: h5netcdf.File, name: str, dim: str, values: np.ndarray) -> None:
    """As xarray would, which takes seconds to import Dask if that is installed."""
    if values.dtype.kind == "U":
        file.create_variable(name, (dim,), h5py.string_dtype(), values.astype(object))
    elif values.dtype.kind == "b":
        file.create_variable(name, (dim,), data=values.astype(np.int8)).attrs["dtype"] = "bool"
    else:
        file.create_variable(name, (dim,), data=values)
