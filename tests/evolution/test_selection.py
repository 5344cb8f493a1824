import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from evojax_lab.evolution import Proportional, Ranking, Tournament, Truncation
from tests.support import assert_share, keys

KEY = jax.random.key(0)


def assert_chances(parents, chances):
    for agent, chance in enumerate(chances):
        assert_share(np.asarray(parents) == agent, chance)


@pytest.mark.parametrize("pressure", [1.0, 1.5, 2.0])
@pytest.mark.parametrize("fitness", [[3, 1, 4, 2, 9], [1, 1, 1, 1, 1], [2, 5, 2, 5, 0], [1, 2]])
def test_ranking_is_linear_and_ties_share_their_ranks(pressure, fitness):
    rank = (scipy.stats.rankdata(fitness) - 1) / (len(fitness) - 1)
    chances = (2 - pressure + 2 * (pressure - 1) * rank) / len(fitness)
    assert_chances(Ranking(pressure=pressure)(KEY, jnp.array(fitness, jnp.float32), 50_000), chances)


def test_truncation_gives_child_i_to_rank_i_mod_keep():
    fitness = jnp.array([3, 1, 4, 0, 9, 2, 6], jnp.float32)
    assert Truncation(keep=3)(KEY, fitness, 7).tolist() == [4, 6, 2, 4, 6, 2, 4]


@pytest.mark.lengthy
@pytest.mark.parametrize(("population", "keep"), [(2, 1), (9, 1), (10, 2), (101, 20)])
def test_truncation_keeps_a_fifth_by_default(population, keep):
    parents = Truncation()(KEY, jnp.arange(population, dtype=jnp.float32), population)
    assert set(parents.tolist()) == set(range(population - keep, population))


@pytest.mark.lengthy
def test_truncation_ties_favour_no_slot():
    fitness = jnp.array([1, 1, 0, 1, 1], jnp.float32)
    assert_chances(jax.vmap(lambda key: Truncation(keep=2)(key, fitness, 1))(keys(8000)), [0.25, 0.25, 0, 0.25, 0.25])


@pytest.mark.lengthy
@pytest.mark.parametrize(
    "selection", [Ranking(pressure=1.0), Ranking(elite=4), Truncation(keep=6), Tournament(size=1), Proportional()]
)
def test_nan_or_infinite_fitness_never_wins(selection):
    select = jax.jit(jax.vmap(lambda key, fitness: jnp.concatenate(selection.choose(key, fitness, 6)), (0, None)))
    fitness = jnp.array([jnp.nan, 7, jnp.inf, -jnp.inf, 5, jnp.nan])
    assert set(select(keys(500), fitness).ravel().tolist()) == {1, 4}
    assert set(select(keys(500), jnp.full(6, jnp.nan, jnp.float32)).ravel().tolist()) == set(range(6))


def test_a_tournament_takes_the_best_of_its_draws():
    rank = np.array([2, 0, 3, 1])
    assert_chances(Tournament(size=3)(KEY, jnp.float32(rank), 50_000), ((rank + 1) / 4) ** 3 - (rank / 4) ** 3)
    assert_chances(Tournament(size=3)(KEY, jnp.ones(4), 50_000), [0.25] * 4)


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("fitness", "shares"),
    [
        ([1, 20, 0, 4], [1, 20, 0, 4]),
        ([-3, 3e30, 1e30, 0], [0, 3, 1, 0]),
        ([0, -1, 0, 0], [1, 0, 1, 1]),
        ([-9, -7, -3, -8], [0, 2, 6, 1]),
        ([-2] * 4, [1] * 4),
        ([3e38, 3e38, 0, 1.5e38], [2, 2, 0, 1]),
        ([1e-30, 3e-30, 0, 0], [1, 3, 0, 0]),
        ([1 - 1e-7] * 4, [1] * 4),
    ],
)
def test_proportional_chances(fitness, shares):
    assert_chances(Proportional()(KEY, jnp.array(fitness, jnp.float32), 50_000), np.divide(shares, sum(shares)))


@pytest.mark.lengthy
@pytest.mark.parametrize(("population", "parents"), [(2, 1), (100, 100)])
def test_ranking_is_the_same_when_a_caller_closes_over_its_key_or_fitness(population, parents):
    """Constants change what XLA may fold away around the call that draws the contests."""
    rule, key, fitness = Ranking(), jax.random.key(3), jnp.arange(population, dtype=jnp.float32)
    expected = rule(key, fitness, parents)
    np.testing.assert_array_equal(jax.jit(lambda: rule(key, fitness, parents))(), expected)
    np.testing.assert_array_equal(jax.jit(lambda f: rule(jax.random.key(3), f, parents))(fitness), expected)
    np.testing.assert_array_equal(jax.jit(jax.vmap(lambda f: rule(key, f, parents)))(fitness[None])[0], expected)
    np.testing.assert_array_equal(jax.jit(jax.vmap(lambda k: rule(k, fitness, parents)))(key[None])[0], expected)


@pytest.mark.lengthy
def test_under_vmap_substitutes_are_sought_only_if_some_replicate_needs_them():
    fitness, rule = jnp.arange(12.0).reshape(2, 6).at[1, 5].set(jnp.nan), Ranking()
    choose = jax.vmap(lambda fitness: rule.choose(KEY, fitness, 50)[0])
    np.testing.assert_array_equal(choose(fitness), [rule.choose(KEY, row, 50)[0] for row in fitness])
    program = jax.jit(choose).lower(fitness).compile().as_text()
    assert " conditional(" in program
    assert " sort(" not in program.partition("ENTRY")[2]


@pytest.mark.lengthy
@pytest.mark.parametrize("population", [10**5, 2**20])
def test_small_shares_of_the_wheel_still_count(population):
    assert_share(Proportional()(KEY, jnp.ones(population).at[0].set(population), 50_000) == 0, 0.5)
