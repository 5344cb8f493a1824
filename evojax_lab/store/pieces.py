"""Pieces: the unit of stored work, some of one cell's replicates up to some generation."""

import dataclasses
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from evojax_lab.store.atomic import replacing

# Under a stop rule, a piece has this among its metrics: at each record, the generation in which a replicate has stopped
# by then, or NaN. No metric can have the name.
STOP_COLUMN = "stop/generation"
FILE_NAME = re.compile(r"(\d+)-(\d+)_(\d+)(\.checkpoint)?\.npz")


class DamagedPieceError(Exception):
    """A piece's bytes make no sense, or it is not the piece that its path says."""


@dataclasses.dataclass(frozen=True)
class Piece:
    """Arrays have the replicates first. Metrics then have the recorded generations."""

    cell: str
    replicates: range
    measured: int  # generations
    generation: int  # that `state` belongs to: the last measured once finished, or the next in a checkpoint
    state: dict[str, np.ndarray]
    metrics: dict[str, np.ndarray]
    spent: np.ndarray  # evaluations since the last record before `generation`
    origins: list[dict[str, str]]  # each device, kernel and set of versions that has worked on it
    code: dict[str, str]  # the digest of each piece of a user's code, by its key in the manifest

    @classmethod
    def of_states(cls, cell: str, replicates: range, state: dict[str, np.ndarray], measured: int) -> Self:
        """A piece that holds the states of generation 0, and no metrics."""
        return cls(cell, replicates, measured, 0, state, {}, np.zeros(len(replicates)), [], {})

    @property
    def bytes(self) -> int:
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
        """Some of the piece's replicates."""
        first = replicates.start - self.replicates.start
        return self if replicates == self.replicates else self.rows(first, self.cell, replicates)

    def split(self, members: Iterable[tuple[str, range]]) -> Iterator[Self]:
        """Its rows in turn, as these replicates of these cells."""
        first = 0
        for cell, replicates in members:
            yield self.rows(first, cell, replicates)
            first += len(replicates)

    def rows(self, first: int, cell: str, replicates: range) -> Self:
        """Its rows from `first` on, as these replicates of this cell."""
        rows = slice(first, first + len(replicates))
        state, metrics = (
            {name: values[rows] for name, values in arrays.items()} for arrays in (self.state, self.metrics)
        )
        spent = self.spent[rows]
        return dataclasses.replace(self, cell=cell, replicates=replicates, state=state, metrics=metrics, spent=spent)


class PieceFile(NamedTuple):
    """A stored piece, as its path describes it."""

    folder: Path  # named after the cell, unless it is bundled
    replicates: range
    measured: int
    checkpoint: bool
    bundled: tuple[str, int] | None = None  # the name of a file that it shares, and its number there

    @property
    def path(self) -> Path:
        if self.bundled:
            return self.folder / self.bundled[0]
        ending = ".checkpoint.npz" if self.checkpoint else ".npz"
        return self.folder / f"{self.replicates.start}-{self.replicates.stop - 1}_{self.measured}{ending}"

    @classmethod
    def of(cls, piece: Piece, folder: Path) -> "PieceFile":
        return cls(folder, piece.replicates, piece.measured, piece.generation == piece.measured)

    @classmethod
    def all_in(cls, folder: Path) -> list["PieceFile"]:
        names = map(FILE_NAME.fullmatch, names_in(folder))
        return [
            cls(folder, range(int(name[1]), int(name[2]) + 1), int(name[3]), bool(name[4])) for name in names if name
        ]

    def read(self) -> tuple[Piece, dict[str, Any] | None]:
        """The piece, checked against its own name; and whose it says it is."""
        piece, header = read_piece(self.path)
        if PieceFile.of(piece, self.folder) != self or piece.cell != self.folder.name.partition("-")[0]:
            raise DamagedPieceError(f"{self.path} is damaged (it holds another piece)")
        return piece, header.get("owner")


def write_piece(path: Path, piece: Piece, scratch: Path, **facts: Any) -> None:
    header = {name: getattr(piece, name) for name in ("cell", "measured", "generation", "origins", "code")}
    header |= {"first": piece.replicates.start, "metrics": list(piece.metrics), "state": list(piece.state), **facts}
    arrays = {f"metric.{name}": values for name, values in piece.metrics.items()}
    arrays |= {f"state.{path}": values for path, values in piece.state.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, scratch) as temporary, temporary.open("wb") as file:
        np.savez(file, header=np.array(json.dumps(header).encode()), spent=piece.spent, **arrays)  # type: ignore[arg-type]


def read_piece(path: Path) -> tuple[Piece, dict[str, Any]]:
    """The piece, checked against the CRC of each array; and its header."""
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
    """Unlike `glob`, it takes no error but a missing folder for no files."""
    try:
        return os.listdir(folder)  # noqa: PTH208
    except FileNotFoundError:
        return []


def _parsed(header: dict[str, Any], arrays: Any) -> Piece:
    metrics = {name: arrays[f"metric.{name}"] for name in header["metrics"]}
    if "owner" in header:
        state, spent = {path: arrays[f"state.{path}"] for path in header["state"]}, arrays["spent"]
    else:  # format 1
        state, spent = {"genomes": arrays["genomes"]}, np.zeros(len(metrics["diverged"]))
        header = header | {"measured": metrics["diverged"].shape[1], "origins": [header["origin"]], "code": {}}
    replicates = range(header["first"], header["first"] + len(spent))
    facts = {name: header[name] for name in ("cell", "measured", "generation", "origins", "code")}
    return Piece(replicates=replicates, state=state, metrics=metrics, spent=spent, **facts)


def reading_order(file: PieceFile | None) -> str:
    """A key to sort by, which brings the pieces of each bundle together, so that it is read only once."""
    return file.bundled[0] if file and file.bundled else ""


def furthest(files: list[PieceFile], replicates: range) -> list[tuple[range, PieceFile | None]]:
    """Cut `replicates` into runs, each with the file that has taken it furthest, if any has begun."""
    if not replicates:
        return []
    ranked = sorted(files, key=lambda file: (file.measured, len(file.replicates), file.replicates.start))
    if not ranked or (replicates[0] in ranked[-1].replicates and replicates[-1] in ranked[-1].replicates):
        return [(replicates, ranked[-1] if ranked else None)]
    owners = np.full(len(replicates), -1, np.int32)
    for rank, file in enumerate(ranked):
        owners[max(file.replicates.start - replicates.start, 0) : max(file.replicates.stop - replicates.start, 0)] = (
            rank
        )
    starts = [0, *(np.flatnonzero(np.diff(owners)) + 1).tolist()]
    return [
        (replicates[start:stop], ranked[owners[start]] if owners[start] >= 0 else None)
        for start, stop in zip(starts, [*starts[1:], len(replicates)], strict=True)
    ]
