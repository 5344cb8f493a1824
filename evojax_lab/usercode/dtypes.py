"""The types in which the engine keeps a user's numbers."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np


def counts_as_floats(numbers: jax.Array) -> jax.Array:
    """Whole numbers as floats of their own width, as a user's selection rule and metrics expect fitness to be."""
    if not jnp.issubdtype(numbers.dtype, jnp.integer):
        return numbers
    return numbers.astype(jnp.float64 if numbers.dtype.itemsize == 8 else jnp.float32)


def lossless_dtype(value: Any) -> Any:
    """The dtype in which the engine keeps a user's fitness or count: float32, unless that would lose digits."""
    if isinstance(value, int | float):
        if isinstance(value, int) and 2**24 < abs(value) < 2**31:
            return jnp.int32
        with np.errstate(over="ignore"):
            return jnp.float32 if float(np.float32(value)) == value else jnp.result_type(float)
    dtype = jnp.result_type(value) if eqx.is_array(value) else jnp.dtype(jnp.float32)
    return dtype if dtype.kind in "iuf" and dtype.itemsize >= 4 else jnp.float32
