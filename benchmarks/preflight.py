"""Compile workloads for an NVIDIA GPU on a machine without one, and count launches, memory and instructions.

Needs Python 3.12+ and the `preflight` extra. It says nothing of results or time, which need a GPU.

    python -m benchmarks.preflight [--capability 8.0] [--fused-only] [WORKLOAD ...]
    python -m benchmarks.preflight --reproduce

A workload may also be one of `benchmarks.lives`, such as "grazer 8". It fails if a bundled workload spills registers.
`--reproduce` gives the seconds to trace, lower and compile all that `reproduce` needs, one program after another.
"""

import argparse
import collections
import functools
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import jax
from jax.experimental import topologies

from benchmarks.machine_code import assembled
from benchmarks.workloads import ALL_WORKLOADS, model_of
from evojax_lab.bench.workloads import WORKLOADS
from evojax_lab.evolution import Model
from evojax_lab.evolution.placement import FusableModel, with_kernel
from evojax_lab.lanes.mapping import without_fallback
from evojax_lab.papers import MAIN
from evojax_lab.store.folder import Folder
from evojax_lab.study.files import load
from evojax_lab.sweep.chunks import Chunk
from evojax_lab.sweep.devices import Capacity
from evojax_lab.sweep.execution import planned
from evojax_lab.sweep.folder_check import FolderCheck
from evojax_lab.sweep.plan import Shard
from evojax_lab.sweep.programs import programs_for, shapes_on
from evojax_lab.sweep.schedule import Schedule

BATCH = 256
INSTRUCTIONS_A_SECOND = 132 * 4 * 32 * 1.98e9  # multiprocessors, schedulers, threads of a warp, and the clock
# An H100, apart from its compute capability.
GPU = """
gpu_device_info {
  threads_per_block_limit: 1024  threads_per_warp: 32  threads_per_core_limit: 2048
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448  shared_memory_per_core: 233472
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000  l2_cache_size: 52428800  device_memory_size: 84978434048
  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  cuda_compute_capability { major: %d minor: %d }
}
platform_name: "CUDA"
dnn_version_info { major: 9 minor: 10 }
device_description_str: "NVIDIA H100 80GB HBM3"
"""
_LOWERING_AND_COMPILING = ("jaxpr_to_mlir_module", "backend_compile")
LAUNCH = re.compile(r" (?:fusion|copy|custom-call|sort|scatter)\(")


def described_gpu(major: int, minor: int) -> Any:
    """A device to compile for. JAX and Mosaic are told that it is the one at hand."""
    from jax.experimental.mosaic.gpu import utils

    mock.patch("jax.default_backend", return_value="gpu").start()
    arch = utils.Arch(major, minor) if issubclass(utils.Arch, tuple) else (major, minor)
    mock.patch.object(utils, "_infer_arch", return_value=arch).start()
    described = GPU % (major, minor)
    return topologies.get_topology_desc(platform="cuda", target_config=described, topology="1x1x1").devices[0]


def compiled_for(device: Any, model: Model) -> tuple[jax.stages.Compiled, jax.stages.Compiled]:
    """The runner's two programs."""
    generic = model.generic("gpu")
    programs, batch = programs_for(generic, "gpu", 64, 1), Chunk.of(model, BATCH, 64).batch(like=generic)
    batch = shapes_on(jax.sharding.SingleDeviceSharding(device), batch)
    return programs.compiled("start", batch), programs.compiled("advance", batch)


def launches(computations: dict[str, str], name: str) -> int:
    """Count those of one pass through a computation.

    A loop of unknown length, as that over generations is, counts once. Of a branch, the shortest side counts.
    """
    total = len(LAUNCH.findall(computations[name]))
    for sides in re.findall(r"branch_computations=\{([^}]*)\}", computations[name]):
        total += min(launches(computations, side.strip(" %")) for side in sides.split(","))
    for loop in re.findall(r" while\([^\n]*", computations[name]):
        trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', loop)
        total += int(trips[1] if trips else 1) * launches(computations, re.findall(r"body=%?([\w.-]+)", loop)[0])
    return total


