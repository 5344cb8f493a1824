"""Fixed policies that need no network, against which evolved animats are compared."""

from collections.abc import Callable
from typing import TypeAlias, final

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float32, Int32, PRNGKeyArray

from evojax_lab.forage.life import Life
from evojax_lab.forage.senses import Senses
from evojax_lab.forage.world import ADVANCE, LEFT, RIGHT, Scene, World
from evojax_lab.numerics import draws
from evojax_lab.numerics.division import ratio
from evojax_lab.numerics.draws import substreams
from evojax_lab.settings.declarations import TracedFloat

Policy: TypeAlias = Callable[[PRNGKeyArray, Senses], Array]  # from a key and the senses to each animat's action


@final
class RandomActions(eqx.Module):
    """A policy that takes each of the four actions with equal chance."""

    def __call__(self, key: PRNGKeyArray, senses: Senses) -> Int32[Array, "..."]:
        return draws.below(draws.words(key, senses.angle.shape), 4)


@final
class HandCoded(eqx.Module):
    """A policy that advances when the food is within an arc around its heading, edges included.

    Otherwise it turns toward the food, and to the right if that is directly behind.
    """

    arc: TracedFloat = 40.0  # the whole arc, in degrees

    def __call__(self, key: PRNGKeyArray, senses: Senses) -> Int32[Array, "..."]:
        # An angle is a share of a full turn, and the arc reaches half of its degrees to either side.
        within = jnp.minimum(senses.angle, 1 - senses.angle) * 720 <= jnp.asarray(self.arc, jnp.float32)
        return jnp.where(within, ADVANCE, jnp.where(senses.angle <= 0.5, RIGHT, jnp.int32(LEFT)))


@final
class OneWayTurner(eqx.Module):
    """A policy that advances when that brings the food nearer, and otherwise turns, always the same way."""

    turn: ArrayLike = RIGHT  # or LEFT

    def __call__(self, key: PRNGKeyArray, senses: Senses) -> Int32[Array, "..."]:
        return jnp.where(jnp.minimum(senses.angle, 1 - senses.angle) < 0.25, ADVANCE, jnp.asarray(self.turn, jnp.int32))


@jax.jit
def food_per_life(
    policy: Policy, key: PRNGKeyArray, world: World, life: Life, food: Int32[Array, "worlds food 2"]
) -> Float32[Array, " worlds"]:
    """Return the mean food that a policy eats per life, in each of these worlds.

    Args:
        policy: A pytree that can be called with a key and the senses, and returns the actions.
        key: The key of the starts, and of whatever the policy draws.
        world: The rules of moving and sensing.
        life: How many lives there are in each world, and how long.
        food: The worlds, as `world.init` gives them.

    >>> world, key = World(count=3), jax.random.key(0)
    >>> food_per_life(HandCoded(arc=160.0), key, world, Life(), world.init(key)).shape
    (3,)
    """

    def move(scene: Scene, key: PRNGKeyArray) -> tuple[Scene, None]:
        return world.step(scene, policy(key, world.sense(scene))), None

    def in_one_world(key: PRNGKeyArray, food: Array) -> Array:
        start_key, move_key = substreams(key, 2)
        scene = world.enter(food, world.draw_starts(start_key, food, (life.count,)))
        scene, _ = jax.lax.scan(move, scene, substreams(move_key, life.moves))
        return ratio(scene.eaten.sum(dtype=jnp.int32), life.count)

    return jax.vmap(in_one_world)(substreams(key, len(food)), food)
