import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from evojax_lab.bits import PLASTIC, AlleleMutation, OnePointCrossover, UniformCrossover
from tests.support import SMALL_BITS, assert_share

KEY = jax.random.key(0)
COUNT = 20_000
sizes = pytest.mark.parametrize("n", [2, 20, 32, 33, 65])


def varied(operator, genomes, *arguments):
    return np.asarray(jax.jit(lambda: operator(KEY, genomes, *arguments))())


def couples(first, second, n):
    return jnp.repeat(jnp.array([[first] * n, [second] * n], jnp.int8), COUNT, axis=0)


@sizes
def test_one_point_crossover_swaps_tails_at_an_even_inner_cut(n):
    first, second = varied(OnePointCrossover(rate=0.6), couples(1, PLASTIC, n)).reshape(2, COUNT, n)
    assert (first + second == 1 + PLASTIC).all()
    assert (np.diff(first) >= 0).all()
    heads = np.bincount((first == 1).sum(axis=1), minlength=n + 1)
    assert heads[0] == 0
    assert_share(heads[n], 0.4, COUNT)
    assert n == 2 or scipy.stats.chisquare(heads[1:n]).pvalue > 1e-4


def test_uniform_crossover_swaps_each_locus_on_its_own_coin():
    first, second = varied(UniformCrossover(rate=1), couples(0, 1, 40)).reshape(2, COUNT, 40)
    assert (first + second == 1).all()
    for locus in (0, 31, 32, 39):
        assert_share(first[:, locus], 0.5)
        assert_share(first[:, locus] == first[:, locus - 32], 0.5)


@sizes
def test_mutation_per_genome_changes_one_even_locus(n):
    changed = varied(AlleleMutation(rate=0.7), jnp.zeros((COUNT, n), jnp.int8), False)
    assert set(changed.sum(axis=1)) == {0, 1}
    assert_share(changed.any(axis=1), 0.7)
    assert scipy.stats.chisquare(changed.sum(axis=0)).pvalue > 1e-4


@pytest.mark.parametrize("n", [21, 33])
def test_a_mutated_locus_takes_either_other_allele(n):
    parents = np.tile(np.arange(n, dtype=np.int8) % 3, (COUNT, 1))
    children = varied(AlleleMutation(rate=0.3, per="locus"), jnp.asarray(parents), True)
    for old in range(3):
        for new in range(3):
            assert_share(children[parents == old] == new, 0.7 if new == old else 0.15)
    assert_share((children[:, 0] != parents[:, 0]) & (children[:, -1] != parents[:, -1]), 0.09)


def test_bias_genes_cross_together_and_mutate_apart():
    parents = jnp.repeat(jnp.array([[[0.0] * 33, [0.25] * 33], [[1.0] * 33, [0.75] * 33]]), COUNT, axis=0)
    crossed = varied(OnePointCrossover(rate=1), parents)
    assert (crossed[:, 1] == 0.25 + 0.5 * crossed[:, 0]).all()
    assert (crossed[:, 0, 0] != crossed[:, 0, -1]).all()
    mutated = varied(AlleleMutation(rate=0.4, per="locus"), parents[:2000], False)
    flipped, redrawn = mutated[:, 0] == 1, mutated[:, 1] != 0.25
    assert not (flipped & redrawn).any()
    assert_share(flipped, 0.2)
    assert_share(redrawn, 0.2)
    assert scipy.stats.kstest(mutated[:, 1][redrawn], "uniform").pvalue > 1e-4


def test_truncation_does_not_pair_each_parent_with_itself():
    model = SMALL_BITS.model(
        {"population": 20, "selection.kind": "truncation", "selection.keep": 5, "mutation.rate": 0}
    )
    parents = model.init(KEY)
    children, _ = model.step(KEY, parents)
    assert not set(map(tuple, children.genomes.tolist())) <= set(map(tuple, parents.genomes.tolist()))
