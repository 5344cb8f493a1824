"""The timed steps of `gpu_check`.

Each step runs in a process of its own, and is given a function `await_turn`. It compiles what it needs, side by side
with the other steps, and then calls that. The call returns when the step has the whole machine to itself.
"""

import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import jax

import evojax_lab as lab
from benchmarks import users_lives
from benchmarks.baselines import compiled, forage_plain, nk_plain
from benchmarks.racing import Contender, race
from benchmarks.workloads import model_of
from evojax_lab.bench.workloads import work_per_generation
from evojax_lab.evolution import Model
from evojax_lab.lanes.threads import BLOCK
from evojax_lab.sweep.chunks import Chunk, compile_ahead
from evojax_lab.sweep.timing import time_chunk

Outcome: TypeAlias = dict[str, Any]
AwaitTurn: TypeAlias = Callable[[], None]
Step: TypeAlias = Callable[[AwaitTurn], Outcome]

_BLOCKS_EACH = 12  # for each multiprocessor: whole waves, whether 2, 3, 4 or 6 fit at once
_PAPERS_REPLICATES, _NK_REPLICATES = 16, 1024
_ANIMATS = {"learning": (7, 1), "multi-layer": (7, 0), "perceptron": (0, 0)}  # hidden units, and whether they learn
_LIVES = (
    *("controller 8", "controller 16", "controller 64", "few-shot 8", "few-shot 40", "hebbian 8", "q-learner 16"),
    *("grazer 8", "reader 64", "bandit", "cart-pole", "culture-games", "gymnax CartPole-v1 8"),
)


def prepared(model: Model, replicates: int, generations: int) -> Callable[[], Outcome]:
    """Compile the runner's programs. Returns a function that times them over whole runs, and takes medians of three."""
    chunk, device = Chunk.of(model, replicates, generations), jax.local_devices()[0]
    placed = chunk.on(device)
    for name in chunk.program_names:
        compile_ahead(chunk, device, name)

    def timed() -> Outcome:
        timing = time_chunk(chunk, seconds=5, repeats=3)
        work, unit = (model.population, "agents") if model.kind == "bits" else work_per_generation(model)
        return {
            "kernel": placed.kernel,
            "replicates": replicates,
            "unit": unit,
            "per second": work / timing.generation,
            "per second with the start": work / (timing.generation + timing.starting / generations),
            "seconds to start": replicates * timing.starting,
        } | ({"shortfall": placed.shortfall, "passed": False} if placed.shortfall else {})

    return timed


def alone(workload: str, replicates: int, generations: int, await_turn: AwaitTurn) -> Outcome:
    timed = prepared(model_of(workload), replicates, generations)
    await_turn()
    return timed()


def beside_cuda(workload: str, replicates: int, generations: int, await_turn: AwaitTurn) -> Outcome:
    """Race the hand-written program, which times itself in the same way, if there is a GPU and `nvcc` to build it."""
    if not shutil.which("nvcc") or jax.default_backend() == "cpu":
        return alone(workload, replicates, generations, await_turn) | {"CUDA": "not raced, for want of nvcc or a GPU"}
    model = model_of(workload)
    with tempfile.TemporaryDirectory() as folder:
        if workload in _ANIMATS:
            hidden, learns = _ANIMATS[workload]
            program, more = compiled.program("forage.cu", Path(folder), HIDDEN=hidden, LEARN=learns), ()
        else:
            program, more = compiled.program("nk.cu", Path(folder)), (model.learner.guesses,)
        timed = prepared(model, replicates, generations)
        await_turn()
        printed, ours = program(replicates, generations, *more), timed()
    with_start, *without = map(float, re.findall(r"([\d.e+]+) (?:moves/s|agents/s|without landscapes)", printed))
    ours |= {"CUDA, per second with the start": with_start}
    ours |= {"over CUDA, with the start": ours["per second with the start"] / with_start}
    return ours | ({"over CUDA, without landscapes": ours["per second"] / without[0]} if without else {})


