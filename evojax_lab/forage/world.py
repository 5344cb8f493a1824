"""The grid world: food, moving, eating and sensing."""

import dataclasses
from typing import ClassVar, NamedTuple, final

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int32, PRNGKeyArray

from evojax_lab.errors import InputError
from evojax_lab.forage.senses import REACH, OffsetCode, Senses, as_one_number
from evojax_lab.numerics import draws
from evojax_lab.numerics.jitted import jitted
from evojax_lab.numerics.reductions import first_where, smallest_first
from evojax_lab.settings import declarations
from evojax_lab.settings.part import Part
from evojax_lab.settings.tracing import Domain

HALT, RIGHT, LEFT, ADVANCE = range(4)  # the actions, whose high and low bits are the two motor outputs
_FARTHEST = 2**31 - 1  # loses every minimum


class Scene(NamedTuple):
    """An animat in a world. For many animats in one world, all the fields but `food` gain trailing axes.

    Attributes:
        food: The x and y of each item, as [food, 2].
        eaten: For each item, 1 if it is gone and otherwise 0.
        x: The animat's cell, counted to the east.
        y: Its cell, counted to the north.
        heading: From 0 to 3, clockwise from +y.
    """

    food: Int32[Array, "..."]
    eaten: Int32[Array, "..."]
    x: Int32[Array, "..."]
    y: Int32[Array, "..."]
    heading: Int32[Array, "..."]