def report(name: str, model: Model, kernel: str, device: Any, dumps: Path) -> bool:
    """Returns whether every fused kernel is free of spills."""
    began = time.process_time()
    start, advance = compiled_for(device, model)
    seconds = time.process_time() - began
    text = advance.as_text()
    computations = dict(re.findall(r"^(?:ENTRY )?%?([\w.-]+) \([^\n]*\{\n(.*?)^\}", text, re.M | re.S))
    entry = re.findall(r"^ENTRY %?([\w.-]+)", text, re.M)[0]
    per_generation = launches(computations, entry) - len(LAUNCH.findall(computations[entry]))
    uses = (program.memory_analysis() for program in (start, advance))
    peak = max(use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes for use in uses) / BATCH
    hazards = [word for word in ("callback", "scatter(", " dot(", "cublas", "f64[") if word in text]
    print(
        f"{name:<26}{kernel:<10}{per_generation:>8,} launches a generation {peak / 1e6:7.2f} MB a replicate "
        f"(planned {model.footprint().working_bytes / 1e6:.2f}) {seconds:5.1f} s to compile {' '.join(hazards)}",
        flush=True,
    )
    kernels = [assembled(ptx) for ptx in sorted(dumps.glob("*.ptx"))]
    for code in kernels:
        print(
            f"{'':<36}{code.move:>8,} instructions an iteration, {code.registers} registers, "
            f"{code.spilled} bytes spilled; "
            f"at most {INSTRUCTIONS_A_SECOND / code.move / 1e9:.0f} billion a second on an H100"
        )
    for dump in dumps.iterdir():
        dump.unlink()
    return not any(code.spilled for code in kernels)


def time_reproduce(device: Any) -> None:
    """Print the seconds that the programs of `reproduce`, and the trials of their kernels, take to make."""
    sharding, seconds = jax.sharding.SingleDeviceSharding(device), collections.Counter[str]()
    jax.monitoring.register_event_duration_secs_listener(lambda event, took, **_: seconds.update({event: took}))

    def timed(what: str, make: Callable[[], object]) -> None:
        seconds.clear()
        began = time.perf_counter()
        make()
        lowering, compiling = (seconds[f"/jax/core/compile/{event}_duration"] for event in _LOWERING_AND_COMPILING)
        tracing = time.perf_counter() - began - lowering - compiling
        print(f"{what:<10}{tracing:6.1f} s to trace {lowering:6.1f} s to lower {compiling:6.1f} s to compile")

    def programs() -> None:
        for chunk in chunks:
            model = chunk.on(device, awaits_trial=False).model
            compiled, batch = chunk.programs(model, "gpu"), shapes_on(sharding, chunk.batch(like=model))
            for name in chunk.program_names:
                compiled.compiled(name, batch)  # the papers' paired cells draw in a batch of the chunk's own width

    def trials() -> None:
        models = (chunk.orders[0].model.generic("gpu") for chunk in chunks)
        for model in {jax.tree.structure(model): model for model in models}.values():
            for form in ("arrays", "threads"):
                jax.jit(functools.partial(model.trial, form), out_shardings=sharding).lower().compile()

    chunks = []
    for name in (name for paper in MAIN for name in paper.studies):
        with tempfile.TemporaryDirectory() as folder:
            plan = planned(load(name), Folder(folder))
            folder_check, capacity = (
                FolderCheck(plan, Shard(), "auto", accept_code=False),
                Capacity("", "gpu", 1, 60 * 2**30),
            )
            chunks += Schedule(plan, Shard(), capacity, None, folder_check).coming()
    timed("programs", programs)
    timed("trials", trials)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(ALL_WORKLOADS))
    parser.add_argument("--capability", default="9.0", help="the GPU's compute capability")
    parser.add_argument("--fused-only", action="store_true")
    parser.add_argument("--reproduce", action="store_true")
    options, sound = parser.parse_args(), True
    jax.config.update("jax_platforms", "cpu")
    with tempfile.TemporaryDirectory() as dumps:
        # Autotuning and the CUB sort both ask a real device.
        os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0 --xla_gpu_enable_cub_radix_sort=false"
        os.environ |= {"MOSAIC_GPU_DUMP_PTX": "1", "MOSAIC_GPU_DUMP_TO": dumps}
        device = described_gpu(*map(int, options.capability.split(".")))
        if options.reproduce:
            time_reproduce(device)
            return
        for name in options.workloads or ALL_WORKLOADS:
            model = model_of(name)
            is_fusable = isinstance(model, FusableModel)
            if not options.fused_only:
                portable = with_kernel(model, "portable", model.portable_form("gpu")) if is_fusable else model
                report(name, portable, "portable", device, Path(dumps))
            if is_fusable and (reason := model.generic("gpu").choice("gpu").reason_not_fused):
                print(f"{name:<26}is not fused, since {reason}")
            elif is_fusable:
                with without_fallback():
                    is_free_of_spills = report(
                        name, with_kernel(model, "fused", "threads"), "fused", device, Path(dumps)
                    )
                sound &= is_free_of_spills or name not in WORKLOADS
    sys.exit(not sound)


if __name__ == "__main__":
    main()
