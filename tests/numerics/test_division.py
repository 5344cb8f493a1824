import jax
import jax.numpy as jnp
import numpy as np
import pytest

from evojax_lab.numerics.division import ratio, rounded_quotient


def test_a_ratio_to_a_constant_is_correctly_rounded():
    counts = np.arange(3000, dtype=np.float32)
    np.testing.assert_array_equal(jax.jit(lambda x: ratio(x, 100))(counts), counts / np.float32(100))
    np.testing.assert_array_equal(jax.jit(jax.vmap(ratio, (0, None)))(counts, 7.0), counts / np.float32(7))


@pytest.mark.usefixtures("on_cpu")  # whose division is exact, so that the test decides the error
@pytest.mark.parametrize("units", [-2, -1, 0, 1, 2])
def test_a_gpus_approximate_division_is_made_exact(units):
    random = np.random.default_rng(0)
    spread = random.normal(size=(2, 10**5)) * 10 ** random.uniform(-15, 15, (2, 10**5))
    edges = np.meshgrid(*[[1, 3, 2**23, 2**23 + 1, 2**24 - 2, 2**24 - 1]] * 2)
    top, bottom = np.float32(np.hstack([spread, random.integers(1, 2**24, (2, 10**5)), np.reshape(edges, (2, -1))]))
    rough = jax.jit(
        lambda a, b: rounded_quotient(a, b, lambda a, b: ((a / b).view(jnp.int32) + units).view(jnp.float32))
    )
    np.testing.assert_array_equal(rough(top, bottom), top / bottom)
    assert (rough(top, top) == 1).all()


@pytest.mark.usefixtures("on_cpu")
def test_zeros_infinities_and_overflow_divide_as_usual():
    top, bottom = jnp.meshgrid(*[jnp.array([0, -0.0, 1, -3, 3e38, 2e-38, jnp.inf, jnp.nan])] * 2)
    np.testing.assert_array_equal(rounded_quotient(top, bottom), top / bottom)


def test_only_a_gpu_pays_for_the_correction():
    traced = jax.jit(ratio).trace(jnp.ones(3), jnp.ones(3))
    assert ["shift_left" in traced.lower(lowering_platforms=(on,)).as_text() for on in ("cpu", "cuda")] == [False, True]
