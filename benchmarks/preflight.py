"""Compile every workload for an H100 on a machine without one, and count its launches and memory.

Needs Python 3.12+ and `jax[cuda13]`. It says nothing of results or time, which need a card.

    python -m benchmarks.preflight [WORKLOAD ...]
"""

import os

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["MOSAIC_GPU_DUMP_PTXAS"] = "1"  # prints each fused kernel's registers and spills
# Autotuning and the CUB sort both ask a real device.
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0 --xla_gpu_enable_cub_radix_sort=false"

import re
import sys
from collections.abc import Iterator

import jax
import numpy as np
from jax.experimental import topologies

import evojax_lab as lab
from evojax_lab.bench.workloads import WORKLOADS
from evojax_lab.evolution import Model
from evojax_lab.sweep.chunks import Chunk, Segment
from evojax_lab.sweep.kernels import with_kernel
from evojax_lab.sweep.programs import Programs

BATCH = 256
H100 = """
gpu_device_info {
  threads_per_block_limit: 1024  threads_per_warp: 32  threads_per_core_limit: 2048
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448  shared_memory_per_core: 233472
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000  l2_cache_size: 52428800  device_memory_size: 84978434048
  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  cuda_compute_capability { major: 9 }
}
platform_name: "CUDA"
dnn_version_info { major: 9 minor: 10 }
device_description_str: "NVIDIA H100 80GB HBM3"
"""
LAUNCH = re.compile(r" (?:fusion|copy|custom-call|sort|scatter)\(")


def compiled_for_h100(model: Model) -> Iterator[jax.stages.Compiled]:
    """The runner's two programs."""
    device = topologies.get_topology_desc(platform="cuda", target_config=H100, topology="1x1x1").devices[0]
    programs, zero = Programs("gpu", 64), np.int32(0)
    batch = Chunk((Segment("", model, range(BATCH), None),), 0, 64, BATCH, 0).batch()
    state = jax.eval_shape(programs.start, batch, zero)
    for program, arguments in ((programs.start, (batch, zero)), (programs.advance, (batch, state, zero, zero))):
        sharding = jax.sharding.SingleDeviceSharding(device)
        shapes = jax.tree.map(lambda x, on=sharding: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=on), arguments)
        yield program.lower(*shapes).compile()


def launches(computations: dict[str, str], name: str) -> int:
    """Of one pass through a computation. A loop of unknown length, as that over generations is, counts once."""
    total = len(LAUNCH.findall(computations[name]))
    for loop in re.findall(r" while\([^\n]*", computations[name]):
        trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', loop)
        total += int(trips[1] if trips else 1) * launches(computations, re.findall(r"body=%?([\w.-]+)", loop)[0])
    return total


def report(name: str, model: Model) -> None:
    start, advance = compiled_for_h100(model)
    text = advance.as_text()
    computations = dict(re.findall(r"^(?:ENTRY )?%?([\w.-]+) \([^\n]*\{\n(.*?)^\}", text, re.M | re.S))
    entry = re.findall(r"^ENTRY %?([\w.-]+)", text, re.M)[0]
    per_generation = launches(computations, entry) - len(LAUNCH.findall(computations[entry]))
    uses = (program.memory_analysis() for program in (start, advance))
    peak = max(use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes for use in uses) / BATCH
    hazards = [word for word in ("callback", "scatter(", " dot(", "cublas", "f64[") if word in text]
    print(
        f"{name:<16}{model.kernel:<10}{per_generation:>8,} launches a generation {peak / 1e6:7.2f} MB a replicate "
        f"(planned {model.footprint().working_bytes / 1e6:.2f}) {' '.join(hazards)}",
        flush=True,
    )


if __name__ == "__main__":
    for workload in sys.argv[1:] or WORKLOADS:
        study, settings = WORKLOADS[workload]
        portable = lab.load(study).model(settings)
        report(workload, portable)
        if portable.can_fuse:
            report(workload, with_kernel(portable, "fused"))
