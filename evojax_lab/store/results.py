"""Reading what a run stored. Nothing that the files name is ever imported or run."""

import contextlib
import os
import tempfile
from pathlib import Path

import h5netcdf
import numpy as np
import rich.console
import xarray as xr
from jaxtyping import PyTree

from evojax_lab.errors import InputError
from evojax_lab.evolution import Model
from evojax_lab.settings.declarations import whole_number
from evojax_lab.store import checksum, manifest
from evojax_lab.store.assembly import assemble
from evojax_lab.store.folder import RESULTS_FILE, Folder
from evojax_lab.store.genomes import genomes_from, is_of_genomes
from evojax_lab.store.pieces import Piece
from evojax_lab.study.given import Named, flattened
from evojax_lab.study.stored import check_format


def open_results(out: str | os.PathLike[str], partial: bool = False) -> xr.Dataset:
    """Open the results in a run's folder, or in a `results.nc` file. They are read lazily.

    Args:
        out: The folder or the file.
        partial: While a run is unfinished, give what it has so far, in memory and with NaN for the rest.
            The attribute `complete` says which share that is.

    >>> open_results("runs/first")["fitness_mean"].dims  # doctest: +SKIP
    ('learner.guesses', 'replicate', 'generation')
    """
    given = Path(out).expanduser()
    if partial and (given / manifest.FILE_NAME).is_file():
        stored = manifest.read(given)
        if stored.format_version > 1 and (stored.finished != stored.contents or not (given / RESULTS_FILE).exists()):
            with tempfile.TemporaryDirectory() as temporary, _spinner("Gathering the unfinished run"):
                assemble(stored, Folder(given).piece_store(stored), Path(temporary, RESULTS_FILE), partial=True)
                with open_results(temporary) as results:
                    return results.load()
    path = given / RESULTS_FILE if given.is_dir() else given
    if not path.exists():
        if (given / manifest.FILE_NAME).exists():
            raise InputError(
                f"{path} does not exist; the run is unfinished, so repeat it, or open it with partial=True"
            )
        raise InputError(f"{path} does not exist")
    stamp = _stamp(path)
    cure = "repeating its run writes it again"
    if not checksum.is_sound(path, _is_sealed(path)):
        raise InputError(f"{path} is damaged, or was edited: its checksum is wrong; {cure}")
    try:
        # xarray closes idle files and opens them again, by when a later run may have replaced this one.
        opener = xr.backends.CachingFileManager(_opened, str(path.absolute()), stamp, mode="r")
        results = xr.open_dataset(xr.backends.H5NetCDFStore(opener, mode="r"), cache=False)
    except Exception as error:  # HDF5 reports damage in many forms
        raise InputError(f"{path} cannot be read as results ({error}); {cure}") from None
    if not {"format_version", "study"} <= results.attrs.keys():
        raise InputError(f"{path} was not written by evojax-lab")
    check_format(path, results.attrs["format_version"])
    return results


def final_state(out: str | os.PathLike[str], cell: Named = (), replicate: int = 0) -> dict[str, np.ndarray]:
    """Return the stored arrays, by path, of the state that a replicate's last generation was given.

    Args:
        out: The run's folder.
        cell: A value for each axis that has more than one, `arm` included.
        replicate: Its number.

    >>> final_state("runs/first", {"learner.guesses": 10}, replicate=3)["genomes"].shape  # doctest: +SKIP
    (1000, 20)
    """
    return {path: rows[0] for path, rows in final_piece(out, cell, replicate).state.items()}


def final_piece(out: str | os.PathLike[str], cell: Named, replicate: int) -> Piece:
    """Read one finished replicate of a run, as a piece with one row. The arguments are those of `final_state`."""
    folder = Folder(out)
    stored = folder.manifest()
    replicate = whole_number("replicate", replicate, 0, stored.study.replicates - 1)
    name = stored.cell_at(stored.study.grid.position_of(flattened(cell)))
    [piece] = folder.piece_store(stored).finished_pieces(name, range(replicate, replicate + 1))
    return piece


def final_population(
    out: str | os.PathLike[str], cell: Named = (), replicate: int = 0, *, model: Model | None = None
) -> PyTree:
    """Return the genomes of a replicate's last generation: an array, or for a task's pytree, arrays by path.

    Args:
        out, cell, replicate: As for `final_state`.
        model: The cell's, from `Study.model`. The genomes then come as the pytree that its `evaluate` takes.

    >>> final_population("runs/first", {"learner.guesses": 10}, replicate=3).shape  # doctest: +SKIP
    (1000, 20)
    """
    state = final_state(out, cell, replicate)
    if not (leaves := {path.removeprefix("genomes."): array for path, array in state.items() if is_of_genomes(path)}):
        raise InputError(f"the state in {out} has no genomes, but {', '.join(state)}; final_state gives those")
    if model is None:
        return state.get("genomes", leaves)
    stored, needed = (
        {path: array.shape[1:] for path, array in arrays.items() if is_of_genomes(path)}
        for arrays in (state, model.stored_shapes())
    )
    if stored != needed:
        raise InputError(f"{out} holds genomes of the form {stored}, and this model has {needed}")
    return genomes_from(model, state)


def _spinner(text: str) -> contextlib.AbstractContextManager[object]:
    """Show a spinner while the block runs, but only in a terminal, where it leaves no trace."""
    console = rich.console.Console(stderr=True)
    return console.status(text) if console.is_terminal else contextlib.nullcontext()


def _is_sealed(path: Path) -> bool:
    """Return whether a manifest beside this file says that it has a checksum."""
    with contextlib.suppress(InputError):  # the file stands alone too
        return path.name == RESULTS_FILE and manifest.read(path.parent).sealed
    return False


def _stamp(path: Path) -> tuple[int, int]:
    """Return a file's size and time of writing, which tell it from a later one at the same path."""
    facts = path.stat()
    return facts.st_size, facts.st_mtime_ns


def _opened(path: str, stamp: tuple[int, int], mode: str) -> h5netcdf.File:
    file = h5netcdf.File(path, mode, decode_vlen_strings=True)
    if _stamp(Path(path)) != stamp:
        file.close()
        raise InputError(f"{path} has been written again since this dataset was opened; open it again")
    return file
