import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.sweep import schedule
from tests import own_models
from tests.support import assert_same_results, keys

pytestmark = pytest.mark.usefixtures("lenient")
SPHERE = lab.load("task", settings={"task.kind": own_models.Sphere, "population": 21}, replicates=3, generations=6)
UNVARIED = {"mutation.size": 0, "crossover.rate": 0}
FIRST, SECOND = keys(2)


def rows(genomes):
    return set(map(tuple, np.column_stack(jax.tree.leaves(genomes)).round(5).tolist()))


@pytest.mark.lengthy
def test_metrics_are_those_of_the_users_own_lives():
    model = SPHERE.model()
    state = model.init(FIRST)
    metrics, genomes = model.step(SECOND, state)[1], state.genomes
    fitness = -0.25 * ((genomes["x"] - state.environment) ** 2).sum(axis=1)
    expected = {"fitness_mean": fitness.mean(), "fitness_best": fitness.max(), "evaluations": 63}
    expected |= {
        "y_mean": genomes["y"].mean(),
        "y_best": genomes["y"][fitness.argmax()],
        "centre_mean": state.environment,
    }
    expected["gene_diversity"] = np.column_stack(jax.tree.leaves(genomes)).std(axis=0).mean()
    for name, value in expected.items():
        np.testing.assert_allclose(metrics[name], value, rtol=1e-5, err_msg=name)
    assert len(set(model.evaluate(SECOND, genomes, state.environment).measures["luck"].tolist())) == 21


@pytest.mark.parametrize("lamarckian", [False, True])
def test_children_inherit_what_was_learned_only_if_asked(lamarckian):
    model = SPHERE.model(UNVARIED | {"learner.lamarckian": lamarckian})
    state = model.init(FIRST)
    learned = model.evaluate(SECOND, state.genomes, state.environment).learned
    assert rows(model.step(SECOND, state)[0].genomes) <= rows(learned if lamarckian else state.genomes)


@pytest.mark.lengthy
def test_pupils_learn_from_the_last_generations_best_and_inherit_nothing_of_it():
    def pupils(generation):
        return generation.lives.measures["y"]

    model = SPHERE.model(UNVARIED | {"culture.teachers": 3, "metrics": [pupils, "untaught_mean", "fitness_mean"]})
    first = model.init(FIRST)
    second, untaught = model.step(FIRST, first)
    np.testing.assert_array_equal(untaught["pupils"], first.genomes["y"])
    best = np.argsort(-model.evaluate(FIRST, first.genomes, first.environment).fitness)[:3]
    third, taught = model.step(SECOND, second)
    assert set(taught["pupils"].tolist()) == set(first.genomes["y"][best].tolist())
    assert taught["untaught_mean"] == pytest.approx(
        model.evaluate(FIRST, second.genomes, first.environment).fitness.mean()
    )
    assert rows(third.genomes) <= rows(second.genomes)


@pytest.mark.lengthy
def test_a_taught_population_in_a_changing_world_resumes_exactly_and_is_paired(tmp_path, monkeypatch):
    study = lab.load(
        SPHERE,
        settings={"culture.teachers": 2, "change.every": 2, "selection.elite": 1},
        sweep={"task.step": [0.1, 0.5]},
    )
    unbroken = lab.run(study, quiet=True)
    centres = unbroken.centre_best.values
    assert (centres[0] == centres[1]).all()
    assert len(np.unique(centres[0, ..., 0])) == 3 * 3
    monkeypatch.setattr(schedule, "CHECKPOINT_SECONDS", 0)
    lab.run(study, generations=3, out=tmp_path, quiet=True)
    assert_same_results(lab.run(study, out=tmp_path, quiet=True), unbroken)
    assert {path: a.shape for path, a in lab.final_population(tmp_path, {"task.step": 0.1}).items()} == {
        "x": (21, 2),
        "y": (21,),
    }


def blend(key, first, second):
    assert isinstance(first, eqx.nn.MLP)
    return eqx.combine(
        jax.tree.map(lambda a, b: (a + b) / 2, *(eqx.filter(one, eqx.is_array) for one in (first, second))), first
    )


@pytest.mark.parametrize("crossover", ["uniform", pytest.param(blend, marks=pytest.mark.slow)])
def test_an_equinox_module_is_a_genome(crossover):
    settings = {"task.kind": own_models.Network, "crossover.kind": crossover}
    fitness = lab.run("task", settings=settings, replicates=2, generations=10, quiet=True).fitness_mean
    assert (fitness[:, -1] > fitness[:, 0] + 1).all()


@pytest.mark.lengthy
def test_whole_number_genes_need_the_users_mutation():
    assert "give your own mutation.kind" in lab.check_part("task", "task", own_models.Counting)[0]
    settings = {"task.kind": own_models.Counting, "mutation.kind": own_models.count_up}
    assert lab.run("task", settings=settings, replicates=1, generations=10, quiet=True).fitness_mean[0, -1] > 15


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "task.kind must be set"),
        ({"task.kind": own_models.Drift}, "is no task.*lacks genome"),
        ({"task.kind": own_models.Network, "culture.teachers": 1}, "needs teach"),
        ({"task.kind": own_models.Sphere, "culture.teachers": 101}, "from 0 to population"),
        ({"task.kind": own_models.Sphere, "metrics": ["z_mean"]}, "unknown metric 'z_mean'"),
    ],
)
def test_what_cannot_run_is_refused(settings, message):
    with pytest.raises(lab.InputError, match=message):
        lab.run("task", settings=settings)


def test_crossover_moves_each_gene_of_a_pytree_within_its_pair():
    parents = {"a": jnp.arange(40.0).reshape(4, 5, 2), "b": jnp.arange(4)}
    children = lab.evolution.UniformCrossover(rate=1).across_leaves(FIRST, parents)
    for old, new in zip(jax.tree.leaves(parents), jax.tree.leaves(children), strict=True):
        np.testing.assert_array_equal(np.sort(new.reshape(2, -1), axis=0), old.reshape(2, -1))
    assert 0.2 < (children["a"] != parents["a"]).mean() < 0.8


def test_inheritance_is_not_swept_where_nothing_is_learned():
    with pytest.raises(lab.InputError, match=r"learner\.lamarckian is swept, but has no effect"):
        lab.load("task", settings={"task.kind": own_models.Network}, sweep={"learner.lamarckian": [False, True]})


def test_a_setting_does_not_become_a_gene():
    class Leaky(own_models.Sphere):
        def genome(self, key):
            return super().genome(key) | {"y": self.step}

    assert "holds the setting step" in lab.check_part("task", "task", Leaky)[0]
