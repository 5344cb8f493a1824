"""Starting populations: from a stored run or from arrays, and as a folder keeps its own copy of them."""

import hashlib
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from evojax_lab.errors import InputError
from evojax_lab.evolution import Model
from evojax_lab.evolution.runnable import Arrays, Runnable, by_path
from evojax_lab.store.atomic import replacing
from evojax_lab.store.folder import Folder
from evojax_lab.store.manifest import FILE_NAME
from evojax_lab.store.pieces import DamagedPieceError, Piece
from evojax_lab.study.record import ARM, Position, short_hash
from evojax_lab.study.study import Study


class Start(NamedTuple):
    """Arrays by path, with a row for each replicate, or one row for all."""

    arrays: dict[str, np.ndarray]
    shared: bool
    name: str  # a hash of its source cell and of replicate 0's arrays, which more replicates leave alone

    @staticmethod
    def of(arrays: dict[str, np.ndarray], shared: bool, source: str) -> "Start":
        first = b"".join(path.encode() + arrays[path][0].tobytes() for path in sorted(arrays))
        return Start(arrays, shared, hashlib.sha256(source.encode() + first).hexdigest()[:16])

    @property
    def replicates(self) -> int:
        return len(next(iter(self.arrays.values())))

    def rows(self, replicates: range) -> dict[str, np.ndarray]:
        return {path: rows[np.array(replicates) * (not self.shared)] for path, rows in self.arrays.items()}

    def piece(self, cell: str, replicates: range) -> Piece:
        return Piece(cell, replicates, 0, 0, self.rows(replicates), {}, np.zeros(len(replicates)), [], {})


