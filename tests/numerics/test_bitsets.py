import jax
import numpy as np
import pytest

from evojax_lab.numerics.bitsets import drawn_words, nth_one, to_bits, to_words


@pytest.mark.parametrize("n", [5, 32, 70])
def test_the_nth_one_is_found_in_any_word(n):
    random = np.random.default_rng(n)
    bits, numbers = random.random((300, n)) < random.random((300, 1)), random.integers(0, n // 2, 300, np.int32)
    expected = bits & (bits.cumsum(axis=1) == numbers[:, None] + 1)
    assert 0 < expected.sum() < len(bits)
    found = jax.jit(lambda: to_bits(nth_one(to_words(bits, n), jax.numpy.asarray(numbers)), n))()
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("n", [5, 32, 70])
def test_drawn_words_are_the_bits_packed(n):
    bits = np.random.default_rng(n).random((9, n)) < 0.5
    words = jax.jit(lambda bits: drawn_words(lambda loci: bits.T[loci[:, 0]], 9, n))(bits)
    np.testing.assert_array_equal(to_bits(words, n), bits)
