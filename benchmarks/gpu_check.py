"""Check both kernels against the references on a card, benchmark them beside plain JAX, and write JSON.

It needs no network. `--rehearse` runs it small on a CPU, with the fused kernel interpreted.

    python -m benchmarks.gpu_check [--out runs/gpu-check.json] [--rehearse]
"""

import argparse
import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import evojax_lab as lab
from benchmarks.baselines import forage_plain, nk_plain
from benchmarks.racing import Contender, race
from evojax_lab.bench.workloads import WORKLOADS, work_per_generation
from evojax_lab.evolution import Model
from evojax_lab.forage import fused_check
from evojax_lab.sweep.chunks import Chunk, Segment, evolve
from evojax_lab.sweep.devices import origin
from evojax_lab.sweep.kernels import with_kernel
from evojax_lab.sweep.timing import time_chunk
from tests.reference import agreement, bits, forage

SECONDS = 400  # after which no further step begins
Outcome = dict[str, Any]  # with "passed" in it, if the step is a check


def model_of(workload: str, kernel: str = "portable", **settings: Any) -> Model:
    study, cell = WORKLOADS[workload]
    return with_kernel(lab.load(study).model(cell | settings), kernel)


def chunk_of(model: Model, replicates: int, generations: int) -> Chunk:
    return Chunk((Segment("", model, range(replicates), None),), 0, generations, replicates, SECONDS)


def nk_matches_brute_force() -> Outcome:
    landscape, strings = lab.bits.NK(n=10, k=4), bits.all_strings(10)
    table = landscape.init(jax.random.key(0))
    loci, contributions = np.asarray(table.loci), np.asarray(landscape.contributions(table))
    raw = np.array([bits.raw_fitness(string, loci, contributions) for string in strings])
    error = float(np.abs(np.asarray(landscape.fitness(table, strings)) - raw / raw.max()).max())
    return {"largest error": error, "passed": error < 1e-6}


def bits_match_the_cpu(workload: str) -> Outcome:
    chunk = chunk_of(model_of(workload), 2, 30)
    [card], [cpu] = evolve(chunk, jax.local_devices()[0]), evolve(chunk, jax.local_devices(backend="cpu")[0])
    close = all(np.allclose(card.metrics[name], cpu.metrics[name], 1e-6, 1e-6, equal_nan=True) for name in cpu.metrics)
    return {"metrics agree": close, "passed": close and np.array_equal(card.genomes, cpu.genomes)}


def lives_match_the_reference(workload: str, kernel: str) -> Outcome:
    model, key = model_of(workload, kernel, **{"world.count": 2, "life.count": 2}), jax.random.key(0)
    genomes, environment = 3 * model.network.draw_genomes(key, 256, model.learner.outputs), model.world.init(key)
    lives = jax.device_get(model.evaluate(key, genomes, environment))
    foods, starts, _ = jax.device_get(model.draw_lives(key, environment, len(genomes)))
    matches = 0
    for animat in np.argsort(-lives.fitness)[:50]:
        weights = jax.tree.map(np.float64, model.network.weights(genomes[animat], model.learner.outputs))
        lived = lives.eaten_by_life[animat].sum(), lives.lefts[animat], lives.rights[animat]
        matches += forage.lifetime(model, weights, foods, starts[:, animat]) == lived
    return {"of 50 lifetimes, the same as float64": matches, "passed": matches >= 48}


def is_repeatable(kernel: str, **settings: Any) -> Outcome:
    """Run after run, and whatever the batch."""
    model, device = model_of("learning", kernel, **settings), jax.local_devices()[0]
    [first], [again], [wider] = (evolve(chunk_of(model, size, 2), device) for size in (2, 2, 5))
    same = [
        np.array_equal(first.metrics["prediction_error"], other.metrics["prediction_error"][:2])
        for other in (again, wider)
    ]
    return {"run after run": same[0], "across batches": same[1], "passed": all(same)}


