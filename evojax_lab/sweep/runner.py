"""`run`: from a study to its results, computing only what the folder lacks."""

import math
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, overload

import xarray as xr

from evojax_lab.errors import InputError
from evojax_lab.evolution.laned import KERNEL
from evojax_lab.parts.settings import Setting
from evojax_lab.store.folder import Folder
from evojax_lab.store.pieces import DamagedPieceError
from evojax_lab.store.results import open_results
from evojax_lab.study.files import Source, load
from evojax_lab.study.study import Named, Study
from evojax_lab.sweep import sizing
from evojax_lab.sweep.assembly import assemble
from evojax_lab.sweep.cluster import ClusterPool
from evojax_lab.sweep.devices import unused_card_warning
from evojax_lab.sweep.dispatch import Dispatcher
from evojax_lab.sweep.kernel_choice import check_on_own_device, kernel_asked
from evojax_lab.sweep.plan import Plan, Shard
from evojax_lab.sweep.pools import LocalPool, Pool
from evojax_lab.sweep.progress import Reporter
from evojax_lab.sweep.schedule import Schedule

_CHUNK = Setting(int, None, "assumed", "Replicates in a batch", 1, 2**20)
_MOST_REPAIRS = 3


class Options(NamedTuple):
    """How a study is run, as distinct from what it is."""

    shard: Shard
    chunk: int | None
    kernel: str

    @staticmethod
    def checked(shard: tuple[int, int] | None, chunk: int | None, kernel: str) -> "Options":
        return Options(Shard(*shard or ()).checked(), _CHUNK.check("chunk", chunk), KERNEL.check("kernel", kernel))


@overload
def run(study: Source, *, shard: tuple[int, int], **options: Any) -> xr.Dataset | None: ...
@overload
def run(study: Source, *, shard: None = None, **options: Any) -> xr.Dataset: ...
def run(  # type: ignore[misc]
    study: Source,
    *,
    settings: Named = (),
    sweep: Named = (),
    replicates: int | None = None,
    generations: int | None = None,
    seed: int | None = None,
    metrics: Sequence[Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    shard: tuple[int, int] | None = None,
    client: Any = None,
    chunk: int | None = None,
    kernel: str = "auto",
    quiet: bool = False,
) -> xr.Dataset | None:
    """Run a study, changed as `load` would change it, and return a variable for each metric.

    Args:
        out: The folder that keeps the work. Running again resumes or extends it, and the results are
            read lazily from its `results.nc`. Without one, they are in memory and nothing is kept.
        shard: `(I, N)` runs share I of N, from 0. It returns None while other shares are unfinished.
        client: A `distributed.Client` to run on. By default, all local GPUs or cores are used.
        chunk: Replicates in a batch. By default, what suits the device. It never changes a result.
        kernel: "portable" or "fused". By default, fused where the card and the settings allow it.
        quiet: Show warnings only.
    """
    study = load(
        study,
        settings=settings,
        sweep=sweep,
        replicates=replicates,
        generations=generations,
        seed=seed,
        metrics=metrics,
    )
    options = Options.checked(shard, chunk, kernel)
    if out is not None:
        folder = Folder.at(out)
        return open_results(folder.path) if _run(study, folder, options, client, Reporter(quiet)) else None
    if shard is not None:
        raise InputError("a shard needs out, the folder that all shards share")
    with tempfile.TemporaryDirectory() as temporary:
        _run(study, Folder(Path(temporary)), options, client, Reporter(quiet))
        with open_results(temporary) as results:
            return results.load()


def planned(study: Study, folder: Folder) -> Plan:
    """The study's plan, if the folder and its disk can take it. Nothing is written."""
    folder.check_accepts(study)
    # This bound needs no plan, and a plan of very many cells takes a while.
    sizing.check_disk(folder, 4 * len(study.metrics) * math.prod(study.shape) * study.replicates * study.generations)
    plan = Plan(study)
    sizing.check_disk(folder, plan.disk_bytes(folder))
    return plan


def _run(study: Study, folder: Folder, options: Options, client: Any, reporter: Reporter) -> bool:
    """Returns whether `results.nc` was written."""
    plan, shard = planned(study, folder), options.shard
    pool: Pool = LocalPool() if client is None else ClusterPool(client, study)
    try:
        capacity = sizing.fitted(pool.capacity(), plan)
        kernel = kernel_asked(options.kernel, folder.kernel())
        if kernel == "fused":
            schedule = Schedule(plan, folder, shard, capacity, options.chunk, kernel)
            for group in schedule.sizes:
                pool.call(check_on_own_device, schedule.model_of(group.cells[0]))
        with folder.lock(f"shard-{shard.number}-of-{shard.total}", wait=False) as scratch:
            folder.adopt(study, plan.grid, kernel)
            sizes = f"{len(plan.grid):,} cells x {study.replicates:,} replicates x {study.generations:,} generations"
            reporter.note(f"{study.name}: {sizes}, on {capacity.name}")
            if client is None and (warning := unused_card_warning(capacity)):
                reporter.warn(warning)
            for _ in range(_MOST_REPAIRS):
                try:
                    Dispatcher(
                        Schedule(plan, folder, shard, capacity, options.chunk, kernel), pool, scratch, reporter
                    ).run()
                    if not plan.is_finished(folder):
                        return False
                    shard = Shard()  # every other shard has ended, so any repair falls to this one
                    _publish(plan, folder, reporter)
                    return True
                except DamagedPieceError:
                    _discard_damage(folder, reporter)
            raise OSError(f"the pieces in {folder.path} are damaged again each time they are computed")
    finally:
        pool.wind_down()


def _publish(plan: Plan, folder: Folder, reporter: Reporter) -> None:
    with folder.lock("results") as scratch:
        if folder.manifest()["study"] != plan.study.resolved():
            raise InputError(f"another run has extended the study in {folder.path}; that run will write the results")
        diverged = assemble(plan, folder, scratch)
        folder.mark_finished(plan.study)
        for cell in plan.cells:
            folder.prune(cell, plan.study.generations)
        if diverged:
            reporter.warn(f"{diverged:,} replicates had agents with NaN or infinite fitness; see the metric diverged")


def _discard_damage(folder: Folder, reporter: Reporter) -> None:
    for file, error in folder.damaged():
        reporter.warn(f"{error}; it will be computed again")
        file.path.unlink(missing_ok=True)
