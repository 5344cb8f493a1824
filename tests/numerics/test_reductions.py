import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evojax_lab.numerics.reductions import MOST_TERMS, finite_max, finite_mean, smallest_first

mean = jax.jit(finite_mean)


@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=9, max_size=9))
def test_the_mean_matches_float64_in_any_order(values):
    values = np.array(values, np.float32)
    tolerance = 3e-7 * float(np.abs(values).max()) + 1e-28
    assert float(mean(jnp.asarray(values))) == pytest.approx(values.mean(dtype=float), abs=tolerance)
    assert mean(jnp.asarray(values)) == mean(jnp.asarray(values[::-1]))


@pytest.mark.parametrize("value", [np.nextafter(np.float32(1), 0), np.float32(-3e38)])
def test_the_largest_population_does_not_overflow(value):
    assert mean(jnp.full(MOST_TERMS, value)) == pytest.approx(value, rel=2e-7)


def test_nan_and_infinities_are_left_out():
    values = jnp.array([1, jnp.nan, jnp.inf, -jnp.inf, 2])
    assert (mean(values), finite_max(values)) == (1.5, 2)
    assert np.isnan([mean(values[1:4]), finite_max(values[1:4])]).all()


def test_a_mean_has_its_true_gradient():
    slopes = jax.grad(lambda scale: finite_mean(scale * jnp.array([1.0, 2.0, 6.0]) + jnp.array([0, jnp.nan, 0])))
    assert slopes(0.5) == 3.5


@pytest.mark.parametrize(("length", "count"), [(4, 3), (9, 9), (100, 10), (49, 33)])
def test_the_smallest_words_come_as_a_stable_sort_gives_them(length, count):
    random = np.random.default_rng(0)
    distinct = random.integers(0, 2**32, (20, length), np.uint32)
    tied = random.choice(np.array([0, 1, 2**31, 2**32 - 1], np.uint32), (20, length))
    words = np.concatenate([distinct, tied])
    found = jax.jit(smallest_first, static_argnums=1)(words, count)
    np.testing.assert_array_equal(found, np.argsort(words, axis=1, kind="stable")[:, :count])
