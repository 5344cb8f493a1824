"""Division that is correctly rounded on every device."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float32

# The layout of a float32.
FRACTION_BITS = 23
EXPONENT_BIAS = 127
_EXPONENT_MASK = 0xFF
_SIGN_BIT = -(2**31)  # as an int32


def ratio(numerator: Array, denominator: Array | float) -> Float32[Array, "..."]:
    """Return `numerator / denominator` in float32, correctly rounded on every device. The two broadcast.

    With a plain `/`, XLA would turn a divisor that is constant, or shared by a batch, into a reciprocal. On a GPU it
    also divides approximately, so that even a / a is not always 1.
    """
    numerator = numerator.astype(jnp.float32)
    # This changes no result. It makes the divisor depend on the numerator, so that XLA takes no reciprocal.
    divisor = jnp.where(jnp.isnan(numerator), numerator, jnp.asarray(denominator, jnp.float32))
    return jax.lax.platform_dependent(*jnp.broadcast_arrays(numerator, divisor), cpu=jax.lax.div, default=_corrected)


@jax.custom_jvp
def _corrected(numerator: Array, denominator: Array) -> Array:
    """Return `rounded_quotient`, with the derivative of an ordinary division."""
    return rounded_quotient(numerator, denominator)


_corrected.defjvp(lambda values, tangents: (_corrected(*values), jax.jvp(jax.lax.div, values, tangents)[1]))


def rounded_quotient(numerator: Array, denominator: Array, divide: Callable[..., Array] = jax.lax.div) -> Array:
    """Return the float32 nearest to the quotient, given a `divide` that errs by up to two units in the last place.

    The significands are divided approximately, and their remainder, which is exact in integers, corrects the last
    digits. If an operand or the result is zero, subnormal or not finite, the result is that of `divide`.
    """
    top, top_exponent = _split(numerator)
    bottom, bottom_exponent = _split(denominator)
    # Doubling the smaller top puts the quotient of the significands in [1, 2).
    small = (top < bottom).astype(jnp.int32)
    top = top << small
    exponent = top_exponent - bottom_exponent + EXPONENT_BIAS - small
    digits = (divide(top.astype(jnp.float32), bottom.astype(jnp.float32)) * 2.0**FRACTION_BITS).astype(jnp.int32)
    # Both terms overflow alike, and their difference is small. No quotient lies halfway between two floats.
    twice_left = 2 * ((top << FRACTION_BITS) - digits * bottom)
    for halves in (1, 3, 5):
        digits += (twice_left > halves * bottom).astype(jnp.int32) - (twice_left < -halves * bottom).astype(jnp.int32)
    sign = (numerator.view(jnp.int32) ^ denominator.view(jnp.int32)) & _SIGN_BIT
    # The leading 1 of `digits` adds one to the exponent.
    exact = (((exponent - 1) << FRACTION_BITS) + digits | sign).view(jnp.float32)
    ordinary = _is_normal(top_exponent) & _is_normal(bottom_exponent) & _is_normal(exponent)
    return jnp.where(ordinary, exact, divide(numerator, denominator))


def _split(value: Array) -> tuple[Array, Array]:
    """Return a float32's significand, as a whole number of 24 bits, and its biased exponent."""
    bits = value.view(jnp.int32)
    return bits & (1 << FRACTION_BITS) - 1 | 1 << FRACTION_BITS, bits >> FRACTION_BITS & _EXPONENT_MASK


def _is_normal(exponent: Array) -> Array:
    return (exponent > 0) & (exponent < _EXPONENT_MASK)
