"""The types in which the engine keeps a user's numbers."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

_EXACT_IN_FLOAT32 = 2**24  # float32 holds every whole number up to this
_BEYOND_INT32 = 2**31


def counts_as_floats(numbers: jax.Array) -> jax.Array:
    """Convert an integer array to floats, as a user's selection rule and metrics expect fitness to be.

    Integers of 64 bits become float64, and narrower ones float32. Any other array is returned as it is.
    """
    if not jnp.issubdtype(numbers.dtype, jnp.integer):
        return numbers
    return numbers.astype(jnp.float64 if numbers.dtype.itemsize == 8 else jnp.float32)


def lossless_dtype(value: Any) -> DTypeLike:
    """Choose the dtype in which the engine keeps a fitness or a count that a user's code returned.

    An array of integers or floats keeps a dtype of 32 bits or more. A Python number that float32 would round is kept
    in int32 if it is an int that fits, and else in JAX's default float. Everything else is kept in float32.
    """
    if isinstance(value, int | float):
        if isinstance(value, int) and _EXACT_IN_FLOAT32 < abs(value) < _BEYOND_INT32:
            return jnp.int32
        with np.errstate(over="ignore"):
            return jnp.float32 if float(np.float32(value)) == value else jnp.result_type(float)
    dtype = jnp.result_type(value) if eqx.is_array(value) else jnp.dtype(jnp.float32)
    return dtype if dtype.kind in "iuf" and dtype.itemsize >= 4 else jnp.float32
