"""The metrics that all models share, and what a user's metric is given."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.evolution import genes
from evojax_lab.evolution.metrics import finite_median
from evojax_lab.numerics.reductions import finite_deviation, finite_mean
from tests.own_models import Network
from tests.support import SMALL_BITS, SMALL_FORAGE, SMALL_TASK, keys, slow_except


def each_fitness(generation):
    return generation.fitness


def guesses_and_rate(generation):
    return jnp.array([float(generation.model.learner.guesses), generation.model.mutation.rate])


def test_the_median_is_of_the_finite_values():
    rows = [[4, np.nan, 1, -np.inf, 2], [3e38, np.inf, 3e38, 1, 3.2e38], [np.nan, np.inf, -np.inf, np.nan, np.nan]]
    np.testing.assert_array_equal(jax.vmap(finite_median)(jnp.float32(rows)), np.float32([2, 3e38, np.nan]))
    assert finite_median(jnp.array([7, 1, 2, 100])) == 4.5


@pytest.mark.lengthy
@pytest.mark.parametrize(
    "case",
    slow_except(
        {
            "task": (SMALL_TASK, {}),
            "bits": (SMALL_BITS, {}),
            "forage": (SMALL_FORAGE, {}),
        },
        "task",
    ),
)
def test_each_model_records_the_median_if_it_is_listed(case):
    study, cell = case
    model, (birth, life) = study.model(cell | {"metrics": ["fitness_median", each_fitness]}), keys(2)
    metrics = model.step(life, model.init(birth))[1]
    assert metrics["fitness_median"] == np.median(metrics["each_fitness"])


@pytest.mark.lengthy
def test_a_metric_reads_the_settings_of_its_own_cell():
    sweep = {"learner.guesses": [3, 5], "mutation.rate": [0.25, 0.5]}
    results = lab.run(SMALL_BITS, sweep=sweep, metrics=[guesses_and_rate], replicates=1, generations=1, quiet=True)
    found = results["guesses_and_rate"].squeeze().transpose(*sweep, ...)
    assert found.values.tolist() == [[[3, 0.25], [3, 0.5]], [[5, 0.25], [5, 0.5]]]


def test_a_metric_that_does_not_read_the_model_lets_counts_share_a_compilation():
    few, many = (SMALL_BITS.model({"learner.guesses": n, "metrics": [each_fitness]}) for n in (3, 5))
    assert jax.tree.structure(few.generic("cpu")) == jax.tree.structure(many.generic("cpu"))


@pytest.mark.lengthy
def test_the_diversity_of_wide_genomes_is_that_of_all_their_genes_at_once():
    genomes = [jax.random.normal(key, (64, *shape)) for key, shape in zip(keys(3), [(70, 70), (3,), ()], strict=True)]
    genomes[0] = genomes[0].at[5, 69, 69].set(jnp.nan)
    at_once = jax.jit(lambda genomes: finite_mean(finite_deviation(genes.as_rows(genomes))))
    assert jax.jit(genes.diversity)(genomes) == at_once(genomes)


@pytest.mark.lengthy
def test_a_metric_is_given_genomes_that_hold_functions(lenient):
    def first_output(generation):
        return eqx.filter_vmap(lambda network: network(jnp.ones(2)))(generation.genomes)[0]

    study = lab.load("task", settings={"task.kind": Network, "population": 4})
    assert lab.check_part(study, "metric", first_output) == []
