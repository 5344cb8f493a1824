"""`run`: from a study to its results, computing only what the folder lacks."""

import os
import tempfile
from typing import TYPE_CHECKING, Any, overload

import xarray as xr

from evojax_lab.errors import InputError
from evojax_lab.progress import Reporter
from evojax_lab.store.folder import Folder
from evojax_lab.store.results import open_results
from evojax_lab.store.subsets import read_subset
from evojax_lab.study.files import Source, load
from evojax_lab.sweep.execution import Options, execute

if TYPE_CHECKING:
    from distributed import Client


@overload
def run(study: Source, *, shard: tuple[int, int], **options: Any) -> xr.Dataset | None: ...
@overload
def run(study: Source, *, shard: None = None, **options: Any) -> xr.Dataset: ...
def run(
    study: Source,
    *,
    out: str | os.PathLike[str] | None = None,
    shard: tuple[int, int] | None = None,
    client: "Client | None" = None,
    chunk: int | None = None,
    kernel: str = "auto",
    accept_code: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    **changes: Any,
) -> xr.Dataset | None:
    """Run a study, and return a variable for each metric.

    Args:
        study: As `load` takes it.
        out: The folder that keeps the work. Running again resumes or extends it, and the results are
            read lazily from its `results.nc`. Without one, they are in memory and nothing is kept. A study that is
            a part of the folder's gives that part, in memory, and changes nothing.
        shard: `(I, N)` runs share I of N, from 0. It returns None while other shares are unfinished.
        client: A `distributed.Client` to run on. By default, all local GPUs or cores are used.
        chunk: Replicates in a batch. By default, what suits the device. It never changes a result.
        kernel: "portable", "fused", or "vmap" for plain `jax.vmap`. By default, fused where the GPU and the settings
            allow it, and otherwise portable.
        accept_code: Go on in `out` although your code has changed. The results record that.
        overwrite: Start `out` afresh. Only what the engine wrote there is deleted, and never under a live run.
        quiet: Show warnings only.
        changes: Those of `load`: `settings`, `sweep`, `arms`, `replicates`, `generations`, `seed`, `metrics`,
            `record_every`, `start_from` and `stop`.

    >>> small = {"population": 10, "landscape.n": 8, "landscape.k": 2}
    >>> run("bits", settings=small, sweep={"mutation.rate": [0.01, 0.1]}, generations=5, quiet=True).fitness_mean.shape
    (2, 20, 5)
    """
    study = load(study, **changes)
    options = Options.checked(shard, chunk, study.chosen_kernel(kernel), accept_code, overwrite)
    reporter = Reporter(quiet)
    if out is not None:
        is_finished, subset = execute(study, Folder(out), options, client, reporter)
        if subset:
            return read_subset(subset)
        return open_results(out) if is_finished else None
    if shard is not None:
        raise InputError("a shard needs out, the folder that all shards share")
    with tempfile.TemporaryDirectory() as temporary:
        execute(study, Folder(temporary), options, client, reporter, keeps=False)
        with open_results(temporary) as results:
            return results.load()
