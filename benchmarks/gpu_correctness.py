"""The checks of `gpu_check`. Each outcome says whether it "passed"."""

import functools
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any
from unittest import mock

import jax
import numpy as np

import evojax_lab as lab
from benchmarks.gpu_speed import Outcome
from benchmarks.workloads import model_of, study_of
from evojax_lab.evolution import Model
from evojax_lab.evolution.placement import with_kernel
from evojax_lab.lanes import Form, mapped, trial
from evojax_lab.numerics.division import ratio
from evojax_lab.store.pieces import Piece
from evojax_lab.sweep.chunks import Chunk, evolve
from tests.reference import agreement, bits, forage

_SHORT = {"world.count": 2, "life.count": 2}


def evolved(model: Model, replicates: int, generations: int, device: Any = None) -> Piece:
    chunk = Chunk.of(model, replicates, generations)
    return evolve(chunk, device or jax.local_devices()[0])[0]


def division_is_exact() -> Outcome:
    top, bottom = np.random.default_rng(0).integers(1, 2**24, (2, 10**6)).astype(np.float32)
    wrong = int((np.asarray(jax.jit(ratio)(top, bottom)) != top / bottom).sum())
    plain = float((np.asarray(jax.jit(jax.lax.div)(top, bottom)) != top / bottom).mean())
    return {"wrong of a million": wrong, "share that XLA's own gets wrong": plain, "passed": not wrong}


def nk_matches_brute_force() -> Outcome:
    landscape, strings = lab.bits.NK(n=10, k=4), bits.all_strings(10)
    table = landscape.init(jax.random.key(0))
    loci, contributions = np.asarray(table.loci), np.asarray(landscape.contributions(table))
    raw = np.array([bits.raw_fitness(string, loci, contributions) for string in strings])
    fitness = np.asarray(landscape.fitness(table, strings))
    error = float(np.abs(fitness - raw / raw.max()).max())
    return {"largest error": error, "passed": error < 1e-6 and fitness.max() == 1}


def bits_match_the_cpu(workload: str, **settings: Any) -> Outcome:
    model = model_of(workload, **settings)
    gpu, cpu = evolved(model, 10, 30), evolved(model, 10, 30, jax.local_devices(backend="cpu")[0])
    close = all(np.allclose(gpu.metrics[name], cpu.metrics[name], 1e-6, 1e-6, equal_nan=True) for name in cpu.metrics)
    is_same = close and np.array_equal(gpu.state["genomes"], cpu.state["genomes"])
    return {"kernel": gpu.origins[0]["kernel"], "metrics agree": close, "passed": is_same}


def passes_its_trial(workload: str, form: Form) -> Outcome:
    failure = trial.failure(model_of(workload).trial, jax.local_devices()[0], form)
    return {"failure": failure, "passed": failure is None}


def lives_match_the_reference(form: Form) -> Outcome:
    model, key = with_kernel(model_of("learning", **_SHORT), "auto", form), jax.random.key(0)
    genomes, environment = 3 * model.network.draw_genomes(key, 256, model.learner.outputs), model.world.init(key)
    lives = jax.device_get(model.evaluate(key, genomes, environment))
    foods, starts, _ = jax.device_get(model.draw_lives(key, environment, len(genomes)))
    matches = 0
    for animat in np.argsort(-lives.fitness)[:50]:
        weights = jax.tree.map(np.float64, model.network.weights(genomes[animat], model.learner.outputs))
        lived = lives.eaten_by_life[animat].sum(), lives.lefts[animat], lives.rights[animat]
        matches += forage.lifetime(model, weights, foods, starts[:, animat]) == lived
    return {"of 50 lifetimes, the same as float64": matches, "passed": matches >= 48}


def is_repeatable() -> Outcome:
    """Run after run, and whatever the batch."""
    first, *others = (evolved(model_of("learning"), size, 2).metrics["prediction_error"][:2] for size in (2, 2, 5))
    same = [np.array_equal(first, other) for other in others]
    return {"run after run": same[0], "across batches": same[1], "passed": all(same)}


