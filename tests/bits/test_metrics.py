import jax
import numpy as np
import pytest

from evojax_lab.bits import PLASTIC, BiasedGuessing, Bits, Guessing, Needle
from evojax_lab.bits.metrics import diversity_metrics
from evojax_lab.numerics.bitsets import to_words
from tests.reference import bits as reference

KEY = jax.random.key(0)


@pytest.mark.parametrize("n", [3, 32, 65])
def test_diversity_matches_the_pair_by_pair_reference(n):
    measure = jax.jit(lambda strings: diversity_metrics(to_words(strings, n), n))
    random = np.random.default_rng(n)
    for kinds in (1, 2, 7, 40):
        strings = np.int8(random.random((kinds, n)) < random.random())
        strings[: kinds // 2, :-1] = 1  # some differ in their last word alone
        strings = strings[random.integers(0, kinds, 40)]
        metrics = measure(strings)
        measured = [metrics[name] for name in ("unique", "diversity", "diversity_scaled")]
        np.testing.assert_allclose(measured, reference.diversity(strings), rtol=1e-6)


@pytest.mark.lengthy
def test_allele_shares_and_evaluations():
    names = ["plastic", "correct", "incorrect", "evaluations"]
    model = Bits(population=9, landscape=Needle(n=40), learner=Guessing(guesses=7), metrics=names)
    state = model.init(KEY)
    _, metrics = model.step(KEY, state)
    expected = [np.mean(state.genomes == allele) for allele in (PLASTIC, 1, 0)]
    np.testing.assert_allclose([metrics[name] for name in names], [*expected, 63], rtol=1e-6)


def test_bias_metrics():
    names = ["strength", "direction_diversity"]
    model = Bits(population=30, landscape=Needle(n=6), learner=BiasedGuessing(initial_strength=0.1), metrics=names)
    state = model.init(KEY)
    directions, strengths = np.asarray(state.genomes).swapaxes(0, 1)
    assert 0 < strengths.min() < 0.01 < 0.09 < strengths.max() < 0.1
    _, metrics = model.step(KEY, state)
    expected = [strengths.mean(), reference.diversity(directions)[1]]
    np.testing.assert_allclose([metrics[name] for name in names], expected, rtol=1e-5)
