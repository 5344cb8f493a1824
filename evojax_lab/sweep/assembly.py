"""Writing `results.nc` from a folder's pieces, one slab at a time."""

import json
from pathlib import Path

import h5netcdf
import h5py
import numpy as np
import xarray as xr

from evojax_lab.store import manifest
from evojax_lab.store.atomic import replacing
from evojax_lab.store.folder import RESULTS_FILE, Folder
from evojax_lab.store.pieces import DamagedPieceError, furthest
from evojax_lab.sweep.plan import Plan


def assemble(plan: Plan, folder: Folder, scratch: Path) -> int:
    """Write the results of a finished plan. Returns how many replicates had a diverged agent."""
    study, origins, diverged = plan.study, [], 0
    with replacing(folder.path / RESULTS_FILE, scratch) as temporary:
        _write_skeleton(plan, temporary)
        # Through a Python file, so that a full disk is an ordinary OSError.
        with temporary.open("rb+") as raw, h5py.File(raw, "r+") as file:
            variables = {name: file[name] for name in plan.metrics}
            for cell in plan.cells.values():
                for replicates, stored in furthest(folder.files(cell.name, study.generations), range(study.replicates)):
                    if stored is None or stored.measured < study.generations:
                        raise DamagedPieceError(f"a piece of cell {cell.name} has gone")
                    piece = stored.read().part(replicates)
                    origins += [piece.origin] * (piece.origin not in origins)
                    diverged += int(piece.metrics["diverged"].any(axis=1).sum())
                    for name, values in piece.metrics.items():
                        slab = slice(replicates.start, replicates.stop), *map(slice, values.shape[1:])
                        for position in cell.positions:
                            variables[name][*position, *slab] = values
            for fact in ("device", "kernel"):
                file.attrs[fact] = ", ".join(sorted({origin[fact] for origin in origins}))
            file.attrs["computed_with"] = json.dumps(sorted(origins, key=str))
    return diverged


def _write_skeleton(plan: Plan, path: Path) -> None:
    """The coordinates, the attributes, and a variable full of NaN for each metric."""
    study = plan.study
    axes = {name: np.array(values) for name, values in study.sweep.items()}
    axes |= {"replicate": np.arange(study.replicates), "generation": np.arange(study.generations)}
    attributes = manifest.describe(study) | {"study": json.dumps(study.resolved())}
    skeleton = xr.Dataset(coords=axes | {dim: np.array(v) for dim, v in plan.coordinates.items()}, attrs=attributes)
    path.write_bytes(skeleton.to_netcdf(engine="h5netcdf"))
    with path.open("rb+") as raw, h5netcdf.File(raw, "r+") as file:
        for name, metric in plan.metrics.items():
            variable = file.create_variable(name, (*axes, *metric.dims), np.float32, fillvalue=np.float32(np.nan))
            variable.attrs["long_name"] = metric.meaning
