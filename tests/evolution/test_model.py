"""The contract of `init` and `step`, over all three models."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import evojax_lab as lab
from tests.support import SMALL_BITS, SMALL_FORAGE, SMALL_TASK, compilations, keys

every_model = pytest.mark.parametrize(
    ("study", "rate"),
    [(SMALL_BITS, "mutation.rate"), (SMALL_FORAGE, "learner.rate"), (SMALL_TASK, "task.pace")],
    ids=["bits", "forage", "task"],
)


def assert_identical(actual, expected):
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), actual, expected)


@pytest.mark.lengthy
@every_model
def test_stacked_models_under_vmap_equal_each_alone(study, rate):
    models = [study.model({rate: value}) for value in (0.1, 0.5, 0.9)]
    stacked = jax.tree.map(lambda *floats: jnp.stack(floats), *models)
    together = jax.jit(jax.vmap(lambda model, key: model.step(key, model.init(key))))(stacked, keys(3))
    for index, (model, key) in enumerate(zip(models, keys(3), strict=True)):
        assert_identical(jax.tree.map(lambda rows, i=index: rows[i], together), model.step(key, model.init(key)))


@pytest.mark.lengthy
@every_model
def test_step_can_be_jitted_as_it_is(study, rate):
    model, key = study.model(), jax.random.key(1)
    state = model.init(key)
    after, metrics = jax.jit(model.step)(key, state)
    assert_identical((after, metrics), model.step(key, state))
    chex.assert_trees_all_equal_shapes_and_dtypes(after, state)
    assert (int(after.generation), set(metrics)) == (1, set(model.metrics))


@every_model
def test_a_new_seed_or_rate_does_not_recompile(study, rate):
    first, second = keys(2)
    model = study.model({rate: 0.25})
    model.step(first, model.init(first))
    with compilations() as seen:
        model = study.model({rate: 1})
        model.step(second, model.init(second))
    assert not seen


@pytest.mark.lengthy
@every_model
def test_a_hand_written_scan_reproduces_a_replicate(study, rate, request):
    model = study.model({rate: study.sweep[rate][1]})

    def step(state, generation):
        return model.step(lab.step_key(study.seed, 5, generation), state)

    _, metrics = jax.lax.scan(step, model.init(lab.init_key(study.seed, 5)), jnp.arange(study.generations))
    results = request.getfixturevalue(f"{study.model_kind}_results").isel({rate: 1, "replicate": 5})
    assert_identical(metrics, {name: results[name].values.astype(np.float32) for name in metrics})


@pytest.mark.lengthy
@every_model
def test_x64_mode_changes_nothing(study, rate):
    def one_generation():
        return study.model().step(lab.step_key(1, 2, 0), study.model().init(lab.init_key(1, 2)))

    expected = one_generation()
    with jax.enable_x64(True):
        assert_identical(one_generation(), expected)


@pytest.mark.lengthy
@pytest.mark.parametrize("study", [SMALL_BITS, SMALL_FORAGE, SMALL_TASK], ids=["bits", "forage", "task"])
@pytest.mark.parametrize("population", [2, 3, 7, 101])
def test_awkward_populations_work(study, population):
    model = study.model({"population": population})
    key = jax.random.key(0)
    state, metrics = model.step(key, model.init(key))
    assert len(state.genomes) == population
    assert np.isfinite([value for name, value in metrics.items() if name not in ("one_way", "left")]).all()
    assert metrics["fitness_best"] >= metrics["fitness_mean"] >= 0


@pytest.mark.parametrize(
    ("study", "no_variation"),
    [
        (SMALL_BITS, {"mutation.rate": 0, "crossover.rate": 0}),
        (SMALL_FORAGE, {"mutation.size": 0}),
        (SMALL_TASK, {"mutation.size": 0, "crossover.rate": 0}),
    ],
    ids=["bits", "forage", "task"],
)
def test_nothing_learned_reaches_a_child(study, no_variation):
    model, key = study.model(no_variation), jax.random.key(0)
    parents = model.init(key)
    children, _ = model.step(key, parents)
    assert set(map(tuple, children.genomes.tolist())) <= set(map(tuple, parents.genomes.tolist()))


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("study", "other_cell"),
    [
        (SMALL_BITS, {"learner.guesses": 0, "population": 2, "mutation.per": "locus"}),
        (SMALL_FORAGE, {"learner.task": "none", "network.hidden": 0, "population": 2, "world.tie": "first"}),
        (SMALL_TASK, {"task.pace": 0.1, "population": 2, "learner.lamarckian": True}),
    ],
    ids=["bits", "forage", "task"],
)
def test_replicates_are_paired_across_cells(study, other_cell):
    def environment(cell, replicate):
        return jax.tree.leaves(study.model(cell).init(lab.init_key(0, replicate)).environment)

    assert_identical(environment(other_cell, 1), environment({}, 1))
    assert not np.array_equal(environment({}, 2)[0], environment({}, 1)[0])


@pytest.mark.lengthy
@every_model
def test_everything_lowers_for_a_gpu_without_matrix_products_or_callbacks(study, rate, monkeypatch):
    model, key = study.model({"population": 9}, "portable"), jax.random.key(0)  # a size that no other test traces
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    text = jax.jit(model.step).trace(key, model.init(key)).lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.while" in text or study is SMALL_BITS
    assert not [word for word in ("dot_general", "callback", "f64", "xla_cpu") if word in text]
