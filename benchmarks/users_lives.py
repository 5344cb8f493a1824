"""Race users' lives against plain `jax.vmap`, through `lab.run` and through `evaluate`, on JAX's default device.

Each life is timed in a process of its own. On a CPU that process has one core, which needs Linux. The lives named for
gymnax need the `lives` extra, and are left out without it.

    python -m benchmarks.users_lives [--population 100] [WORD ...]
"""

import argparse
import concurrent.futures
import importlib.util
import math
import multiprocessing
import os
import shutil
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from benchmarks.lives import FITTED, UNSEEN
from benchmarks.racing import Contender, race

LIVES = FITTED | UNSEEN
_SECONDS_A_RUN, _SECONDS_OF_CALLS = 1.0, 0.05  # under `vmap`, in each round
_GENERATIONS = 100  # at most


class Result(NamedTuple):
    """How one life fared. Speeds are over plain `vmap`, and seconds include tracing and compiling."""

    form: str
    evaluate: float
    run: float
    first_evaluate: float
    first_evaluate_under_vmap: float
    first_run: float
    first_run_under_vmap: float

    @property
    def compiles_in_time(self) -> bool:
        """Whether each first call took at most twice as long as under `vmap`, plus a second."""
        pairs = (self.first_evaluate, self.first_evaluate_under_vmap), (self.first_run, self.first_run_under_vmap)
        return all(ours <= 2 * theirs + 1 for ours, theirs in pairs)


def timed(name: str, population: int, rounds: int, await_turn: Callable[[], None] = lambda: None) -> Result:
    """Time one life. `evaluate` races the user's own `jit(vmap(live))`, and `lab.run` races `kernel="vmap"`.

    `await_turn` is called once all is compiled, before the races.
    """
    import equinox as eqx
    import jax

    import evojax_lab as lab
    from evojax_lab.evolution.placement import placed

    study = lab.load("task", settings=LIVES[name] | {"population": population})
    model, key = study.model(), jax.random.key(0)
    state, task = jax.block_until_ready(model.init(key)), model.task.instance

    def live(key: jax.Array, genes: Any, environment: Any) -> Any:
        return task.live(key, eqx.combine(genes, model.genome_rest), environment)

    @jax.jit
    def plain(key: jax.Array, genomes: Any, environment: Any) -> Any:
        return jax.vmap(live, (0, 0, None))(jax.random.split(key, population), genomes, environment)

    calls = {
        "vmap": lambda: jax.block_until_ready(plain(key, state.genomes, state.environment)),
        "auto": lambda: jax.block_until_ready(model.evaluate(key, state.genomes, state.environment)),
    }
    first_calls = {way: _seconds(call) for way, call in calls.items()}
    generation = _seconds(calls["vmap"])
    generations = min(_GENERATIONS, math.ceil(_SECONDS_A_RUN / generation))
    sizes = {"generations": generations, "replicates": min(16, math.ceil(_SECONDS_A_RUN / (generations * generation)))}
    runs = {way: lambda way=way: lab.run(study, kernel=way, quiet=True, **sizes) for way in ("auto", "vmap")}
    first_runs = {way: _seconds(run) for way, run in runs.items()}  # ours first, so it pays for all that both need

    await_turn()
    repeats = math.ceil(_SECONDS_OF_CALLS / _seconds(calls["vmap"]))
    evaluated = race({way: Contender(_repeated(call, repeats), 1) for way, call in calls.items()}, 2 * rounds)
    ran = race({way: Contender(run, 1) for way, run in runs.items()}, rounds)
    return Result(
        placed(model, jax.local_devices()[0]).form,
        evaluated["auto"] / evaluated["vmap"],
        ran["auto"] / ran["vmap"],
        *(first[way] for first in (first_calls, first_runs) for way in ("auto", "vmap")),
    )


def results(names: Sequence[str], population: int, rounds: int) -> Iterator[tuple[str, Result]]:
    """Time the lives one after another, each in a fresh process."""
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context, take_one_core_of_a_cpu, max_tasks_per_child=1) as pool:
        for name in names:
            yield name, pool.submit(timed, name, population, rounds).result()


def available(words: Sequence[str] = ()) -> list[str]:
    """Return the names of the lives that can run here and that hold any of the words."""
    has_gymnax = all(map(importlib.util.find_spec, ("gymnax", "flax")))
    runnable = (name for name in LIVES if has_gymnax or "gymnax" not in name)
    return [name for name in runnable if not words or any(word in name for word in words)]


def summary(found: dict[str, Result]) -> dict[str, float]:
    """Return the geometric mean and the least of each speed."""
    speeds = {way: [getattr(result, way) for result in found.values()] for way in ("evaluate", "run")}
    return {"lives": len(found)} | {
        f"{way}, {name}": round(measure(values), 2)
        for way, values in speeds.items()
        for name, measure in (("geometric mean", statistics.geometric_mean), ("least", min))
    }


def take_one_core_of_a_cpu() -> None:
    if not shutil.which("nvidia-smi"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])


def _seconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def _repeated(call: Callable[[], object], times: int) -> Callable[[], None]:
    def calls() -> None:
        for _ in range(times):
            call()

    return calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", metavar="WORD", help="lives whose names hold any of these")
    parser.add_argument("--population", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    options, found = parser.parse_args(), {}
    print(f"{'':<36}{'form':<15}{'evaluate':>9}{'run':>6}   first evaluate, s   first run, s (ours, vmap)")
    for name, result in results(available(options.words), options.population, options.rounds):
        found[name] = result
        firsts = "{:11.1f} {:4.1f} {:12.1f} {:4.1f}".format(*result[3:])
        late = "" if result.compiles_in_time else "  slow to compile"
        print(f"{name:<36}{result.form:<15}{result.evaluate:9.2f}{result.run:6.2f}{firsts}{late}", flush=True)
    groups = {"all": LIVES, "fitted": FITTED, "unseen": UNSEEN}
    groups["fused"] = {name: result for name, result in found.items() if result.form == "threads"}
    for group, names in groups.items():
        if among := {name: result for name, result in found.items() if name in names}:
            print(f"{group}: {summary(among)}")


if __name__ == "__main__":
    main()
