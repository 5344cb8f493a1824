"""The ledger of a folder's reports, which tells the files that they wrote from a user's own.

It has a line for each file: the hash of its contents, and then its path in the folder. Older reports wrote no paths.
"""

import hashlib
from pathlib import Path

LEDGER = ".report-files"


def digest_of(data: bytes) -> str:
    """Return the hash under which the ledger lists a file with these contents."""
    return hashlib.sha256(data).hexdigest()[:16]


def read_ledger(folder: Path) -> set[tuple[str, str]]:
    """Return the hash and the path of each file that is listed. A path that was not kept is empty."""
    lines = (folder / LEDGER).read_text(encoding="utf-8").splitlines() if (folder / LEDGER).exists() else []
    return {(digest, path) for digest, _, path in (line.partition(" ") for line in lines)}


def add_to_ledger(folder: Path, digest: str, path: str = "") -> None:
    """List a file, by its hash and by its path in the folder."""
    with (folder / LEDGER).open("a", encoding="utf-8") as ledger:
        ledger.write(f"{digest} {path}".strip() + "\n")
