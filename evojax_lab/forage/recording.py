"""One animat's or policy's lifetime, recorded move by move."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float32, PRNGKeyArray

from evojax_lab.forage.life import Animat, Lifetime, Lives, Mind
from evojax_lab.forage.policies import Policy
from evojax_lab.forage.population import lifetimes, on_portable_lanes
from evojax_lab.forage.world import Scene, World
from evojax_lab.numerics.draws import as_key, substreams


class Trace(NamedTuple):
    """Every move of a lifetime. Each field is [life, move], and `eaten` is [life, move, food].

    Attributes:
        angle: The sensed angle of the food, which led to the action.
        distance: Its sensed distance, likewise.
        action: `HALT`, `RIGHT`, `LEFT` or `ADVANCE`.
        x: The animat's x after the action.
        y: Its y after the action.
        heading: Its heading after the action, from 0 to 3 clockwise from +y.
        eaten: 1 for each item of food that is gone after the action.
        error: The error on the learning task, or 0 without one.
    """

    angle: Array
    distance: Array
    action: Array
    x: Array
    y: Array
    heading: Array
    eaten: Array
    error: Array


def trace_animat(lifetime: Lifetime, genome: Float32[Array, " genes"], lives: Lives, replaced: bool = False) -> Trace:
    """Let one genome live its lifetime, and return every move.

    Args:
        lifetime: The rules, as `model.lifetime` gives them.
        genome: One animat's genes.
        lives: Its worlds and starts, such as `model.draw_lives(...).of(0)`.
        replaced: Put the animat on a random empty cell after every move.

    >>> from evojax_lab.forage import Forage
    >>> model, key = Forage(), jax.random.key(0)
    >>> lives = model.draw_lives(key, model.world.init(key), 1).of(0)
    >>> jax.eval_shape(trace_animat, model.lifetime, jnp.zeros(model.genes), lives).action.shape
    (100, 50)
    """

    def live(mind: Mind, life: Lives) -> tuple[Mind, Trace]:
        def move(animat: Animat, number: Array) -> tuple[Animat, Array, Array]:
            return lifetime.move(animat, life.seeds, number)

        numbers = jnp.arange(lifetime.moves, dtype=jnp.uint32)
        animat, trace = _trace_life(lifetime.world, mind, life.food, life.starts, move, numbers, replaced)
        return animat.mind, trace

    # On lanes even one animat rounds as it did in its population. Scalar code may fuse other products and sums.
    starts = jax.vmap(lambda life: _starts(lifetime.world, lifetime.moves, life))(lives)
    alone = Lives(lives.food, starts[:, None], lives.seeds[:, None])
    trace = on_portable_lanes(
        lifetime, lambda form: lifetimes(lifetime, live, genome[None], alone, form, apart=True)[1]
    )
    return jax.tree.map(lambda animats: animats[0], trace)


def trace_policy(policy: Policy, world: World, moves: int, lives: Lives, replaced: bool = False) -> Trace:
    """Let a policy live a lifetime, and return every move, as `trace_animat` does for a genome.

    Args:
        policy: A function from a key and the senses to an action.
        world: The rules of moving and sensing.
        moves: The moves in each life.
        lives: One animat's worlds and starts, such as `model.draw_lives(...).of(0)`.
        replaced: Put the animat on a random empty cell after every move.

    >>> from evojax_lab.forage import Forage, HandCoded
    >>> model, key = Forage(), jax.random.key(0)
    >>> lives = model.draw_lives(key, model.world.init(key), 1).of(0)
    >>> jax.eval_shape(lambda: trace_policy(HandCoded(), model.world, 20, lives)).action.shape
    (100, 20)
    """

    def move(animat: Animat, key: PRNGKeyArray) -> tuple[Animat, Array, Array]:
        action = policy(key, animat.senses)
        scene = world.step(animat.scene, action)
        return animat._replace(scene=scene, senses=world.sense(scene)), action, jnp.float32(0)

    def live(life: Lives) -> Trace:
        keys = substreams(_streams(life)[0], moves)
        return _trace_life(world, Mind(None, None), life.food, _starts(world, moves, life), move, keys, replaced)[1]

    return jax.vmap(live)(lives)


def _trace_life(
    world: World,
    mind: Mind,
    food: Array,
    starts: Array,
    move: Callable[[Animat, Array], tuple[Animat, Array, Array]],
    by_move: Array,
    replaced: bool,
) -> tuple[Animat, Trace]:
    """Live one life, and return the animat at its end and the trace.

    Args:
        world: The rules of moving and sensing.
        mind: The mind at the start.
        food: The x and y of each item.
        starts: What `_starts` gives for this life.
        move: From the animat and an element of `by_move` to the next animat, its action and its error.
        by_move: What each move needs: its number, or its key.
        replaced: Whether to put the animat on the next of `starts` after every move.
    """

    def record(animat: Animat, step: tuple[Array, Array]) -> tuple[Animat, Trace]:
        number_or_key, next_start = step
        after, action, error = move(animat, number_or_key)
        _, eaten, x, y, heading = after.scene
        if replaced:
            scene = Scene(food, eaten, *world.place(next_start))
            after = after._replace(scene=scene, senses=world.sense(scene))
        return after, Trace(*animat.senses, action, x, y, heading, eaten, error)

    return jax.lax.scan(record, Animat.beginning(world, mind, world.enter(food, starts[0])), (by_move, starts[1:]))


def _starts(world: World, moves: int, life: Lives) -> Array:
    """Return where a life begins, and then where the animat would be put after each move if it were replaced."""
    return jnp.concatenate([life.starts[None], world.draw_starts(_streams(life)[1], life.food, (moves,))])


def _streams(life: Lives) -> Array:
    """Derive two keys from a life's seed: one for a policy's draws, and one for replacing the animat."""
    return substreams(as_key(jnp.stack([life.seeds] * 2)), 2)
