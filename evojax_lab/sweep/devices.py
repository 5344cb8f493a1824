"""What there is to compute on."""

import functools
import importlib
from pathlib import Path
from typing import Any, NamedTuple

import jax

from evojax_lab.sweep import host

_RECORDED_PACKAGES = {
    "evojax-lab": "evojax_lab",
    "jax": "jax",
    "jaxlib": "jaxlib",
    "equinox": "equinox",
    "numpy": "numpy",
}
_UNSTATED_CARD_MEMORY = 16 * 2**30  # some allocators give no figures; a chunk that does not fit is halved
_NVIDIA_NODES = Path("/dev")


class Capacity(NamedTuple):
    """The devices of a run, for sizing its chunks."""

    name: str
    platform: str
    workers: int  # chunks that can run at once
    memory: int  # bytes that they share on a CPU, or that each has on an accelerator


def local_capacity() -> Capacity:
    devices = jax.local_devices()
    if devices[0].platform == "cpu":
        cores = host.cores()
        return Capacity(f"CPU, {cores} core{'s' * (cores > 1)}", "cpu", max(cores, len(devices)), host.memory())
    memory = min((device.memory_stats() or {}).get("bytes_limit", _UNSTATED_CARD_MEMORY) for device in devices)
    return Capacity(f"{len(devices)} x {devices[0].device_kind}", devices[0].platform, len(devices), memory)


def unused_card_warning(capacity: Capacity) -> str | None:
    """What to say if this machine has an NVIDIA card and the run is on the CPU."""
    if capacity.platform != "cpu" or not any(_NVIDIA_NODES.glob("nvidia[0-9]*")):
        return None
    return (
        "an NVIDIA card is present but unused: install this package's cuda extra, "
        "and check JAX_PLATFORMS and CUDA_VISIBLE_DEVICES"
    )


@functools.cache
def origin(device: Any) -> dict[str, str]:
    """What results record of where they were computed."""
    versions = {name: importlib.import_module(module).__version__ for name, module in _RECORDED_PACKAGES.items()}
    return {"device": device.device_kind} | versions


def in_bytes(size: float) -> str:
    """A size for people."""
    power = min(5, max(0, (len(str(int(size))) - 1) // 3))
    return f"{size / 1000**power:,.{1 if power else 0}f} {('B', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"
