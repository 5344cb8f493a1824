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
_ROW_BITS = 16  # of a cell's number that hold its x. Cells within reach of each other then have distinct numbers.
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

    @property
    def of_no_food(self) -> Array:
        """The code of no offset at all, which decodes as an angle and a distance of 0."""
        field, row, _ = self._fields
        return field * row + self._bias

    def encode(self, place: Pair, origin: Pair, facing: Pair, per_square: int = 0) -> Array:
        """Encode the offset from `origin` to `place`, for an animat whose heading is the unit step `facing`.

        The offset's squared length times `per_square` is added to the code. That must be a multiple of `span`.
        """
        (east, north), (field, row, every) = facing, self._fields
        (place_x, place_y), (x, y) = place, origin
        # Multiplied out, so that all but two products are of the place alone or of the origin alone.
        per_east, per_north = north - east * row - x * per_square, -east - north * row - y * per_square
        of_origin = field * row - x * per_east - y * per_north
        of_place = (place_x * place_x + place_y * place_y) * per_square + self._bias
        # A move needs each food's cell number anyway. Using that in place of its x saves a GPU a register for each.
        per_cell = per_east - x * per_square
        per_y = per_north - y * per_square - (per_cell << _ROW_BITS)
        linear = as_one_number(place_x, place_y) * per_cell + (place_y * per_y + of_place) + of_origin
        return jnp.where(linear & field != 0, linear ^ every, linear)

    def decode(self, code: Int32[Array, "*animats"], side: int) -> Senses:
        """Return what an encoded offset looks like to the animat, on a starting grid with this `side`."""
        field, row, every = self._fields
        linear = jnp.minimum(code, code ^ every) + (field - self._bias)
        ahead, right = (field - (linear >> field.bit_length())).astype(jnp.float32), (linear & row - 1) - field
        on_left, aside = right < 0, jnp.abs(right.astype(jnp.float32))
        off_heading = _turns_off_heading(ahead, aside)
        distance = jnp.sqrt(ahead * ahead + aside * aside) * (1 / (side * math.sqrt(2)))
        return Senses(angle=jnp.where(on_left, 1 - off_heading, off_heading), distance=distance)

    @property
    def _bias(self) -> Array:
        """What is added to the distance to the right, so that the bit `field` is set for the side that loses ties."""
        return jnp.where(self.flip, jnp.int32(self._fields[0]), 0)

    @property
    def _fields(self) -> tuple[int, int, int]:
        """A power of two beyond reach, what a cell ahead is worth in a code, and all of a code's bits."""
        field = 1 << self.reach.bit_length()
        return field, 2 * field, 8 * field**2 - 1


def as_one_number(x: Array, y: Array) -> Array:
    """Return a cell's number, by which one comparison tells whether two cells are the same."""
    return x + (y << _ROW_BITS)


def _turns_off_heading(ahead: Array, aside: Array) -> Array:
    """atan2(aside, ahead) in turns, for aside >= 0: within 1e-7, and exact at multiples of an eighth."""
    along = jnp.abs(ahead)
    slope = jnp.minimum(along, aside) * jnp.reciprocal(jnp.maximum(along, aside))  # one instruction on a GPU
    series = slope * slope * _ARCTANGENT[-1] + _ARCTANGENT[-2]
    for coefficient in _ARCTANGENT[-3::-1]:
        series = series * (slope * slope) + coefficient
    turns = jnp.where(along == aside, jnp.minimum(aside, 0.125), series * slope)
    turns = jnp.where(aside > along, 0.25 - turns, turns)
    return jnp.where(ahead < 0, 0.5 - turns, turns)
