import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.users_parts import guess
from evojax_lab import lanes
from evojax_lab.bits import NK, PLASTIC, BiasedGuessing, Bits, Guessing, HillClimbing
from evojax_lab.evolution.placement import with_kernel
from tests.reference import bits as reference
from tests.support import assert_share, keys

KEY = jax.random.key(0)
LANDSCAPE = NK(n=7, k=3)
GENOME = np.array([1, PLASTIC, 0, PLASTIC, 1, PLASTIC, 0], np.int8)
COMPLETIONS = np.array([s for s in reference.all_strings(7) if ((s == GENOME) | (GENOME == PLASTIC)).all()])
CLONES = np.tile(GENOME, (20_000, 1))


@pytest.mark.parametrize("guesses", [1, 5])
def test_the_best_of_fair_guesses_has_its_exact_distribution(guesses):
    table = LANDSCAPE.init(KEY)
    lives = Guessing(guesses=guesses).guess(KEY, CLONES, LANDSCAPE, table)
    np.testing.assert_array_equal(lives.fitness, LANDSCAPE.fitness(table, lives.phenotypes))
    assert (np.asarray(lives.phenotypes)[:, GENOME != PLASTIC] == GENOME[GENOME != PLASTIC]).all()
    assert (lives.fitness >= lives.innate).all()
    for rank, fitness in enumerate(np.sort(LANDSCAPE.fitness(table, COMPLETIONS))):
        assert_share(lives.fitness == fitness, ((rank + 1) / 8) ** guesses - (rank / 8) ** guesses)
        assert_share(lives.innate == fitness, 1 / 8)


def test_the_first_guess_wins_a_tie():
    flat = LANDSCAPE.init(KEY)._replace(fitness=jnp.ones(2**7, jnp.float32))
    many, one = (Guessing(guesses=guesses).guess(KEY, CLONES, LANDSCAPE, flat) for guesses in (5, 1))
    np.testing.assert_array_equal(many.phenotypes, one.phenotypes)


def test_one_genome_guesses_under_vmap():
    table = LANDSCAPE.init(KEY)
    lives = jax.vmap(Guessing(guesses=200).guess, (0, None, None, None))(keys(3), GENOME, LANDSCAPE, table)
    assert (lives.fitness == LANDSCAPE.fitness(table, COMPLETIONS).max()).all()


@pytest.mark.parametrize(("guesses", "plastic"), [(10, 0.3), (0, 0)])
def test_initial_alleles_have_their_shares(guesses, plastic):
    genomes = Guessing(guesses=guesses, initial_plastic=0.3).draw_genomes(KEY, 2000, 20)
    assert_share(genomes == PLASTIC, plastic)
    assert_share(genomes == 1, (1 - plastic) / 2)


def test_hill_climbing_follows_its_markov_chain():
    table = LANDSCAPE.init(KEY)
    fitness = np.asarray(LANDSCAPE.fitness(table, COMPLETIONS))
    lives = HillClimbing(guesses=4).guess(KEY, CLONES, LANDSCAPE, table)
    for level, chance in zip(fitness, reference.climbing_distribution(COMPLETIONS, fitness, 4), strict=True):
        assert_share(lives.fitness == level, chance)


def test_a_biased_guess_takes_the_direction_with_the_chance_of_its_strength():
    genome = np.array([[1, 1, 1, 0, 0, 0, 1], [0, 0.5, 1, 0, 0.5, 1, 0.9]], np.float32)
    table, clones = LANDSCAPE.init(KEY), np.tile(genome, (20_000, 1, 1))
    once, five, never = (BiasedGuessing(guesses=g, cost=0).guess(KEY, clones, LANDSCAPE, table) for g in (1, 5, 0))
    chances = (1 + genome[1].astype(float)) / 2
    for locus in range(7):
        assert_share(once.phenotypes[:, locus] == int(genome[0, locus]), chances[locus])
    strings = reference.all_strings(7)
    at_most = np.where(strings == genome[0], chances, 1 - chances).prod(axis=1)[np.asarray(table.fitness) <= 0.8].sum()
    assert_share(five.fitness <= 0.8, at_most**5)
    assert (np.asarray(never.phenotypes) == genome[0]).all()


@pytest.mark.parametrize(
    ("learner", "genome", "left_open"),
    [(Guessing, GENOME, 3 / 7), (BiasedGuessing, np.array([[1] * 7, [0.75] * 7], np.float32), 0.25)],
)
def test_learning_costs_in_proportion_to_what_is_left_open(learner, genome, left_open):
    free, costly = (learner(cost=cost).guess(KEY, genome, LANDSCAPE, LANDSCAPE.init(KEY)) for cost in (0, 0.2))
    assert free.fitness - costly.fitness == pytest.approx(0.2 * left_open, abs=1e-6)


def test_a_users_learner_on_lanes_equals_itself_under_vmap(monkeypatch):
    model, table = Bits(population=4, landscape=LANDSCAPE, learner=guess), LANDSCAPE.init(KEY)
    lives = model.learner.guess(KEY, CLONES[:90], LANDSCAPE, table)
    monkeypatch.setattr(lanes.mapping, "run_in_form", lambda *_: pytest.fail("it was rewritten"))
    plain = with_kernel(model, "vmap").learner.guess(KEY, CLONES[:90], LANDSCAPE, table)
    np.testing.assert_array_equal(lives.fitness, plain.fitness)
    assert len(np.unique(lives.fitness)) > 1


def test_the_cost_is_rounded_before_it_is_taken_off_on_any_processor():
    genomes, table = Guessing().draw_genomes(KEY, 500, 7), LANDSCAPE.init(KEY)
    free, costly = (Guessing(cost=cost).guess(KEY, genomes, LANDSCAPE, table).fitness for cost in (0, 0.37))
    share = (np.asarray(genomes) == PLASTIC).sum(axis=1).astype(np.float32) * np.float32(1 / 7)
    np.testing.assert_array_equal(costly, np.asarray(free) - np.float32(0.37) * share)
