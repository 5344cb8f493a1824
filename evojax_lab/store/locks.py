"""The file locks of a results folder. They die with their process, so a killed run leaves none behind."""

import contextlib
import errno
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

from evojax_lab.errors import InputError


@contextlib.contextmanager
def holding(folder: Path, name: str, seconds: float) -> Iterator[Path]:
    """Hold one of a folder's locks, after waiting this long at most, and give its holder an empty scratch folder."""
    scratch = folder / ".work" / name
    scratch.parent.mkdir(parents=True, exist_ok=True)
    path = scratch.with_suffix(".lock")
    if not (lock := _taken(path, 0)):
        _check_disk_has_locks(path)
        if not (lock := _taken(path, seconds)):
            raise InputError(
                f"another run holds {path}; wait for it, or stop it. If its machine has died, delete that file"
            )
    try:
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(exist_ok=True)
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        lock.release()


def others_at_work(folder: Path, own: str | None) -> bool:
    """Return whether any shard is running in the folder, other than the one whose lock is named `own`."""
    for path in (folder / ".work").glob("shard-*.lock"):
        if path.stem != own:
            if not (lock := _taken(path, 0)):
                return True
            lock.release()
    return False


def _taken(path: Path, seconds: float) -> filelock.BaseFileLock | None:
    """Acquire a lock. Returns None if another holds it for this long, or if the disk has no locks."""
    # A soft lock outlives its process, so a job that is requeued on another machine would wait for itself.
    lock = filelock.FileLock(path, fallback_to_soft=False)
    try:
        lock.acquire(timeout=seconds)
    except (filelock.Timeout, NotImplementedError):
        return None
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
            raise
        return None
    return lock


def _check_disk_has_locks(wanted: Path) -> None:
    """Tell a lock that is held from a disk without locks, by trying a new one. Raises `InputError` for the latter."""
    unused = wanted.with_name(f"{uuid.uuid4().hex}.lock")
    if lock := _taken(unused, 0):
        lock.release()
    unused.unlink(missing_ok=True)
    if not lock:
        raise InputError(
            f"{wanted} cannot be locked, since its disk has no file locks. Mount the disk with them (on Lustre, "
            "-o flock), or run on a local disk and copy the folder afterwards"
        )
