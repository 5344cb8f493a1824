"""A dry run: what a study will take, with the time measured on a few of its generations."""

import math
import uuid
from pathlib import Path

import jax
import numpy as np

from evojax_lab.errors import InputError
from evojax_lab.evolution.placement import kernel_in_words
from evojax_lab.store.folder import Folder
from evojax_lab.store.pieces import DamagedPieceError
from evojax_lab.study.study import Study
from evojax_lab.sweep import host, sizing
from evojax_lab.sweep.devices import in_bytes, local_capacity
from evojax_lab.sweep.execution import Options, planned
from evojax_lab.sweep.folder_check import FolderCheck
from evojax_lab.sweep.schedule import Schedule
from evojax_lab.sweep.timing import time_chunk

_GROUPS_TIMED = 8


def estimate(study: Study, out: Path, options: Options) -> dict[str, str]:
    """Describe the work that the folder `out` still lacks, as text by label. Nothing is written.

    The first chunks of a few groups of cells are timed. Each other group takes the time of the one nearest in cost,
    scaled by its count of operations.
    """
    if options.overwrite:
        out = out / uuid.uuid4().hex  # a place on the same disk that holds nothing
    shard = options.shard
    plan = planned(study, Folder(out))
    capacity = sizing.fitted(local_capacity(), plan)
    folder_check = FolderCheck(plan, shard, options.kernel, options.accept_code)
    if folder_check.subset:
        return {"replicates to run": f"0, since this is a part of the larger study in {out}"}
    schedule = Schedule(plan, shard, capacity, options.chunk, folder_check)
    groups = sorted(schedule.sizes, key=lambda group: group.footprint.operations)
    spread = np.unique(np.linspace(0, len(groups) - 1, min(len(groups), _GROUPS_TIMED)).round()).astype(int)
    try:
        samples = {index: schedule.first_chunk(groups[index]) for index in spread}
    except DamagedPieceError as error:
        raise InputError(f"{error}; a real run will compute it again") from None
    timings = {index: time_chunk(chunk) for index, chunk in samples.items()}

    compiling = max((timing.compiling for timing in timings.values()), default=0) * len(schedule.compilations)
    computing = memory = replicates = 0.0
    for index, group in enumerate(groups):
        nearest = min(timings, key=lambda timed: abs(timed - index))
        timing = timings[nearest]
        scale = group.footprint.operations / groups[nearest].footprint.operations
        unfinished = sum(len(run.replicates) for run in plan.unfinished(group, shard))
        computing += unfinished * timing.starting + plan.generations_left(group, shard) * timing.generation * scale
        memory = max(memory, schedule.sizes[group].width * sizing.replicate_bytes(group, study.generations))
        replicates += unfinished
    on_device = (chunk.on(jax.local_devices()[0]) for chunk in samples.values())
    kernels = {kernel_in_words(each.facts) for each in on_device}
    workers = max(1, min(capacity.workers, replicates))
    seconds = compiling / max(1, min(host.cores(), len(schedule.compilations))) + computing / workers
    return {
        "cells": f"{math.prod(study.shape):,}, of which {len(plan.cells):,} distinct",
        "replicates to run": f"{replicates:,.0f}",
        "compilations": f"{len(schedule.compilations):,}",
        "device": "\n".join([capacity.name, *sorted(kernels)]),
        "memory": f"about {in_bytes(memory)} for each of {capacity.workers} chunks at a time, beside JAX's own",
        "disk": in_bytes(plan.disk_bytes()),
        "time": f"about {_in_words(seconds)}, from timing {len(timings)} of the cells",
    }


def _in_words(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.0f} seconds"
