"""The pieces of one study in a folder."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import final

from evojax_lab.errors import InputError
from evojax_lab.store import manifest
from evojax_lab.store.atomic import sync_folder
from evojax_lab.store.bundles import Bundles
from evojax_lab.store.manifest import Contents
from evojax_lab.store.pieces import DamagedPieceError, Piece, PieceFile, furthest, reading_order, write_piece
from evojax_lab.usercode.evidence import Evidence


@final
class PieceStore:
    """Lists, reads, writes and deletes one study's pieces, whether each has its own file or is in a bundle.

    A piece is some of one cell's replicates up to some generation. Pieces are written whole, and any two that share a
    replicate agree. So several runs may store theirs at the same time, without a lock.

    Attributes:
        folder: The folder that holds `pieces`.
        study: The study's settings.
        cells: The names of its distinct cells.
    """

    def __init__(self, folder: Path, contents: Contents) -> None:
        self.folder, self.study = folder, contents.study
        self._pieces = folder / "pieces"
        self.cells = list(dict.fromkeys(contents.cells))
        self._suffix = contents.suffix
        self._owner = contents.owner if contents.format_version > 1 else None
        self._bundles = Bundles(self._home("bundles"))
        self._code: Mapping[str, Sequence[Evidence]] = {}

    def look_again(self) -> None:
        """List the bundles afresh. Otherwise they are listed only when first needed, since each serves many cells."""
        self._bundles.look()

    def files(self, cell: str) -> list[PieceFile]:
        """List a cell's pieces that lead to the study's length. An abandoned extension may have left longer ones."""
        files = (*PieceFile.all_in(self._home(cell)), *self._bundles.files(cell))
        # A checkpoint's state is that of the next generation, so the study must have that one too.
        return [file for file in files if file.measured + int(file.checkpoint) <= self.study.generations]

    def furthest(self, cell: str, replicates: range | None = None) -> list[tuple[range, PieceFile | None]]:
        """Cut some or all of a cell's replicates into runs, each with the file that has taken it furthest, or None."""
        return furthest(self.files(cell), range(self.study.replicates) if replicates is None else replicates)

    def finished_files(self, cell: str, replicates: range) -> list[tuple[range, PieceFile]]:
        """Cut these replicates into runs, each with the file that holds it. Refuses any that is unfinished."""
        files = []
        for some, file in self.furthest(cell, replicates):
            if file is None or file.measured < self.study.generations:
                raise InputError(f"replicate {some.start} is unfinished in {self.folder}; repeat the run to finish it")
            files.append((some, file))
        return files

    def finished_pieces(self, cell: str, replicates: range) -> Iterator[Piece]:
        """Read these replicates as they ended, in order. Refuses any that is unfinished or damaged."""
        for some, file in self.finished_files(cell, replicates):
            try:
                piece = self.read(file)
            except DamagedPieceError as error:
                raise InputError(f"{error}; repeat the run that made it") from None
            yield piece.part(some)

    def read(self, file: PieceFile) -> Piece:
        """Read a piece. Raises `DamagedPieceError` if it is damaged, or of another study or other code."""
        piece, owner = self._bundles.read(*file.bundled) if file.bundled else file.read()
        if not self._knows(piece):  # a run beside this one may have added to the manifest
            self._code = manifest.read(self.folder).code
        if owner != self._owner or not self._knows(piece):
            raise DamagedPieceError(f"{file.path} is damaged (it belongs to another study, or to other code)")
        return piece

    def save(self, pieces: Sequence[Piece], scratch: Path, replacing: Iterable[Piece] = ()) -> None:
        """Store pieces that were computed together, and then delete the checkpoints among those that they replace.

        `scratch` is a folder for temporary files, on the same disk.
        """
        assert self._owner is not None
        for piece in self._bundles.write(pieces, self._owner, scratch):
            write_piece(PieceFile.of(piece, self._home(piece.cell)).path, piece, scratch, owner=self._owner)
        # A finished piece stays until the results are written, in case the extension is abandoned.
        earlier = (PieceFile.of(piece, self._home(piece.cell)) for piece in replacing)
        self._delete([file.path for file in earlier if file.checkpoint], {piece.cell for piece in pieces})

    def prune(self) -> None:
        """Delete the pieces whose replicates have all gone further in others."""
        self.look_again()
        bundles = self._bundles.within(set(self.cells), self.study.generations)
        needless = []
        for files in map(self.files, self.cells):
            replicates = range(max((file.replicates.stop for file in files), default=0))
            needed = {file for _, file in furthest(files, replicates) if file}
            bundles -= {file.bundled[0] for file in needed if file.bundled}
            needless += [file.path for file in set(files) - needed if not file.bundled]
        self._delete([*needless, *(self._bundles.folder / name for name in bundles)], self.cells)

    def sync(self, cells: Iterable[str]) -> None:
        """Make sure that the pieces of these cells, and the folder's manifest and results, outlast a power cut."""
        for folder in (*map(self._home, cells), self._bundles.folder, self._pieces, self.folder):
            sync_folder(folder)

    def remove(self, successor: "PieceStore") -> None:
        """Delete every piece, once those of the `successor` are safely on the disk."""
        successor.sync(successor.cells)
        for home in (*map(self._home, self.cells), self._bundles.folder):
            shutil.rmtree(home, ignore_errors=True)

    def damaged(self) -> Iterator[tuple[PieceFile, DamagedPieceError]]:
        """Read every piece, and give those that fail."""
        self.look_again()
        files = [file for cell in self.cells for file in self.files(cell)]
        for file in sorted([*files, *self._bundles.unreadable()], key=reading_order):
            try:
                self.read(file)
            except DamagedPieceError as error:
                if file.path.exists():  # or a run beside this one has just replaced it
                    yield file, error

    def _delete(self, paths: Sequence[Path], cells: Iterable[str]) -> None:
        """Delete files that these cells' pieces have replaced. A disk may store a deletion before an earlier rename."""
        if paths:
            self.sync(cells)
        for path in paths:
            path.unlink(missing_ok=True)

    def _knows(self, piece: Piece) -> bool:
        """Return whether the manifest, as last read, has each version of a user's code that made this piece."""
        return all(any(e.digest == digest for e in self._code.get(key, ())) for key, digest in piece.code.items())

    def _home(self, cell: str) -> Path:
        return self._pieces / (cell + self._suffix)
