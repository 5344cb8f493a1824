"""Optima, given landscapes, and the measures that a study may list."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.bits import NK, PLASTIC, GivenNK
from tests.reference import bits as reference
from tests.support import SMALL_BITS

KEY = jax.random.key(0)


def ring(n, k, seed=0):
    """With its loci in random order."""
    random = np.random.default_rng(seed)
    order = random.permutation(n)
    return order[(np.argsort(order)[:, None] + np.arange(1, k + 1)) % n], random.random((n, 2 << k))


def mean_entry(neighbours, tables, strings):
    indices = (
        strings[..., np.column_stack([range(len(tables)), neighbours])] << np.arange(neighbours.shape[1] + 1)
    ).sum(-1)
    return tables[np.arange(len(tables)), indices].mean(axis=-1)


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("n", "k", "wiring"),
    [(10, 4, "random"), (40, 0, "random"), (70, 3, "adjacent"), pytest.param(25, 3, "random", marks=pytest.mark.slow)],
)
def test_an_nk_optimum_scores_exactly_one(n, k, wiring):
    landscape = NK(n=n, k=k, wiring=wiring)
    table = landscape.init(KEY)
    assert landscape.fitness(table, jax.jit(landscape.optimum)(table)) == 1


@pytest.mark.lengthy
@pytest.mark.parametrize("seed", range(3))
def test_a_given_landscapes_maximum_is_that_of_brute_force(seed):
    random, strings = np.random.default_rng(seed), np.int32(reference.all_strings(9))
    neighbours = np.array([random.permutation(np.delete(np.arange(9), locus))[:3] for locus in range(9)])
    raw = mean_entry(neighbours, tables := random.normal(size=(9, 16)), strings)
    landscape = SMALL_BITS.model({"landscape.kind": (given := GivenNK(neighbours, tables)), "landscape.n": 9}).landscape
    assert (given.maximum, given.optimum.tolist()) == (pytest.approx(raw.max()), strings[raw.argmax()].tolist())
    for fitness in (given(None, strings), landscape.fitness(landscape.init(KEY), strings)):
        np.testing.assert_allclose(fitness, raw / raw.max(), atol=1e-6)
        assert fitness.max() == 1


def test_a_long_ring_finds_its_own_maximum_and_a_stated_one_serves_beyond(monkeypatch):
    neighbours, tables = ring(400, 4)
    found = GivenNK(neighbours, tables)
    assert mean_entry(neighbours, tables, np.int32(found.optimum)) == pytest.approx(found.maximum)
    near = np.int32(found.optimum ^ np.eye(400, dtype=np.int8))
    assert mean_entry(neighbours, tables, near).max() < found.maximum
    model = lab.load("bits", settings={"landscape.kind": found}).model()
    assert (model.landscape.n, model.landscape.fitness(None, found.optimum)) == (400, 1)
    with pytest.raises(lab.InputError, match="but the greatest mean entry is"):
        GivenNK(neighbours, tables, maximum=0.9)

    monkeypatch.setattr("evojax_lab.bits.elimination._WIDEST", 3)
    stated = GivenNK(neighbours, tables, maximum=round(found.maximum, 6))
    assert (stated.optimum, stated(None, found.optimum)) == (None, 1)
    np.testing.assert_allclose(stated(None, near), mean_entry(neighbours, tables, near) / found.maximum, atol=2e-6)
    for options, message in [({}, "pass maximum="), ({"maximum": 400 * found.maximum}, "a mean entry, not a sum")]:
        with pytest.raises(lab.InputError, match=message):
            GivenNK(neighbours, tables, **options)


@pytest.mark.parametrize("allele", [PLASTIC, -1, 0.5, np.nan])
def test_a_string_with_anything_but_0_and_1_has_no_fitness(allele):
    strings = jnp.array([[allele, 0, 1, 0], [1, 0, 1, 0]])
    scores = [landscape.fitness(landscape.init(KEY), strings) for landscape in (NK(n=4, k=1), lab.bits.Needle(n=4))]
    assert np.isnan([*scores, GivenNK(*ring(4, 1))(None, strings)]).tolist() == [[True, False]] * 3


@pytest.mark.lengthy
def test_the_fields_measures_are_their_definitions():
    def everything(generation):
        return jnp.column_stack(
            [generation.lives.phenotypes.astype(jnp.float32), generation.fitness, generation.lives.innate]
        )

    def parents(generation):
        return generation.selected

    listed = [name for name, metric in lab.bits.Bits.known_metrics.items() if not metric.default]
    model = SMALL_BITS.model({"learner.cost": 0.3, "metrics": [*listed, everything, parents]})
    state = model.init(KEY)
    metrics, genomes = jax.device_get(model.step(KEY, state)[1]), np.asarray(state.genomes)
    phenotypes, (fitness, innate) = metrics["everything"][:, :10], metrics["everything"][:, 10:].T

    def mean_distance(rows):
        return np.mean([(a != b).sum() for a, b in itertools.combinations(rows, 2)])

    expected = {
        "genotype_diversity": mean_distance(genomes),
        "pairwise_distance": mean_distance(phenotypes),
        "optimum_distance": (phenotypes != reference.all_strings(10)[state.environment.fitness.argmax()])
        .sum(axis=1)
        .mean(),
        "fitness_before_cost": model.landscape.fitness(state.environment, phenotypes).mean(),
        "innate_selection": (innate[metrics["parents"].astype(int)].mean() - innate.mean()) / innate.std(),
        "plastic_by_locus": (genomes == PLASTIC).mean(axis=0),
        "best_genome": genomes[fitness.argmax()],
    }
    for name, value in expected.items():
        np.testing.assert_allclose(metrics[name], value, rtol=1e-4, err_msg=name)
