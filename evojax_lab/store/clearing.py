"""Emptying a results folder of what the engine wrote there, and of nothing else."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from evojax_lab.store import bundles, pieces
from evojax_lab.store.atomic import sync_folder
from evojax_lab.store.folder import RESULTS_FILE
from evojax_lab.store.ledger import digest_of, read_ledger
from evojax_lab.store.manifest import Manifest

_HOME_OF_PIECES = re.compile(r"([0-9a-f]+|bundles)(-[0-9a-f]{8})?")


def clear(folder: Path, stored: Manifest) -> None:
    """Delete a run's results, its pieces, its copies of starts and of code, and its reports that nobody has edited.

    The caller holds the folder's locks. The manifest stays for the caller to replace, so a folder that is left half
    cleared is an unfinished run of the old study.
    """
    (folder / RESULTS_FILE).unlink(missing_ok=True)
    emptied: set[Path] = set()
    for path in [*_pieces(folder), *_pieces(folder / "starts"), *_code(folder, stored), *_reports(folder)]:
        path.unlink(missing_ok=True)
        emptied.update(parent for parent in path.parents if folder in parent.parents)
    for parent in sorted(emptied, reverse=True):  # which puts a folder before the one that holds it
        with contextlib.suppress(OSError):  # it holds something of the user's
            parent.rmdir()
    for parent in (*emptied, folder):  # or old pieces might come back after a power cut, beside the new manifest
        sync_folder(parent)


def _pieces(folder: Path) -> Iterator[Path]:
    """Give the pieces of every study that a folder has held, including those of abandoned extensions."""
    for path in folder.glob("pieces/*/*.npz"):
        is_piece = pieces.FILE_NAME.fullmatch(path.name) or bundles.FILE_NAME.fullmatch(path.name)
        if is_piece and _HOME_OF_PIECES.fullmatch(path.parent.name):
            yield path


def _code(folder: Path, stored: Manifest) -> Iterator[Path]:
    """Give the copies of a user's code that are as they were written. The name of each begins with its hash."""
    named = {name for versions in stored.code.values() for evidence in versions for name in evidence.files}
    for path in folder.glob("code/*.py"):
        if path.name in named and digest_of(path.read_bytes().replace(b"\r\n", b"\n")).startswith(path.name[:8]):
            yield path


def _reports(folder: Path) -> Iterator[Path]:
    """Give the pages and the figures that reports wrote, except those that have been edited since."""
    listed = read_ledger(folder)
    for path in (*folder.glob("*.html"), *folder.glob("figures/*")):
        if path.is_file() and (digest_of(path.read_bytes()), path.relative_to(folder).as_posix()) in listed:
            yield path
