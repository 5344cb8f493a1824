import math

import jax
import numpy as np
import pytest

from evojax_lab.bits import NK
from tests.reference import bits as reference
from tests.support import keys


def raw_tables(landscape, count):
    """Unnormalised fitness, as [landscape, string]."""
    tables = jax.vmap(landscape.init)(keys(count))
    return np.asarray(tables.fitness, float) * np.asarray(tables.maximum)[:, None]


def assert_mean(values, expected):
    assert abs(np.mean(values) - expected) < 4 * np.std(values) / math.sqrt(len(values))


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("n", "k", "wiring"), [(2, 0, "random"), (7, 3, "random"), (8, 7, "random"), (9, 2, "adjacent")]
)
def test_fitness_matches_brute_force(n, k, wiring):
    landscape, strings = NK(n=n, k=k, wiring=wiring), reference.all_strings(n)
    table = landscape.init(jax.random.key(n))
    loci, contributions = np.asarray(table.loci), np.asarray(landscape.contributions(table))
    raw = np.array([reference.raw_fitness(string, loci, contributions) for string in strings])
    np.testing.assert_allclose(landscape.fitness(table, strings), raw / raw.max(), atol=1e-7)
    assert float(table.maximum) == pytest.approx(raw.max())
    assert landscape.fitness(table, strings).max() == 1
    assert all(row[0] == locus and len(set(row)) == k + 1 for locus, row in enumerate(loci))
    if wiring == "adjacent":
        assert loci[-1].tolist() == [8, 0, 1]


@pytest.mark.lengthy
@pytest.mark.parametrize("k", [3, 11, 12])
@pytest.mark.parametrize("way", ["as on a CPU", "as on a GPU", "as on a GPU with k traced"])
def test_every_string_of_a_batch_of_tables_matches_the_sum_of_its_entries(k, way, monkeypatch):
    """At n = 16, a GPU builds from stored tables up to k = 11."""
    if "GPU" in way:
        monkeypatch.setattr(jax.lax, "platform_dependent", lambda *args, cpu, default: default(*args))
    landscape, strings = NK(n=16, k=k), np.arange(2**16)
    compiled = landscape.with_traced(landscape.traceable("gpu")) if "traced" in way else landscape
    tables = jax.jit(jax.vmap(lambda landscape, key: landscape.draw(key), (None, 0)))(compiled, keys(2))
    tables = tables._replace(loci=tables.loci[..., : k + 1])
    monkeypatch.undo()
    for table in (jax.tree.map(lambda rows, i=i: rows[i], tables) for i in range(2)):
        raw = sum(
            entries[sum((strings >> other & 1) << place for place, other in enumerate(inputs))]
            for inputs, entries in zip(np.asarray(table.loci), np.asarray(landscape.contributions(table)), strict=True)
        )
        np.testing.assert_array_equal(table.fitness, raw / raw.max())


def test_the_papers_landscape_matches_brute_force_on_a_sample():
    landscape, strings = NK(), np.random.default_rng(0).integers(0, 2, (50, 20))
    table = landscape.init(jax.random.key(0))
    contributions = np.asarray(landscape.contributions(table))
    raw = [reference.raw_fitness(string, np.asarray(table.loci), contributions) for string in strings]
    fitness = jax.vmap(landscape.fitness, (None, 0))(table, strings)
    np.testing.assert_allclose(fitness * table.maximum, raw, rtol=1e-6)


def test_strings_of_the_wrong_length_are_refused():
    landscape = NK(n=7, k=3)
    with pytest.raises(ValueError, match="expected 7 loci"):
        landscape.fitness(landscape.init(jax.random.key(0)), np.zeros(8, np.int8))


def test_raw_fitness_has_its_exact_mean_variance_and_correlations():
    n, k = 8, 2
    deviations = raw_tables(NK(n=n, k=k), 6000) - 0.5
    assert_mean(deviations[:, 37], 0)
    assert_mean(deviations[:, 37] ** 2, 1 / (12 * n))
    for d in (1, 2, 4, 6):
        correlation = math.comb(n - k - 1, d) / math.comb(n, d)
        assert_mean(deviations[:, 0] * deviations[:, 2**d - 1] * 12 * n, correlation)


def local_optima(tables, n):
    strings = np.arange(2**n)
    return np.all([tables >= tables[:, strings ^ 1 << locus] for locus in range(n)], axis=0).sum(axis=1)


def test_k_zero_has_one_optimum_of_two_thirds():
    tables = raw_tables(NK(n=6, k=0), 2000)
    assert (local_optima(tables, 6) == 1).all()
    assert_mean(tables.max(axis=1), 2 / 3)


def test_the_most_rugged_landscape_has_its_exact_number_of_optima():
    assert_mean(local_optima(raw_tables(NK(n=6, k=5), 2000), 6), 2**6 / 7)
