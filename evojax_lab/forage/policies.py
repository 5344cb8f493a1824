"""The benchmark policies, which need no network."""

from collections.abc import Callable
from typing import TypeAlias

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

Policy: TypeAlias = Callable[[PRNGKeyArray, Senses], Array]  # elementwise: an action for each animat


class RandomActions(eqx.Module):
    """Each of the four actions is equally likely."""

    def __call__(self, key: PRNGKeyArray, senses: Senses) -> Int32[Array, "..."]:
        return draws.below(draws.words(key, senses.angle.shape), 4)


class HandCoded(eqx.Module):
    """Advance when the food is within the arc, edges included. Else turn to it: right, when directly behind."""

    arc: TracedFloat = 40.0  # the whole arc, in degrees

    def __call__(self, key: PRNGKeyArray, senses: Senses) -> Int32[Array, "..."]:
        within = jnp.minimum(senses.angle, 1 - senses.angle) * 720 <= jnp.asarray(self.arc, jnp.float32)
        return jnp.where(within, ADVANCE, jnp.where(senses.angle <= 0.5, RIGHT, jnp.int32(LEFT)))


class OneWayTurner(eqx.Module):
    """Advance when that brings the food nearer, and otherwise turn, always the same way."""

    turn: ArrayLike = RIGHT  # or LEFT

    def __call__(self, key: PRNGKeyArray, senses: Senses) -> Int32[Array, "..."]:
        return jnp.where(jnp.minimum(senses.angle, 1 - senses.angle) < 0.25, ADVANCE, jnp.asarray(self.turn, jnp.int32))


@jax.jit
def food_per_life(
    policy: Policy, key: PRNGKeyArray, world: World, life: Life, food: Int32[Array, "worlds food 2"]
) -> Float32[Array, " worlds"]:
    """What a policy, given as a pytree, eats per life in each of these worlds.

    Args:
        policy: From a key and the senses to an action.
        key: For the starts, and the policy's own draws.
        world: Its rules.
        life: How many lives in each world, and how long.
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
