"""`retest`: a run's agents in environments that evolution never saw."""

import collections
import functools
import json
import math
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from typing import NamedTuple

import jax
import numpy as np
import xarray as xr

from evojax_lab.evolution.caching import ByStructure
from evojax_lab.evolution.streams import SEED
from evojax_lab.progress import COMPILING, Reporter
from evojax_lab.retests.designs import TestedCell, tested_cells
from evojax_lab.retests.programs import HeldOutLives, LastGeneration, lives_in_company
from evojax_lab.retests.scores import FITNESS_IN_RUN, Scores, described
from evojax_lab.retests.stored_run import Populations, StoredRun
from evojax_lab.settings.declarations import one_of, whole_number
from evojax_lab.store.coordinates import coordinates, dimensions
from evojax_lab.study.files import Source
from evojax_lab.study.given import Named, flattened
from evojax_lab.sweep.pools import LocalPool
from evojax_lab.usercode.naming import name_of

_MOST_ENVIRONMENTS = 10**7
_BYTES_OF_A_JOB = 2**27
_MOST_REPLICATES_OF_A_JOB = 1024


class _Test(NamedTuple):
    """What is the same for all of a retest's cells.

    Attributes:
        environments: How many each replicate is tested in.
        of_champions: Whether only each replicate's champion is scored.
        seed: The seed of the held-out environments.
        run_seed, run_stage: Those of the run, under which its last generation is lived again.
    """

    environments: int
    of_champions: bool
    seed: int
    run_seed: int
    run_stage: int


class _Job(NamedTuple):
    """Some replicates of one cell, which one device tests.

    Attributes:
        cell: Their cell.
        replicates: Their numbers.
        populations: Their last populations, padded so that all of a cell's jobs share their compilations.
    """

    cell: TestedCell
    replicates: range
    populations: Populations


def retest(
    out: str | os.PathLike[str],
    *,
    environments: int = 100,
    agents: str = "champion",
    settings: Named = (),
    seed: int | None = None,
    study: Source | None = None,
    accept_code: bool = False,
    quiet: bool = False,
) -> xr.Dataset:
    """Let the agents that a run evolved live in fresh environments, and return their scores.

    Each replicate has environments of its own, which are the same in every cell. This imports the code that the run
    names, and writes nothing.

    Args:
        out: The folder of a finished run.
        environments: How many each replicate is tested in. An agent's score is its mean fitness over them.
        agents: "champion" for the fittest agent of each replicate's last generation, or "all" for that generation.
        settings: Values by dotted name, which replace the run's in every cell. The genome must keep its form.
        seed: Picks the environments. By default it is the run's. No seed gives one that a run has seen.
        study: A study that has the run's code, if that cannot be imported by its name.
        accept_code: Go on although your code has changed since the run.
        quiet: Show warnings only.

    Returns:
        A dataset with the run's dimensions and one generation, for `compare`, `summary` and `plot`. It has the mean,
        median and best of the agents' scores, a task's measures, and for champions their `fitness_in_run`.

    >>> retest("runs/first", environments=20).fitness_mean.dims  # doctest: +SKIP
    ('learner.guesses', 'replicate', 'generation')
    """
    environments = whole_number("environments", environments, 1, _MOST_ENVIRONMENTS, required=True)
    agents = one_of("agents", agents, ("champion", "all"))
    run = StoredRun(out, study, accept_code)
    given = flattened(settings)
    reporter = Reporter(quiet)
    seed = run.study.seed if seed is None else SEED.check("seed", seed)
    test = _Test(environments, agents == "champion", seed, run.study.seed, run.manifest.stage)
    run.check_finished()
    variables = _scores_of_cells(run, given, test, reporter)
    if diverged := int(np.count_nonzero(variables["diverged"])):
        reporter.warn(f"{diverged:,} replicates had lives with NaN or infinite fitness; see the metric diverged")
    if test.of_champions and (lost := int(np.isnan(variables[FITNESS_IN_RUN]).sum())):
        reporter.warn(
            f"{lost:,} replicates have no champion, since no agent had a finite fitness; their scores are NaN"
        )
    how = {"environments": environments, "agents": agents, "seed": seed, "settings": given}
    return _as_dataset(run, variables, json.dumps(how, default=_as_plain))


