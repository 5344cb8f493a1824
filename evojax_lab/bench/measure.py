"""Timing the runner's own compiled programs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax

from evojax_lab.bench.workloads import WORKLOADS, work_per_generation
from evojax_lab.errors import unknown
from evojax_lab.evolution.laned import LanedModel
from evojax_lab.evolution.placement import KERNEL, placed, with_kernel
from evojax_lab.progress import Reporter
from evojax_lab.settings.declarations import Setting
from evojax_lab.study.files import load
from evojax_lab.sweep.chunks import Chunk
from evojax_lab.sweep.devices import local_capacity, origin
from evojax_lab.sweep.timing import time_chunk

_BATCH = Setting(int, 1, "assumed", "", 1, 2**20)
_CPU_BATCHES, _ACCELERATOR_BATCHES = (1, 4, 16), (1, 32, 1024)
_TRIAL_SECONDS, _REPEATS = 0.5, 3


class Row(NamedTuple):
    workload: str
    kernel: str
    batch: int
    unit: str
    per_second: float  # in the generation loop, with every default metric
    start_seconds: float  # to draw one replicate's landscape or worlds, and genomes
    compile_seconds: float
    peak_bytes: int  # that the compiled loop holds on the device


class Record(NamedTuple):
    facts: dict[str, str]
    rows: list[Row]


def benchmark(
    names: Sequence[str] = (), batches: Sequence[int] = (), kernel: str = "auto", quiet: bool = False
) -> Record:
    """These workloads, or all, at these batch sizes, or at those that suit the device."""
    device, kernel, reporter = jax.local_devices()[0], KERNEL.check("kernel", kernel), Reporter(quiet)
    for name in set(names) - WORKLOADS.keys():
        raise unknown("workload", str(name), WORKLOADS)
    batches = [_BATCH.check("batches", size) for size in batches] or (
        _CPU_BATCHES if device.platform == "cpu" else _ACCELERATOR_BATCHES
    )
    rows: list[Row] = []
    with reporter.bar(len(names or WORKLOADS)) as bar:
        for name in names or WORKLOADS:
            rows += _measure(name, batches, kernel, reporter)
            bar.advance(1)
    return Record(
        origin(device)
        | {"method": f"one {'core' if device.platform == 'cpu' else 'card'}; medians of {_REPEATS} trials"},
        rows,
    )


def _measure(name: str, batches: Sequence[int], asked: str, reporter: Reporter) -> Iterator[Row]:
    base, settings = WORKLOADS[name]
    study = load(base, settings=settings)
    model = study.model()
    asked = asked if isinstance(model, LanedModel) else "auto"
    model, kernel, *_, shortfall = placed(with_kernel(model, asked), jax.local_devices()[0])
    if shortfall:
        reporter.warn(f"{name}: {shortfall}")
    work, unit = work_per_generation(model)
    for batch in batches:
        if batch * model.footprint().working_bytes > local_capacity().memory:
            reporter.warn(f"{name} does not fit in memory at batch {batch}")
            continue
        chunk = Chunk.of(model, batch, study.generations)
        timing = time_chunk(chunk, _TRIAL_SECONDS, _REPEATS)
        yield Row(name, kernel, batch, unit, work / timing.generation, timing.starting, timing.compiling, timing.memory)
