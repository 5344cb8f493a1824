"""From the offsets of the food to the angle and distance of the nearest.

Each offset is encoded as one integer, so that a minimum over the food picks the item that is sensed, ties included.
Only that one is decoded, so a move takes one arctangent and one square root however much food there is.

Every function is elementwise over trailing axes, so one call serves one animat or a tile of them.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias, final

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float32, Int32

from evojax_lab.numerics.polynomials import horner

Pair: TypeAlias = Sequence[Array]  # east and north

REACH = 2**14 - 1  # the farthest that a code of 32 bits can tell
_ROW_BITS = 16  # of a cell's number that hold its x. Cells within reach of each other then have distinct numbers.
# A minimax fit of arctan(q) / (2 pi q) on [0, 1], in powers of q^2 from the highest down.
_ARCTANGENT = (0.0010841288, -0.0053482726, 0.0126724952, -0.021061515, 0.0315251168, -0.0530262381, 0.159154324)


class Senses(NamedTuple):
    """Where the nearest food is, which gives the network's first two inputs. With no food left, both are 0.

    Attributes:
        angle: Its direction, clockwise from the heading, as a share of a full turn.
        distance: Its distance, as a share of the diagonal of the starting grid.
    """

    angle: Float32[Array, "*animats"]
    distance: Float32[Array, "*animats"]


@final
@dataclasses.dataclass(frozen=True)
class OffsetCode:
    """A code for an offset as one integer that, among equal distances, rises with the angle, or falls if `flip`.

    With `field` a power of two beyond reach, the code starts as (field - ahead) x 2 field + right, plus `field` if
    `flip`. That is linear in the offset east and north, so no food need be rotated. It rises from straight ahead to
    straight behind, on either side. The bit `field` is set for food on the side that is to lose ties, and there all the
    bits are inverted, so that the order goes on around the circle.

    Attributes:
        reach: The farthest that food can be, in cells along either axis.
        flip: Whether the greatest angle gets the least code. It may be traced.
    """

    reach: int
    flip: ArrayLike

    @property
    def span(self) -> int:
        """A power of two that exceeds every code."""
        return self._fields[2] + 1

    @property
    def of_no_food(self) -> Array:
        """The code of no offset at all, which decodes as an angle and a distance of 0."""
        field, row, _ = self._fields
        return field * row + self._bias

    def encode(self, place: Pair, origin: Pair | tuple[int, int], facing: Pair, per_square: int = 0) -> Array:
        """Encode the offset from `origin` to `place`, for an animat whose heading is the unit step `facing`.

        The offset's squared length times `per_square` is added to the code. That must be a multiple of `span`.
        """
        east, north = facing
        place_x, place_y = place
        x, y = origin
        field, row, every = self._fields
        # Multiplied out, so that all but two products are of the place alone or of the origin alone.
        # Terms may overflow, which does no harm, since they wrap around and their sum fits 32 bits.
        per_east = north - east * row - x * per_square
        per_north = -east - north * row - y * per_square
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
        # An inverted code has its top bit set, so the minimum undoes the inversion.
        linear = jnp.minimum(code, code ^ every) + (field - self._bias)
        ahead = (field - (linear >> field.bit_length())).astype(jnp.float32)
        right = (linear & row - 1) - field
        on_left = right < 0
        aside = jnp.abs(right.astype(jnp.float32))
        off_heading = _turns_off_heading(ahead, aside)
        distance = jnp.sqrt(ahead * ahead + aside * aside) * (1 / (side * math.sqrt(2)))
        return Senses(angle=jnp.where(on_left, 1 - off_heading, off_heading), distance=distance)

    @property
    def _bias(self) -> Array:
        """What is added to the distance to the right, so that the bit `field` is set for the side that loses ties."""
        return jnp.where(self.flip, jnp.int32(self._fields[0]), 0)

    @property
    def _fields(self) -> tuple[int, int, int]:
        """The layout of a code: `field`, a power of two beyond reach; `row`, the worth of a cell ahead; and a mask."""
        field = 1 << self.reach.bit_length()
        return field, 2 * field, 8 * field**2 - 1


def as_one_number(x: Array, y: Array) -> Array:
    """Return a cell's number, by which one comparison tells whether two cells are the same."""
    return x + (y << _ROW_BITS)


def _turns_off_heading(ahead: Array, aside: Array) -> Array:
    """Return atan2(aside, ahead) in full turns, for aside >= 0. It is within 1e-7, and exact at each eighth."""
    along = jnp.abs(ahead)
    slope = jnp.minimum(along, aside) * jnp.reciprocal(jnp.maximum(along, aside))  # one instruction on a GPU
    series = horner(_ARCTANGENT, slope * slope)
    # On a diagonal the angle is exactly an eighth. The minimum makes it 0 for no offset, whose slope is NaN.
    turns = jnp.where(along == aside, jnp.minimum(aside, 0.125), series * slope)
    # From the first octant, reflect into the right one.
    turns = jnp.where(aside > along, 0.25 - turns, turns)
    return jnp.where(ahead < 0, 0.5 - turns, turns)