def _scores_of_cells(run: StoredRun, settings: Named, test: _Test, reporter: Reporter) -> dict[str, np.ndarray]:
    """Test every replicate on the local devices. Returns each metric as an array [*axes, replicate, ...]."""
    pool = LocalPool()
    cancelled = threading.Event()
    variables: dict[str, np.ndarray] = {}
    waiting = collections.deque[tuple[_Job, Future[dict[str, np.ndarray]]]]()

    def collect_oldest() -> None:
        job, future = waiting.popleft()
        _enter(variables, (*run.study.shape, run.study.replicates), job, future.result())

    try:
        capacity, replicates = pool.capacity(), run.study.replicates
        cells = tested_cells(run, settings, capacity.platform)
        sizes = f"{len(cells):,} cells x {replicates:,} replicates x {test.environments:,} environments"
        reporter.note(f"Retest of {run.study.name}: {sizes}, on {capacity.name}")
        with reporter.bar(len(cells) * replicates * test.environments) as bar:
            bar.wait(COMPILING)

            def carry_on(trials: int) -> bool:
                bar.advance(trials)
                return not cancelled.is_set()

            # Jobs wait with their populations in memory, so only a few are sent ahead.
            largest = max(_working_bytes(ByStructure(cell.evolved)) for cell in cells)
            most_sent = min(2 * capacity.workers, capacity.memory // (2 * max(largest, _BYTES_OF_A_JOB)))
            for job in _jobs(run, cells, capacity.workers):
                waiting.append((job, pool.start(functools.partial(_tested, job, test, carry_on))))
                if len(waiting) >= most_sent:
                    collect_oldest()
            while waiting:
                collect_oldest()
    finally:
        cancelled.set()
        pool.wind_down()
    return variables


def _jobs(run: StoredRun, cells: list[TestedCell], workers: int) -> Iterator[_Job]:
    """Cut the cells into jobs, and read the populations of each as it is needed."""
    total = run.study.replicates
    for cell in cells:
        fitting = _BYTES_OF_A_JOB // _working_bytes(ByStructure(cell.evolved))
        size = max(1, min(fitting, _MOST_REPLICATES_OF_A_JOB, math.ceil(total / math.ceil(workers / len(cells)))))
        for first in range(0, total, size):
            replicates = range(first, min(first + size, total))
            populations = run.populations(cell.positions[0], replicates)
            run.check_genomes_fit(cell.evolved, populations)
            yield _Job(cell, replicates, populations.padded(size))


@functools.lru_cache(256)
def _working_bytes(key: ByStructure) -> int:
    return key.model.footprint().working_bytes


def _tested(job: _Job, test: _Test, carry_on: Callable[[int], bool], device: jax.Device) -> dict[str, np.ndarray]:
    """Run a job on a device, and return its metrics with a row for each replicate.

    `carry_on` is told how many trials were just done, and returns whether anyone still waits for the result.
    """
    count = len(job.replicates)
    populations = job.cell.fitted(job.populations)
    champions = in_run = None
    if test.of_champions:
        last_generation = LastGeneration(job.cell.evolved, device)
        champions, in_run = last_generation.champions(job.populations, count, test.run_seed, test.run_stage)
    alone = champions is not None and not lives_in_company(job.cell.tested)
    if champions is not None and alone:
        populations = populations.only(np.resize(champions, len(populations.replicates)))
    held_out = HeldOutLives(job.cell.tested, device, alone)
    scores = Scores(count)
    populations = jax.device_put(populations, device)
    total = count * test.environments
    for first in range(0, total, held_out.trials_in_a_call):
        rows, numbers = np.divmod(np.arange(first, min(first + held_out.trials_in_a_call, total)), test.environments)
        lives = held_out.live(populations, test.seed, rows, numbers)
        scores.add(rows, lives if champions is None or alone else lives.of_agents(champions[rows]))
        if not carry_on(len(rows)):
            break
    if in_run is None:
        return scores.metrics()
    # Where no agent had a finite fitness there is no champion, and the agent that lived in its place does not count.
    found = scores.metrics() | {FITNESS_IN_RUN: in_run.astype(np.float64)}
    for name in found.keys() - {"diverged", "evaluations"}:
        found[name][~np.isfinite(in_run)] = np.nan
    return found


def _enter(
    variables: dict[str, np.ndarray], shape: tuple[int, ...], job: _Job, found: Mapping[str, np.ndarray]
) -> None:
    """Write a job's metrics into arrays for the whole retest. Where cells differ in a measure, the rest is NaN."""
    for name, values in found.items():
        if name not in variables:
            variables[name] = np.full((*shape, *values.shape[1:]), np.nan)
        own_shapes = zip(values.shape[1:], variables[name].shape[len(shape) :], strict=True)
        if any(lacking := [max(0, needed - present) for needed, present in own_shapes]):
            widths = [(0, 0)] * len(shape) + [(0, more) for more in lacking]
            variables[name] = np.pad(variables[name], widths, constant_values=np.nan)
        slab = slice(job.replicates.start, job.replicates.stop), *(slice(size) for size in values.shape[1:])
        for position in job.cell.positions:
            variables[name][position][slab] = values


def _as_dataset(run: StoredRun, variables: Mapping[str, np.ndarray], how: str) -> xr.Dataset:
    """Label the metrics as a run's are, with the run's last generation as the only one."""
    study = run.manifest.study
    arrays = {}
    labels: dict[str, range] = {}
    dims = dimensions(study)
    for name, values in variables.items():
        own_shape = values.shape[len(dims) - 1 :]
        metric = described(name, len(own_shape))
        labels |= {dim: range(size) for dim, size in zip(metric.dims, own_shape, strict=True)}
        with np.errstate(over="ignore"):  # as in a run, what float32 cannot hold is infinite
            values = np.expand_dims(values, len(dims) - 1).astype(np.float64 if name == "evaluations" else np.float32)
        arrays[name] = (*dims, *metric.dims), values, {"long_name": metric.meaning}
    coords = coordinates(study, labels) | {"generation": ("generation", np.array([study.generations - 1]))}
    attributes = {"study": study.model_dump_json(), "retest": how, "metric_dims": " ".join(labels)}
    return xr.Dataset(arrays, coords, attributes)


def _as_plain(value: object) -> object:
    """Describe for JSON a setting's value that is a NumPy number or a user's code."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray | jax.Array) else name_of(value)
