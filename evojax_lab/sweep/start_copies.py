"""A folder's copies of its starting states, which let it resume and extend after their source has gone."""

import collections
import hashlib
import shutil
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import final

from evojax_lab.errors import InputError
from evojax_lab.store.manifest import Contents
from evojax_lab.store.piece_store import PieceStore
from evojax_lab.store.pieces import Piece
from evojax_lab.study.record import StudyRecord
from evojax_lab.sweep.start_sources import StateSource, StoredStates

_HELD_BYTES = 2**22  # of small pieces, which wait to be written in bundles


@final
class StartCopies:
    """The copies in a folder's `starts`, each under the name of its start.

    They are stored as a finished run of one generation would be, with a cell for each start and no metrics.
    """

    def __init__(self, folder: Path, study: StudyRecord) -> None:
        one_generation = study.model_copy(update={"generations": 1, "record_every": 1})
        self._piece_store = PieceStore(folder / "starts", Contents(model_version=0, study=one_generation, cells=[]))
        self._verdicts: dict[tuple[str, int], bool | None] = {}

    def states(self, name: str) -> StoredStates:
        """Return the copy of the start with this name, up to the first replicate that it lacks."""
        last = max((file.replicates.stop for file in self._piece_store.files(name)), default=0)
        gaps = (some.start for some, file in self._piece_store.furthest(name, range(last)) if file is None)
        return StoredStates(self._piece_store, name, next(gaps, last))

    def differ(self, starts: Mapping[str, StateSource], replicates: int) -> bool:
        """Return whether a readable copy differs from its start in any of the first so many replicates."""
        self._piece_store.look_again()
        return any(self._agrees(name, start, replicates) is False for name, start in starts.items())

    def keep(self, starts: Mapping[str, StateSource], scratch: Path) -> None:
        """Copy what is missing. If any copy is damaged or out of date, all are written anew."""
        self._piece_store.look_again()
        if not all(self._agrees(name, start, start.replicates) for name, start in starts.items()):
            shutil.rmtree(self._piece_store.folder)
            self._piece_store.look_again()
        # Pieces that share a bundle must have arrays of the same shapes.
        held = collections.defaultdict[Hashable, list[Piece]](list)
        size = 0
        for piece in self._missing(starts):
            held[tuple((path, rows.shape[1:], rows.dtype) for path, rows in piece.state.items())].append(piece)
            size += piece.bytes
            if size > _HELD_BYTES:
                self._save(held, scratch)
                size = 0
        self._save(held, scratch)
        self._piece_store.look_again()

    def _missing(self, starts: Mapping[str, StateSource]) -> Iterator[Piece]:
        for name, start in starts.items():
            for some, state in start.read(range(self.states(name).replicates, start.replicates)):
                yield Piece.of_states(name, some, state, measured=1)

    def _save(self, held: dict[Hashable, list[Piece]], scratch: Path) -> None:
        while held:
            self._piece_store.save(held.popitem()[1], scratch)

    def _agrees(self, name: str, start: StateSource, most: int) -> bool | None:
        """Return whether the copy equals the start in the first replicates that both have, or None if it is damaged."""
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
    """Hash each array over the first so many replicates. How they are cut up for reading makes no difference."""
    hashes = {}
    for _, state in source.read(range(replicates)):
        for path, rows in state.items():
            if path not in hashes:
                hashes[path] = hashlib.sha256()
            hashes[path].update(rows.tobytes())
    return {path: running.hexdigest() for path, running in hashes.items()}
