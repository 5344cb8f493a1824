"""Small finished pieces of many cells, stored together, since a file costs more than a tiny cell's run."""

import collections
import contextlib
import dataclasses
import itertools
import re
import uuid
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evojax_lab.store.pieces import DamagedPieceError, Piece, PieceFile, names_in, read_piece, write_piece

_FEWEST_PIECES, _MOST_BYTES = 16, 2**19
_OPEN_BYTES = 2**25  # of bundles that stay in memory after they were read
_MEMBER_BYTES = 256  # roughly, of the Python objects that describe one piece of a bundle
FILE_NAME = re.compile(r"[0-9a-f]{32}\.npz")


class _Bundle(NamedTuple):
    """A bundle in memory."""

    whole: Piece
    members: list[tuple[str, int, int]]  # each piece's cell, first replicate and number of replicates
    first_rows: list[int]  # of each piece in `whole`
    owner: dict[str, Any] | None

    @property
    def bytes(self) -> int:
        return self.whole.bytes + self.whole.spent.nbytes + _MEMBER_BYTES * len(self.members)


class Bundles:
    """A bundle is one piece, whose header says which of its rows are which cell's replicates. It never changes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._names, self._looked = set[str](), False
        self._files: dict[str, list[PieceFile]] = collections.defaultdict(list)  # by cell
        self._open = collections.OrderedDict[str, _Bundle]()  # the one read last comes last
        self._open_bytes = 0

    def files(self, cell: str) -> list[PieceFile]:
        """As of the last `look`."""
        if not self._looked:
            self.look()
        return self._files.get(cell, [])

    def look(self) -> None:
        """Take in the bundles that have come and gone. A damaged one counts as holding nothing."""
        names = {name for name in names_in(self.folder) if FILE_NAME.fullmatch(name)}
        if not self._names <= names:
            self._names.clear()
            self._files.clear()
        for name in sorted(names - self._names):
            with contextlib.suppress(DamagedPieceError):
                bundle = self._opened(name)
                for number, (cell, first, count) in enumerate(bundle.members):
                    replicates = range(first, first + count)
                    self._files[cell].append(
                        PieceFile(self.folder, replicates, bundle.whole.measured, False, (name, number))
                    )
        self._names, self._looked = names, True

    def read(self, name: str, number: int) -> tuple[Piece, dict[str, Any] | None]:
        """The piece, and whose it says it is."""
        bundle = self._opened(name)
        cell, first, count = bundle.members[number]
        return bundle.whole.rows(bundle.first_rows[number], cell, range(first, first + count)), bundle.owner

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

    def _opened(self, name: str) -> _Bundle:
        if name not in self._open:
            self._open[name] = _read(self.folder / name)
            self._open_bytes += self._open[name].bytes
        self._open.move_to_end(name)
        while self._open_bytes > _OPEN_BYTES and len(self._open) > 1:
            self._open_bytes -= self._open.popitem(last=False)[1].bytes
        return self._open[name]


def _read(path: Path) -> _Bundle:
    whole, header = read_piece(path)
    if not (members := header.get("members")):
        raise DamagedPieceError(f"{path} is damaged (it is no bundle)")
    first_rows = list(itertools.accumulate((count for _, _, count in members), initial=0))
    return _Bundle(whole, members, first_rows, header.get("owner"))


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
