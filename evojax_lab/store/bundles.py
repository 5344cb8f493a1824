"""Small finished pieces of many cells, stored together, since a file costs more than a tiny cell's run."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import re
import uuid
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evojax_lab.store.pieces import DamagedPieceError, Piece, PieceFile, names_in, read_piece, write_piece

_FEWEST_PIECES, _MOST_BYTES = 16, 2**19
_KEPT_OPEN = 64
_NAME = re.compile(r"[0-9a-f]{32}\.npz")


class Bundles:
    """A bundle is one piece, whose header says which of its rows are which cell's replicates. It never changes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._names, self._looked = set[str](), False
        self._files: dict[str, list[PieceFile]] = collections.defaultdict(list)  # by cell
        self._opened = functools.lru_cache(_KEPT_OPEN)(self._open)

    def files(self, cell: str) -> list[PieceFile]:
        """As of the last `look`."""
        if not self._looked:
            self.look()
        return self._files.get(cell, [])

    def look(self) -> None:
        """Take in the bundles that have come and gone. A damaged one counts as holding nothing."""
        names = {name for name in names_in(self.folder) if _NAME.fullmatch(name)}
        if not self._names <= names:
            self._names.clear()
            self._files.clear()
        for name in sorted(names - self._names):
            with contextlib.suppress(DamagedPieceError):
                for number, piece in enumerate(self._opened(name)[0]):
                    file = PieceFile(self.folder, piece.replicates, piece.measured, False, (name, number))
                    self._files[piece.cell].append(file)
        self._names, self._looked = names, True

    def read(self, name: str, number: int) -> tuple[Piece, dict[str, Any] | None]:
        """The piece, and whose it says it is."""
        pieces, owner = self._opened(name)
        return pieces[number], owner

    def write(self, pieces: Sequence[Piece], owner: dict[str, Any], scratch: Path) -> list[Piece]:
        """Of pieces that were computed together, store those that are worth bundling. Returns the others."""
        left: list[Piece] = []
        for some in _alike(pieces):
            if len(some) < _FEWEST_PIECES or some[0].generation == some[0].measured:
                left += some
                continue
            members = [[piece.cell, piece.replicates.start, len(piece.replicates)] for piece in some]
            write_piece(self.folder / f"{uuid.uuid4().hex}.npz", _joined(some), scratch, owner=owner, members=members)
        return left

    def within(self, cells: Collection[str], generations: int) -> set[str]:
        """The names of the bundles that hold no other cell and go no further, damaged ones included."""
        beyond = (
            file
            for cell, files in self._files.items()
            for file in files
            if cell not in cells or file.measured > generations
        )
        return self._names - {file.bundled[0] for file in beyond if file.bundled}

    def unreadable(self) -> list[PieceFile]:
        """A stand-in for what each damaged bundle held."""
        sound = {file.bundled[0] for files in self._files.values() for file in files if file.bundled}
        return [PieceFile(self.folder, range(0), 0, False, (name, 0)) for name in sorted(self._names - sound)]

    def _open(self, name: str) -> tuple[list[Piece], dict[str, Any] | None]:
        whole, header = read_piece(self.folder / name)
        members = [(cell, range(first, first + count)) for cell, first, count in header.get("members", ())]
        if not members:
            raise DamagedPieceError(f"{self.folder / name} is damaged (it is no bundle)")
        return list(whole.split(members)), header.get("owner")


def _alike(pieces: Sequence[Piece]) -> Iterator[list[Piece]]:
    """Runs of pieces that can share a header and fit in a bundle."""
    for _, run in itertools.groupby(pieces, lambda piece: piece.origins):
        alike = list(run)
        size = max(1, _MOST_BYTES // max(piece.bytes + 1 for piece in alike))
        count = -(-len(alike) // size)
        yield from (alike[turn * len(alike) // count : (turn + 1) * len(alike) // count] for turn in range(count))


def _joined(pieces: Sequence[Piece]) -> Piece:
    first, spent = pieces[0], np.concatenate([piece.spent for piece in pieces])
    state = {path: np.concatenate([piece.state[path] for piece in pieces]) for path in first.state}
    metrics = {name: np.concatenate([piece.metrics[name] for piece in pieces]) for name in first.metrics}
    return dataclasses.replace(first, cell="", replicates=range(len(spent)), state=state, metrics=metrics, spent=spent)
