"""A results folder: its manifest, its pieces and its locks."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from evojax_lab.errors import InputError
from evojax_lab.store import manifest
from evojax_lab.store.pieces import DamagedPieceError, Piece, PieceFile, furthest
from evojax_lab.study.study import Study

RESULTS_FILE = "results.nc"


class Folder:
    """Pieces are written whole, and any two that share a replicate agree. So runs need not take turns."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @staticmethod
    def at(out: str | os.PathLike[str]) -> "Folder":
        return Folder(Path(out).expanduser())

    def manifest(self) -> dict[str, Any]:
        return manifest.read(self.path)

    def kernel(self) -> str | None:
        """The kernel that the folder's run asked for, if one has begun."""
        return self.manifest()["kernel"] if (self.path / manifest.FILE_NAME).exists() else None

    def check_accepts(self, study: Study) -> None:
        """Refuse, without writing, a study that would overwrite or be mixed with what is here."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; results need a folder")
        # Looked for first: a run that starts beside this one writes its manifest before them.
        strays = [name for name in (RESULTS_FILE, "pieces") if (self.path / name).exists()]
        if (self.path / manifest.FILE_NAME).exists():
            manifest.check_extends(self.path, self.manifest(), study)
        elif strays:
            raise InputError(f"{self.path} holds {strays[0]} but no {manifest.FILE_NAME}; use another folder")

    def adopt(self, study: Study, cells: list[str], kernel: str) -> None:
        """Make this the folder's study."""
        with self.lock("manifest"):
            self.check_accepts(study)
            finished = self.manifest()["finished"] if self.kernel() else None
            manifest.write(
                self.path, manifest.describe(study) | {"kernel": kernel, "cells": cells, "finished": finished}
            )

    def mark_finished(self, study: Study) -> None:
        with self.lock("manifest"):
            manifest.write(self.path, self.manifest() | {"finished": study.resolved()})

    @contextlib.contextmanager
    def lock(self, name: str, wait: bool = True) -> Iterator[Path]:
        """Hold a lock that dies with the process, and give its holder an empty scratch folder."""
        scratch = self.path / ".work" / name
        scratch.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(scratch.with_suffix(".lock"))
        try:
            lock.acquire(blocking=wait)
        except filelock.Timeout:
            raise InputError(f"another run is doing the same work in {self.path}; wait for it, or stop it") from None
        try:
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir(exist_ok=True)
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            lock.release()

    def files(self, cell: str, generations: int) -> list[PieceFile]:
        """A cell's pieces that lead to this many generations. An abandoned extension may have left longer ones."""
        return [f for f in PieceFile.all_in(self.path / "pieces" / cell) if f.measured + f.checkpoint <= generations]

    def save(self, piece: Piece, scratch: Path, replaces: Piece | None = None) -> None:
        self._file(piece).write(piece, scratch)
        # A finished piece stays until the results are written, in case the extension is abandoned.
        if replaces is not None and (earlier := self._file(replaces)).checkpoint:
            earlier.path.unlink(missing_ok=True)

    def prune(self, cell: str, generations: int) -> None:
        """Delete the pieces whose replicates have all gone further in others."""
        files = self.files(cell, generations)
        replicates = range(max((file.replicates.stop for file in files), default=0))
        for file in set(files) - {file for _, file in furthest(files, replicates)}:
            file.path.unlink(missing_ok=True)

    def damaged(self) -> Iterator[tuple[PieceFile, DamagedPieceError]]:
        """Read every piece, and give those that fail."""
        for cell in (self.path / "pieces").glob("*"):
            for file in PieceFile.all_in(cell):
                try:
                    file.read()
                except DamagedPieceError as error:
                    if file.path.exists():  # or a run beside this one has just replaced it
                        yield file, error

    def _file(self, piece: Piece) -> PieceFile:
        return PieceFile.of(piece, self.path / "pieces")
