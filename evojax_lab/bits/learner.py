"""What the bits model asks of a learner, and the search loop that the built-in ones share."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float32, Int32, PRNGKeyArray, UInt32

from evojax_lab.bits.genomes import PLASTIC, Packed, pack_alleles, unpack_alleles
from evojax_lab.bits.landscape import Landscape
from evojax_lab.lanes import Form
from evojax_lab.numerics.bitsets import count_ones, to_bits
from evojax_lab.numerics.hints import computed_once
from evojax_lab.numerics.jitted import jitted
from evojax_lab.settings.declarations import TracedFloat, flag, traced_float
from evojax_lab.settings.part import Part
from evojax_lab.settings.tracing import EITHER, Domain

MOST_GUESSES = 10**6
_GUESSES_PER_LAUNCH = 16


class Guesses(NamedTuple):
    """What each agent's lifetime of guessing came to."""

    fitness: Float32[Array, "*agents"]  # of the best guess, less the cost of learning
    phenotypes: Array  # the best guess; the first, on ties
    innate: Float32[Array, "*agents"]  # the fitness of the first guess
    evaluations: Float32[Array, "*agents"]


class Learner(Part):
    """A way of searching, within a lifetime, near what a genome fixes. It also decides the genome's form."""

    prefix: ClassVar[str] = "learner."
    cost: TracedFloat = traced_float(
        0.0, "our control", "Fitness lost if every locus is left to learning; fewer cost in proportion"
    )
    lamarckian: bool = flag(
        False, "our control", "Children inherit the best guess in place of what was left to learning"
    )

    @jitted
    def guess(self, key: PRNGKeyArray, genomes: ArrayLike, landscape: Landscape, environment: Any) -> Guesses:
        """Let one genome, or an array of them, learn for a lifetime. One with an impossible allele has NaN fitness."""
        guesses = self.guess_packed(key, self.pack(genomes, landscape.n), landscape, environment)
        fitness = jnp.where(self.can_hold(jnp.asarray(genomes, jnp.float32)), guesses.fitness, jnp.nan)
        return guesses._replace(fitness=fitness, phenotypes=to_bits(guesses.phenotypes, landscape.n))

    def guess_packed(
        self, key: PRNGKeyArray, genomes: Packed, landscape: Landscape, environment: Any, form: Form = "arrays"
    ) -> Guesses:
        """Let packed genomes learn, in the model's chosen form. No built-in learner's result depends on it."""
        guesses = self._search(key, genomes, landscape, environment, form)
        fitness = guesses.fitness - self.price(genomes, landscape.n)
        # Where nothing fills a ?, the phenotype is no string of 0 and 1.
        filled = self.uses_plastic | (count_ones(genomes.plastic) == 0)
        return guesses._replace(fitness=jnp.where(filled, fitness, jnp.nan))

    def traceable(self, platform: str) -> dict[str, Domain]:
        return {"learner.lamarckian": EITHER, "learner.guesses": range(MOST_GUESSES + 1)}

    def price(self, genomes: Packed, n: int) -> Float32[Array, "..."]:
        """The fitness that learning costs each agent."""
        # Each maximum changes no number. It keeps a compiler from regrouping the products or fusing their rounding.
        return jnp.maximum(self.cost * jnp.maximum(self._left_open(genomes, n), 0), 0)

    def can_hold(self, genomes: Any) -> Any:
        """Whether each genome, in NumPy or JAX, has only alleles that this learner knows."""
        return ((genomes == 0) | (genomes == 1) | (genomes == PLASTIC) & self.uses_plastic).all(axis=-1)

    @property
    def alleles(self) -> str:
        """In words."""
        return "0, 1 and 2, for ?" if self.uses_plastic else "0 and 1, with no learning to fill a 2, for ?"

    def pack(self, genomes: ArrayLike, n: int) -> Packed:
        return pack_alleles(genomes, n)

    def unpack(self, packed: Packed, n: int) -> Array:
        return unpack_alleles(packed, n)

    @property
    @abc.abstractmethod
    def uses_plastic(self) -> Any:
        """Whether genomes may hold ?. It is traced if the number of guesses is."""

    @property
    @abc.abstractmethod
    def evaluations(self) -> int:
        """Of the landscape in one lifetime, for planning."""

    @abc.abstractmethod
    def draw_genomes(self, key: PRNGKeyArray, population: int, n: int) -> Array:
        """Generation 0."""

    @abc.abstractmethod
    def _search(
        self, key: PRNGKeyArray, genomes: Packed, landscape: Landscape, environment: Any, form: Form
    ) -> Guesses: ...

    def _left_open(self, genomes: Packed, n: int) -> Float32[Array, "..."]:
        """The share of each genome that is left to learning."""
        return count_ones(genomes.plastic).astype(jnp.float32) * (1 / n)


def best_of(
    guesses: int | Int32[Array, ""],
    first: UInt32[Array, "*agents words"],
    propose: Callable[[UInt32[Array, ""], Array], Array],
    landscape: Landscape,
    environment: Any,
    in_kernel: bool = False,
) -> Guesses:
    """Try `first`, then `propose(number, best so far)` for each further guess, and keep the best.

    `in_kernel` says that this is one agent's search in a fused kernel, where an iteration costs no launch.
    """

    def keep_better(number: Array, best: tuple[Array, Array], counts: Any = True) -> tuple[Array, Array]:
        strings = computed_once(propose(number.astype(jnp.uint32), best[1]))
        fitness = landscape.packed_fitness(environment, strings)
        # A guess that is not finite replaces none, and any guess replaces it.
        better = counts & jnp.isfinite(fitness) & ~(jnp.isfinite(best[0]) & (fitness <= best[0]))
        return jnp.where(better, fitness, best[0]), jnp.where(better[..., None], strings, best[1])

    def keep_best_of_several(turn: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        numbers = 1 + turn.astype(jnp.int32) * several + jnp.arange(several, dtype=jnp.int32)
        return jax.lax.scan(lambda best, i: (keep_better(i, best, i < guesses), None), best, numbers, unroll=True)[0]

    def one_by_one() -> tuple[Array, Array]:
        return jax.lax.fori_loop(1, guesses, keep_better, (innate, first))

    def several_at_once() -> tuple[Array, Array]:
        return jax.lax.fori_loop(0, (guesses + several - 2) // several, keep_best_of_several, (innate, first))

    first = computed_once(first)
    innate = landscape.packed_fitness(environment, first)
    # On a GPU each turn of a loop is a launch, which outweighs a lookup but not a longer evaluation.
    several = min(max(guesses - 1, 1), _GUESSES_PER_LAUNCH) if isinstance(guesses, int) else _GUESSES_PER_LAUNCH
    on_gpu = several_at_once if landscape.is_lookup and not in_kernel else one_by_one
    fitness, phenotypes = jax.lax.platform_dependent(cpu=one_by_one, default=on_gpu)
    return Guesses(fitness, phenotypes, innate, jnp.full_like(innate, jnp.maximum(guesses, 1)))
