"""NK beyond a full table."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.bits import NK, GivenNK, nk_maximum
from tests.reference import bits as reference

KEY = jax.random.key(0)


def entries_of(landscape, table):
    whole = jnp.asarray(np.asarray(landscape.contributions(table)) * 2**landscape._entry_bits, jnp.uint32)
    return jax.tree_util.Partial(lambda tables, locus, index: tables[locus][index], whole)


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("n", "k", "wiring"),
    [
        (31, 3, "random"),
        (32, 4, "adjacent"),
        (33, 2, "adjacent"),
        (64, 5, "random"),
        (65, 0, "random"),
        (1024, 3, "adjacent"),
    ],
)
def test_direct_evaluation_matches_brute_force(n, k, wiring):
    landscape = NK(n=n, k=k, wiring=wiring, normalise=wiring == "adjacent" or k == 0)
    table, strings = landscape.init(KEY), np.random.default_rng(0).integers(0, 2, (12, n))
    loci, contributions = np.asarray(table.loci), np.asarray(landscape.contributions(table))
    raw = np.array([reference.raw_fitness(string, loci, contributions) for string in strings])
    assert sum(leaf.size for leaf in jax.tree.leaves(table)) < n * (k + 2 + 2 ** (k + 1)) + 9
    if landscape.normalise:
        assert table.maximum == pytest.approx(reference.ring_maximum(contributions, k))
        raw /= float(table.maximum)
    else:
        assert np.isnan(table.maximum)
    np.testing.assert_allclose(landscape.fitness(table, strings), raw, rtol=1e-6)
    np.testing.assert_array_equal(
        landscape.fitness(table._replace(tables=None), strings), landscape.fitness(table, strings)
    )


@pytest.mark.lengthy
@pytest.mark.parametrize(("n", "k"), [(9, 0), (9, 3), (7, 6)])
def test_every_way_of_finding_the_maximum_agrees(n, k, monkeypatch):
    monkeypatch.setattr(nk_maximum, "_BLOCK_BITS", 5)
    landscape = NK(n=n, k=k, wiring="adjacent")
    table = landscape.init(KEY)
    assert nk_maximum.around_the_ring(n, k, entries_of(landscape, table)) == int(table.divisor)
    assert nk_maximum.by_enumeration(table.loci, entries_of(landscape, table)) == int(table.divisor)
    assert reference.ring_maximum(np.asarray(landscape.contributions(table)), k) == pytest.approx(table.maximum)
    direct = landscape.fitness(table._replace(fitness=None), reference.all_strings(n))
    np.testing.assert_array_equal(direct, table.fitness)


@pytest.mark.lengthy
@pytest.mark.parametrize(("n", "k"), [(24, 23), (30, 23)])
def test_drawing_the_largest_landscapes_fits_the_planned_memory(n, k):
    landscape = NK(n=n, k=k)
    memory = jax.jit(lambda key: landscape.draw(key)).lower(KEY).compile().memory_analysis()
    assert memory.temp_size_in_bytes + memory.output_size_in_bytes <= landscape.costs()[0]


@pytest.mark.lengthy
def test_enumeration_takes_over_from_the_table():
    enumerated, ring = (NK(n=25, k=11, wiring="adjacent"), NK(n=25, k=11, wiring="adjacent", normalise=False))
    expected = nk_maximum.around_the_ring(25, 11, entries_of(ring, ring.init(KEY)))
    assert enumerated.init(KEY).divisor == int(expected)


def test_every_input_counts_when_an_index_is_longer_than_a_word():
    landscape = NK(n=70, k=69, normalise=False)
    one_apart = np.eye(71, 70, dtype=np.int8)
    fitness = np.asarray(landscape.fitness(landscape.init(KEY), one_apart), float)
    # Every entry changes with any bit, so these are independent means of 70 uniform numbers.
    assert len(set(fitness)) > 68
    assert fitness.mean() == pytest.approx(0.5, abs=0.017)
    assert fitness.std() == pytest.approx((12 * 70) ** -0.5, rel=0.3)


@pytest.mark.parametrize("settings", [{"landscape.n": 31}, {"landscape.n": 64, "landscape.wiring": "adjacent"}])
def test_a_maximum_out_of_reach_is_refused_with_advice(settings):
    with pytest.raises(lab.InputError, match=r"set landscape\.normalise = false"):
        lab.load("nk-diversity", settings=settings)


def test_a_users_own_tables_give_the_same_landscape():
    landscape, strings = NK(n=7, k=3), reference.all_strings(7)
    table = landscape.init(KEY)
    given = GivenNK(table.loci[:, 1:].tolist(), np.asarray(landscape.contributions(table)))
    np.testing.assert_allclose(jax.vmap(lambda s: given(None, s))(strings), table.fitness, rtol=1e-6)


@pytest.mark.parametrize(
    ("neighbours", "tables", "message"),
    [
        ([[1], [1]], [[0] * 4] * 2, "neighbours of locus 1"),
        ([[2], [0]], [[0] * 4] * 2, "neighbours of locus 0"),
        ([[1], []], [[1] * 4] * 2, "table of locus 1 must hold 2"),
        ([[1], [0]], [[1] * 4], "2 neighbour lists but 1 tables"),
    ],
)
def test_bad_tables_are_refused(neighbours, tables, message):
    with pytest.raises(lab.InputError, match=message):
        GivenNK(neighbours, tables)
