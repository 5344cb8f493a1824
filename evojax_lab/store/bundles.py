"""Bundles: files that each hold many small finished pieces, since a file costs more than a tiny cell's run."""

import collections
import contextlib
import dataclasses
import itertools
import re
import uuid
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, final

import numpy as np

from evojax_lab.store.pieces import (
    DamagedPieceError,
    Owner,
    Piece,
    PieceFile,
    joined_arrays,
    names_in,
    read_piece,
    write_piece,
)

_FEWEST_PIECES = 16  # that are worth a bundle
_MOST_BYTES = 2**19  # in one bundle
_OPEN_BYTES = 2**25  # of bundles that stay in memory after they were read
_MEMBER_BYTES = 256  # roughly, of the Python objects that describe one piece of a bundle
FILE_NAME = re.compile(r"[0-9a-f]{32}\.npz")


class _Bundle(NamedTuple):
    """A bundle in memory.

    Attributes:
        whole: All of its rows, as one piece of no cell.
        members: Each piece's cell, first replicate and number of replicates.
        first_rows: Where each piece begins in `whole`.
        owner: The study that its header names.
    """

    whole: Piece
    members: list[tuple[str, int, int]]
    first_rows: list[int]
    owner: Owner | None

    @property
    def bytes(self) -> int:
        """Roughly how much memory it takes."""
        return self.whole.bytes + self.whole.spent.nbytes + _MEMBER_BYTES * len(self.members)


@final
class Bundles:
    """The bundles of one study, which are the files in `folder`.

    A bundle is stored as one piece, whose header says which of its rows are which cell's replicates. Once written, it
    never changes.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._names: set[str] = set()
        self._looked = False
        self._files: dict[str, list[PieceFile]] = collections.defaultdict(list)  # by cell
        self._open = collections.OrderedDict[str, _Bundle]()  # the one read last comes last
        self._open_bytes = 0

    def files(self, cell: str) -> list[PieceFile]:
        """Return a cell's bundled pieces, as of the last `look`."""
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

    def read(self, name: str, number: int) -> tuple[Piece, Owner | None]:
        """Return the piece of this number in the bundle of this name, and the study that the bundle's header names."""
        bundle = self._opened(name)
        cell, first, count = bundle.members[number]
        return bundle.whole.rows(bundle.first_rows[number], cell, range(first, first + count)), bundle.owner

    def write(self, pieces: Sequence[Piece], owner: Owner, scratch: Path) -> list[Piece]:
        """Of pieces that were computed together, store those that are worth bundling. Returns the others."""
        left: list[Piece] = []
        for some in _alike(pieces):
            if len(some) < _FEWEST_PIECES or some[0].is_checkpoint:
                left += some
                continue
            members = [[piece.cell, piece.replicates.start, len(piece.replicates)] for piece in some]
            write_piece(self.folder / f"{uuid.uuid4().hex}.npz", _joined(some), scratch, owner=owner, members=members)
        return left

    def within(self, cells: Collection[str], generations: int) -> set[str]:
        """Return the names of the bundles that have only these cells and at most this length, or that are damaged."""
        beyond = (
            file
            for cell, files in self._files.items()
            for file in files
            if cell not in cells or file.measured > generations
        )
        return self._names - {file.bundled[0] for file in beyond if file.bundled}

    def unreadable(self) -> list[PieceFile]:
        """Return one `PieceFile` for each damaged bundle, which has no replicates since those are unknown."""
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
    """Cut pieces into runs of even length that can share a header and fit in a bundle."""
    for _, run in itertools.groupby(pieces, lambda piece: piece.origins):
        alike = list(run)
        size = max(1, _MOST_BYTES // max(piece.bytes + 1 for piece in alike))
        count = -(-len(alike) // size)
        yield from (alike[n * len(alike) // count : (n + 1) * len(alike) // count] for n in range(count))


def _joined(pieces: Sequence[Piece]) -> Piece:
    first, spent = pieces[0], np.concatenate([piece.spent for piece in pieces])
    state = joined_arrays([piece.state for piece in pieces])
    metrics = joined_arrays([piece.metrics for piece in pieces])
    return dataclasses.replace(first, cell="", replicates=range(len(spent)), state=state, metrics=metrics, spent=spent)
