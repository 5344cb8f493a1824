"""Counting a generation's evaluations, which soon outgrow the whole numbers that float32 holds."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float32, Int32, Real

from evojax_lab.kernels.division import ratio
from evojax_lab.kernels.reductions import DIGIT_BITS, fixed_point_sum


def tally(evaluations: Real[Array, " population"]) -> Int32[Array, "5"]:
    """Add up the agents' evaluations, in a form that `total_on_host` reads without rounding."""
    return jnp.stack(fixed_point_sum(evaluations))


def total_on_host(tallies: np.ndarray, population: int) -> np.ndarray:
    """The float64 totals of tallies along the last axis. An agent without a finite count spent the others' mean."""
    high, middle, low, exponent, counted = np.moveaxis(tallies, -1, 0)
    total = np.ldexp((high * 2.0**DIGIT_BITS + middle) * 2.0**DIGIT_BITS + low, exponent)
    return total * (population / np.where(counted > 0, counted, np.nan))


def total(evaluations: Real[Array, " population"]) -> Float32[Array, ""]:
    """The same total in float32, as `Model.step` gives it."""
    digits = fixed_point_sum(jax.lax.stop_gradient(evaluations))
    return digits.value * ratio(jnp.float32(len(evaluations)), digits.terms)
