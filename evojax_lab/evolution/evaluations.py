"""Counting a generation's evaluations, which soon outgrow the whole numbers that float32 holds."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float32, Int32, Real

from evojax_lab.numerics.division import ratio
from evojax_lab.numerics.reductions import DIGIT_BITS, FixedPointSum, fixed_point_sum


def tally(evaluations: Real[Array, "*population"], population: int) -> Int32[Array, "5"]:
    """Add up the agents' evaluations, in a form that `total_on_host` reads without rounding.

    A scalar stands for the evaluations of every agent, and spares a GPU the launches of a sum.
    """
    return jnp.stack(_summed(evaluations, population))


def total_on_host(tallies: np.ndarray, population: int) -> np.ndarray:
    """Return the float64 total of each tally along the last axis.

    An agent without a finite count is taken to have spent the mean of the others.
    """
    high, middle, low, exponent, counted = np.moveaxis(tallies, -1, 0)
    total = np.ldexp((high * 2.0**DIGIT_BITS + middle) * 2.0**DIGIT_BITS + low, exponent)
    return total * (population / np.where(counted > 0, counted, np.nan))


def total(evaluations: Real[Array, "*population"], population: int) -> Float32[Array, ""]:
    """Add up the agents' evaluations in float32, as `Model.step` gives them. The total has no gradient."""
    digits = _summed(jax.lax.stop_gradient(evaluations), population)
    return digits.value * ratio(jnp.float32(population), digits.terms)


def _summed(evaluations: Array, population: int) -> FixedPointSum:
    """Return the fixed-point sum of each agent's count, or of one count that the whole population shares."""
    if evaluations.ndim:
        return fixed_point_sum(evaluations)
    one = fixed_point_sum(evaluations[None])
    return FixedPointSum(*(part * population for part in one))._replace(exponent=one.exponent)
