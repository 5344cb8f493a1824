"""`run`: from a study to its results, computing only what the folder lacks."""

import math
import os
import tempfile
from typing import Any, NamedTuple, overload

import jax
import xarray as xr

from evojax_lab.errors import InputError
from evojax_lab.evolution.laned import KERNEL, placed
from evojax_lab.evolution.runnable import Runnable
from evojax_lab.parts.settings import whole_number
from evojax_lab.store.assembly import assemble
from evojax_lab.store.atomic import replacing
from evojax_lab.store.folder import RESULTS_FILE, Folder
from evojax_lab.store.pieces import DamagedPieceError
from evojax_lab.store.results import open_results
from evojax_lab.study.files import Source, load
from evojax_lab.study.study import Study
from evojax_lab.sweep import sizing
from evojax_lab.sweep.adoption import Adoption
from evojax_lab.sweep.cluster import ClusterPool
from evojax_lab.sweep.devices import unused_card_warning
from evojax_lab.sweep.dispatch import Dispatcher
from evojax_lab.sweep.plan import Plan, Shard
from evojax_lab.sweep.pools import LocalPool, Pool
from evojax_lab.sweep.progress import Reporter
from evojax_lab.sweep.schedule import Schedule

_MOST_REPAIRS = 3


class Options(NamedTuple):
    """How a study is run, as distinct from what it is."""

    shard: Shard
    chunk: int | None
    kernel: str
    accept_code: bool

    @staticmethod
    def checked(shard: tuple[int, int] | None, chunk: int | None, kernel: str, accept_code: bool) -> "Options":
        chunk = whole_number("chunk", chunk, 1, 2**20)
        return Options(Shard(*shard or ()).checked(), chunk, KERNEL.check("kernel", kernel), accept_code)


@overload
def run(study: Source, *, shard: tuple[int, int], **options: Any) -> xr.Dataset | None: ...
@overload
def run(study: Source, *, shard: None = None, **options: Any) -> xr.Dataset: ...
def run(
    study: Source,
    *,
    out: str | os.PathLike[str] | None = None,
    shard: tuple[int, int] | None = None,
    client: Any = None,
    chunk: int | None = None,
    kernel: str = "auto",
    accept_code: bool = False,
    quiet: bool = False,
    **changes: Any,
) -> xr.Dataset | None:
    """Run a study, and return a variable for each metric.

    Args:
        study: As `load` takes it.
        out: The folder that keeps the work. Running again resumes or extends it, and the results are
            read lazily from its `results.nc`. Without one, they are in memory and nothing is kept.
        shard: `(I, N)` runs share I of N, from 0. It returns None while other shares are unfinished.
        client: A `distributed.Client` to run on. By default, all local GPUs or cores are used.
        chunk: Replicates in a batch. By default, what suits the device. It never changes a result.
        kernel: "portable" or "fused". By default, fused where the card and the settings allow it.
        accept_code: Go on in `out` although your code has changed. The results record that.
        quiet: Show warnings only.
        changes: Those of `load`: `settings`, `sweep`, `arms`, `replicates`, `generations`, `seed`, `metrics`,
            `record_every` and `start_from`.

    >>> small = {"population": 10, "landscape.n": 8, "landscape.k": 2}
    >>> run("bits", settings=small, sweep={"mutation.rate": [0.01, 0.1]}, generations=5, quiet=True).fitness_mean.shape
    (2, 20, 5)
    """
    study = load(study, **changes)
    options, reporter = Options.checked(shard, chunk, kernel, accept_code), Reporter(quiet)
    if out is not None:
        return open_results(out) if _run(study, Folder(out), options, client, reporter, keeps=True) else None
    if shard is not None:
        raise InputError("a shard needs out, the folder that all shards share")
    with tempfile.TemporaryDirectory() as temporary:
        _run(study, Folder(temporary), options, client, reporter, keeps=False)
        with open_results(temporary) as results:
            return results.load()


def planned(study: Study, folder: Folder) -> Plan:
    """The study's plan, if the folder's disk can take it. Nothing is written."""
    folder.begun()
    # This bound needs no plan, and a plan of very many cells takes a while.
    records = math.prod(study.shape) * study.replicates * (study.generations // study.record_every)
    sizing.check_disk(folder, 4 * len(study.metrics) * records)
    plan = Plan(study, folder)
    sizing.check_disk(folder, plan.disk_bytes())
    return plan


def _run(study: Study, folder: Folder, options: Options, client: Any, reporter: Reporter, keeps: bool) -> bool:
    """Returns whether `results.nc` was written."""
    plan, shard = planned(study, folder), options.shard
    adoption = Adoption(plan, shard, options.kernel, options.accept_code, identify_code=keeps or client is not None)
    pool: Pool = LocalPool() if client is None else ClusterPool(client, study, reporter)
    try:
        capacity = sizing.fitted(pool.capacity(), plan)
        if options.kernel == "fused":
            schedule = Schedule(plan, shard, capacity, options.chunk, adoption)
            for group in schedule.sizes:
                pool.call(_check_on_own_device, schedule.model_of(group.cells[0]))
        with adoption.at_work() as scratch:
            cells = len(plan.contents.cells)
            sizes = f"{cells:,} cells x {study.replicates:,} replicates x {study.generations:,} generations"
            reporter.note(f"{study.name}: {sizes}, on {capacity.name}")
            if client is None and (warning := unused_card_warning(capacity)):
                reporter.warn(warning)
            for _ in range(_MOST_REPAIRS):
                try:
                    Dispatcher(Schedule(plan, shard, capacity, options.chunk, adoption), pool, scratch, reporter).run()
                    if not plan.is_finished():
                        return False
                    shard = Shard()  # every other shard has ended, so any repair falls to this one
                    _publish(plan, reporter)
                    return True
                except DamagedPieceError:
                    for file, error in plan.shelf.damaged():
                        reporter.warn(f"{error}; it will be computed again")
                        file.path.unlink(missing_ok=True)
            raise OSError(f"the pieces in {folder.path} are damaged again each time they are computed")
    finally:
        pool.wind_down()


def _check_on_own_device(model: Runnable) -> None:
    placed(model, jax.local_devices()[0])


def _publish(plan: Plan, reporter: Reporter) -> None:
    folder = plan.folder
    with folder.lock("results") as scratch:
        if (stored := folder.manifest()).contents != plan.contents:
            raise InputError(f"another run has extended the study in {folder.path}; that run will write the results")
        with replacing(folder.path / RESULTS_FILE, scratch) as temporary:
            diverged = assemble(stored, plan.shelf, temporary)
        folder.mark_finished(plan.contents)
    if diverged:
        reporter.warn(f"{diverged:,} replicates had agents with NaN or infinite fitness; see the metric diverged")
