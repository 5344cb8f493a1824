"""Choosing the *start* of each cell of a study that has `start_from`: the states that its replicates begin with.

`start_sources` reads them, `start_fitting` checks them against the model, and `start_copies` keeps them in the folder.
"""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import final

import jax
import numpy as np
from jax.tree_util import PyTreeDef

from evojax_lab.errors import InputError
from evojax_lab.evolution.runnable import Runnable
from evojax_lab.evolution.streams import LAST_STAGE
from evojax_lab.numerics.paths import Arrays
from evojax_lab.store.folder import Folder
from evojax_lab.store.manifest import FILE_NAME, Manifest
from evojax_lab.study.record import ARM, Position, short_hash
from evojax_lab.study.study import GIVEN_GENOMES, Study
from evojax_lab.sweep.start_copies import StartCopies
from evojax_lab.sweep.start_fitting import FittedStates, replaced_path, replaced_shapes
from evojax_lab.sweep.start_sources import GivenStates, SourceRun, StateRows, StateSource, StoredStates

_NAME_LENGTH = 16  # hexadecimal digits


@final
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
        self._found: dict[
            tuple[str, PyTreeDef], str
        ] = {}  # a start's name, by its source cell and the model's structure
        self._wanted: dict[PyTreeDef, Arrays] = {}  # by the model's structure
        self._run: SourceRun | None = None
        self._copied: Manifest | None = None  # the folder's own, if the source has gone
        if isinstance(study.start_from, str | os.PathLike):
            self._find_run(Folder(study.start_from))

    @property
    def has_only_copies(self) -> bool:
        """Whether the source has gone, so that the study depends on the copies in its own folder."""
        return self._copied is not None

    def of(self, settings_hash: str, position: Position, model: Runnable) -> str | None:
        """Find and check the start of a cell, and return its name, or None if the study begins at random.

        Args:
            settings_hash: The hash of the cell's settings.
            position: The cell's place in the study's grid.
            model: The cell's model, which the states must fit.
        """
        if self._study.start_from is None:
            return None
        coordinates = self._study.grid.coordinates(position)
        # An arm's number names nothing, since it follows from the order of the arms.
        label = coordinates.get(ARM)
        arm = label if isinstance(label, str) else None
        # Arms with equal settings may start from different arms of the source.
        key = short_hash([settings_hash, arm])
        cell = ""  # in the source, which has none if the user gave arrays
        try:
            if self._run:
                cell = self._run.cell_for(self._defaults | self._study.grid.values(position) | coordinates, arm)
            elif self._copied:
                if key not in self._copied.starts:
                    raise InputError(f"{self._what_has_gone}, so new cells have no start")
                cell = self._copied.starts[key]
            if (found := (cell, jax.tree.structure(model))) not in self._found:
                self._found[found] = self._add(cell, model)
        except InputError as error:
            raise InputError(f"start_from: {error}") from None
        self.names[key] = self._found[found]
        return self.names[key]

    def read(self, name: str, replicates: range) -> Iterator[StateRows]:
        """Read these replicates' states from the start of this name."""
        return self._sources[name].read(replicates)

    def check_as_stored(self, replicates: int) -> None:
        """Refuse starts that differ, in any of so many replicates, from those that the folder has had."""
        if not self._copied and self._copies.differ(self._sources, replicates):
            raise InputError(f"{self._folder.path} was started from other genomes than start_from now gives")

    def keep_copies(self, scratch: Path) -> None:
        """Copy the starts into the folder, and from now on read them there, since the source may change or go."""
        if not self._copied:
            self._copies.keep(self._sources, scratch)
            self._sources = {name: self._copies.states(name) for name in self._sources}

    @property
    def _what_has_gone(self) -> str:
        """Why the folder's copies of its starts are all that is left, for a message."""
        if self._study.start_from == GIVEN_GENOMES:
            return "the run's starting genomes have not been given again"
        return f"{self._study.start_from} has gone"

    def _find_run(self, source: Folder) -> None:
        """Open the run that the study starts from, or fall back on the folder's copies if that run has gone."""
        if source.path.resolve() == self._folder.path.resolve():
            raise InputError(f"start_from = {source.path}: a run cannot start from itself; use another folder")
        if (source.path / FILE_NAME).exists():
            manifest = source.manifest()
            self._run = SourceRun(manifest, source.piece_store(manifest))
            self.stage = manifest.stage % LAST_STAGE + 1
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
            self._wanted[structure] = replaced_shapes(model)
        wanted = self._wanted[structure]
        start = FittedStates(self._source(cell, model, wanted), model, wanted)
        if start.replicates < self._study.replicates:
            holder = f"{self._what_has_gone}; the folder's copy" if self._copied else "it"
            raise InputError(f"{holder} has {start.replicates} replicates, and the study has {self._study.replicates}")
        for some, arrays in start.read(range(start.replicates)):
            if some.start == 0:
                first = {path: arrays[path][0] for path in sorted(arrays)}
                name = cell if self._copied else _hash(cell, first)[:_NAME_LENGTH]
                self.stage = self.stage or _stage_after(first)
        self._sources[name] = start
        return name

    def _source(self, cell: str, model: Runnable, wanted: Arrays) -> StateSource:
        if self._run:
            return StoredStates(self._run.piece_store, cell, self._run.manifest.study.replicates)
        if self._copied:
            return self._copies.states(cell)
        return GivenStates.of(self._study.start_from, replaced_path(model), wanted, self._study.replicates)


def _hash(prefix: str, state: dict[str, np.ndarray]) -> str:
    contents = b"".join(path.encode() + array.tobytes() for path, array in state.items())
    return hashlib.sha256(prefix.encode() + contents).hexdigest()


def _stage_after(state: dict[str, np.ndarray]) -> int:
    """Choose a stage from a given state. It may be the end of a run of any stage, but does not say of which."""
    return int(_hash("", state), 16) % LAST_STAGE + 1
