"""A results folder: its manifest, and who may change it."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import final

from evojax_lab.errors import InputError
from evojax_lab.store import locks, manifest
from evojax_lab.store.atomic import replacing
from evojax_lab.store.manifest import Contents, Manifest
from evojax_lab.store.piece_store import PieceStore

RESULTS_FILE = "results.nc"
_LONGEST_WAITS = {"manifest": 300.0, "results": 1800.0}  # in seconds. A shard's lock is not waited for.


@final
class Folder:
    """The folder of one run, which need not exist yet. See `evojax_lab.store` for what it holds."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()

    def manifest(self) -> Manifest:
        """Read the manifest. Raises `InputError` if it is missing or cannot be read."""
        return manifest.read(self.path)

    def begun(self) -> Manifest | None:
        """Return the manifest, or None if no run has begun here.

        Raises `InputError` for a place where a run would overwrite what it did not make.
        """
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; results need a folder")
        # Looked for first: a run that starts beside this one writes its manifest before them.
        strays = [name for name in (RESULTS_FILE, "pieces") if (self.path / name).exists()]
        if (self.path / manifest.FILE_NAME).exists():
            return self.manifest()
        if strays:
            raise InputError(f"{self.path} holds {strays[0]} but no {manifest.FILE_NAME}; use another folder")
        return None

    def holds_work(self) -> bool:
        """Return whether any results or pieces have been stored here."""
        return (self.path / RESULTS_FILE).exists() or (self.path / "pieces").exists()

    def piece_store(self, contents: Contents) -> PieceStore:
        """Return the folder's pieces of this study."""
        return PieceStore(self.path, contents)

    def lock(self, name: str) -> contextlib.AbstractContextManager[Path]:
        """Hold the lock "manifest", "results", or that of a shard. The block is given an empty scratch folder."""
        return locks.holding(self.path, name, _LONGEST_WAITS.get(name, 0))

    def keep_source(self, manifest: Manifest, texts: Mapping[str, str]) -> None:
        """Write those of these source files that the manifest names. They are for people, and are never read back."""
        named = {name for versions in manifest.code.values() for evidence in versions for name in evidence.files}
        for name in named & texts.keys():
            path = self.path / "code" / name
            if not path.exists():
                path.parent.mkdir(exist_ok=True)
                with replacing(path) as temporary:
                    temporary.write_text(texts[name], encoding="utf-8")

    def mark_finished(self, contents: Contents) -> None:
        """Record that `results.nc` holds this study, and delete the pieces that it has made needless."""
        with self.lock("manifest"):
            stored = self.manifest()
            manifest.write(self.path, stored.model_copy(update={"finished": contents, "sealed": True}))
        self.piece_store(contents).prune()
        if stored.finished and stored.finished.suffix != contents.suffix:
            self.piece_store(stored.finished).remove(self.piece_store(contents))
