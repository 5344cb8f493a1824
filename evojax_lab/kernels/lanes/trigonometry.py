"""A float32 sine and cosine that a CPU can vectorise. XLA calls the C library for each element."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

_REDUCIBLE = 2.0**13  # below which the products with the first two parts are exact
_QUARTER_TURN = (1.5703125, 4.837512969970703125e-4, 7.549789954891882e-8)
# Taylor's series in powers of the square, which an eighth of a turn leaves within 2e-9.
_SINE = (1 / 362880, -1 / 5040, 1 / 120, -1 / 6)
_COSINE = (-1 / 3628800, 1 / 40320, -1 / 720, 1 / 24, -1 / 2)


def sine(angle: Array, quarters_on: int) -> Array:
    """Of the angle and so many quarter turns more: 0 or 1."""
    quarters = jax.lax.round(angle * (2 / jnp.pi), jax.lax.RoundingMethod.TO_NEAREST_EVEN)
    rest = angle
    for part in _QUARTER_TURN:
        rest = rest - quarters * part
    square, quadrant = rest * rest, quarters.astype(jnp.int32) + quarters_on
    near = jnp.where(quadrant & 1 == 0, rest + rest * _series(_SINE, square), 1 + _series(_COSINE, square))
    near, is_far = jnp.where(quadrant & 2 == 0, near, -near), jnp.abs(angle) > _REDUCIBLE
    library = jnp.cos if quarters_on else jnp.sin
    return jax.lax.cond(is_far.any(), lambda: jnp.where(is_far, library(angle), near), lambda: near)


def _series(terms: tuple[float, ...], square: Array) -> Array:
    total = square * terms[0]
    for term in terms[1:]:
        total = (total + term) * square
    return total
