"""Running a program with larger rounding errors than a device makes, to see how much a life magnifies them."""

from typing import final

import jax.numpy as jnp
from jaxtyping import Array

from evojax_lab.lanes.arrays import OnArrays
from evojax_lab.lanes.program import Step

_EXACT = frozenset(
    {"neg", "abs", "sign", "max", "min", "floor", "ceil", "round", "select_n", "nextafter", "rem"}
    | {"convert_element_type", "bitcast_convert_type"}
)


@final
class OnNudgedArrays(OnArrays):
    """Moves each rounded float32 result by up to 8 units in its last place, by a hash of its own bits."""

    def step(self, step: Step, inputs: list[Array]) -> Array:
        result = super().step(step, inputs)
        if not step.is_elementwise or step.name in _EXACT or result.dtype != jnp.float32:
            return result
        bits = result.view(jnp.uint32)
        nudged = (bits + (bits * jnp.uint32(0x9E3779B1) >> 28) - 8).view(jnp.float32)
        # A result whose last bits are all 0 is almost always exact, as a count or an infinity is.
        return jnp.where(bits & 0xFF == 0, result, nudged)
