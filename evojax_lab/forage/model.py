"""The `forage` model, which fits a world, a network and a learning rule into the shared generation step."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import ClassVar, final

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int32, PRNGKeyArray

from evojax_lab import lanes
from evojax_lab.errors import InputError
from evojax_lab.evolution.change import Periodic
from evojax_lab.evolution.crossover import NoCrossover
from evojax_lab.evolution.laned import LanedModel
from evojax_lab.evolution.metrics import Generation, Metric, Metrics
from evojax_lab.evolution.model import State
from evojax_lab.evolution.mutation import GaussianMutation, UserMutation, WeightMutation
from evojax_lab.evolution.runnable import Footprint
from evojax_lab.evolution.search import Search
from evojax_lab.evolution.selection import (
    Selection,
    Truncation,
    selection_slot,
)
from evojax_lab.evolution.spatial import structure_slot
from evojax_lab.evolution.strategy import search_slot
from evojax_lab.evolution.structure import Structure
from evojax_lab.forage import population
from evojax_lab.forage.controller import Controller
from evojax_lab.forage.evaluation import Foraging, summarise
from evojax_lab.forage.learning import Backprop, LearningRule, UserOptimiser
from evojax_lab.forage.life import Life, Lifetime, Lives, Tally
from evojax_lab.forage.metrics import METRICS, measure
from evojax_lab.forage.network import Network
from evojax_lab.forage.stimuli import SECTORS
from evojax_lab.forage.user_network import UserNetwork
from evojax_lab.forage.world import World
from evojax_lab.numerics import draws
from evojax_lab.numerics.draws import as_key, substreams
from evojax_lab.numerics.jitted import jitted
from evojax_lab.numerics.reductions import MOST_TERMS
from evojax_lab.settings.declarations import count
from evojax_lab.settings.slots import slot

_TRIAL_ANIMATS = 253  # two blocks of threads, one of them not full
_TRIAL_MOVES = 30
_MOST_MOVES = 2**31 - 1  # in a lifetime, so that no count overflows
_SEED_STREAM = 2**32 - 1  # beyond the streams of any worlds


@final
class Forage(LanedModel):
    """Neural networks evolve to gather food on a grid, and may learn by backprop while they live.

    The defaults are those of Williams & Bounds (1993).

    >>> model = Forage(population=10, learner=Backprop(task="predict"))
    >>> state = model.init(jax.random.key(0))
    >>> model.evaluate(jax.random.key(1), state.genomes, state.environment).fitness.shape
    (10,)
    """

    kind: ClassVar[str] = "forage"
    version: ClassVar[int] = 2
    known_metrics: ClassVar[Mapping[str, Metric]] = METRICS

    population: int = count(100, "stated", "Animats in a generation", low=2, high=MOST_TERMS)
    world: World = slot(World, status="stated", meaning="Where animats live")
    change: Periodic = slot(Periodic, status="our control", meaning="When the worlds change")
    life: Life = slot(Life, status="stated", meaning="How long animats live")
    network: Controller = slot(Network, adapter=UserNetwork, status="stated", meaning="What controls them")
    learner: LearningRule = slot(Backprop, adapter=UserOptimiser, status="stated", meaning="The learning rule")
    search: Search = search_slot()
    structure: Structure = structure_slot()
    selection: Selection = selection_slot(Truncation, "stated")
    crossover: NoCrossover = eqx.field(default_factory=NoCrossover, init=False, repr=False, static=True)
    mutation: WeightMutation | GaussianMutation | UserMutation = slot(
        WeightMutation, GaussianMutation, adapter=UserMutation, status="stated", meaning="How a child mutates"
    )

    def __check_init__(self) -> None:
        if self.learner.outputs and isinstance(self.network, Network) and not self.network.hidden:
            raise InputError(
                f'learner.task = "{self.learner.task}": must be "none" when network.hidden = 0, '
                "since learning could not change a perceptron's actions"
            )
        if self.moves > _MOST_MOVES or self.lives > MOST_TERMS:
            raise InputError(
                f"world.count x life.count = {self.lives:,} lives, x life.moves = {self.moves:,} moves: "
                f"must be at most {MOST_TERMS:,} and {_MOST_MOVES:,}"
            )
        if isinstance(self.mutation, WeightMutation):
            self.mutation.check_genes(self.genes)

    @property
    def genes(self) -> int:
        """The length of a genome."""
        return self.network.genes(self.learner.outputs)

    @property
    def lives(self) -> int:
        """The lives in one animat's lifetime."""
        return self.world.count * self.life.count

    @property
    def moves(self) -> int:
        """The moves in one animat's lifetime."""
        return self.lives * self.life.moves

    @property
    def lifetime(self) -> Lifetime:
        """The rules of a life, move by move."""
        return Lifetime(self.world, self.network, self.learner, self.life.moves, is_plain=self.kernel == "vmap")

    def traced_life(self) -> lanes.TracedLife:
        worlds = self.world.init(as_key(jnp.zeros(2, jnp.uint32)))
        return population.traced_lifetime(self.lifetime, self.genes, worlds, self.lives)

    def trial(self, form: lanes.Form) -> list[tuple[Array, Tally]]:
        """Let random genomes live a few short lives in this form, and again without learning if a metric does so."""
        world = dataclasses.replace(self.world, count=2)
        life = Life(count=2, moves=min(self.life.moves, _TRIAL_MOVES))
        short = dataclasses.replace(self, world=world, life=life)
        gene_key, world_key, life_key = substreams(as_key(jnp.zeros(2, jnp.uint32)), 3)
        genomes = 3 * draws.signed_unit(draws.words(gene_key, (_TRIAL_ANIMATS, self.genes)))
        lives = short.draw_lives(life_key, world.init(world_key), len(genomes))
        rules = [short.lifetime]
        if self.lifetime.learns and any("innate" in name for name in self.recorded):
            rules.append(dataclasses.replace(short.lifetime, learning=False))
        return [population.tally_lifetimes(lifetime, genomes, lives, world.count, form) for lifetime in rules]

    def draw_lives(self, key: PRNGKeyArray, environment: Int32[Array, "worlds food 2"], animats: int) -> Lives:
        """Return the lives that `evaluate` gives this many animats, with this key and in these worlds."""

        def starts_in_world(key: PRNGKeyArray, food: Array) -> Array:
            return self.world.draw_starts(key, food, (self.life.count, animats))

        starts = jax.vmap(starts_in_world)(substreams(key, len(environment)), environment).reshape(-1, animats)
        seeds = draws.words(draws.substream(key, _SEED_STREAM), starts.shape)
        return Lives(jnp.repeat(environment, self.life.count, axis=0), starts, seeds)

    @jitted
    def evaluate(self, key: PRNGKeyArray, genomes: ArrayLike, environment: Int32[Array, "worlds food 2"]) -> Foraging:
        """Let a population of any size live in these worlds, without breeding, and return each animat's outcome."""
        return self.forage(key, jnp.asarray(genomes, jnp.float32), environment, learning=True)

    def forage(self, key: PRNGKeyArray, genomes: Array, environment: Array, learning: bool) -> Foraging:
        """Do what `evaluate` does, without `jit`, and with learning turned off unless `learning`."""
        lifetime = dataclasses.replace(self.lifetime, learning=learning)
        lives = self.draw_lives(key, environment, len(genomes))
        live = functools.partial(population.tally_lifetimes, lifetime, genomes, lives, len(environment))
        return summarise(lifetime, genomes, *self.in_chosen_form(live, len(genomes)))

    def mutate_packed(self, key: PRNGKeyArray, children: Array) -> Array:
        return self.mutation(key, children)

    def coordinates(self) -> dict[str, Sequence[float]]:
        return {"life": range(self.lives), "angle": SECTORS, "gene": range(self.genes)}

    def _footprint(self) -> Footprint:
        """Estimate one replicate's memory and work. The factors are rough, and serve only to plan a run."""
        lives = self.population * self.lives
        food = self.world.food
        genome_bytes = 4 * self.population * self.genes
        words_per_life = 3 * food + self.genes // 2 + 30
        if self.learner.always_forgets:  # lives then run side by side, each with its own weights
            words_per_life += 3 * self.genes
        world_bytes = 16 * self.world.count * self.world.side**2
        working_bytes = 12 * genome_bytes + 4 * lives * words_per_life + world_bytes
        if any(metric.dims == ("angle",) for metric in self.recorded.values()):  # which trace every move of an animat
            working_bytes += 8 * self.moves * (food + 10)
        per_move = 20 * food + 100 + (8 if self.learner.outputs else 4) * self.genes
        threads = self.population * (self.world.count if self.lifetime.lives_are_independent else 1)
        return Footprint(genome_bytes, working_bytes, lives * self.life.moves * per_move, threads)

    def _draw_environment(self, key: PRNGKeyArray) -> Array:
        return self.world.init(key)

    def _draw_genomes(self, key: PRNGKeyArray) -> Array:
        return self.network.draw_genomes(key, self.population, self.learner.outputs)

    def _live(self, key: PRNGKeyArray, packed: State) -> Foraging:
        return self.forage(key, packed.genomes, packed.environment, learning=True)

    def _evaluations(self, lives: Foraging) -> Array:
        return jnp.int32(self.lives)

    def _heritable(self, packed: Array, lives: Foraging) -> Array:
        return jnp.where(self.learner.lamarckian, lives.learned, packed)

    def _measure(self, generation: Generation) -> Metrics:
        return measure(self, generation, self.recorded)
