"""The start of each cell of a study that has `start_from`."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from evojax_lab.errors import InputError
from evojax_lab.evolution import Model
from evojax_lab.evolution.runnable import Runnable
from evojax_lab.evolution.streams import LAST_STAGE
from evojax_lab.numerics.paths import Arrays
from evojax_lab.store.folder import Folder
from evojax_lab.store.manifest import FILE_NAME, Manifest
from evojax_lab.study.record import ARM, Position, short_hash
from evojax_lab.study.study import GIVEN_GENOMES, Study
from evojax_lab.sweep.start_copies import StartCopies
from evojax_lab.sweep.start_sources import BlockResult, GivenStates, SourceRun, StateSource, StoredStates, check_paths


class _Fitted(NamedTuple):
    """A source's states, checked and in the dtypes that a model stores."""

    source: StateSource
    model: Runnable
    wanted: Arrays  # the shape and dtype of each array that a start replaces, by path

    @property
    def replicates(self) -> int:
        return self.source.replicates

    def blocks(self, replicates: range) -> Iterator[BlockResult]:
        for some, arrays in self.source.blocks(replicates):
            arrays = {path: rows for path, rows in arrays.items() if path.startswith(_root(self.model))}
            check_paths(arrays, self.wanted)
            yield some, {path: self._fit(path, arrays[path]) for path in self.wanted}

    def _fit(self, path: str, rows: np.ndarray) -> np.ndarray:
        shape, dtype = self.wanted[path].shape, self.wanted[path].dtype
        if rows.shape[1:] != shape:
            raise InputError(f"{path} is {rows.dtype} of shape {rows.shape[1:]}, but must be numbers of shape {shape}")
        self.model.check_start(path, rows)
        fitted = rows.astype(dtype, copy=False)
        if dtype.kind != "f" and not np.array_equal(fitted, rows):
            raise InputError(f"{path} holds {rows[fitted != rows][0]}, which is no {dtype}")
        return fitted


