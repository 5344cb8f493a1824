"""This machine's cores and memory, within what a container or a job scheduler allows this process."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_MEMBERSHIP, _CONTROL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory() -> int:
    """Return the bytes that this process may use: the machine's, or less if a control group limits them."""
    limits = (_numbers(group, name) for group in _groups("memory") for name in ("memory.max", "memory.limit_in_bytes"))
    return min([psutil.virtual_memory().total, *(limit[0] for limit in limits if limit)])


def cores() -> int:
    """Return how many cores this process may use, under its affinity and any control group's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = (_numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for group in _groups("cpu"))
    return min([allowed, *(math.ceil(quota[0] / quota[1]) for quota in quotas if len(quota) == 2)])


def _groups(controller: str) -> Iterator[Path]:
    """Yield the folders of the process's control group and of those above it, in cgroups version 1 or 2."""
    with contextlib.suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                inner = Path(group.lstrip("/"))
                yield from (_CONTROL_GROUPS / controllers / level for level in (inner, *inner.parents))


def _numbers(group: Path, *files: str) -> list[int]:
    """Return the numbers in those of these files that exist. "max" and -1, which mean no limit, are left out."""
    words = (word for name in files if (group / name).is_file() for word in (group / name).read_text().split())
    return [int(word) for word in words if word.isdigit()]
