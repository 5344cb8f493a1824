"""The `bits` model, which fits a landscape and a learner into the shared generation step."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import ClassVar, final

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray, PyTree

from evojax_lab import lanes
from evojax_lab.bits import fused
from evojax_lab.bits.bias import BiasedGuessing
from evojax_lab.bits.genomes import Packed, crossed
from evojax_lab.bits.guessing import Guessing, HillClimbing
from evojax_lab.bits.landscape import Landscape, UserLandscape
from evojax_lab.bits.learner import Guesses, Learner
from evojax_lab.bits.metrics import METRICS, measure
from evojax_lab.bits.mutation import AlleleMutation
from evojax_lab.bits.needle import Needle
from evojax_lab.bits.nk import LARGEST_TABULATED_N, NK
from evojax_lab.bits.user_learner import UserLearner
from evojax_lab.errors import InputError
from evojax_lab.evolution.change import Periodic
from evojax_lab.evolution.crossover import (
    AnyCrossover,
    Crossover,
    NoCrossover,
    OnePointCrossover,
    UniformCrossover,
    UserCrossover,
)
from evojax_lab.evolution.genetic import GeneticSearch
from evojax_lab.evolution.metrics import Generation, Metric, Metrics
from evojax_lab.evolution.model import State
from evojax_lab.evolution.mutation import UserMutation
from evojax_lab.evolution.placement import FusableModel
from evojax_lab.evolution.runnable import Footprint
from evojax_lab.evolution.selection import (
    Ranking,
    Selection,
    selection_slot,
)
from evojax_lab.evolution.spatial import structure_slot
from evojax_lab.evolution.structure import Structure
from evojax_lab.numerics.bitsets import to_bits
from evojax_lab.numerics.jitted import jitted
from evojax_lab.numerics.reductions import MOST_TERMS
from evojax_lab.settings.declarations import count
from evojax_lab.settings.slots import slot
from evojax_lab.settings.tracing import Domain
from evojax_lab.usercode.values import widened

_MOST_ALLELES = 2**30  # in a population, so that no count or random stream overflows
_OPERATIONS_OF_A_DRAW = 80  # of one random word
_COSTLY_BYTES = 2**20  # a smaller landscape is drawn in less time than sharing it would take


@final
class Bits(FusableModel):
    """Strings of 0, 1 and ? evolve on a landscape, and guess at their ? alleles while they live.

    The defaults are those of Curran, O'Riordan & Sorensen (2007).

    >>> import jax
    >>> model = Bits(population=50, landscape=NK(n=10, k=3), learner=Guessing(guesses=5))
    >>> state, metrics = model.step(jax.random.key(1), model.init(jax.random.key(0)))
    >>> state.genomes.shape, int(state.generation)
    ((50, 10), 1)
    """

    kind: ClassVar[str] = "bits"
    version: ClassVar[int] = 2
    known_metrics: ClassVar[Mapping[str, Metric]] = METRICS

    population: int = count(1000, "stated", "Agents in a generation", low=2, high=MOST_TERMS)
    landscape: Landscape = slot(NK, Needle, adapter=UserLandscape, status="stated", meaning="The fitness landscape")
    change: Periodic = slot(Periodic, status="our control", meaning="When the landscape changes")
    learner: Learner = slot(
        Guessing, HillClimbing, BiasedGuessing, adapter=UserLearner, status="stated", meaning="How an agent learns"
    )
    # Alleles are no real numbers, so no evolution strategy applies.
    search: GeneticSearch = eqx.field(default_factory=GeneticSearch, init=False, repr=False, static=True)
    structure: Structure = structure_slot()
    selection: Selection = selection_slot(Ranking, "stated")
    crossover: AnyCrossover = slot(
        OnePointCrossover,
        UniformCrossover,
        NoCrossover,
        adapter=UserCrossover,
        status="stated",
        meaning="How a pair is crossed",
    )
    mutation: AlleleMutation | UserMutation = slot(
        AlleleMutation, adapter=UserMutation, status="assumed", meaning="How a child mutates"
    )

    def __check_init__(self) -> None:
        if (alleles := self.population * self.landscape.n) > _MOST_ALLELES:
            raise InputError(f"population x landscape.n = {alleles:,}: must be at most {_MOST_ALLELES:,}")

    @jitted
    def evaluate(self, key: PRNGKeyArray, genomes: ArrayLike, environment: PyTree) -> Guesses:
        """Let a population of any size learn in this environment, without breeding, and return its `Guesses`."""
        return self.learner.guess(key, genomes, self.landscape, environment)

    def pack(self, genomes: ArrayLike) -> Packed:
        return self.learner.pack(genomes, self.landscape.n)

    def unpack(self, packed: Packed) -> Array:
        return self.learner.unpack(packed, self.landscape.n)

    def cross_packed(self, key: PRNGKeyArray, couples: Packed) -> Packed:
        assert isinstance(self.crossover, Crossover)
        return crossed(couples, self.crossover.swapped(key, len(couples.ones) // 2, self.landscape.n), self.landscape.n)

    def mutate_packed(self, key: PRNGKeyArray, children: Packed) -> Packed:
        assert isinstance(self.mutation, AlleleMutation)
        return self.mutation.on_packed(key, children, self.landscape.n, self.learner.uses_plastic)

    def coordinates(self) -> dict[str, Sequence[float]]:
        n = self.landscape.n
        genes = 2 * n if isinstance(self.learner, BiasedGuessing) else n
        return {"locus": range(n), "gene": range(genes)}

    def inactive_settings(self) -> dict[str, str]:
        unchanging = {} if self.landscape.is_drawn else {"change.every": "landscape.kind"}
        return super().inactive_settings() | unchanging

    def traceable(self, platform: str) -> dict[str, Domain]:
        traceable = super().traceable(platform)
        if self._skips_guesses:  # the number of guesses then decides how many coins are drawn
            del traceable["learner.guesses"]
        # A user's metric can see the wiring's shape, and a search for the optimum goes by it.
        has_user_metric = any(not isinstance(metric, str) for metric in self.metrics)
        searches_for_optimum = "optimum_distance" in self.metrics and self.landscape.n > LARGEST_TABULATED_N
        if has_user_metric or searches_for_optimum:
            traceable.pop("landscape.k", None)
        return traceable

    def costly_environment(self) -> Hashable | None:
        if self.change.ever_happens or not isinstance(self.landscape, NK) or self.landscape.costs()[0] < _COSTLY_BYTES:
            return None
        return *self.landscape.settings().items(), "optimum_distance" in self.metrics

    def traced_life(self) -> lanes.TracedLife:
        return fused.traced_life(self.learner, self.landscape)

    def trial(self, form: lanes.Form) -> Guesses:
        return fused.trial(self.learner, self.landscape, form)

    def portable_form(self, platform: str, agents: int | None = None) -> lanes.Form:
        return lanes.plain_vmap(platform) if self.kernel == "vmap" else "arrays"

    def check_start(self, path: str, rows: np.ndarray) -> None:
        sound = np.asarray(self.learner.can_hold(rows))
        if not sound.all():
            raise InputError(f"{path} has {rows[~sound][0].tolist()!s:.100}, but may hold only {self.learner.alleles}")

    @property
    def _may_diverge(self) -> bool:
        """Whether a fitness can fail to be finite, which only a user's code can bring about."""
        return bool(self.probes())

    @property
    def _skips_guesses(self) -> bool:
        """Whether `Needle.search` draws the time of the first hit, so that the guesses are not made one by one."""
        return isinstance(self.landscape, Needle) and isinstance(self.learner, Guessing)

    def _footprint(self) -> Footprint:
        """Estimate one replicate's memory and work. The factors are rough, and serve only to plan a run."""
        n = self.landscape.n
        alleles = self.population * n
        is_biased = isinstance(self.learner, BiasedGuessing)
        landscape_bytes, per_evaluation = self.landscape.costs()
        landscapes = 2 if self.change.ever_happens else 1  # the old one is held while the next is drawn
        stored_bytes = alleles * (8 if is_biased else 1)  # two float32 numbers for a locus, or one int8
        working_bytes = landscapes * landscape_bytes + 48 * alleles + 400 * self.population
        per_guess = per_evaluation + _OPERATIONS_OF_A_DRAW * (n if is_biased else 1)
        per_life = 1000 if self._skips_guesses else self.learner.evaluations * per_guess
        per_agent = per_life + 125 * n  # with breeding and metrics
        return Footprint(stored_bytes, working_bytes, self.population * per_agent, self.population)

    def _draw_environment(self, key: PRNGKeyArray) -> PyTree:
        environment = self.landscape.init(key)
        return self.landscape.with_optimum(environment) if "optimum_distance" in self.metrics else environment

    def _draw_genomes(self, key: PRNGKeyArray) -> Array:
        return self.learner.draw_genomes(key, self.population, self.landscape.n)

    def _live(self, key: PRNGKeyArray, packed: State) -> Guesses:
        learn = functools.partial(self.learner.guess_packed, key, packed.genomes, self.landscape, packed.environment)
        return self.in_chosen_form(learn, len(packed.genomes.ones))

    def _evaluations(self, lives: Guesses) -> Array:
        return lives.evaluations if isinstance(self.learner, UserLearner) else lives.evaluations[0]

    def _heritable(self, packed: Packed, lives: Guesses) -> Packed:
        acquired = self.learner.lamarckian
        return packed._replace(
            ones=jnp.where(acquired, lives.phenotypes, packed.ones), plastic=jnp.where(acquired, 0, packed.plastic)
        )

    def _measure(self, generation: Generation) -> Metrics:
        return measure(self.landscape, self.learner, generation, self.recorded)

    def _for_users(self, generation: Generation) -> Generation:
        phenotypes = widened(to_bits(generation.lives.phenotypes, self.landscape.n))
        lives = generation.lives._replace(phenotypes=phenotypes)
        return generation._replace(genomes=widened(self.unpack(generation.genomes)), lives=lives)