class Starts:
    """Finds, checks and names the start of each cell. Once the source has gone, the folder's copies stand in for it.

    A start's name is a hash of its source cell and of replicate 0's state, so that more replicates leave it alone.
    """

    def __init__(self, study: Study, folder: Folder) -> None:
        self.names: dict[str, str] = {}  # of the starts, by a hash of a cell's settings and arm
        self.stage = 0  # which picks the study's random draws; see `step_key`
        self._study, self._folder = study, folder
        self._defaults = {name: setting.default for name, setting in study.declared.items()}
        self._copies = StartCopies(folder.path, study.record())
        self._sources: dict[str, StateSource] = {}  # by the start's name
        self._found: dict[tuple[str, Any], str] = {}  # a start's name, by its source cell and the model's structure
        self._wanted: dict[Any, Arrays] = {}  # by the model's structure
        self._run: SourceRun | None = None
        self._copied: Manifest | None = None  # the folder's own, if the source has gone
        if isinstance(study.start_from, str | os.PathLike):
            self._find_run(Folder(study.start_from))

    @property
    def has_only_copies(self) -> bool:
        """Whether the source has gone, so that the study depends on the copies in its own folder."""
        return self._copied is not None

    def of(self, settings_hash: str, position: Position, model: Runnable) -> str | None:
        """The name of the start of the cell at this position, or None if the study begins at random."""
        if self._study.start_from is None:
            return None
        coordinates = self._study.grid.coordinates(position)
        # An arm's number names nothing, since it follows from the order of the arms.
        arm = label if isinstance(label := coordinates.get(ARM), str) else None
        # Arms with equal settings may start from different arms of the source.
        key, cell = short_hash([settings_hash, arm]), ""
        try:
            if self._run:
                cell = self._run.cell_for(self._defaults | self._study.grid.values(position) | coordinates, arm)
            elif self._copied:
                if key not in self._copied.starts:
                    raise InputError(f"{self._study.start_from} has gone, and new cells need it")
                cell = self._copied.starts[key]
            if (found := (cell, jax.tree.structure(model))) not in self._found:
                self._found[found] = self._add(cell, model)
        except InputError as error:
            raise InputError(f"start_from: {error}") from None
        self.names[key] = self._found[found]
        return self.names[key]

    def blocks(self, name: str, replicates: range) -> Iterator[BlockResult]:
        """Read these replicates' states from the start of this name."""
        return self._sources[name].blocks(replicates)

    def check_as_stored(self, replicates: int) -> None:
        """Refuse starts that differ, in any of so many replicates, from those that the folder has had."""
        if not self._copied and self._copies.differ(self._sources, replicates):
            raise InputError(f"{self._folder.path} was started from other genomes than start_from now gives")

    def keep_copies(self, scratch: Path) -> None:
        """Copy the starts into the folder, and from now on read them there, since the source may change or go."""
        if not self._copied:
            self._copies.keep(self._sources, scratch)
            self._sources = {name: self._copies.states(name) for name in self._sources}

    def _find_run(self, source: Folder) -> None:
        if source.path.resolve() == self._folder.path.resolve():
            raise InputError(f"start_from = {source.path}: a run cannot start from itself; use another folder")
        if (source.path / FILE_NAME).exists():
            manifest = source.manifest()
            self._run, self.stage = SourceRun(manifest, source.piece_store(manifest)), manifest.stage % LAST_STAGE + 1
            return
        stored = self._folder.begun()
        if not (
            stored and stored.stage and Folder(str(stored.study.start_from)).path.resolve() == source.path.resolve()
        ):
            if self._study.start_from == GIVEN_GENOMES:
                raise InputError("this study was loaded from a run that was given its genomes; give start_from again")
            raise InputError(f"start_from = {source.path}: there is no run there (from {Path.cwd()})")
        self._copied, self.stage = stored, stored.stage

    def _add(self, cell: str, model: Runnable) -> str:
        """Check every replicate of a start against the model, and return the start's name."""
        if (structure := jax.tree.structure(model)) not in self._wanted:
            shapes = model.stored_shapes()
            self._wanted[structure] = {path: shapes[path] for path in shapes if path.startswith(_root(model))}
        wanted = self._wanted[structure]
        start = _Fitted(self._source(cell, model, wanted), model, wanted)
        if start.replicates < self._study.replicates:
            holder = f"{self._study.start_from} has gone, its copy" if self._copied else "it"
            raise InputError(f"{holder} has {start.replicates} replicates, and the study has {self._study.replicates}")
        for some, arrays in start.blocks(range(start.replicates)):
            if some.start == 0:
                first = {path: arrays[path][0] for path in sorted(arrays)}
                name = cell if self._copied else _hash(cell, first)[:16]
                self.stage = self.stage or _stage_after(first)
        self._sources[name] = start
        return name

    def _source(self, cell: str, model: Runnable, wanted: Arrays) -> StateSource:
        if self._run:
            return StoredStates(self._run.piece_store, cell, self._run.manifest.study.replicates)
        if self._copied:
            return self._copies.states(cell)
        return GivenStates.of(self._study.start_from, _root(model), wanted, self._study.replicates)


def _root(model: Runnable) -> str:
    """The path of what a start replaces: a population's genomes, or the whole state of a user's model."""
    return "genomes" if isinstance(model, Model) else ""


def _hash(prefix: str, state: dict[str, np.ndarray]) -> str:
    contents = b"".join(path.encode() + array.tobytes() for path, array in state.items())
    return hashlib.sha256(prefix.encode() + contents).hexdigest()


def _stage_after(state: dict[str, np.ndarray]) -> int:
    """Choose a stage from a given state. It may be the end of a run of any stage, but does not say of which."""
    return int(_hash("", state), 16) % LAST_STAGE + 1