@final
class World(Part):
    """The rules of a world: a square starting grid with food on distinct cells, and what lies past its edges.

    >>> world, key = World(), jax.random.key(0)
    >>> scene = world.reset(key, world.init(key)[0])
    >>> scene = world.step(scene, ADVANCE)
    >>> angle, distance = world.sense(scene)
    """

    kind: ClassVar[str] = "grid"
    prefix: ClassVar[str] = "world."
    side: int = declarations.count(10, "stated", "Cells along the starting grid", low=2, high=1024)
    food: int = declarations.count(10, "inferred", "Food items; one cell at least stays empty", low=1, high=2**20)
    count: int = declarations.count(5, "stated", "Worlds, shared by a replicate's animats", low=1, high=10_000)
    edges: str = declarations.choice(("open", "walls", "torus"), "inferred", "What lies past the starting grid")
    tie: str = declarations.choice(
        ("greatest_angle", "smallest_angle", "first"), "stated", "Which of equally near foods is sensed"
    )
    reach: int = eqx.field(default=REACH, static=True, kw_only=True, repr=False)  # see `for_lives_of`

    def __check_init__(self) -> None:
        if self.food >= self.side**2:
            raise InputError(
                f"world.food = {self.food}: must be from 1 to {self.side**2 - 1}, "
                f"to leave a cell empty when world.side = {self.side}"
            )

    @jitted
    def init(self, key: PRNGKeyArray) -> Int32[Array, "count food 2"]:
        """Draw the x and y of the food, in random order, for each of `count` worlds."""
        cells = smallest_first(draws.words(key, (self.count, self.side**2)), self.food)
        return jnp.stack([cells % self.side, cells // self.side], axis=-1)

    @jitted
    def reset(self, key: PRNGKeyArray, food: Int32[Array, "food 2"]) -> Scene:
        """Start a life among this food: on a random empty cell, with a random heading."""
        return self.enter(food, self.draw_starts(key, food, ()))

    def draw_starts(self, key: PRNGKeyArray, food: Int32[Array, "food 2"], shape: tuple[int, ...]) -> Array:
        """Draw an array of starts for `enter`, each with a random empty cell and a random heading.

        A start is one number, 4 * (y * side + x) + heading.
        """
        start = draws.below(draws.words(key, shape), 4 * (self.side**2 - len(food)))
        # The j-th empty cell lies past each food cell that has at most j empty cells before it.
        empty_before = jnp.sort(food[:, 1] * self.side + food[:, 0]) - jnp.arange(len(food), dtype=jnp.int32)
        passed = _per_animat(empty_before, start) <= start[None] >> 2
        return start + 4 * passed.sum(axis=0, dtype=jnp.int32)

    def enter(self, food: Int32[Array, "food 2"], start: Int32[Array, "*animats"]) -> Scene:
        """Return the scene in which a life begins at this start, with all the food in place."""
        return Scene(food, jnp.zeros((len(food), *start.shape), jnp.int32), *self.place(start))

    def place(self, start: Array) -> tuple[Array, Array, Array]:
        """Return the x, the y and the heading that a start stands for."""
        y = jax.lax.div(start >> 2, jnp.int32(self.side))
        return (start >> 2) - y * self.side, y, start & 3

    @jitted
    def step(self, scene: Scene, action: ArrayLike) -> Scene:
        """Take an action, eat any food on the cell that the animat is then on, and return the new scene."""
        action = jnp.asarray(action, jnp.int32)
        heading = scene.heading + quarter_turns(action) & 3
        # An animat that advances has not turned, so the new heading serves here as it does for the next sensing.
        east, north = _facing(heading)
        advances = action >> 1 & action  # 1 if both motor bits are set
        x, y = self._confine(scene.x + advances * east), self._confine(scene.y + advances * north)
        here = _per_animat(as_one_number(scene.food[:, 0], scene.food[:, 1]), x) == as_one_number(x, y)[None]
        return Scene(scene.food, jnp.where(here, 1, scene.eaten), x, y, heading)

    @jitted
    def sense(self, scene: Scene) -> Senses:
        """Return the angle and distance of the nearest uneaten food, which must lie within 16,383 cells."""
        code = OffsetCode(self.reach, flip=self.tie == "greatest_angle")
        # From here on, the first axis is the food's.
        x, y = scene.x[None], scene.y[None]
        facing = _facing(scene.heading[None])
        food_x, food_y = (_per_animat(scene.food[:, axis], scene.x) for axis in (0, 1))
        to_east, to_north = self._offset(food_x - x), self._offset(food_y - y)
        # On a torus the offset is not linear in the two places, so it is encoded as it stands.
        place = (to_east, to_north) if self.edges == "torus" else (food_x, food_y)
        origin = (0, 0) if self.edges == "torus" else (x, y)
        beyond_reach = (2 * self.reach**2 + 1) * code.span
        if self.tie != "first" and beyond_reach < 2**32:
            # The squared distance fits above the code in one word, so one minimum finds the nearest and breaks ties.
            # "No food" ranks after any food within reach, and before any that is eaten.
            both = code.encode(place, origin, facing, per_square=code.span).view(jnp.uint32)
            no_food = code.of_no_food.view(jnp.uint32) + np.uint32(beyond_reach)
            least = jnp.minimum(_unless_eaten(both, scene.eaten, beyond_reach + code.span).min(axis=0), no_food)
            return code.decode(least.view(jnp.int32) & code.span - 1, self.side)
        # Otherwise one pass finds the least distance, and a second chooses among the food at that distance.
        codes = code.encode(place, origin, facing)
        squares = jnp.where(scene.eaten == 0, to_east * to_east + to_north * to_north, _FARTHEST)
        nearest = squares == jnp.minimum(squares.min(axis=0), _FARTHEST - 1)[None]
        if self.tie == "first":
            sensed = first_where(nearest, codes, _FARTHEST)
        else:
            sensed = jnp.where(nearest, codes, _FARTHEST).min(axis=0)
        return code.decode(jnp.where(sensed == _FARTHEST, code.of_no_food, sensed), self.side)

    def traceable(self, platform: str) -> dict[str, Domain]:
        return {} if self.tie == "first" else {"world.tie": ("greatest_angle", "smallest_angle")}

    def for_lives_of(self, moves: int) -> "World":
        """Return this world for lives of at most so many moves.

        Those bound how far away food can be. With a short `reach`, `sense` needs one pass over the food and not two.
        """
        beyond_the_grid = moves if self.edges == "open" else 0
        return dataclasses.replace(self, reach=self.side - 1 + beyond_the_grid)

    def _confine(self, position: Array) -> Array:
        """Apply the edges to a coordinate that may be one cell past the starting grid."""
        if self.edges == "walls":
            return jnp.clip(position, 0, self.side - 1)
        if self.edges == "torus":
            return jnp.where(position < 0, self.side - 1, jnp.where(position == self.side, 0, position))
        return position

    def _offset(self, difference: Array) -> Array:
        """Return a difference of coordinates as it is, or on a torus the shortest way round, and forward on a tie."""
        if self.edges != "torus":
            return difference
        forward = jnp.where(difference < 0, difference + self.side, difference)
        return jnp.where(2 * forward > self.side, forward - self.side, forward)


def quarter_turns(action: Array) -> Array:
    """Return how far an action turns the animat clockwise: 1 for `RIGHT`, -1 for `LEFT`, and otherwise 0."""
    return (action & 1) - (action >> 1)


def _unless_eaten(ranks: Array, eaten: Array, bound: int) -> Array:
    """Given unsigned ranks below `bound`, raise those of eaten food to at least `bound` - 1."""
    if bound <= 2**31:  # there is then room for a multiply-add, which takes half of the instructions of a select
        return ranks + eaten.astype(jnp.uint32) * np.uint32(bound)
    return jnp.where(eaten == 0, ranks, np.uint32(2**32 - 1))


def _facing(heading: Array) -> tuple[Array, Array]:
    """Return a heading as a unit step east and north, by arithmetic that needs no table."""
    return 1 - jnp.abs(heading - 1), jnp.abs(heading - 2) - 1


def _per_animat(per_food: Array, animats: Array) -> Array:
    """Give an array over the food a trailing axis of length 1 for each axis of `animats`, so that they broadcast."""
    return per_food.reshape(-1, *[1] * animats.ndim)
