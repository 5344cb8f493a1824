"""Functions of float32 that a CPU computes faster in these forms than in XLA's.

For a sine, a cosine or a remainder XLA calls the C library for each element. Here each has a formula for ordinary
arguments, and calls the library only for a tile that holds some other argument.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array

from evojax_lab.numerics.polynomials import horner

_REDUCIBLE = 2.0**13  # below which the products with the first two parts are exact
_MOST_TIMES = 2.0**10  # that a divisor may go into a dividend
_QUARTER_TURN = (1.5703125, 4.837512969970703125e-4, 7.549789954891882e-8)
# Taylor's series in powers of the square, which an eighth of a turn leaves within 2e-9.
_SINE = (1 / 362880, -1 / 5040, 1 / 120, -1 / 6)
_COSINE = (-1 / 3628800, 1 / 40320, -1 / 720, 1 / 24, -1 / 2)
# A minimax fit of 2^x, from -1/2 to 1/2.
_POWER_OF_TWO = (0.00132764720, 0.00967554133, 0.0555071327, 0.240221197, 0.693147188, 1.0)
_EXPONENT_IN_LOW_BITS = 1.5 * 2**23 + 127  # the sum of this and a whole n ends in the bits of the exponent of 2^n


def logistic(x: Array) -> Array:
    """Return 1 / (1 + exp(-x)) to within 1.5e-7, in about half of XLA's instructions."""
    exponent = x * -math.log2(math.e)
    # Beyond these the power of two is 0 or infinite. Selects keep a NaN, in fewer instructions than `clip` takes.
    exponent = jnp.where(exponent < -127, -127, jnp.where(exponent > 128, 128, exponent))
    whole = jax.lax.round(exponent, jax.lax.RoundingMethod.TO_NEAREST_EVEN)
    power_of_whole = ((whole + _EXPONENT_IN_LOW_BITS).view(jnp.int32) << 23).view(jnp.float32)
    return 1 / (1 + horner(_POWER_OF_TWO, exponent - whole) * power_of_whole)


def sine(angle: Array, quarters_on: int) -> Array:
    """Return the sine of the angle plus `quarters_on` quarter turns. That is 0 for the sine and 1 for the cosine."""
    quarters = jax.lax.round(angle * (2 / jnp.pi), jax.lax.RoundingMethod.TO_NEAREST_EVEN)
    rest = angle
    for part in _QUARTER_TURN:
        rest = rest - quarters * part
    square, quadrant = rest * rest, quarters.astype(jnp.int32) + quarters_on
    near = jnp.where(
        quadrant & 1 == 0, rest + rest * (horner(_SINE, square) * square), 1 + horner(_COSINE, square) * square
    )
    near, is_far = jnp.where(quadrant & 2 == 0, near, -near), jnp.abs(angle) > _REDUCIBLE
    if not quarters_on:
        near = jnp.where(angle == 0, angle, near)  # keeps the sign of a zero
    library = jnp.cos if quarters_on else jnp.sin
    return jax.lax.cond(is_far.any(), lambda: jnp.where(is_far, library(angle), near), lambda: near)


def remainder(dividend: Array, divisor: Array) -> Array:
    """Return `lax.rem` of two arrays of one shape, which is exact."""
    x, y = jnp.abs(dividend), jnp.abs(divisor)
    times = jax.lax.round(x / y, jax.lax.RoundingMethod.TO_NEAREST_EVEN)
    rest = left_over(x, y, times)
    near = jnp.copysign(jnp.where(x < y, x, jnp.where(rest < 0, rest + y, rest)), dividend)
    is_far = ~((times < _MOST_TIMES) & (y > 2.0**-60) & (y < 2.0**60))
    return jax.lax.cond(is_far.any(), lambda: jnp.where(is_far, jax.lax.rem(dividend, divisor), near), lambda: near)


def left_over(x: Array, y: Array, times: Array) -> Array:
    """Return `x - times * y` exactly, for x >= y > 0, where `times` is their rounded quotient and at most 2^11."""
    # With y in two halves of 12 bits, each product and each difference is exact, and none overflows.
    high = jax.lax.bitcast_convert_type(jax.lax.bitcast_convert_type(y, jnp.int32) & -4096, jnp.float32)
    return (x - (times - 1) * high) - high - times * (y - high)
