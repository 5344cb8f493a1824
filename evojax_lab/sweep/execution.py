"""Filling a folder with what it lacks of a study, and writing its results."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from evojax_lab.errors import InputError
from evojax_lab.evolution.placement import KERNEL, placed
from evojax_lab.evolution.runnable import Runnable
from evojax_lab.progress import Reporter
from evojax_lab.settings.declarations import spell, whole_number
from evojax_lab.store.assembly import ResultsWriter
from evojax_lab.store.atomic import replacing
from evojax_lab.store.extension import Subset
from evojax_lab.store.folder import RESULTS_FILE, Folder
from evojax_lab.store.pieces import DamagedPieceError
from evojax_lab.study.study import Study
from evojax_lab.sweep import sizing
from evojax_lab.sweep.cluster import ClusterPool
from evojax_lab.sweep.devices import unused_gpu_warning
from evojax_lab.sweep.dispatch import Dispatcher
from evojax_lab.sweep.folder_check import FolderCheck
from evojax_lab.sweep.plan import METRIC_BYTES, Plan, Shard
from evojax_lab.sweep.pools import LocalPool, Pool
from evojax_lab.sweep.programs import PROGRAMS_KEPT
from evojax_lab.sweep.schedule import Schedule

if TYPE_CHECKING:
    from distributed import Client

_MOST_REPAIRS = 3  # attempts at a run that meets damaged pieces
_LARGEST_CHUNK = 2**20


class Options(NamedTuple):
    """How a study is run, as distinct from what it is. The fields are the arguments of `run` that have these names."""

    shard: Shard
    chunk: int | None
    kernel: str
    accept_code: bool
    overwrite: bool = False

    @staticmethod
    def checked(
        shard: tuple[int, int] | None, chunk: int | None, kernel: str, accept_code: bool, overwrite: bool = False
    ) -> "Options":
        """Make options from what a user gave. Raises `InputError` for a bad value, or for two that conflict."""
        chunk = whole_number("chunk", chunk, 1, _LARGEST_CHUNK)
        share = Shard(*shard or ()).checked()
        if not isinstance(overwrite, bool | np.bool_):
            raise InputError(f"overwrite = {spell(overwrite)}: must be true or false")
        if overwrite and share.total > 1:
            raise InputError(
                "a shard cannot run with overwrite=True, since it would delete the work of the others; "
                "give the shards an empty folder"
            )
        return Options(share, chunk, KERNEL.check("kernel", kernel), accept_code, overwrite)


class Executed(NamedTuple):
    """How a run ended.

    Attributes:
        is_finished: Whether `results.nc` holds the study. It does not while other shards are unfinished.
        subset: Set if the folder already held a larger study, of which this one is a part. Nothing was then written.
    """

    is_finished: bool
    subset: Subset | None = None


def planned(study: Study, folder: Folder) -> Plan:
    """Plan a study in a folder, without writing. Raises `InputError` if the folder or its disk cannot take it."""
    folder.begun()  # which refuses a folder that holds results but no manifest
    # This bound needs no plan, and a plan of very many cells takes a while.
    records = math.prod(study.shape) * study.replicates * (study.generations // study.record_every)
    sizing.check_disk(folder, METRIC_BYTES * len(study.metrics) * records)
    plan = Plan(study, folder)
    sizing.check_disk(folder, plan.disk_bytes())
    return plan


def execute(
    study: Study, folder: Folder, options: Options, client: "Client | None", reporter: Reporter, keeps: bool = True
) -> Executed:
    """Compute what the folder lacks of one shard of the study, and write `results.nc` if nothing is then missing.

    Damaged pieces that turn up are deleted and computed again.

    Args:
        study: What to run.
        folder: Where its pieces and results go.
        options: How to run it.
        client: A Dask client to run on, or None for this machine's devices.
        reporter: It gets the progress and the warnings.
        keeps: Whether the folder outlasts the run. If not, a user's code need not be identified for later runs.
    """
    plan = planned(study, folder)
    shard = options.shard
    identify_code = keeps or client is not None
    folder_check = FolderCheck(plan, shard, options.kernel, options.accept_code, identify_code, options.overwrite)
    if folder_check.subset:
        reporter.note(f"{study.name}: this is a part of the larger study in {folder.path}, which stays as it is")
        return Executed(True, folder_check.subset)
    pool: Pool = LocalPool() if client is None else ClusterPool(client, study, reporter)
    try:
        capacity = sizing.fitted(pool.capacity(), plan)
        if options.kernel == "fused":
            schedule = Schedule(plan, shard, capacity, options.chunk, folder_check)
            for group in plan.groups if options.overwrite else schedule.sizes:
                pool.call(_check_kernel, schedule.model_of(group, group.cells[0]))
        with folder_check.at_work() as scratch:
            cells = len(plan.contents.cells)
            sizes = f"{cells:,} cells x {study.replicates:,} replicates x {study.generations:,} generations"
            reporter.note(f"{study.name}: {sizes}, on {capacity.name}")
            if client is None and (warning := unused_gpu_warning(capacity)):
                reporter.warn(warning)
            for _ in range(_MOST_REPAIRS):
                try:
                    with ResultsWriter(folder_check.manifest, scratch / RESULTS_FILE) as results:
                        schedule = Schedule(plan, shard, capacity, options.chunk, folder_check)
                        # Of several shards only the last writes the results, and none knows that it will be that.
                        Dispatcher(schedule, pool, scratch, reporter, results if shard.total == 1 else None).run()
                        if not plan.is_finished():
                            return Executed(False)
                        shard = Shard()  # every other shard has ended, so any repair falls to this one
                        _publish(plan, results, reporter)
                        return Executed(True)
                except DamagedPieceError:
                    for file, error in plan.piece_store.damaged():
                        reporter.warn(f"{error}; it will be computed again")
                        file.path.unlink(missing_ok=True)
            raise OSError(f"the pieces in {folder.path} are damaged again each time they are computed")
    finally:
        pool.wind_down()


@contextlib.contextmanager
def compiling_ahead(runs: Iterable[tuple[Study, Folder]]) -> Iterator[None]:
    """Check that each study may run in its folder, and compile for all of them side by side while the block runs.

    Nothing is written. A refusal thus comes at once, and not after minutes of the other studies' work.
    """
    pool = LocalPool()
    try:
        schedules = []
        for study, folder in runs:
            plan = planned(study, folder)
            folder_check = FolderCheck(plan, Shard(), "auto", accept_code=False)
            if not folder_check.subset:
                schedules.append(Schedule(plan, Shard(), sizing.fitted(pool.capacity(), plan), None, folder_check))
        coming = (chunk for schedule in schedules for chunk in schedule.coming())
        for chunk in itertools.islice(coming, PROGRAMS_KEPT):
            pool.expect(chunk)
        yield
    finally:
        pool.wind_down()


def _check_kernel(model: Runnable, device: jax.Device) -> None:
    """Raise `InputError` if the model cannot have the kernel that was forced on this device."""
    placed(model, device)


def _publish(plan: Plan, results: ResultsWriter, reporter: Reporter) -> None:
    """Complete the results, move them into the folder, and mark its study as finished."""
    folder = plan.folder
    with folder.lock("results") as scratch:
        if (stored := folder.manifest()).contents != plan.contents:
            raise InputError(f"another run has extended the study in {folder.path}; that run will write the results")
        diverged = results.finish(stored, plan.piece_store)
        with replacing(folder.path / RESULTS_FILE, scratch) as temporary:
            results.path.replace(temporary)
        folder.mark_finished(plan.contents)
    if diverged:
        reporter.warn(f"{diverged:,} replicates had agents with NaN or infinite fitness; see the metric diverged")