def beside_plain_jax(workload: str, replicates: int, generations: int, await_turn: AwaitTurn) -> Outcome:
    model = model_of(workload)
    if workload in _ANIMATS:
        plain = Contender(forage_plain.prepare(7, True, 1, replicates), replicates * work_per_generation(model)[0])
    else:
        work = replicates * generations * model.population
        plain = Contender(nk_plain.prepare(model.learner.guesses, generations, replicates), work)
    plain.run()
    timed = prepared(model, replicates, generations)
    await_turn()
    ours, theirs = timed(), race({"": plain}, rounds=1)[""]
    return ours | {"plain JAX, per second": theirs, "over plain JAX": ours["per second"] / theirs}


def beside_vmap(name: str, population: int, await_turn: AwaitTurn) -> Outcome:
    """Race a user's life against `vmap`. `benchmarks.users_lives` has many more."""
    result = users_lives.timed(name, population, rounds=1, await_turn=await_turn)
    return {"form": result.form, "evaluate, over vmap": result.evaluate, "lab.run, over vmap": result.run}


def sweep(study: str, sizes: dict[str, int], await_turn: AwaitTurn) -> Outcome:
    """Time `lab.run` with a folder, once its programs are compiled."""

    def seconds() -> float:
        with tempfile.TemporaryDirectory() as folder:
            began = time.perf_counter()
            lab.run(study, out=folder, quiet=True, **sizes).close()
            return time.perf_counter() - began

    seconds()
    await_turn()
    return sizes | {"seconds": seconds()}


def reproduce(options: list[str], await_turn: AwaitTurn) -> Outcome:
    """Time the command twice in fresh folders: with empty caches, and then with what it has left in them."""
    await_turn()
    seconds = {}
    with tempfile.TemporaryDirectory() as home:
        environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
        for cache in ("cold", "cached"):
            command = [sys.executable, "-m", "evojax_lab", "reproduce", "--out", f"{home}/{cache}", *options]
            began = time.perf_counter()
            subprocess.run(command, env=environment | {"XDG_CACHE_HOME": home}, capture_output=True, check=True)
            seconds[f"seconds, {cache}"] = time.perf_counter() - began
    return seconds


def steps(rehearse: bool) -> dict[str, Step]:
    """Return the steps by name, with what matters most first. In a rehearsal they are tiny."""

    def step(function: Callable[..., Outcome], workload: str, replicates: int, generations: int) -> Step:
        return functools.partial(function, workload, *((1, 2) if rehearse else (replicates, generations)))

    def of_sweep(study: str, replicates: int) -> Step:
        sizes = {"replicates": 1, "generations": 2} if rehearse else {"replicates": replicates}
        return functools.partial(sweep, study, sizes)

    full = getattr(jax.local_devices()[0], "core_count", 132) * _BLOCKS_EACH * BLOCK // forage_plain.POPULATION
    lives = [name for name in _LIVES if name in users_lives.available()]
    return {
        "speed of the sweep nk-diversity": of_sweep("nk-diversity", 2048),
        "speed of the sweep forage-learning": of_sweep("forage-learning", 1024),
        **{f"speed of {name} beside CUDA": step(beside_cuda, name, full, 70) for name in _ANIMATS},
        **{f"speed of {name} beside CUDA": step(beside_cuda, name, _NK_REPLICATES, 400) for name in ("nk-30", "nk-0")},
        **{
            f"speed of {name} beside CUDA, the paper's size": step(beside_cuda, name, _PAPERS_REPLICATES, 70)
            for name in ("learning", "multi-layer")
        },
        "speed of a user's network": step(alone, "own-learning", full, 70),
        "speed of learning beside plain JAX": step(beside_plain_jax, "learning", full, 10),
        "speed of nk-30 beside plain JAX": step(beside_plain_jax, "nk-30", 256, 50),
        "speed of reproduce": functools.partial(reproduce, ["--replicates", "2"] if rehearse else []),
        **{
            f"speed of the life {name}": functools.partial(beside_vmap, name, 10 if rehearse else 4096)
            for name in lives
        },
    }