class Starts:
    """The start of each cell of a study. Once the source has gone, the folder's copies stand in for it."""

    def __init__(self, study: Study, folder: Folder) -> None:
        self.names: dict[str, str] = {}  # by a hash of a cell's settings and arm
        self._study, self._folder, self._fitted = study, folder, dict[Any, Start]()
        self._source = self._stored = None
        if isinstance(study.start_from, str | os.PathLike):
            source = Folder(study.start_from)
            if source.path.resolve() == folder.path.resolve():
                raise InputError(f"start_from = {source.path}: a run cannot start from itself; use another folder")
            if (source.path / FILE_NAME).exists():
                self._source = source.manifest()
            elif not ((stored := folder.begun()) and stored.starts):
                raise InputError(f"start_from = {source.path}: there is no run there (from {Path.cwd()})")
            else:
                self._stored = stored

    def of(self, settings_hash: str, position: Position, model: Runnable) -> Start | None:
        if self._study.start_from is None:
            return None
        # Arms with equal settings may start from different arms of the source.
        settings_hash = short_hash([settings_hash, self._arm_name(position)])
        which = self._source_cell(position) if self._source else self._copy_for(settings_hash) if self._stored else None
        if (key := (which, jax.tree.structure(model))) not in self._fitted:
            try:
                self._fitted[key] = self._fit(self._read(which), model, which)
            except InputError as error:
                raise InputError(f"start_from: {error}") from None
        self.names[settings_hash] = self._fitted[key].name
        return self._fitted[key]

    def check_as_stored(self, replicates: int) -> None:
        """Refuse starts that differ, in any of so many replicates, from those that the folder has had."""
        for start in self._fitted.values():
            if (copy := self._copy(start.name)) and not (copy.shared and start.shared):
                had = range(min(replicates, *(one.replicates for one in (start, copy) if not one.shared)))
                old, new = copy.rows(had), start.rows(had)
                if not all(np.array_equal(old[path], new[path], equal_nan=True) for path in new):
                    raise InputError(f"{self._folder.path} was started from other genomes than start_from now gives")

    def keep_copies(self) -> None:
        for start in {start.name: start for start in self._fitted.values()}.values():
            if self._stored is None:
                self._path(start.name).parent.mkdir(exist_ok=True)
                arrays: dict[str, Any] = {f"state.{path}": rows for path, rows in start.arrays.items()}
                with replacing(self._path(start.name)) as temporary, temporary.open("wb") as file:
                    np.savez(file, shared=start.shared, **arrays)

    def _source_cell(self, position: Position) -> str:
        """The one with this cell's values along the source's axes."""
        assert self._source is not None
        grid = self._source.study.grid
        if len(set(self._source.cells)) == 1:
            return self._source.cells[0]
        defaults = {name: setting.default for name, setting in self._study.declared.items()}
        values = defaults | self._study.grid.values(position) | self._study.grid.coordinates(position)
        by_settings = () if self._arm_name(position) in grid.arms else grid.along_arms()
        names = [
            *(name for name, axis in grid.sweep.items() if len(axis) > 1),
            *(by_settings or [ARM] * bool(grid.arms)),
        ]
        try:
            place = grid.position_of({name: values[name] for name in names if name in values})
        except InputError as error:
            raise InputError(
                f"start_from: a cell starts from the cell there that has its own settings, so {error}"
            ) from None
        return self._source.cells[np.ravel_multi_index(place, grid.shape)]

    def _arm_name(self, position: Position) -> str | None:
        """A number names nothing, since it follows from the order of the arms."""
        label = self._study.grid.coordinates(position).get(ARM)
        return label if isinstance(label, str) else None

    def _copy_for(self, settings_hash: str) -> str:
        assert self._stored is not None
        if settings_hash not in self._stored.starts:
            raise InputError(f"start_from = {self._study.start_from}: that run has gone, and new cells need it")
        return self._stored.starts[settings_hash]

    def _read(self, which: str | None) -> Any:
        if which is None:
            return self._study.start_from
        if self._source is None:
            if (copy := self._copy(which)) is None:
                raise InputError(f"{self._study.start_from} has gone, and its copy {self._path(which)} is damaged")
            return copy.arrays
        shelf, pieces = Folder(self._study.start_from).shelf(self._source), []
        for replicates, file in shelf.furthest(which):
            if file is None or file.measured < shelf.study.generations:
                raise InputError(f"the run in {shelf.folder} is unfinished")
            try:
                pieces.append(shelf.read(file).part(replicates))
            except DamagedPieceError as error:
                raise InputError(f"{error}; repeat that run to compute it again") from None
        return {path: np.concatenate([piece.state[path] for piece in pieces]) for path in pieces[0].state}

    def _fit(self, given: Any, model: Runnable, which: str | None) -> Start:
        """What comes from a source cell or a copy, `which`, has a row for each replicate."""
        each = which is not None
        root = "genomes" if isinstance(model, Model) else ""
        wanted = {path: shape for path, shape in model.stored_shapes().items() if path.startswith(root)}
        arrays = {path: rows for path, rows in _by_path(given, root, wanted).items() if path.startswith(root)}
        if arrays.keys() != wanted.keys():
            raise InputError(f"it has {', '.join(arrays) or 'no genomes'}, but the model needs {', '.join(wanted)}")
        shared, fitted = not each and all(arrays[path].ndim <= shape.ndim for path, shape in wanted.items()), {}
        for path, shape in wanted.items():
            rows = arrays[path][None] if shared else arrays[path]
            if rows.shape[1:] != shape.shape or rows.dtype.kind not in "biuf":
                found = f"{rows.dtype} of shape {rows.shape[1:] if each else arrays[path].shape}"
                raise InputError(
                    f"{path} is {found}, but must be numbers of shape {shape.shape}, for all replicates or for each"
                )
            if not shared and len(rows) < self._study.replicates:
                raise InputError(f"it has {len(rows)} replicates, and the study has {self._study.replicates}")
            model.check_start(path, rows)
            fitted[path] = rows.astype(shape.dtype)
            if shape.dtype.kind != "f" and not np.array_equal(fitted[path], rows):
                raise InputError(f"{path} holds {rows[fitted[path] != rows][0]}, which is no {shape.dtype}")
        return Start(fitted, shared, which) if which and self._stored else Start.of(fitted, shared, which or "")

    def _copy(self, name: str) -> Start | None:
        """None if it is missing or damaged."""
        if not self._path(name).exists():
            return None
        data = io.BytesIO(self._path(name).read_bytes())
        try:
            with np.load(data, allow_pickle=False) as arrays:
                state = {key.removeprefix("state."): arrays[key] for key in arrays if key != "shared"}
                return None if arrays.zip.testzip() else Start(state, bool(arrays["shared"]), name)
        except Exception:  # damage reaches the zip and array readers in many forms
            return None

    def _path(self, name: str) -> Path:
        return self._folder.path / "starts" / f"{name}.npz"


def _by_path(given: Any, root: str, wanted: Arrays) -> dict[str, np.ndarray]:
    """From an array, a pytree, or arrays by path as `final_state` or `final_population` gives them."""
    if (
        isinstance(given, Mapping)
        and wanted.keys() & given.keys()
        and not any(isinstance(v, Mapping) for v in given.values())
    ):
        return {path: np.asarray(rows) for path, rows in given.items()}
    if len(wanted) == 1 and (isinstance(given, list) or hasattr(given, "shape")):
        return dict.fromkeys(wanted, np.asarray(given))
    return {path: np.asarray(rows) for path, rows in by_path(eqx.filter(given, eqx.is_array_like), root).items()}
