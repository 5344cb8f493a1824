"""Division that is correctly rounded on every device."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float32

_FRACTION_BITS = 23


def ratio(numerator: Array, denominator: Array | float) -> Float32[Array, "..."]:
    """A true float32 division.

    XLA would turn a divisor that is constant, or shared by a batch, into a reciprocal. On a GPU it also
    divides approximately, so that even a / a is not always 1.
    """
    numerator = numerator.astype(jnp.float32)
    divisor = jnp.where(jnp.isnan(numerator), numerator, jnp.asarray(denominator, jnp.float32))
    return jax.lax.platform_dependent(*jnp.broadcast_arrays(numerator, divisor), cpu=jax.lax.div, default=_corrected)


@jax.custom_jvp
def _corrected(numerator: Array, denominator: Array) -> Array:
    return rounded_quotient(numerator, denominator)


_corrected.defjvp(lambda values, tangents: (_corrected(*values), jax.jvp(jax.lax.div, values, tangents)[1]))


def rounded_quotient(numerator: Array, denominator: Array, divide: Callable[..., Array] = jax.lax.div) -> Array:
    """The nearest float32, from a `divide` that is off by up to two units. Integers give the exact remainder."""
    (top, top_exponent), (bottom, bottom_exponent) = _split(numerator), _split(denominator)
    small = (top < bottom).astype(jnp.int32)
    top, exponent = top << small, top_exponent - bottom_exponent + 127 - small
    digits = (divide(top.astype(jnp.float32), bottom.astype(jnp.float32)) * 2.0**_FRACTION_BITS).astype(jnp.int32)
    # Both terms overflow alike, and their difference is small. No quotient lies halfway between two floats.
    twice_left = 2 * ((top << _FRACTION_BITS) - digits * bottom)
    for halves in (1, 3, 5):
        digits += (twice_left > halves * bottom).astype(jnp.int32) - (twice_left < -halves * bottom).astype(jnp.int32)
    sign = (numerator.view(jnp.int32) ^ denominator.view(jnp.int32)) & -(2**31)
    exact = (((exponent - 1) << _FRACTION_BITS) + digits | sign).view(jnp.float32)
    ordinary = _is_normal(top_exponent) & _is_normal(bottom_exponent) & _is_normal(exponent)
    return jnp.where(ordinary, exact, divide(numerator, denominator))


def _split(value: Array) -> tuple[Array, Array]:
    """Its 24 binary digits, and its biased exponent."""
    bits = value.view(jnp.int32)
    return bits & (1 << _FRACTION_BITS) - 1 | 1 << _FRACTION_BITS, bits >> _FRACTION_BITS & 0xFF


def _is_normal(exponent: Array) -> Array:
    return (exponent > 0) & (exponent < 0xFF)
