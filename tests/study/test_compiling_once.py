"""A run traces the counts and switches that a caller's own `step` has compiled in, which is the reference here."""

import threading

import jax
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.sweep import chunks, pools, programs
from tests.support import SMALL_BITS, SMALL_FORAGE, assert_same_results, compilations, finish, python, slow_except

LARGE = {"landscape.n": 40, "landscape.normalise": False, "selection.kind": "tournament", "selection.elite": 1}
SWITCHED = {  # a study, its further settings, and two arms that share a compilation
    "bits": (
        SMALL_BITS,
        {},
        {"learner.guesses": 0, "landscape.k": 9, "mutation.per": "locus"},
        {"learner.guesses": 19, "landscape.k": 1, "landscape.wiring": "adjacent", "learner.lamarckian": True},
    ),
    "large": (
        SMALL_BITS,
        LARGE | {"learner.kind": "hill_climbing"},
        {"landscape.k": 5, "selection.size": 1, "selection.elite": 3, "change.every": 2},
        {"landscape.k": 8, "selection.size": 3, "change.every": 3},
    ),
    "bias": (SMALL_BITS, {"learner.kind": "bias", "learner.cost": 0.1}, {"learner.guesses": 0}, {"learner.guesses": 3}),
    "forage": (
        SMALL_FORAGE,
        {},
        {"world.tie": "smallest_angle", "learner.forget": True, "selection.keep": 2},
        {"learner.lamarckian": True, "selection.keep": 5},
    ),
}


def switched(base, settings, *arms):
    rates = {name: values[1] for name, values in base.sweep.items()}
    return lab.load(base, settings=rates | settings, arms=list(arms), replicates=2, generations=5)


def by_own_scan(study, arm, replicate):
    model = study.model({"arm": arm})

    def step(state, generation):
        return model.step(lab.step_key(study.seed, replicate, generation), state)

    return jax.lax.scan(step, model.init(lab.init_key(study.seed, replicate)), np.arange(study.generations))[1]


@pytest.mark.lengthy
@pytest.mark.parametrize("case", slow_except(SWITCHED, "bits"))
def test_traced_counts_and_switches_give_what_compiled_ones_do(case):
    study = switched(*case)
    with compilations() as seen:
        results = lab.run(study, quiet=True)
    assert len(seen) <= 2 or jax.default_backend() != "cpu"
    for arm in (0, 1):
        for name, values in by_own_scan(study, arm, 1).items():
            np.testing.assert_array_equal(results[name].isel(arm=arm, replicate=1), values, err_msg=name)


@pytest.mark.slow
def test_a_gpus_way_of_guessing_gives_the_same_results(monkeypatch):
    study = lab.load(SMALL_BITS, settings={"population": 23}, sweep={"learner.guesses": [0, 1, 17, 18, 40]})
    expected, batched = lab.run(study, quiet=True), programs.Programs("gpu", 32)
    monkeypatch.setattr(chunks, "programs_for", lambda *_: batched)
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *args, cpu, default: default(*args))
    jax.clear_caches()
    assert_same_results(lab.run(study, quiet=True), expected)
    monkeypatch.undo()
    jax.clear_caches()


def test_a_traced_count_is_in_its_own_field_so_that_a_python_branch_on_it_fails():
    model = SMALL_BITS.model({"mutation.rate": 0.5}).generic("cpu")
    assert (model.landscape.k, model.landscape.max_k, model.learner.guesses) == (3, 9, 4)
    assert model.settings() == SMALL_BITS.model({"mutation.rate": 0.5}).settings()
    flags = [lambda model: model.landscape.k, lambda model: model.learner.lamarckian]
    for flag in (*flags, lambda model: model.mutation.per == "locus"):
        with pytest.raises(jax.errors.TracerBoolConversionError):
            jax.eval_shape(lambda model, flag=flag: 1 if flag(model) else 0, model)


@pytest.mark.lengthy
def test_twenty_values_of_k_by_four_of_guesses_take_one_set_of_programs():
    sweep = {"landscape.k": range(20), "learner.guesses": [0, 1, 10, 30]}
    with compilations() as seen:
        results = lab.run("bits", settings={"population": 6}, sweep=sweep, replicates=1, generations=2, quiet=True)
    assert len(seen) == 3 or jax.default_backend() != "cpu"  # to draw landscapes, to draw genomes, and to advance
    assert len(np.unique(results.fitness_mean.sel({"learner.guesses": 10, "generation": 0}))) == 20


def test_a_later_program_is_compiled_while_earlier_work_runs(monkeypatch):
    study, ahead = lab.load(SMALL_BITS, sweep={"population": [21, 22, 23]}), threading.Event()

    def compile_ahead(chunk, device, name):
        if chunk.orders[0].model.population == 23:
            ahead.set()

    def evolve(chunk, *args):
        raise KeyError("it was begun" if ahead.wait(60) else "it was not begun")

    monkeypatch.setattr(pools, "compile_ahead", compile_ahead)
    monkeypatch.setattr(pools, "evolve", evolve)
    with pytest.raises(KeyError, match="it was begun"):
        lab.run(study, quiet=True)


@pytest.mark.slow
def test_a_second_process_finds_its_programs_in_the_users_cache(tmp_path):
    script = "import sys, evojax_lab as lab; lab.run('bits', settings={'population': 6, 'landscape.n': 8, "
    script += "'landscape.k': int(sys.argv[1]), 'learner.guesses': int(sys.argv[1])}, generations=2, replicates=1)"
    kept = []
    for count in (2, 5):
        finish(python("-c", script, count, env={"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}))
        kept.append({path.name for path in tmp_path.glob("jit__advance*")})
    assert kept[0] == kept[1] != set()
