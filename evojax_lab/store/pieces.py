"""Pieces: the unit of stored work, some of one cell's replicates up to some generation.

A piece's file is a `.npz` archive of its arrays and a JSON header. `read_piece` is the one reader of such archives, for
pieces, bundles and copies of starts, of every format.
"""

import dataclasses
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias, final

import numpy as np

from evojax_lab.store.atomic import replacing

# Under a stop rule, a piece has this among its metrics: at each record, the generation in which a replicate has stopped
# by then, or NaN. No metric can have the name.
STOP_COLUMN = "stop/generation"
FILE_NAME = re.compile(r"(\d+)-(\d+)_(\d+)(\.checkpoint)?\.npz")  # the first and last replicate, and `measured`
_IN_HEADER = ("cell", "measured", "generation", "origins", "code")  # the fields of a piece that its header holds
# The study that a piece belongs to, as `Contents.owner` describes it.
Owner: TypeAlias = dict[str, object]


@final
class DamagedPieceError(Exception):
    """A piece's bytes make no sense, or it is not the piece that its path says."""


@final
@dataclasses.dataclass(frozen=True)
class Piece:
    """Some replicates of one cell, with their metrics so far and the state to go on from.

    Attributes:
        cell: The cell's name.
        replicates: Their numbers. Every array has a row for each.
        measured: How many generations they have lived.
        generation: The generation that `state` is given to. In a finished piece that is the last one measured, which
            an extension lives again. In a checkpoint it is the next.
        state: The arrays that the model stores, by path.
        metrics: Each metric as [replicate, recorded generation, ...].
        spent: The evaluations since the last record before `generation`.
        origins: Each device, kernel and set of versions that has worked on it, with the latest last.
        code: The digest of each piece of a user's code, by its key in the manifest.
    """

    cell: str
    replicates: range
    measured: int
    generation: int
    state: dict[str, np.ndarray]
    metrics: dict[str, np.ndarray]
    spent: np.ndarray
    origins: list[dict[str, str]]
    code: dict[str, str]

    @classmethod
    def of_states(cls, cell: str, replicates: range, state: dict[str, np.ndarray], measured: int) -> Self:
        """Make a piece that holds the states of generation 0, and no metrics.

        `measured` is 0 for a piece that a chunk goes on from, or 1 for one that is stored as finished.
        """
        return cls(cell, replicates, measured, 0, state, {}, np.zeros(len(replicates)), [], {})

    @property
    def is_checkpoint(self) -> bool:
        """Whether it was taken before the end of its run."""
        return self.generation == self.measured

    @property
    def bytes(self) -> int:
        """The size of its state and its metrics."""
        return sum(array.nbytes for array in (*self.state.values(), *self.metrics.values()))

    @property
    def last_generations(self) -> np.ndarray:
        """The generation that each replicate's state belongs to, which is an earlier one where it has stopped."""
        generations = np.full(len(self.replicates), self.generation, np.int32)
        if STOP_COLUMN not in self.metrics:
            return generations
        stopped_at = self.metrics[STOP_COLUMN][:, -1]
        return np.where(np.isnan(stopped_at), generations, stopped_at).astype(np.int32)

    def part(self, replicates: range) -> Self:
        """Return a piece with only these of its replicates."""
        first = replicates.start - self.replicates.start
        return self if replicates == self.replicates else self.rows(first, self.cell, replicates)

    def split(self, members: Iterable[tuple[str, range]]) -> Iterator[Self]:
        """Deal its rows out in order, as a piece for each cell and range of replicates in `members`."""
        first = 0
        for cell, replicates in members:
            yield self.rows(first, cell, replicates)
            first += len(replicates)

    def rows(self, first: int, cell: str, replicates: range) -> Self:
        """Return a piece of its rows from `first` on, labelled as these replicates of this cell."""
        rows = slice(first, first + len(replicates))
        state = {path: values[rows] for path, values in self.state.items()}
        metrics = {name: values[rows] for name, values in self.metrics.items()}
        spent = self.spent[rows]
        return dataclasses.replace(self, cell=cell, replicates=replicates, state=state, metrics=metrics, spent=spent)


