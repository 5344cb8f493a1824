"""The devices that this machine has to compute on, and what results record of them."""

import functools
import importlib
from pathlib import Path
from typing import NamedTuple

import jax

from evojax_lab.sweep import host

_RECORDED_PACKAGES = {
    "evojax-lab": "evojax_lab",
    "jax": "jax",
    "jaxlib": "jaxlib",
    "equinox": "equinox",
    "numpy": "numpy",
}
_UNSTATED_GPU_MEMORY = 16 * 2**30  # some allocators give no figures; a chunk that does not fit is halved
_NVIDIA_NODES = Path("/dev")
_UNITS = ("B", "kB", "MB", "GB", "TB", "PB")


class Capacity(NamedTuple):
    """The devices of a run, as far as they decide the size of its chunks.

    Attributes:
        name: A description for people.
        platform: JAX's name for the kind of device, such as "cpu" or "gpu".
        workers: How many chunks can run at once.
        memory: The bytes that all workers share on a CPU, or that each has on an accelerator.
    """

    name: str
    platform: str
    workers: int
    memory: int


def local_capacity() -> Capacity:
    """Describe this machine's devices. It has a worker for each accelerator, or else for each core."""
    devices = jax.local_devices()
    if devices[0].platform == "cpu":
        cores = host.cores()
        name = "CPU, 1 core" if cores == 1 else f"CPU, {cores} cores"
        return Capacity(name, "cpu", max(cores, len(devices)), host.memory())
    memory = min((device.memory_stats() or {}).get("bytes_limit", _UNSTATED_GPU_MEMORY) for device in devices)
    return Capacity(f"{len(devices)} x {devices[0].device_kind}", devices[0].platform, len(devices), memory)


def unused_gpu_warning(capacity: Capacity) -> str | None:
    """Return a warning if this machine has an NVIDIA GPU and the run is on the CPU, and otherwise None."""
    if capacity.platform != "cpu" or not any(_NVIDIA_NODES.glob("nvidia[0-9]*")):
        return None
    return (
        "an NVIDIA GPU is present but unused: install this package's cuda extra, "
        "and check JAX_PLATFORMS and CUDA_VISIBLE_DEVICES"
    )


@functools.cache
def origin(device: jax.Device) -> dict[str, str]:
    """Return the kind of device and the versions of the packages, which results record of where they were computed."""
    versions = {name: importlib.import_module(module).__version__ for name, module in _RECORDED_PACKAGES.items()}
    return {"device": device.device_kind} | versions


def in_bytes(size: float) -> str:
    """Spell a number of bytes for people, such as "1.5 GB"."""
    power = min(len(_UNITS) - 1, (len(str(int(size))) - 1) // 3)
    decimals = 1 if power else 0
    return f"{size / 1000**power:,.{decimals}f} {_UNITS[power]}"
