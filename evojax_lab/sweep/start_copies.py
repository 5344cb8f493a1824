"""A folder's copies of its starting states, which let it resume and extend after their source has gone."""

import collections
import hashlib
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from evojax_lab.errors import InputError
from evojax_lab.store.manifest import Contents
from evojax_lab.store.piece_store import PieceStore
from evojax_lab.store.pieces import Piece
from evojax_lab.study.record import StudyRecord
from evojax_lab.sweep.start_sources import StateSource, StoredStates

_HELD_BYTES = 2**22  # of small pieces, which wait to be written in bundles


class StartCopies:
    """They are stored as a finished run of one generation would be, with a cell for each start and no metrics."""

    def __init__(self, folder: Path, study: StudyRecord) -> None:
        one_generation = study.model_copy(update={"generations": 1, "record_every": 1})
        self._shelf = PieceStore(folder / "starts", Contents(model_version=0, study=one_generation, cells=[]))
        self._verdicts: dict[tuple[str, int], bool | None] = {}

    def states(self, name: str) -> StoredStates:
        """The copy of a start, up to the first replicate that it lacks."""
        last = max((file.replicates.stop for file in self._shelf.files(name)), default=0)
        gaps = (some.start for some, file in self._shelf.furthest(name, range(last)) if file is None)
        return StoredStates(self._shelf, name, next(gaps, last))

    def differ(self, starts: Mapping[str, StateSource], replicates: int) -> bool:
        """Whether a readable copy differs from its start in any of the first so many replicates."""
        self._shelf.look_again()
        return any(self._agrees(name, start, replicates) is False for name, start in starts.items())

    def keep(self, starts: Mapping[str, StateSource], scratch: Path) -> None:
        """Copy what is missing. If any copy is damaged or out of date, all are written anew."""
        self._shelf.look_again()
        if not all(self._agrees(name, start, start.replicates) for name, start in starts.items()):
            shutil.rmtree(self._shelf.folder)
            self._shelf.look_again()
        # Pieces that share a bundle must have arrays of the same shapes.
        held, size = collections.defaultdict[Any, list[Piece]](list), 0
        for piece in self._missing(starts):
            held[tuple((path, rows.shape[1:], rows.dtype) for path, rows in piece.state.items())].append(piece)
            size += piece.bytes
            if size > _HELD_BYTES:
                self._save(held, scratch)
                size = 0
        self._save(held, scratch)
        self._shelf.look_again()

    def _missing(self, starts: Mapping[str, StateSource]) -> Iterator[Piece]:
        for name, start in starts.items():
            for some, state in start.blocks(range(self.states(name).replicates, start.replicates)):
                yield Piece.of_states(name, some, state, measured=1)

    def _save(self, held: dict[Any, list[Piece]], scratch: Path) -> None:
        while held:
            self._shelf.save(held.popitem()[1], scratch)

    def _agrees(self, name: str, start: StateSource, most: int) -> bool | None:
        """Whether the copy equals the start in the first replicates that both have, or None if it is damaged."""
        copy = self.states(name)
        count = min(most, copy.replicates, start.replicates)
        if (name, count) not in self._verdicts:
            expected = _hashes(start, count)
            try:
                self._verdicts[name, count] = _hashes(copy, count) == expected
            except InputError:
                self._verdicts[name, count] = None
        return self._verdicts[name, count]


def _hashes(source: StateSource, replicates: int) -> dict[str, str]:
    """Hash each array over the first so many replicates. How they are cut into blocks makes no difference."""
    hashes = collections.defaultdict[str, Any](hashlib.sha256)
    for _, state in source.blocks(range(replicates)):
        for path, rows in state.items():
            hashes[path].update(rows.tobytes())
    return {path: running.hexdigest() for path, running in hashes.items()}