def agrees_with_c(replicates: int) -> Outcome:
    """Through `run`, on the kernel that it chooses."""
    cell = {"world.tie": "greatest_angle", "learner.rate": 0.6, "learner.forget": False}
    worst = float(agreement.scores("forage", cell, replicates, last_generation=10).z.abs().max())
    return {"largest z": worst, "passed": worst < agreement.LIMIT}


def speed(workload: str, kernels: list[str], batch: int, plain: Callable[[], Contender]) -> Outcome:
    work, unit = work_per_generation(model_of(workload))
    rates = {
        kernel: work / time_chunk(chunk_of(model_of(workload, kernel), batch, 64), 1, 3).generation
        for kernel in kernels
    }
    rates |= race({"plain JAX": plain()}, rounds=2)
    return {
        "batch": batch,
        f"{unit} per second": rates,
        "best over plain JAX": max(rates[k] for k in kernels) / rates["plain JAX"],
    }


def papers(**options: Any) -> Outcome:
    def run() -> object:
        return [
            lab.run(name, quiet=True, **options) for name in ("nk-diversity", "forage-learning", "forage-perceptron")
        ]

    return {"seconds after compilation": 1 / race({"": Contender(run, 1)}, rounds=1)[""]}


def steps(rehearse: bool) -> dict[str, Callable[[], Outcome]]:
    fused, batch = ("interpreted", 1) if rehearse else ("fused", 1024)
    both, timed = ["portable", fused], ["portable"] if rehearse else ["portable", fused]
    small = {"world.count": 1, "life.count": 2} if rehearse else {}
    moves = batch * 100 * 5000

    def foraging(workload: str, hidden: int, learns: bool) -> Callable[[], Outcome]:
        return lambda: speed(
            workload, timed, batch, lambda: Contender(forage_plain.prepare(hidden, learns, 1, batch), moves)
        )

    def quick_check() -> Outcome:
        fault = fused_check.fault(model_of("learning").lifetime, rehearse)
        return {"fault": fault, "passed": fault is None}

    return {
        "NK fitness": nk_matches_brute_force,
        **{f"{w} on the card and the CPU": lambda w=w: bits_match_the_cpu(w) for w in ("nk-10", "needle")},
        "the fused kernel's quick check": quick_check,
        **{
            f"{w} lives, {k}": lambda w=w, k=k: lives_match_the_reference(w, k)
            for w in ("multi-layer", "learning", "perceptron")
            for k in both
        },
        **{f"repeatable, {k}": lambda k=k: is_repeatable(k, **small) for k in both},
        "agreement with forage.c": lambda: agrees_with_c(8 if rehearse else 128),
        "speed, learning": foraging("learning", 7, True),
        "speed, NK": lambda: speed(
            "nk-30", ["portable"], batch, lambda: Contender(nk_plain.prepare(30, 10, batch), batch * 300_000)
        ),
        "speed, multi-layer": foraging("multi-layer", 7, False),
        "speed, perceptron": foraging("perceptron", 0, False),
        "the three paper studies": lambda: papers(**{"replicates": 1, "generations": 2} if rehearse else {}),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/gpu-check.json"))
    parser.add_argument("--rehearse", action="store_true")
    options, began = parser.parse_args(), time.monotonic()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if jax.default_backend() == "cpu" and not options.rehearse:
        sys.exit("JAX sees no GPU. Install the cuda extra, or pass --rehearse.")
    options.out.parent.mkdir(parents=True, exist_ok=True)
    outcomes: dict[str, Outcome] = {}
    for name, step in steps(options.rehearse).items():
        try:
            outcomes[name] = step() if time.monotonic() - began < SECONDS else {"skipped": "out of time"}
        except Exception:  # one failure must not hide the other steps' findings
            outcomes[name] = {"error": traceback.format_exc(), "passed": False}
        print(f"{time.monotonic() - began:4.0f} s  {name}: {outcomes[name]}", flush=True)
        record = origin(jax.local_devices()[0]) | {"rehearsal": options.rehearse, "steps": outcomes}
        options.out.write_text(json.dumps(record, indent=2, default=lambda value: value.item()) + "\n")
    sys.exit(not all(outcome.get("passed", "skipped" not in outcome) for outcome in outcomes.values()))


if __name__ == "__main__":
    main()
