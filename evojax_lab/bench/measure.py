"""Timing the compiled programs that a run itself would use."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax

from evojax_lab.bench.workloads import WORKLOADS, work_per_generation
from evojax_lab.errors import unknown
from evojax_lab.evolution.laned import LanedModel
from evojax_lab.evolution.placement import KERNEL, placed, with_kernel
from evojax_lab.progress import Reporter
from evojax_lab.settings.declarations import whole_number
from evojax_lab.study.files import load
from evojax_lab.sweep.chunks import Chunk
from evojax_lab.sweep.devices import local_capacity, origin
from evojax_lab.sweep.timing import time_chunk

_LARGEST_BATCH = 2**20
_CPU_BATCHES = (1, 4, 16)
_ACCELERATOR_BATCHES = (1, 32, 1024)
_TRIAL_SECONDS = 0.5
_REPEATS = 3


class Row(NamedTuple):
    """The timings of one workload at one batch size.

    Attributes:
        workload: Its name in `WORKLOADS`.
        kernel: The kernel that ran it.
        batch: The replicates that ran together.
        unit: What `per_second` counts, such as "moves".
        per_second: The throughput of the generation loop, with every default metric.
        start_seconds: The time to draw one replicate's landscape or worlds, and its genomes.
        compile_seconds: The time to compile.
        peak_bytes: The memory that the compiled loop holds on the device.
    """

    workload: str
    kernel: str
    batch: int
    unit: str
    per_second: float
    start_seconds: float
    compile_seconds: float
    peak_bytes: int


class Record(NamedTuple):
    """A whole benchmark.

    Attributes:
        facts: The device, the versions and the method, by name.
        rows: One for each workload and batch size that fitted in memory.
    """

    facts: dict[str, str]
    rows: list[Row]


def benchmark(
    names: Sequence[str] = (), batches: Sequence[int] = (), kernel: str = "auto", quiet: bool = False
) -> Record:
    """Time workloads on the first local device.

    Args:
        names: Which of `WORKLOADS` to time. By default, all.
        batches: The numbers of replicates to run together. By default, three that suit the device.
        kernel: The kernel to ask for, in the models that are a `LanedModel`.
        quiet: Whether to hide progress.
    """
    device = jax.local_devices()[0]
    is_cpu = device.platform == "cpu"
    kernel = KERNEL.check("kernel", kernel)
    for name in names:
        if name not in WORKLOADS:
            raise unknown("workload", str(name), WORKLOADS)
    batches = [whole_number("batches", size, 1, _LARGEST_BATCH, required=True) for size in batches]
    if not batches:
        batches = _CPU_BATCHES if is_cpu else _ACCELERATOR_BATCHES
    reporter = Reporter(quiet)
    rows: list[Row] = []
    with reporter.bar(len(names or WORKLOADS)) as bar:
        for name in names or WORKLOADS:
            rows += _measure(name, batches, kernel, reporter)
            bar.advance(1)
    method = f"one {'core' if is_cpu else 'GPU'}; medians of {_REPEATS} trials"
    return Record(origin(device) | {"method": method}, rows)


def _measure(name: str, batches: Sequence[int], asked: str, reporter: Reporter) -> Iterator[Row]:
    """Time one workload with the kernel `asked`, and yield a row for each batch size that fits in memory."""
    base, settings = WORKLOADS[name]
    study = load(base, settings=settings)
    model = study.model()
    asked = asked if isinstance(model, LanedModel) else "auto"
    model, kernel, *_, fallback_reason = placed(with_kernel(model, asked), jax.local_devices()[0])
    if fallback_reason:
        reporter.warn(f"{name}: {fallback_reason}")
    work, unit = work_per_generation(model)
    for batch in batches:
        if batch * model.footprint().working_bytes > local_capacity().memory:
            reporter.warn(f"{name} does not fit in memory at batch {batch}")
            continue
        chunk = Chunk.of(model, batch, study.generations)
        timing = time_chunk(chunk, _TRIAL_SECONDS, _REPEATS)
        yield Row(name, kernel, batch, unit, work / timing.generation, timing.starting, timing.compiling, timing.memory)
