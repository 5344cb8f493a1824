"""Anything with `init` and `step`."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.store.folder import Folder
from evojax_lab.sweep import schedule
from evojax_lab.sweep.plan import Plan
from tests.own_models import Drift, Nested
from tests.support import SMALL_BITS, assert_same_results

NESTED = lab.load(Nested, sweep={"pull": [0.1, 0.9]}, replicates=3, generations=7)


@pytest.fixture(scope="module")
def unbroken():
    return lab.run(NESTED, quiet=True)


def test_drift_loses_heterozygosity_at_the_exact_rate():
    results = lab.run(Drift, sweep={"size": [10, 24]}, replicates=4000, generations=12, quiet=True)
    expected = 0.5 * (1 - 1 / results["size"]) ** results["generation"]
    error = results.heterozygosity.std("replicate") / np.sqrt(4000)
    assert (abs(results.heterozygosity.mean("replicate") - expected) <= 4 * error + 1e-6).all()
    assert error.max() < 0.004


def test_a_run_is_the_users_own_loop(unbroken):
    model, state = NESTED.model({"pull": 0.9}), Nested().init(lab.init_key(0, 2))
    assert isinstance(model, Nested)
    for generation in range(7):
        state, metrics = model.step(lab.step_key(0, 2, generation), state)
        recorded = unbroken.sel(pull=0.9, replicate=2, generation=generation)
        for name, value in metrics.items():
            np.testing.assert_allclose(recorded[name], value, rtol=1e-4)
    assert unbroken.place.dims == ("pull", "replicate", "generation", "place_0")


def test_a_nested_state_is_checkpointed_sharded_extended_and_read_without_its_code(unbroken, tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "CHECKPOINT_SECONDS", 0)
    lab.run(NESTED, generations=3, replicates=2, out=tmp_path, quiet=True)
    assert lab.run(NESTED, shard=(1, 2), out=tmp_path, quiet=True) is None
    assert_same_results(lab.run(NESTED, out=tmp_path, quiet=True), unbroken)
    state = lab.final_state(tmp_path, {"pull": 0.9}, 1)
    assert (set(state), state["steps"]) == ({"walkers.0.place", "walkers.0.key", "steps", "rough"}, 6)
    np.testing.assert_array_equal(state["walkers.0.place"], unbroken.place[1, 1, 5])
    assert "tests.own_models:Nested" in (tmp_path / "study.json").read_text()
    assert "place" in lab.report(tmp_path).path.read_text()
    with pytest.raises(lab.InputError, match="final_state gives those"):
        lab.final_population(tmp_path, {"pull": 0.9})


def test_a_model_is_taken_by_name_from_a_file_or_already_built(tmp_path):
    (tmp_path / "drift.toml").write_text('model = "tests.own_models:Drift"\nsize = 8\n')
    for source in (tmp_path / "drift.toml", Drift(size=8), lab.load("tests.own_models:Drift", settings={"size": 8})):
        assert lab.load(source).model().size == 8
    assert lab.load(Drift(size=8), sweep={"size": [3, 4]}).model({"size": 4}).size == 4
    built = SMALL_BITS.model()
    assert eqx.tree_equal(lab.load(built).model(), built)
    assert eqx.tree_equal(lab.load("Forage").model(), lab.forage.Forage())


def test_memory_is_found_and_too_much_is_refused(tmp_path):
    [small, large] = Plan(lab.load(Drift, sweep={"size": [100, 100_000]}), Folder(tmp_path)).groups
    assert (small.footprint.stored_bytes, large.footprint.stored_bytes) == (400, 400_000)
    with pytest.raises(lab.InputError, match="one replicate needs about"):
        lab.run(Faulty(lambda key, state: (state, {"sum": jnp.ones((10**6, 10**6)).cumsum(0).sum()})))


class Faulty:
    def __init__(self, step):
        self.step = step

    def init(self, key):
        return {"count": jnp.int32(0)}


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        (lambda key, state: (state, {"one": 1}), None),
        (lambda key, state: state, "must return the next state, and a dict of metrics"),
        (lambda key, state: ({"count": 0.5}, {"one": 1}), "turns count from int32[] into float32[]"),
        (lambda key, state: (state | {"more": 1}, {"one": 1}), "turns more from nothing"),
        (lambda key, state: (state, {"generation": 1}), "cannot be its name"),
        (lambda key, state: (state, {"one": "1"}), "must give a number or an array"),
        (lambda key, state: (state, {"one": np.random.default_rng().random()}), "differs from call to call"),
        (lambda key, state: (state, {"one": 1 if state["count"] else 2}), "test_own_models.py, line"),
        (lambda key, state: (state, {"one": jax.lax.log(-1.0)}), "one is nan"),
    ],
)
def test_check_model_says_what_is_wrong(step, problem):
    found = lab.check_model(Faulty(step))
    assert len(found) == bool(problem)
    assert not problem or problem in found[0], found


def test_accepted_code_with_a_new_metric_is_computed_again_and_with_another_state_refused(tmp_path):
    options = {"out": tmp_path, "replicates": 1, "accept_code": True, "quiet": True}
    lab.run(Faulty(lambda key, state: (state, {"one": 1})), generations=3, **options)
    edited = Faulty(lambda key, state: (state, {"one": 1, "two": 2}))
    assert (lab.run(edited, generations=3, **options).two == 2).all()
    edited.init = lambda key: {"total": jnp.int32(0)}
    with pytest.raises(lab.InputError, match=r"states of the form \{'count'.*now has \{'total'"):
        lab.run(edited, generations=5, **options)


class Holding:
    def __init__(self, init, step):
        self.init, self.step = init, step


class Stage(eqx.Module):
    count: jax.Array
    name: str = eqx.field(static=True)


@pytest.mark.parametrize(
    ("state", "path"),
    [
        (lambda name: {"inner": [name], "count": 0}, "inner.0"),
        (lambda name: {"stage": Stage(jnp.int32(0), name)}, "stage.name"),
    ],
)
def test_a_change_to_anything_but_arrays_is_refused_with_its_path(state, path):
    def changing_to(name):
        return lab.check_model(Holding(lambda key: state("first"), lambda key, _: (state(name), {"one": 1})))

    assert changing_to("first") == []
    assert f"changes {path} from 'first' to 'later'" in changing_to("later")[0]


@pytest.mark.parametrize("dtype", [None, "float8_e5m2"], ids=str)
def test_an_empty_or_exotic_state_extends(dtype, tmp_path):
    model = Holding(lambda key: dtype and jnp.ones(3, dtype), lambda key, state: (state, {"x": jax.random.normal(key)}))
    lab.run(model, generations=2, out=tmp_path, quiet=True)
    assert_same_results(*(lab.run(model, generations=3, out=out, quiet=True) for out in (tmp_path, None)))


class Closing(eqx.Module):
    """Its state holds a function that closes over a setting and a draw, as an optimiser closes over its rate."""

    rate: float = 1.0

    def init(self, key):
        stride = self.rate * jax.random.normal(key)
        return {"place": jnp.float32(0), "move": lambda place: place + stride}

    def step(self, key, state):
        return state | {"place": state["move"](state["place"])}, {"place": state["place"]}


def test_a_function_in_the_state_keeps_the_arrays_that_init_gave_it():
    results = lab.run(Closing, sweep={"rate": [1, 3]}, replicates=2, generations=3, quiet=True)
    strides = [jax.random.normal(lab.init_key(0, replicate)) for replicate in range(2)]
    np.testing.assert_allclose(results.place[..., 2], 2 * np.outer([1, 3], strides), rtol=1e-5)


def test_an_unknown_count_of_evaluations_spoils_only_its_own_record(tmp_path):
    def step(key, state):
        return {"count": state["count"] + 1}, {"evaluations": jnp.where(state["count"] == 1, jnp.nan, 0.5)}

    for generations in (3, 5, 8):
        thin = lab.run(Faulty(step), replicates=1, generations=generations, record_every=3, out=tmp_path, quiet=True)
    np.testing.assert_array_equal(thin.evaluations[0], [0.5, np.nan, 1.5, 0.5])
