"""An animat's lifetime: moves make lives, and lives in one world after another make a lifetime."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, final

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float32, Int32, PyTree, UInt32

from evojax_lab.forage.controller import Controller
from evojax_lab.forage.learning import LearningRule, xor_lesson
from evojax_lab.forage.senses import Senses
from evojax_lab.forage.world import Scene, World, quarter_turns
from evojax_lab.numerics import draws
from evojax_lab.numerics.flattening import flatten
from evojax_lab.numerics.hints import branch
from evojax_lab.numerics.jitted import jitted
from evojax_lab.settings import declarations
from evojax_lab.settings.part import Part

_TURN_BITS = 16  # of a word that counts turns, those that count all of them. The higher ones count left turns.


@final
class Life(Part):
    """How many lives an animat has in each world, and how many moves each lasts."""

    kind: ClassVar[str] = "fixed"
    prefix: ClassVar[str] = "life."
    count: int = declarations.count(20, "stated", "Lives in each world", low=1, high=10_000)
    moves: int = declarations.count(50, "stated", "Moves in a life", low=1, high=15_000)


class Lives(NamedTuple):
    """All that chance decides of some lifetimes. For one animat, or one life, that axis is absent.

    Attributes:
        food: The x and y of each item, as [life, food, 2]. All animats share it.
        starts: Where each life begins, as [life, animat], coded as `World.draw_starts` does.
        seeds: A word for whatever is drawn during a life, as [life, animat].
    """

    food: Int32[Array, "..."]
    starts: Int32[Array, "..."]
    seeds: UInt32[Array, "..."]

    def of(self, animat: ArrayLike) -> "Lives":
        """Return the lives of the animat with this index."""
        return Lives(self.food, self.starts[:, animat], self.seeds[:, animat])


class Mind(NamedTuple):
    """What an animat may carry from life to life.

    Attributes:
        weights: Its network's weights, as `Controller.weights` gives them.
        memory: The learning rule's state, or None if there is none.
    """

    weights: PyTree
    memory: PyTree


class Animat(NamedTuple):
    """All that changes within a life.

    Attributes:
        mind: The weights, and the learning rule's state.
        scene: The animat's place and heading, and the food.
        senses: What it senses in that scene, which is the network's inputs 1 and 2.
        feedback: Its last motor outputs, which are inputs 3 and 4.
    """

    mind: Mind
    scene: Scene
    senses: Senses
    feedback: tuple[Array, Array]

    @staticmethod
    def beginning(world: World, mind: Mind, scene: Scene) -> "Animat":
        """Return an animat as it is before the first move of a life, with feedback of 0."""
        rest = jnp.zeros(scene.x.shape, jnp.float32)
        return Animat(mind, scene, world.sense(scene), (rest, rest))


class Tally(NamedTuple):
    """The totals of one life, or of each of an array of lives.

    Attributes:
        eaten: The items of food eaten.
        turns: Two counts of turns in one word, which `lefts_and_turns` separates.
        error: The summed error on the learning task.
    """

    eaten: Array
    turns: Array  # as `count_turn` packs them
    error: Array


def count_turn(turns: Array, action: Array) -> Array:
    """Add an action to a word that counts left turns in its high half, and all turns in its low half.

    One word for both saves a CPU a pass over a tile. The polynomial takes a GPU two instructions: it is 0 for no turn,
    1 for a right turn, and 2^16 + 1 for a left turn.
    """
    turn = quarter_turns(action)
    half = 2 ** (_TURN_BITS - 1)
    return turns + turn * (turn * (half + 1) - half)


def lefts_and_turns(turns: Array) -> tuple[Array, Array]:
    """Separate what `count_turn` counted into the left turns, and the turns either way."""
    return turns >> _TURN_BITS, turns & 2**_TURN_BITS - 1


@final
class Lifetime(eqx.Module):
    """The rules by which one animat lives.

    With the paper's network and backprop, `move` and `tally_life` also take many animats on trailing axes.

    Attributes:
        world: The rules of moving and sensing.
        network: The architecture of the animat's network.
        learner: The learning rule, and its task.
        moves: The moves in one life.
        learning: False turns learning off, which gives the innate behaviour.
        is_plain: True keeps replays and metrics off lanes, as `kernel = "vmap"` asks.
    """

    world: World
    network: Controller
    learner: LearningRule
    moves: int = eqx.field(static=True)
    learning: bool = eqx.field(static=True, default=True)
    is_plain: bool = eqx.field(static=True, default=False)

    @property
    def learns(self) -> bool:
        """Whether the weights change during a life: learning is on, and there is a task."""
        return self.learning and self.learner.outputs > 0

    @property
    def lives_are_independent(self) -> bool:
        """Whether every life is known to start from the genes, so that lives can run side by side."""
        return self.learner.always_forgets or not self.learns

    def born(self, genome: Float32[Array, "genes *animats"]) -> Mind:
        """Return the mind with which an animat of this genome is born."""
        weights = self.network.weights(genome, self.learner.outputs)
        return Mind(weights, self.learner.fresh_memory(weights) if self.learns else None)

    @jitted
    def move(self, animat: Animat, seed: ArrayLike = 0, number: ArrayLike = 0) -> tuple[Animat, Array, Array]:
        """Act on the senses, sense again and learn. Returns the animat, its action and its error on the task.

        The life's seed and the move's number pick the XOR pattern, and matter to no other task.
        """
        mind = animat.mind
        inputs = (*animat.senses, *animat.feedback)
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
        """Live one life, and return the mind at its end and its tally. `unroll` is that of the scan over moves."""

        def move(carry: tuple[Animat, Array, Array], number: Array) -> tuple[tuple[Animat, Array, Array], None]:
            animat, turns, errors = carry
            animat, action, error = self.move(animat, life.seeds, number)
            return (animat, count_turn(turns, action), errors + error), None

        begun = Animat.beginning(self.world, mind, self.world.enter(life.food, life.starts))
        fresh = begun, jnp.zeros_like(life.starts), jnp.zeros(life.starts.shape, jnp.float32)
        (animat, turns, errors), _ = jax.lax.scan(move, fresh, jnp.arange(self.moves, dtype=jnp.uint32), unroll=unroll)
        return animat.mind, Tally(animat.scene.eaten.sum(axis=0, dtype=jnp.int32), turns, errors)

    def over_lives(
        self,
        live: Callable[[Mind, Lives], tuple[Mind, PyTree]],
        worlds: Array,
        genome: Array,
        starts: Array,
        seeds: Array,
    ) -> tuple[Array, PyTree]:
        """Take one animat through its lives in order, with equally many in each world.

        Args:
            live: Lives one life, as `tally_life` does. It returns the mind at the end, and any outcome.
            worlds: The food of each world, as [world, food, 2].
            genome: The animat's genes.
            starts: The start of each life.
            seeds: The seed of each life.

        Returns:
            The weights at death, as a genome, and the outcomes, stacked by life.
        """
        born = self.born(genome)

        def next_life(mind: Mind, life: tuple[Array, Array, Array]) -> tuple[Mind, PyTree]:
            world, start, seed = life
            afresh = self.lives_are_independent or self.learner.forget
            return live(branch(afresh, lambda: born, lambda: mind), Lives(worlds[world], start, seed))

        world_of_life = jnp.arange(len(starts), dtype=jnp.uint32) // (len(starts) // len(worlds))
        last, outcomes = jax.lax.scan(next_life, born, (world_of_life, starts, seeds))
        learned = flatten(last.weights) if self.learns else genome
        return learned, outcomes


def _word(seed: ArrayLike, number: ArrayLike) -> Array:
    """Return the random word of the move with this number, in the life with this seed."""
    seed = jnp.asarray(seed, jnp.uint32)
    return draws.threefry((seed, jnp.uint32(0)), 0, jnp.asarray(number, jnp.uint32))
