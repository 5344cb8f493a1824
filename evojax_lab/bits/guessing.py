"""Learners whose genomes are int8 arrays of 0, 1 and `PLASTIC`, and who search over the plastic loci."""

import functools
from typing import Any, ClassVar, final

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int8, PRNGKeyArray, PyTree, UInt32

from evojax_lab import lanes
from evojax_lab.bits.genomes import PLASTIC, Packed
from evojax_lab.bits.landscape import Landscape
from evojax_lab.bits.learner import MOST_GUESSES, Guesses, Learner, best_of
from evojax_lab.bits.needle import Needle
from evojax_lab.numerics import draws
from evojax_lab.numerics.bitsets import count_ones, nth_one
from evojax_lab.numerics.hints import cheap_branch, computed_once
from evojax_lab.settings.declarations import TracedFloat, count, traced_float


def guess_count() -> Any:
    """Declare the field of the setting `learner.guesses`, which several learners have."""
    return count(10, "stated", "Guesses in a lifetime; with 0 there is no learning, and no ?", low=0, high=MOST_GUESSES)


def _places(genomes: Packed) -> Array:
    """Number the words of all the genomes, so that each takes a different word of a random stream."""
    return jnp.arange(genomes.ones.size, dtype=jnp.uint32).reshape(genomes.ones.shape)


class AlleleLearner(Learner):
    """The base of the learners whose genomes hold 0, 1 and ?. It draws their first generation."""

    initial_plastic: TracedFloat = traced_float(0.5, "stated", "Initial chance of ?; 0 and 1 share the rest", high=1)

    def inactive_settings(self) -> dict[str, str]:
        return self._inactive_unless(self.uses_plastic, "guesses", "initial_plastic", "cost", "lamarckian")

    def draw_genomes(self, key: PRNGKeyArray, population: int, n: int) -> Int8[Array, "population n"]:
        coins, chances = draws.stored_words(key, (2, population, n))
        plastic = draws.happens(chances, jnp.where(self.uses_plastic, self.initial_plastic, 0))
        return computed_once(jnp.where(plastic, PLASTIC, (coins & 1).astype(jnp.int8)))


class _CountedGuesses(AlleleLearner):
    """The base of the allele learners that make `guesses` guesses, of which the first is blind."""

    guesses: int = guess_count()

    @property
    def uses_plastic(self) -> ArrayLike:
        return self.guesses > 0

    @property
    def evaluations(self) -> int:
        return max(int(self.guesses), 1)

    def _blind(self, key: PRNGKeyArray, genomes: Packed, places: Array, number: int | UInt32[Array, ""]) -> Array:
        """Make the guess with this number, by filling each ? with a fair coin.

        The number picks a random stream, and `places` says which word of it each word of the genomes takes.
        """
        return genomes.ones | draws.words_at(key, places, row=number) & genomes.plastic

    def _first(self, key: PRNGKeyArray, genomes: Packed, places: Array) -> Array:
        """Make guess 0. With no guesses there is no ?, and this is the genome itself."""
        return cheap_branch(self.uses_plastic, lambda: self._blind(key, genomes, places, 0), lambda: genomes.ones)


@final
class Guessing(_CountedGuesses):
    """Each guess fills every ? with a fair coin, and the best guess counts (Hinton & Nowlan 1987).

    >>> import jax
    >>> from evojax_lab.bits import NK
    >>> landscape, learner, key = NK(n=8, k=2), Guessing(guesses=5), jax.random.key(0)
    >>> genomes = jnp.array([[0, 1, PLASTIC, PLASTIC, 1, 1, 0, 0]], jnp.int8)
    >>> learner.guess(key, genomes, landscape, landscape.init(key)).phenotypes.shape
    (1, 8)
    """

    kind: ClassVar[str] = "guessing"

    def _search(
        self, key: PRNGKeyArray, genomes: Packed, landscape: Landscape, environment: PyTree, form: lanes.Form
    ) -> Guesses:
        places = _places(genomes)
        if isinstance(landscape, Needle) and self.greatest("guesses"):
            # Only the time of the first hit matters, so it is drawn directly.
            first = self._first(key, genomes, places)
            fitness, phenotypes = landscape.search(key, genomes, first, self.guesses)
            innate = landscape.packed_fitness(environment, first)
            return Guesses(fitness, phenotypes, innate, jnp.full_like(fitness, self.guesses))
        if form not in lanes.IN_KERNELS:
            return self.life(key, landscape, environment, genomes, places, in_kernel=False)
        return lanes.mapped(functools.partial(self.life, key, landscape, environment), form)(genomes, places)

    def life(
        self,
        key: PRNGKeyArray,
        landscape: Landscape,
        environment: PyTree,
        genomes: Packed,
        places: Array,
        in_kernel: bool = True,
    ) -> Guesses:
        """Make every guess of a lifetime, and return the best before the cost of learning.

        Args:
            key: The key that all agents share.
            landscape: What scores a guess.
            environment: What the landscape drew.
            genomes: One agent's in a fused kernel, or else any array of agents'.
            places: For each word of `genomes`, its place in the random streams, which sets agents apart.
            in_kernel: Whether this is traced for a fused kernel.
        """

        def propose(number: UInt32[Array, ""], best: Array) -> Array:
            return self._blind(key, genomes, places, number)

        first = self._first(key, genomes, places)
        return best_of(self.guesses, first, propose, landscape, environment, in_kernel)


@final
class HillClimbing(_CountedGuesses):
    """The first guess is blind. Each further one flips one random ? of the best so far, and is kept if better."""

    kind: ClassVar[str] = "hill_climbing"

    def _search(
        self, key: PRNGKeyArray, genomes: Packed, landscape: Landscape, environment: PyTree, form: lanes.Form
    ) -> Guesses:
        choices = jnp.maximum(count_ones(genomes.plastic), 1)

        def neighbour(number: UInt32[Array, ""], best: Array) -> Array:
            word = draws.stored_words(key, choices.shape, row=number)
            return best ^ nth_one(genomes.plastic, computed_once(draws.below(word, choices)))

        first = self._first(key, genomes, _places(genomes))
        return best_of(self.guesses, first, neighbour, landscape, environment)
