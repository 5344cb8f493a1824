"""Pieces: the unit of stored work, a run of one cell's replicates up to some generation."""

import dataclasses
import json
import re
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from evojax_lab.store.atomic import replacing

_NAME = re.compile(r"(\d+)-(\d+)_(\d+)(\.checkpoint)?\.npz")


class DamagedPieceError(Exception):
    """A piece's file cannot be read, or is not what its name says."""


@dataclasses.dataclass(frozen=True)
class Piece:
    """Arrays have the replicates first. Metrics then have the generations, from 0."""

    cell: str
    replicates: range
    generation: int  # that `genomes` belong to: the last measured once finished, or the next in a checkpoint
    genomes: np.ndarray
    metrics: dict[str, np.ndarray]
    origin: dict[str, str]  # the device and package versions

    @property
    def measured(self) -> int:
        """How many generations have metrics."""
        return self.metrics["diverged"].shape[1]

    def part(self, replicates: range) -> Self:
        """Some of the piece's replicates."""
        rows = slice(replicates.start - self.replicates.start, replicates.stop - self.replicates.start)
        metrics = {name: values[rows] for name, values in self.metrics.items()}
        return dataclasses.replace(self, replicates=replicates, genomes=self.genomes[rows], metrics=metrics)


class PieceFile(NamedTuple):
    """A stored piece, as its path describes it."""

    folder: Path  # named after the cell
    replicates: range
    measured: int
    checkpoint: bool

    @property
    def path(self) -> Path:
        return (
            self.folder
            / f"{self.replicates.start}-{self.replicates.stop - 1}_{self.measured}{'.checkpoint' * self.checkpoint}.npz"
        )

    @classmethod
    def of(cls, piece: Piece, pieces: Path) -> "PieceFile":
        return cls(pieces / piece.cell, piece.replicates, piece.measured, piece.generation == piece.measured)

    @classmethod
    def all_in(cls, folder: Path) -> list["PieceFile"]:
        names = (_NAME.fullmatch(path.name) for path in folder.glob("*.npz"))
        return [
            cls(folder, range(int(name[1]), int(name[2]) + 1), int(name[3]), bool(name[4])) for name in names if name
        ]

    def write(self, piece: Piece, scratch: Path) -> None:
        header = {"cell": piece.cell, "first": piece.replicates.start, "generation": piece.generation}
        arrays = {f"metric.{name}": values for name, values in piece.metrics.items()}
        arrays |= {
            "header": np.array(json.dumps(header | {"metrics": list(piece.metrics), "origin": piece.origin})),
            "genomes": piece.genomes,
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.path, scratch) as temporary, temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)

    def read(self) -> Piece:
        """The whole piece, checked against the CRC of each array and against its own name."""
        try:
            with self.path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                if arrays.zip.testzip():
                    raise ValueError("a checksum is wrong")
                header, genomes = json.loads(arrays["header"].item()), arrays["genomes"]
                replicates = range(header["first"], header["first"] + len(genomes))
                values = {name: arrays[f"metric.{name}"] for name in header["metrics"]}
                piece = Piece(header["cell"], replicates, header["generation"], genomes, values, header["origin"])
        except (PermissionError, MemoryError):
            raise
        except Exception:  # damage reaches the zip and array readers in many forms
            raise DamagedPieceError(f"{self.path} is damaged") from None
        if PieceFile.of(piece, self.folder.parent) != self:
            raise DamagedPieceError(f"{self.path} is damaged (it holds another piece)")
        return piece


def furthest(files: list[PieceFile], replicates: range) -> list[tuple[range, PieceFile | None]]:
    """Cut `replicates` into runs, each with the file that has taken it furthest, if any has begun."""
    if not replicates:
        return []
    ranked = sorted(files, key=lambda file: (file.measured, len(file.replicates), file.replicates.start))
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
