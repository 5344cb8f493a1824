import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

import evojax_lab as lab
from evojax_lab.numerics import draws
from evojax_lab.numerics.draws import substreams

KEY = jax.random.key(2024)
EXTREMES = jnp.array([0, 2**32 - 1], jnp.uint32)


@pytest.mark.parametrize("shape", [(), (1,), (5, 33)])
def test_words_are_those_of_jax(shape):
    np.testing.assert_array_equal(draws.words(KEY, shape), jax.random.bits(KEY, shape, jnp.uint32))


def test_substreams_are_those_of_jax():
    expected = [jax.random.key_data(jax.random.fold_in(KEY, number)) for number in (0, 1, 2, 2**32 - 1)]
    np.testing.assert_array_equal(jax.random.key_data(substreams(KEY, 3)), expected[:3])
    np.testing.assert_array_equal(jax.random.key_data(draws.substream(KEY, 2**32 - 1)), expected[3])


def test_rows_are_separate_streams():
    rows = np.concatenate([draws.words(KEY, (500,), row) for row in range(4)])
    assert len(set(rows.tolist())) == 2000


def test_below_is_uniform():
    counts = np.bincount(draws.below(draws.words(KEY, (70_000,)), 7))
    assert len(counts) == 7
    assert scipy.stats.chisquare(counts).pvalue > 1e-4


def test_chances_of_zero_and_one_are_certain():
    assert not draws.happens(EXTREMES, 0.0).any()
    assert draws.happens(EXTREMES, 1.0).all()


def test_signed_units_are_uniform_and_symmetric():
    low, high = draws.signed_unit(EXTREMES)
    assert -1 < low == -high
    values = draws.signed_unit(draws.words(KEY, (20_000,)))
    assert scipy.stats.kstest(values, "uniform", (-1, 2)).pvalue > 1e-4


def test_every_seed_replicate_and_generation_has_its_own_key():
    seeds, counts = (0, 1, 2**31, 2**32 - 1), range(3)
    keys = [lab.init_key(seed, replicate) for seed in seeds for replicate in counts]
    keys += [lab.step_key(seed, replicate, g) for seed in seeds for replicate in counts for g in counts]
    assert len({tuple(jax.random.key_data(key).tolist()) for key in keys}) == len(keys)


@pytest.mark.parametrize("seed", [-1, 2**32, 0.5])
def test_a_seed_out_of_range_is_refused(seed):
    with pytest.raises(lab.InputError, match="seed"):
        lab.init_key(seed, 0)


def test_jax_options_do_not_change_the_streams():
    def draw():
        return draws.words(substreams(lab.step_key(1, 2, 3), 2)[1], (4,))

    expected = draw()
    with jax.threefry_partitionable(False), jax.default_prng_impl("rbg"):
        np.testing.assert_array_equal(draw(), expected)


def test_scaled_is_the_high_half_of_the_product():
    words = jnp.concatenate([EXTREMES, draws.words(KEY, (200,))])
    for bound in (1, 77, 2**31 + 12345, 2**32 - 1):
        assert draws.scaled(words, jnp.uint32(bound)).tolist() == [word * bound >> 32 for word in words.tolist()]
