import jax
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.bits import PLASTIC, Guessing, Needle
from tests.reference import bits as reference
from tests.support import assert_share

COUNT = 100_000


def lives(unknown, wrong=0, guesses=1000):
    genome = np.array([PLASTIC] * unknown + [0] * wrong + [1] * (20 - unknown - wrong), np.int8)
    return jax.device_get(
        Guessing(guesses=guesses).guess(jax.random.key(unknown), np.tile(genome, (COUNT, 1)), Needle(), None)
    )


@pytest.mark.parametrize(("unknown", "expected"), [(1, 19.962), (5, 19.392), (8, 15.233), (10, 7.868), (12, 3.140)])
def test_expected_fitness_by_number_of_undecided_alleles(unknown, expected):
    assert reference.needle_fitness(unknown, 1000) == pytest.approx(expected, abs=5e-4)
    fitness = lives(unknown).fitness.astype(float)
    assert abs(fitness.mean() - reference.needle_fitness(unknown, 1000)) < 4 * fitness.std() / np.sqrt(COUNT)


def test_the_first_hit_is_geometric_and_sets_the_phenotype():
    fitness, phenotypes, innate, _ = lives(2, guesses=7)
    for t in range(1, 7):
        assert_share(np.isclose(fitness, 1 + 19 * (7 - t) / 7), 0.75 ** (t - 1) * 0.25)
    assert_share(phenotypes.all(axis=1), 1 - 0.75**7)
    assert phenotypes[fitness > 1.5].all()
    np.testing.assert_array_equal(innate == 20, fitness > 17)


def test_the_born_score_20_and_a_wrong_allele_scores_1():
    assert (lives(0).fitness == 20).all()
    assert (lives(3, wrong=1).fitness == 1).all()


@pytest.mark.lengthy
def test_the_study_matches_stojics_replication():
    plastic = lab.run("hinton-nowlan", settings={"learner.guesses": 1000}, quiet=True).plastic
    for generation, mean, deviation in [(9, 0.443, 0.049), (19, 0.339, 0.044), (49, 0.239, 0.024)]:
        assert abs(plastic[:, generation].mean() - mean) < 4 * deviation * np.sqrt(2 / 100)