def is_the_same_however_cut() -> Outcome:
    """Run a life that is not fused in fresh processes, each of which compiles it anew for another batch."""
    environment = {"JAX_ENABLE_COMPILATION_CACHE": "false", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    with (
        mock.patch.dict(os.environ, environment),
        ProcessPoolExecutor(4, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        first, *others = pool.map(_fitness_in_chunks_of, [None, None, 1, 3])
    same = [np.array_equal(first, other) for other in others]
    return {"process after process": same[0], "across batches": all(same[1:]), "passed": all(same)}


def _fitness_in_chunks_of(chunk: int | None) -> np.ndarray:
    study = study_of("median 48", **{"task.width": 24})
    return lab.run(study, replicates=8, generations=20, chunk=chunk, kernel="vmap", quiet=True).fitness_mean.values


def products_are_true_float32() -> Outcome:
    left, right = np.random.default_rng(0).random((2, 256, 256), np.float32)
    exact, errors = left.astype(np.float64) @ right, {}
    for form in ("float32 vmap", "arrays"):
        errors[form] = float(np.abs(jax.jit(mapped(lambda row: row @ right, form))(left) / exact - 1).max())
    return {"largest relative errors": errors, "passed": max(errors.values()) < 1e-5}


def a_callers_loop_is_a_run() -> Outcome:
    model = model_of("learning")

    def replicate(number: jax.Array) -> jax.Array:
        def step(state: Any, generation: jax.Array) -> Any:
            return model.step(lab.step_key(0, number, generation), state)

        return jax.lax.scan(step, model.init(lab.init_key(0, number)), np.arange(2))[1]["prediction_error"]

    program, run = jax.jit(jax.vmap(replicate)).lower(np.arange(2)), evolved(model, 2, 2)
    fused, same = (
        "mosaic_gpu" in program.as_text(),
        np.array_equal(program.compile()(np.arange(2)), run.metrics["prediction_error"]),
    )
    return {"fused": fused, "the same numbers": same, "passed": same and fused == (run.origins[0]["kernel"] == "fused")}


def agrees_with_c(replicates: int) -> Outcome:
    """Through `run`, on the kernel that it chooses."""
    cell = {"world.tie": "greatest_angle", "learner.rate": 0.6, "learner.forget": False}
    worst = float(agreement.scores("forage", cell, replicates, last_generation=10).z.abs().max())
    return {"largest z": worst, "passed": worst < agreement.LIMIT}


def steps(rehearse: bool) -> dict[str, Callable[[], Outcome]]:
    form: Form = "interpreted" if rehearse else "threads"
    return {
        "check of division": division_is_exact,
        "check of NK fitness": nk_matches_brute_force,
        "check of NK against the CPU": lambda: bits_match_the_cpu("nk-10", **{"selection.kind": "proportional"}),
        "check of NK's tables against the CPU": lambda: bits_match_the_cpu("nk-30", **{"landscape.k": 5}),
        "check of NK's widest k against the CPU": lambda: bits_match_the_cpu("nk-0", **{"landscape.k": 19}),
        "check of the needle against the CPU": lambda: bits_match_the_cpu("needle"),
        "check of fused lives": lambda: lives_match_the_reference(form),
        "check of portable lives": lambda: lives_match_the_reference("arrays"),
        "check of repeatability": is_repeatable,
        "check of a user's life across processes": is_the_same_however_cut,
        "check of true float32": products_are_true_float32,
        "check of a caller's loop": a_callers_loop_is_a_run,
        "check of XOR's kernel": functools.partial(passes_its_trial, "xor", form),
        "check of a table's kernel": functools.partial(passes_its_trial, "reader 64", form),
        "check of a chaotic kernel": functools.partial(passes_its_trial, "rmsprop", form),
        "check against forage.c": lambda: agrees_with_c(8 if rehearse else 128),
    }
