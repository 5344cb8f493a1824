"""Reading what a run stored. Nothing that the files name is ever imported or run."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from evojax_lab.errors import InputError, unknown
from evojax_lab.parts.own import name_of
from evojax_lab.parts.settings import Setting, spell
from evojax_lab.store import manifest
from evojax_lab.store.folder import RESULTS_FILE, Folder
from evojax_lab.store.pieces import DamagedPieceError, furthest
from evojax_lab.study.study import Named, flattened


def open_results(out: str | os.PathLike[str]) -> xr.Dataset:
    """The results in a run's folder, or in a `results.nc` file, read lazily."""
    given = Path(out).expanduser()
    path = given / RESULTS_FILE if given.is_dir() else given
    if not path.exists():
        unfinished = (given / manifest.FILE_NAME).exists()
        raise InputError(f"{path} does not exist" + unfinished * "; the run is unfinished, so repeat its command")
    try:
        # With its default lock, xarray would share the handle of an older file that was opened at this path.
        results = xr.open_dataset(path, engine="h5netcdf", cache=False, lock=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as results ({error}); repeating its run writes it again") from None
    if not {"format_version", "study"} <= results.attrs.keys():
        raise InputError(f"{path} was not written by evojax-lab")
    manifest.check_format(path, results.attrs["format_version"])
    return results


def final_population(out: str | os.PathLike[str], cell: Named = (), replicate: int = 0) -> np.ndarray:
    """The genomes that a replicate's last recorded generation measured.

    `cell` gives a value for each swept setting that has more than one.
    """
    folder = Folder.at(out)
    stored = folder.manifest()
    study, sweep = stored["study"], stored["study"]["sweep"]
    replicate = Setting(int, 0, "assumed", "", 0, study["replicates"] - 1).check("replicate", replicate)
    place, number = place_of(sweep, cell), 0
    for name, axis in sweep.items():
        if name not in place and len(axis) > 1:
            raise _not_swept(name, axis)
        number = number * len(axis) + place.get(name, 0)
    [(replicates, file)] = furthest(
        folder.files(stored["cells"][number], study["generations"]), range(replicate, replicate + 1)
    )
    if file is None or file.measured < study["generations"]:
        raise InputError(f"replicate {replicate} of that cell is unfinished in {folder.path}")
    try:
        return file.read().part(replicates).genomes[0]
    except DamagedPieceError as error:
        raise InputError(f"{error}; repeat the run to compute it again") from None


def place_of(sweep: Mapping[str, Sequence[Any]], values: Named) -> dict[str, int]:
    """The index of each of these values along its axis of a sweep."""
    place = {}
    for name, value in flattened(values).items():
        if name not in sweep:
            raise unknown("swept setting", name, sweep)
        value = name_of(value) if callable(value) else value
        matches = [i for i, swept in enumerate(sweep[name]) if swept in (value, str(value).lower())]
        if not matches:
            raise _not_swept(name, sweep[name])
        place[name] = matches[0]
    return place


def _not_swept(name: str, axis: Sequence[Any]) -> InputError:
    return InputError(f"choose {name} from its swept values: {', '.join(map(spell, axis))}")
