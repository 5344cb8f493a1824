"""The ordinary `run` path beside each baseline, on one core; then on two. Needs Linux and a C compiler.

python -m benchmarks.throughput [--rounds 5] [--c-only]
"""

import argparse
import concurrent.futures
import functools
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

import evojax_lab as lab
from benchmarks.baselines import compiled
from benchmarks.racing import Contender, race
from benchmarks.workloads import metrics_of

ANIMATS = {"multi-layer": (7, False), "learning": (7, True), "perceptron": (0, False)}
MOVES, GUESSES = 100 * 5 * 20 * 50, (0, 10, 30)  # of a generation; the NK study's arms
CORES = sorted(os.sched_getaffinity(0))


def run_study(study: str, options: dict[str, Any]) -> None:
    lab.run(study, quiet=True, metrics=metrics_of(study), **options)


@functools.cache
def two_cores() -> concurrent.futures.Executor:
    """A process of its own, since XLA sizes its thread pool once, by the cores that it first sees."""
    spawn = multiprocessing.get_context("spawn")
    return concurrent.futures.ProcessPoolExecutor(1, spawn, os.sched_setaffinity, (0, CORES[:2]))


def ours(study: str, work: float, **options: Any) -> dict[str, Contender]:
    return {
        "evojax_lab": Contender(lambda: run_study(study, options), work),
        "evojax_lab, two cores": Contender(lambda: two_cores().submit(run_study, study, options).result(), work),
    }


def foraging(hidden: int, learns: bool, folder: Path, c_only: bool) -> dict[str, Contender]:
    settings = {"network.hidden": hidden, "learner.task": "predict" if learns else "none", "learner.forget": False}
    settings["world.tie"], program = (
        "greatest_angle",
        compiled.program("forage.c", folder, HIDDEN=hidden, LEARN=int(learns)),
    )
    contenders = ours("forage-learning", 16 * 70 * MOVES, settings=settings)
    contenders["forage.c"] = Contender(lambda: program(4, 70), 4 * 70 * MOVES)
    if not c_only:
        from benchmarks.baselines import forage_evosax, forage_plain

        contenders["plain JAX"] = Contender(forage_plain.prepare(hidden, learns, 4, 1), 4 * MOVES)
        contenders["evosax"] = Contender(forage_evosax.prepare(hidden, learns, 4), 4 * MOVES)
    return contenders


def nk_study(folder: Path, c_only: bool) -> dict[str, Contender]:
    def every_arm(runs: list[Callable[[], object]], replicate_generations: int) -> Contender:
        return Contender(lambda: [run() for run in runs], len(GUESSES) * 1000 * replicate_generations)

    program = compiled.program("nk.c", folder)
    contenders = ours(
        "nk-diversity", len(GUESSES) * 1000 * 60 * 400, settings={"mutation.per": "genome"}, replicates=60
    )
    contenders["nk.c"] = every_arm([lambda guesses=guesses: program(20, 400, guesses) for guesses in GUESSES], 20 * 400)
    if not c_only:
        from benchmarks.baselines import nk_deap, nk_plain

        contenders["plain JAX"] = every_arm([nk_plain.prepare(guesses, 20, 2) for guesses in GUESSES], 2 * 20)
        contenders["DEAP"] = every_arm([nk_deap.prepare(guesses, 10) for guesses in GUESSES], 10)
    return contenders


def show(title: str, contenders: dict[str, Contender], rounds: int) -> None:
    rates = race(contenders, rounds)
    print(f"\n{title:<34}{'million/s':>10}   one core of ours, over it")
    for name, rate in rates.items():
        print(f"  {name:<32}{rate / 1e6:>10.3g}   {rates['evojax_lab'] / rate:.2f}")
    print(f"  two cores over one: {rates['evojax_lab, two cores'] / rates['evojax_lab']:.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--c-only", action="store_true", help="leave out DEAP, evosax and plain JAX")
    options = parser.parse_args()
    os.environ["JAX_PLATFORMS"] = "cpu"
    jax.config.update("jax_platforms", "cpu")
    os.sched_setaffinity(0, CORES[:1])
    print(f"JAX {jax.__version__}, medians of {options.rounds} rounds, after compilation")
    with tempfile.TemporaryDirectory() as folder, two_cores():
        for name, animat in ANIMATS.items():
            show(f"{name}: moves", foraging(*animat, Path(folder), options.c_only), options.rounds)
        show("NK, three arms: agents", nk_study(Path(folder), options.c_only), options.rounds)


if __name__ == "__main__":
    main()
