"""Learners whose genomes are int8 arrays of 0, 1 and `PLASTIC`, and who search over the plastic loci."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int8, PRNGKeyArray, UInt32

from evojax_lab import lanes
from evojax_lab.bits.genomes import PLASTIC, Packed, is_binary
from evojax_lab.bits.landscape import Landscape
from evojax_lab.bits.learner import MOST_GUESSES, Guesses, Learner, best_of
from evojax_lab.bits.needle import Needle
from evojax_lab.errors import InputError
from evojax_lab.numerics import draws
from evojax_lab.numerics.bitsets import count_ones, nth_one, to_words
from evojax_lab.numerics.draws import substreams
from evojax_lab.numerics.hints import cheap_branch, computed_once
from evojax_lab.settings.declarations import TracedFloat, count, traced_float
from evojax_lab.settings.part import UserPart
from evojax_lab.usercode.probes import fixed_keys, scrambled
from evojax_lab.usercode.values import shaped, widened


def guess_count() -> Any:
    """Declare `learner.guesses`."""
    return count(10, "stated", "Guesses in a lifetime; with 0 there is no learning, and no ?", low=0, high=MOST_GUESSES)


def _places(genomes: Packed) -> Array:
    """Number the words of all the genomes, so that each takes a random word of its own."""
    return jnp.arange(genomes.ones.size, dtype=jnp.uint32).reshape(genomes.ones.shape)


class _AlleleLearner(Learner):
    initial_plastic: TracedFloat = traced_float(0.5, "stated", "Initial chance of ?; 0 and 1 share the rest", high=1)

    def inactive_settings(self) -> dict[str, str]:
        return self._inactive_unless(self.uses_plastic, "guesses", "initial_plastic", "cost", "lamarckian")

    def draw_genomes(self, key: PRNGKeyArray, population: int, n: int) -> Int8[Array, "population n"]:
        coins, chances = draws.stored_words(key, (2, population, n))
        plastic = draws.happens(chances, jnp.where(self.uses_plastic, self.initial_plastic, 0))
        return computed_once(jnp.where(plastic, PLASTIC, (coins & 1).astype(jnp.int8)))


class _CountedGuesses(_AlleleLearner):
    guesses: int = guess_count()

    @property
    def uses_plastic(self) -> Any:
        return self.guesses > 0

    @property
    def evaluations(self) -> int:
        return max(int(self.guesses), 1)

    def _blind(self, key: PRNGKeyArray, genomes: Packed, places: Array, number: int | UInt32[Array, ""]) -> Array:
        """Make the guess with this number. `places` says which word of its stream each word of the genomes takes."""
        return genomes.ones | draws.words_at(key, places, row=number) & genomes.plastic

    def _first(self, key: PRNGKeyArray, genomes: Packed, places: Array) -> Array:
        return cheap_branch(self.uses_plastic, lambda: self._blind(key, genomes, places, 0), lambda: genomes.ones)


class Guessing(_CountedGuesses):
    """Each guess fills every ? with a fair coin, and the best guess counts (Hinton & Nowlan 1987).

    >>> from evojax_lab.bits import NK
    >>> landscape, learner, key = NK(n=8, k=2), Guessing(guesses=5), jax.random.key(0)
    >>> genomes = jnp.array([[0, 1, PLASTIC, PLASTIC, 1, 1, 0, 0]], jnp.int8)
    >>> learner.guess(key, genomes, landscape, landscape.init(key)).phenotypes.shape
    (1, 8)
    """

    kind: ClassVar[str] = "guessing"

    def _search(
        self, key: PRNGKeyArray, genomes: Packed, landscape: Landscape, environment: Any, form: lanes.Form
    ) -> Guesses:
        places = _places(genomes)
        if isinstance(landscape, Needle) and self.greatest("guesses"):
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
        environment: Any,
        genomes: Packed,
        places: Array,
        in_kernel: bool = True,
    ) -> Guesses:
        """Make every guess of one agent, in a fused kernel, or else of any array of agents."""
        first, guesses = self._first(key, genomes, places), self.guesses
        return best_of(
            guesses,
            first,
            lambda number, _: self._blind(key, genomes, places, number),
            landscape,
            environment,
            in_kernel,
        )


class HillClimbing(_CountedGuesses):
    """The first guess is blind. Each further one flips one random ? of the best so far, and is kept if better."""

    kind: ClassVar[str] = "hill_climbing"

    def _search(
        self, key: PRNGKeyArray, genomes: Packed, landscape: Landscape, environment: Any, form: lanes.Form
    ) -> Guesses:
        choices = jnp.maximum(count_ones(genomes.plastic), 1)

        def neighbour(number: UInt32[Array, ""], best: Array) -> Array:
            word = draws.stored_words(key, choices.shape, row=number)
            return best ^ nth_one(genomes.plastic, computed_once(draws.below(word, choices)))

        first = self._first(key, genomes, _places(genomes))
        return best_of(self.guesses, first, neighbour, landscape, environment)


class UserLearner(UserPart, _AlleleLearner):
    """A user's `learn(key, genome, fitness) -> (phenotype, evaluations)`, where `fitness(strings)` scores strings."""

    @property
    def uses_plastic(self) -> bool:
        return True

    @property
    def evaluations(self) -> int:
        return 10

    def _search(
        self, key: PRNGKeyArray, genomes: Packed, landscape: Landscape, environment: Any, form: lanes.Form
    ) -> Guesses:
        n, agents = landscape.n, genomes.ones.shape[:-1]

        def learn(key: PRNGKeyArray, genome: Array) -> tuple[Array, Array, Array]:
            learned = self.function(key, genome, lambda strings: landscape.fitness(environment, strings))
            if not isinstance(learned, tuple) or len(learned) != 2:
                raise InputError(f'"{self.code.name}" must return a pair: the phenotype, and its evaluations')
            string = shaped(self.code, learned[0], (n,), jnp.float32, "a phenotype")
            evaluations = shaped(self.code, learned[1], (), jnp.float32, "a count of evaluations")
            return to_words(string == 1, n), is_binary(string), evaluations

        rows = widened(self.unpack(genomes, n)).reshape(-1, n)
        learning_key, innate_key = substreams(key, 2)
        keys = substreams(learning_key, len(rows))
        on_cpu: lanes.Form = "vmap"
        # Only a lookup is written out: a longer evaluation has vectors of its own, or a user's order of sums.
        if landscape.is_lookup and form == "arrays":
            on_cpu = lanes.choose(lambda: lanes.trace_life(learn, (keys, rows))[0], "cpu", len(rows)).form
        words, complete, evaluations = lanes.on_this_device(
            lambda form: lanes.mapped(learn, form)(keys, rows), on_cpu, lambda: "float32 vmap"
        )
        phenotypes = words.reshape(genomes.ones.shape)
        blind = genomes.ones | draws.words(innate_key, genomes.ones.shape) & genomes.plastic
        fitness, innate = (landscape.packed_fitness(environment, strings) for strings in (phenotypes, blind))
        # A phenotype that is not all 0 and 1 has no fitness, and so counts as diverged.
        fitness = jnp.where(complete.reshape(agents), fitness, jnp.nan)
        return Guesses(fitness, phenotypes, innate, evaluations.reshape(agents))

    def probe(self, model: Any, watch: Callable[[Array], None] = lambda strings: None) -> Any:
        """On a landscape of its own, so that an edit to the model's is not blamed on the learner."""
        worth = scrambled(jax.ShapeDtypeStruct((model.landscape.n,), jnp.float32)) - 0.4

        def fitness(strings: Array) -> Array:
            watch(strings := jnp.asarray(strings, jnp.float32))
            return jnp.cos((strings * jnp.broadcast_to(worth, strings.shape)).sum(axis=-1))

        genomes = widened(model.example_genomes(8))
        return jax.lax.map(lambda agent: self.function(*agent, fitness), (fixed_keys(len(genomes)), genomes))

    def faults_in_use(self, model: Any) -> list[str]:
        scored: list[Any] = []
        jax.block_until_ready(
            self.probe(model, lambda strings: jax.debug.callback(scored.append, is_binary(strings).all()))
        )
        jax.effects_barrier()
        return (
            []
            if all(scored)
            else ["it scores a string that is not all 0 and 1, whose fitness is NaN; fill each ? first"]
        )
