"""From the offsets of the food to the angle and distance of the nearest.

Every function is elementwise over trailing axes, so one call serves one animat or a tile of them.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp
from jaxtyping import Array, Float32, Int32

Pair: TypeAlias = Sequence[Any]  # east and north

REACH = 2**14 - 1  # the farthest that a code of 32 bits can tell
NOTHING = 2**31 - 1  # loses every minimum
# A minimax fit of arctan(q) / (2 pi q) in powers of q^2, on [0, 1].
_ARCTANGENT = (0.159154324, -0.0530262381, 0.0315251168, -0.021061515, 0.0126724952, -0.0053482726, 0.0010841288)


class Senses(NamedTuple):
    """The network's first two inputs. With no food left, both are 0."""

    angle: Float32[Array, "*animats"]  # clockwise from the heading, in turns
    distance: Float32[Array, "*animats"]  # over the diagonal of the starting grid


@dataclasses.dataclass(frozen=True)
class OffsetCode:
    """An offset as one integer that, among equal distances, rises with the angle, or falls if `flip`.

    Its high bits fall with the distance ahead, and its low bits are the distance to the right. That is linear in
    the offset east and north, so no food need be rotated. Food on one side then has all of its bits flipped.
    """

    reach: int  # the farthest that food can be, in cells along either axis
    flip: Any  # a bool, perhaps traced

    @property
    def span(self) -> int:
        """Exceeds every code."""
        return self._fields[2] + 1

    def encode(self, place: Pair, origin: Pair, facing: Pair, per_square: int = 0) -> Array:
        """Of the offset from `origin` to `place`, plus its squared length times `per_square`, a multiple of `span`.

        `facing` is the heading as a unit step.
        """
        (east, north), (field, row, every) = facing, self._fields
        (place_x, place_y), (x, y) = place, origin
        # Multiplied out, so that all but two products are of the place alone or of the origin alone.
        per_east, per_north = north - east * row - x * per_square, -east - north * row - y * per_square
        of_origin = field * row - x * per_east - y * per_north
        of_place = (place_x * place_x + place_y * place_y) * per_square
        linear = place_x * (per_east - x * per_square) + (place_y * (per_north - y * per_square) + of_origin) + of_place
        mirror = jnp.where(self.flip, field, 0)  # the bit `field` is set for food on the left
        return jnp.where((linear ^ mirror) & field != 0, linear ^ every, linear)

    def decode(self, code: Int32[Array, "*animats"], side: int) -> Senses:
        """What an encoded offset, or `NOTHING`, looks like to the animat."""
        field, row, every = self._fields
        linear = jnp.minimum(code, code ^ every) + field
        ahead, right = (field - (linear >> field.bit_length())).astype(jnp.float32), (linear & row - 1) - field
        on_left, aside = right < 0, jnp.abs(right.astype(jnp.float32))
        off_heading = _turns_off_heading(ahead, aside)
        distance = jnp.sqrt(ahead * ahead + aside * aside) * (1 / (side * math.sqrt(2)))
        return Senses(
            angle=jnp.where(code == NOTHING, 0.0, jnp.where(on_left, 1 - off_heading, off_heading)),
            distance=jnp.where(code == NOTHING, 0.0, distance),
        )

    @property
    def _fields(self) -> tuple[int, int, int]:
        """A power of two beyond reach, what a cell ahead is worth in a code, and all of a code's bits."""
        field = 1 << self.reach.bit_length()
        return field, 2 * field, 8 * field**2 - 1


def _turns_off_heading(ahead: Array, aside: Array) -> Array:
    """atan2(aside, ahead) in turns, for aside >= 0: within 1e-7, and exact at multiples of an eighth."""
    along = jnp.abs(ahead)
    slope = jnp.minimum(along, aside) / jnp.maximum(jnp.maximum(along, aside), 1.0)
    series = slope * slope * _ARCTANGENT[-1] + _ARCTANGENT[-2]
    for coefficient in _ARCTANGENT[-3::-1]:
        series = series * (slope * slope) + coefficient
    turns = jnp.where(along == aside, jnp.minimum(aside, 0.125), series * slope)
    turns = jnp.where(aside > along, 0.25 - turns, turns)
    return jnp.where(ahead < 0, 0.5 - turns, turns)