class PieceFile(NamedTuple):
    """A stored piece, as its path or its bundle's header describes it.

    Attributes:
        folder: The folder of its cell, or that of the bundles.
        replicates: The numbers of its replicates.
        measured: How many generations they have lived.
        checkpoint: Whether it was taken before the end of its run.
        bundled: If it is in a bundle, the name of that file and the piece's number there.
    """

    folder: Path
    replicates: range
    measured: int
    checkpoint: bool
    bundled: tuple[str, int] | None = None

    @property
    def path(self) -> Path:
        """The file that holds it."""
        if self.bundled:
            return self.folder / self.bundled[0]
        ending = ".checkpoint.npz" if self.checkpoint else ".npz"
        return self.folder / f"{self.replicates.start}-{self.replicates.stop - 1}_{self.measured}{ending}"

    @classmethod
    def of(cls, piece: Piece, folder: Path) -> "PieceFile":
        """Describe the file that a piece has in its cell's folder, when it is not bundled."""
        return cls(folder, piece.replicates, piece.measured, piece.is_checkpoint)

    @classmethod
    def all_in(cls, folder: Path) -> list["PieceFile"]:
        """List the pieces in a cell's folder, from the names of the files alone."""
        names = map(FILE_NAME.fullmatch, names_in(folder))
        return [
            cls(folder, range(int(name[1]), int(name[2]) + 1), int(name[3]), bool(name[4])) for name in names if name
        ]

    def read(self) -> tuple[Piece, Owner | None]:
        """Return an unbundled piece and the study that it names. Raises `DamagedPieceError` if it belies its path."""
        piece, header = read_piece(self.path)
        if PieceFile.of(piece, self.folder) != self or piece.cell != self.folder.name.partition("-")[0]:
            raise DamagedPieceError(f"{self.path} is damaged (it holds another piece)")
        return piece, header.get("owner")


def joined_arrays(parts: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Concatenate, name by name, the rows of several pieces' states or metrics."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def write_piece(path: Path, piece: Piece, scratch: Path, **facts: object) -> None:
    """Write a piece to `path` in one step, by way of the folder `scratch`. `facts` are added to its header."""
    header = {name: getattr(piece, name) for name in _IN_HEADER}
    header |= {"first": piece.replicates.start, "metrics": list(piece.metrics), "state": list(piece.state), **facts}
    arrays = {f"metric.{name}": values for name, values in piece.metrics.items()}
    arrays |= {f"state.{path}": values for path, values in piece.state.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, scratch) as temporary, temporary.open("wb") as file:
        np.savez(file, header=np.array(json.dumps(header).encode()), spent=piece.spent, **arrays)  # type: ignore[arg-type]


def read_piece(path: Path) -> tuple[Piece, dict[str, Any]]:
    """Return the piece in a file, and its header. Raises `DamagedPieceError` if it has gone or fails a checksum."""
    try:
        data = path.read_bytes()  # any other error of the disk is no sign of damage
    except FileNotFoundError:
        raise DamagedPieceError(f"{path} has gone") from None
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            if arrays.zip.testzip():
                raise ValueError("a checksum is wrong")
            header = json.loads(arrays["header"].item())
            return _parsed(header, arrays), header
    except MemoryError:
        raise
    except Exception:  # damage reaches the zip and array readers in many forms
        raise DamagedPieceError(f"{path} is damaged") from None


def names_in(folder: str | Path) -> list[str]:
    """List a folder, or nothing if it is missing. Other errors are raised, which `glob` would hide."""
    try:
        return os.listdir(folder)  # noqa: PTH208
    except FileNotFoundError:
        return []


def _parsed(header: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> Piece:
    metrics = {name: arrays[f"metric.{name}"] for name in header["metrics"]}
    if "owner" in header:
        state = {path: arrays[f"state.{path}"] for path in header["state"]}
        spent = arrays["spent"]
    else:  # format 1
        state = {"genomes": arrays["genomes"]}
        spent = np.zeros(len(metrics["diverged"]))
        header = header | {"measured": metrics["diverged"].shape[1], "origins": [header["origin"]], "code": {}}
    replicates = range(header["first"], header["first"] + len(spent))
    facts = {name: header[name] for name in _IN_HEADER}
    return Piece(replicates=replicates, state=state, metrics=metrics, spent=spent, **facts)


def reading_order(file: PieceFile | None) -> str:
    """Return a key to sort by, which brings the pieces of each bundle together, so that it is read only once."""
    return file.bundled[0] if file and file.bundled else ""


def furthest(files: list[PieceFile], replicates: range) -> list[tuple[range, PieceFile | None]]:
    """Cut `replicates` into runs, each with the file that has taken it furthest, if any has begun."""
    if not replicates:
        return []
    ranked = sorted(files, key=lambda file: (file.measured, len(file.replicates), file.replicates.start))
    if not ranked or (replicates[0] in ranked[-1].replicates and replicates[-1] in ranked[-1].replicates):
        return [(replicates, ranked[-1] if ranked else None)]
    best = np.full(len(replicates), -1, np.int32)  # for each replicate, the highest rank of a file that has it
    for rank, file in enumerate(ranked):
        start = max(file.replicates.start - replicates.start, 0)
        stop = max(file.replicates.stop - replicates.start, 0)
        best[start:stop] = rank
    starts = [0, *(np.flatnonzero(np.diff(best)) + 1).tolist()]
    return [
        (replicates[start:stop], ranked[best[start]] if best[start] >= 0 else None)
        for start, stop in zip(starts, [*starts[1:], len(replicates)], strict=True)
    ]
