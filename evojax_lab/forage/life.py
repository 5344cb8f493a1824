"""An animat's lifetime: moves make lives, and lives in one world after another make a lifetime."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float32, Int32, UInt32

from evojax_lab.forage.controller import Controller, as_genome
from evojax_lab.forage.learning import LearningRule, xor_lesson
from evojax_lab.forage.senses import Senses
from evojax_lab.forage.world import Scene, World, quarter_turns
from evojax_lab.numerics import draws
from evojax_lab.numerics.hints import branch
from evojax_lab.numerics.jitted import jitted
from evojax_lab.settings import declarations
from evojax_lab.settings.part import Part


class Life(Part):
    """How long an animat lives."""

    kind: ClassVar[str] = "fixed"
    prefix: ClassVar[str] = "life."
    count: int = declarations.count(20, "stated", "Lives in each world", low=1, high=10_000)
    moves: int = declarations.count(50, "stated", "Moves in a life", low=1, high=15_000)


class Lives(NamedTuple):
    """All that chance decides of some lifetimes."""

    food: Int32[Array, "..."]  # [life, food, 2]
    starts: Int32[Array, "..."]  # [life, animat]
    seeds: UInt32[Array, "..."]  # [life, animat], for what is drawn during a life

    def of(self, animat: ArrayLike) -> "Lives":
        """One animat's lives."""
        return Lives(self.food, self.starts[:, animat], self.seeds[:, animat])


class Mind(NamedTuple):
    """What an animat may carry from life to life."""

    weights: Any
    memory: Any  # the optimiser's state, if it has any


class Animat(NamedTuple):
    """All that changes within a life."""

    mind: Mind
    scene: Scene
    senses: Senses
    feedback: tuple[Array, Array]

    @staticmethod
    def beginning(world: World, mind: Mind, scene: Scene) -> "Animat":
        """Before the first move of a life."""
        rest = jnp.zeros(scene.x.shape, jnp.float32)
        return Animat(mind, scene, world.sense(scene), (rest, rest))


class Tally(NamedTuple):
    """Totals over each life."""

    eaten: Array
    turns: Array  # as `count_turn` packs them
    error: Array


def count_turn(turns: Array, action: Array) -> Array:
    """Count an action: a left turn in the high half of the word, and any turn in the low half.

    One word for both saves a CPU a pass over a tile, and this polynomial takes a GPU two instructions.
    """
    turn = quarter_turns(action)
    return turns + turn * (turn * (2**15 + 1) - 2**15)


class Lifetime(eqx.Module):
    """The rules by which one animat lives. With the paper's network and backprop, they take many on trailing axes."""

    world: World
    network: Controller
    learner: LearningRule
    moves: int = eqx.field(static=True)
    learning: bool = eqx.field(static=True, default=True)  # False gives the innate behaviour
    is_plain: bool = eqx.field(static=True, default=False)  # True keeps replays and metrics off lanes, as "vmap" asks

    @property
    def learns(self) -> bool:
        return self.learning and self.learner.outputs > 0

    @property
    def lives_are_independent(self) -> bool:
        return self.learner.always_forgets or not self.learns

    def born(self, genome: Float32[Array, "genes *animats"]) -> Mind:
        weights = self.network.weights(genome, self.learner.outputs)
        return Mind(weights, self.learner.fresh_memory(weights) if self.learns else None)

    @jitted
    def move(self, animat: Animat, seed: ArrayLike = 0, number: ArrayLike = 0) -> tuple[Animat, Array, Array]:
        """Act on the senses, sense again and learn. Returns the animat, its action and its error on the task.

        The life's seed and the move's number pick the XOR pattern, and matter to no other task.
        """
        mind, inputs = animat.mind, (*animat.senses, *animat.feedback)
        action, feedback = self.network.act(mind.weights, inputs, self.learner.outputs)
        scene = self.world.step(animat.scene, action)
        senses = self.world.sense(scene)
        error = jnp.zeros(action.shape, jnp.float32)
        if self.learns:
            lesson = (inputs, senses) if self.learner.task == "predict" else xor_lesson(_word(seed, number))
            weights, memory, error = self.learner.train(self.network, *mind, *lesson)
            mind = Mind(weights, memory)
        return Animat(mind, scene, senses, feedback), action, error

    def tally_life(self, mind: Mind, life: Lives, unroll: int = 1) -> tuple[Mind, Tally]:
        """Live one life. Returns the mind at its end."""

        def move(carry: tuple[Animat, Array, Array], number: Array) -> tuple[tuple[Animat, Array, Array], None]:
            animat, turns, errors = carry
            animat, action, error = self.move(animat, life.seeds, number)
            return (animat, count_turn(turns, action), errors + error), None

        begun = Animat.beginning(self.world, mind, self.world.enter(life.food, life.starts))
        fresh = begun, jnp.zeros_like(life.starts), jnp.zeros(life.starts.shape, jnp.float32)
        (animat, turns, errors), _ = jax.lax.scan(move, fresh, jnp.arange(self.moves, dtype=jnp.uint32), unroll=unroll)
        return animat.mind, Tally(animat.scene.eaten.sum(axis=0, dtype=jnp.int32), turns, errors)

    def over_lives(
        self, live: Callable[[Mind, Lives], tuple[Mind, Any]], worlds: Array, genome: Array, starts: Array, seeds: Array
    ) -> tuple[Array, Any]:
        """Apply `live` to each life in turn, with equally many in each world.

        Returns the weights at death, as a genome, and each life's outcome.
        """
        born = self.born(genome)

        def next_life(mind: Mind, life: tuple[Array, Array, Array]) -> tuple[Mind, Any]:
            world, start, seed = life
            afresh = self.lives_are_independent or self.learner.forget
            return live(branch(afresh, lambda: born, lambda: mind), Lives(worlds[world], start, seed))

        world_of_life = jnp.arange(len(starts), dtype=jnp.uint32) // (len(starts) // len(worlds))
        last, outcomes = jax.lax.scan(next_life, born, (world_of_life, starts, seeds))
        return as_genome(last.weights) if self.learns else genome, outcomes


def _word(seed: ArrayLike, number: ArrayLike) -> Array:
    seed = jnp.asarray(seed, jnp.uint32)
    return draws.threefry((seed, jnp.uint32(0)), 0, jnp.asarray(number, jnp.uint32))
