"""The timed steps of `gpu_check`. Cold times include tracing, the kernel's trial and compilation."""

import functools
import time
from collections.abc import Callable
from typing import Any

import jax

import evojax_lab as lab
from benchmarks import users_lives
from benchmarks.baselines import forage_plain, nk_plain
from benchmarks.racing import Contender, race
from benchmarks.workloads import model_of
from evojax_lab.bench.workloads import work_per_generation
from evojax_lab.evolution.laned import placed, with_kernel
from evojax_lab.kernels.lanes.threads import BLOCK
from evojax_lab.sweep.chunks import Chunk
from evojax_lab.sweep.timing import time_chunk

Outcome = dict[str, Any]
_BLOCKS_EACH = 12  # for each multiprocessor: whole waves, whether 2, 3, 4 or 6 fit at once
_PAPERS_REPLICATES = 16
_NK_REPLICATES = 256


@functools.cache
def speed(workload: str, batch: int, kernel: str = "auto") -> Outcome:
    began, model = time.perf_counter(), with_kernel(model_of(workload), kernel)
    chosen = placed(model, jax.local_devices()[0])
    choosing = time.perf_counter() - began
    timing = time_chunk(Chunk.of(model, batch, 70), seconds=0.5, repeats=3)
    work, unit = work_per_generation(model)
    cold = choosing + timing.compiling + batch * (timing.starting + 70 * timing.generation)
    return {
        "kernel": chosen.kernel,
        "batch": batch,
        "unit": unit,
        "per second, warm": work / timing.generation,
        "per second, over 70 generations from cold": 70 * batch * work / cold,
        "seconds to choose the kernel": choosing,
        "seconds to compile": timing.compiling,
    } | ({"shortfall": chosen.shortfall, "passed": False} if chosen.shortfall else {})


def beside(ours: Outcome, name: str, theirs: float) -> Outcome:
    return ours | {f"{name}, per second": theirs, f"over {name}": ours["per second, warm"] / theirs}


def papers(**options: Any) -> Outcome:
    def seconds() -> float:
        began = time.perf_counter()
        for name in ("nk-diversity", "forage-learning", "forage-perceptron"):
            lab.run(name, quiet=True, **options)
        return time.perf_counter() - began

    return {"seconds, cold": seconds(), "seconds, warm": seconds()}


def beside_vmap(names: list[str], population: int) -> Outcome:
    """Race some users' lives against `vmap`. `benchmarks.users_lives` has many more, which take longer."""
    found = {name: users_lives.timed(name, population, rounds=1) for name in names}
    summary = users_lives.summary(found)
    is_level = min(summary["evaluate, least"], summary["run, least"]) >= 0.95 or jax.default_backend() == "cpu"
    return {name: result._asdict() for name, result in found.items()} | summary | {"passed": is_level}


def steps(rehearse: bool) -> dict[str, Callable[[], Outcome]]:
    """What matters most comes first."""
    cores = getattr(jax.local_devices()[0], "core_count", 132)
    full, strings = (1, 1) if rehearse else (cores * _BLOCKS_EACH * BLOCK // forage_plain.POPULATION, _NK_REPLICATES)

    def beside_plain(ours: Outcome, run: Callable[[], object], work: int) -> Outcome:
        return beside(ours, "plain JAX", race({"": Contender(run, work)}, rounds=1)[""])

    def beside_built_in(workload: str) -> Outcome:
        return beside(speed(workload, full), "the built-in learner", speed("learning", full)["per second, warm"])

    moves = work_per_generation(model_of("learning"))[0]
    return {
        "speed of learning, full card": lambda: speed("learning", full),
        "speed of a user's network": lambda: beside_built_in("own-learning"),
        "speed beside plain JAX": lambda: beside_plain(
            speed("learning", full), forage_plain.prepare(7, True, 1, full), full * moves
        ),
        "speed of learning, the paper's size": lambda: speed("learning", 2 if rehearse else _PAPERS_REPLICATES),
        "speed of the papers' studies": lambda: papers(**{"replicates": 1, "generations": 2} if rehearse else {}),
        "speed of NK": lambda: beside_plain(
            speed("nk-30", strings), nk_plain.prepare(30, 10, strings), strings * 300_000
        ),
        "speed without learning": lambda: speed("multi-layer", full),
        "speed of users' lives": lambda: beside_vmap(["reader 64", "controller 64"], 10 if rehearse else 4096),
    }
