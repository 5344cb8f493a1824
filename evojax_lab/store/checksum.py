"""A checksum at the end of `results.nc`, where HDF5 does not look.

It is checked before HDF5 sees the file, since damaged structure can hang or crash that library.
"""

import os
import re
import zlib
from pathlib import Path
from typing import BinaryIO

_SEAL = b"\nevojax-lab crc32 %08x\n"
_SEAL_LENGTH = len(_SEAL % 0)
_READ_BYTES = 2**24


def seal(path: Path) -> None:
    """Append to a file the checksum of all that it holds."""
    with path.open("rb+") as file:
        file.write(_SEAL % _crc(file, path.stat().st_size))


def is_sound(path: Path, sealed: bool) -> bool:
    """Return whether a file matches its checksum.

    Unless it is known to be `sealed`, a file without a checksum passes, since another program may have written it.
    """
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        body = file.seek(max(size - _SEAL_LENGTH, 0))
        stated = re.fullmatch(rb"\nevojax-lab crc32 ([0-9a-f]{8})\n", file.read())
        file.seek(0)
        return int(stated[1], 16) == _crc(file, body) if stated else not sealed


def _crc(file: BinaryIO, length: int) -> int:
    total = 0
    for start in range(0, length, _READ_BYTES):
        total = zlib.crc32(file.read(min(_READ_BYTES, length - start)), total)
    return total
