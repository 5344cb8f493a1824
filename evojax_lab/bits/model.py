"""The `bits` model."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from evojax_lab.bits.bias import BiasedGuessing
from evojax_lab.bits.crossover import Crossover, OnePointCrossover, UniformCrossover
from evojax_lab.bits.diversity import diversity_metrics
from evojax_lab.bits.genomes import Packed, count_ones, to_bits
from evojax_lab.bits.guessing import Guessing, HillClimbing, OwnLearner
from evojax_lab.bits.landscape import Landscape, OwnLandscape
from evojax_lab.bits.learner import Guesses, Learner
from evojax_lab.bits.mutation import AlleleMutation
from evojax_lab.bits.needle import Needle
from evojax_lab.bits.nk import NK
from evojax_lab.errors import InputError
from evojax_lab.evolution.change import Periodic
from evojax_lab.evolution.metrics import COMMON_METRICS, Generation, Metric, Metrics
from evojax_lab.evolution.model import Footprint, Model
from evojax_lab.evolution.mutation import OwnMutation
from evojax_lab.evolution.selection import OwnSelection, Proportional, Ranking, Selection, Tournament, Truncation
from evojax_lab.evolution.streams import substreams
from evojax_lab.kernels import draws
from evojax_lab.kernels.division import ratio
from evojax_lab.kernels.jitted import jitted
from evojax_lab.kernels.reductions import MOST_TERMS, finite_mean
from evojax_lab.parts.own import widened
from evojax_lab.parts.part import slot
from evojax_lab.parts.settings import count

_MOST_ALLELES = 2**30  # in a population, so that no count or random stream overflows


class Bits(Model):
    """Strings of 0, 1 and ? evolve on a landscape, and guess at their ? alleles while they live.

    The defaults are those of Curran, O'Riordan & Sorensen (2007).

    >>> model = Bits(population=50, landscape=NK(n=10, k=3), learner=Guessing(guesses=5))
    >>> state, metrics = model.step(jax.random.key(1), model.init(jax.random.key(0)))
    >>> state.genomes.shape, int(state.generation)
    ((50, 10), 1)
    """

    kind: ClassVar[str] = "bits"
    version: ClassVar[int] = 1
    known_metrics: ClassVar[Mapping[str, Metric]] = COMMON_METRICS | {
        "innate_mean": Metric("Mean fitness of the first guess"),
        "plastic": Metric("Share of ? alleles"),
        "unique": Metric("Distinct phenotypes"),
        "diversity": Metric("Mean Hamming distance between distinct phenotypes"),
        "diversity_scaled": Metric("Summed distance between distinct phenotypes, per pair of agents"),
        "correct": Metric("Share of 1 alleles", default=False),
        "incorrect": Metric("Share of 0 alleles", default=False),
        "strength": Metric("Mean bias strength", default=False),
        "direction_diversity": Metric("Mean Hamming distance between distinct direction genes", default=False),
    }

    population: int = count(1000, "stated", "Agents in a generation", low=2, high=MOST_TERMS)
    landscape: Landscape = slot(NK, Needle, own=OwnLandscape, status="stated", meaning="The fitness landscape")
    change: Periodic = slot(Periodic, status="stated", meaning="When the landscape changes")
    learner: Learner = slot(
        Guessing, HillClimbing, BiasedGuessing, own=OwnLearner, status="stated", meaning="How an agent learns"
    )
    selection: Selection = slot(
        Ranking,
        Proportional,
        Tournament,
        Truncation,
        own=OwnSelection,
        status="stated",
        meaning="How parents are chosen",
    )
    crossover: Crossover = slot(OnePointCrossover, UniformCrossover, status="stated", meaning="How a pair is crossed")
    mutation: AlleleMutation | OwnMutation = slot(
        AlleleMutation, own=OwnMutation, status="stated", meaning="How a child mutates"
    )

    def __check_init__(self) -> None:
        if (alleles := self.population * self.landscape.n) > _MOST_ALLELES:
            raise InputError(f"population x landscape.n = {alleles:,}: must be at most {_MOST_ALLELES:,}")

    @jitted
    def evaluate(self, key: PRNGKeyArray, genomes: ArrayLike, environment: Any) -> Guesses:
        """Let a population of any size live, without breeding."""
        return self.learner.guess(key, genomes, self.landscape, environment)

    def pack(self, genomes: ArrayLike) -> Packed:
        return self.learner.pack(genomes, self.landscape.n)

    def unpack(self, packed: Packed) -> Array:
        return self.learner.unpack(packed, self.landscape.n)

    def footprint(self) -> Footprint:
        n, (landscape_bytes, evaluation) = self.landscape.n, self.landscape.costs()
        biased = isinstance(self.learner, BiasedGuessing)
        searched = isinstance(self.landscape, Needle) and isinstance(self.learner, Guessing)
        guessing = 1000 if searched else self.learner.evaluations * (evaluation + 80 * (n if biased else 1))
        alleles = self.population * n
        working = landscape_bytes * (2 if self.change.every else 1) + 48 * alleles + 400 * self.population
        return Footprint(
            alleles * (8 if biased else 1), working, self.population * (guessing + 125 * n), self.population
        )

    @property
    def _parent_count(self) -> int:
        return self.population + self.population % 2

    def _draw_environment(self, key: PRNGKeyArray) -> Any:
        return self.landscape.init(key)

    def _draw_genomes(self, key: PRNGKeyArray) -> Array:
        return self.learner.draw_genomes(key, self.population, self.landscape.n)

    def _live(self, key: PRNGKeyArray, packed: Packed, environment: Any) -> Guesses:
        return self.learner.guess_packed(key, packed, self.landscape, environment)

    def _heritable(self, packed: Packed, lives: Guesses) -> Packed:
        if not self.learner.lamarckian:
            return packed
        return packed._replace(ones=lives.phenotypes, plastic=jnp.zeros_like(packed.plastic))

    def _breed(self, key: PRNGKeyArray, parents: Packed) -> Packed:
        crossover_key, mutation_key, mating_key = substreams(key, 3)
        if not self.selection.draws_independently:  # or a parent might always meet itself
            order = jnp.argsort(draws.words(mating_key, (self._parent_count,)))
            parents = jax.tree.map(lambda genes: genes[order], parents)
        children = self.crossover(crossover_key, parents, self.landscape.n)
        children = jax.tree.map(lambda genes: genes[: self.population], children)
        if isinstance(self.mutation, OwnMutation):
            return self.pack(self.mutation(mutation_key, self.unpack(children)))
        return self.mutation(mutation_key, children, self.landscape.n, self.learner.uses_plastic)

    def _measure(self, generation: Generation) -> Metrics:
        genomes, lives, n = generation.genomes, generation.lives, self.landscape.n
        alleles = self.population * n
        ones, plastic = (count_ones(words).sum(dtype=jnp.int32) for words in (genomes.ones, genomes.plastic))
        metrics = {
            "evaluations": jnp.round(finite_mean(lives.evaluations) * self.population),
            "innate_mean": finite_mean(lives.innate),
            "plastic": ratio(plastic, alleles),
            "correct": ratio(ones, alleles),
            "incorrect": ratio(alleles - ones - plastic, alleles),
            "strength": jnp.float32(jnp.nan),
            "direction_diversity": jnp.float32(jnp.nan),
            **diversity_metrics(lives.phenotypes, n),
        }
        if isinstance(self.learner, BiasedGuessing):
            metrics["direction_diversity"] = diversity_metrics(genomes.ones, n)["diversity"]
            if self.learner.guesses:
                metrics["strength"] = finite_mean(jax.vmap(finite_mean, 1)(genomes.strengths))
        return metrics

    def _for_users(self, generation: Generation) -> Generation:
        phenotypes = widened(to_bits(generation.lives.phenotypes, self.landscape.n))
        lives = generation.lives._replace(phenotypes=phenotypes)
        return generation._replace(genomes=widened(self.unpack(generation.genomes)), lives=lives)
