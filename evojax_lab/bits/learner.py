"""What the bits model asks of a learner, and the search loop that the built-in ones share."""

import abc
from collections.abc import Callable
from typing import ClassVar, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float32, Int32, PRNGKeyArray, PyTree, UInt32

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
_GUESSES_PER_LAUNCH = 16  # that are unrolled into one iteration of the search loop, on a GPU
_Best: TypeAlias = tuple[Array, Array]  # each agent's best fitness so far, and the packed string that has it


class Guesses(NamedTuple):
    """The outcome of each agent's lifetime of guessing.

    Attributes:
        fitness: The fitness of the best guess, less the cost of learning.
        phenotypes: The best guess, and on a tie the first. `Learner.guess` unpacks it, and elsewhere it is packed.
        innate: The fitness of the first guess.
        evaluations: How many strings the agent scored.
    """

    fitness: Float32[Array, "*agents"]
    phenotypes: Array
    innate: Float32[Array, "*agents"]
    evaluations: Float32[Array, "*agents"]


class Learner(Part):
    """A way of searching, within a lifetime, near what a genome fixes. It also decides the genome's layout.

    A subclass implements `uses_plastic`, `evaluations`, `draw_genomes` and `_search`. If its genomes are not arrays of
    0, 1 and ?, it also overrides `pack`, `unpack`, `can_hold`, `alleles` and `_left_open`.
    """

    prefix: ClassVar[str] = "learner."
    cost: TracedFloat = traced_float(
        0.0, "our control", "Fitness lost if every locus is left to learning; fewer cost in proportion"
    )
    lamarckian: bool = flag(
        False, "our control", "Children inherit the best guess in place of what was left to learning"
    )

    @jitted
    def guess(self, key: PRNGKeyArray, genomes: ArrayLike, landscape: Landscape, environment: PyTree) -> Guesses:
        """Let one genome, or an array of them, learn for a lifetime. One with an impossible allele has NaN fitness."""
        guesses = self.guess_packed(key, self.pack(genomes, landscape.n), landscape, environment)
        fitness = jnp.where(self.can_hold(jnp.asarray(genomes, jnp.float32)), guesses.fitness, jnp.nan)
        return guesses._replace(fitness=fitness, phenotypes=to_bits(guesses.phenotypes, landscape.n))

    def guess_packed(
        self, key: PRNGKeyArray, genomes: Packed, landscape: Landscape, environment: PyTree, form: Form = "arrays"
    ) -> Guesses:
        """Let packed genomes learn, and charge the cost of learning. No built-in learner's result depends on `form`."""
        guesses = self._search(key, genomes, landscape, environment, form)
        fitness = guesses.fitness - self.price(genomes, landscape.n)
        # Where nothing fills a ?, the phenotype is no string of 0 and 1.
        filled = self.uses_plastic | (count_ones(genomes.plastic) == 0)
        return guesses._replace(fitness=computed_once(jnp.where(filled, fitness, jnp.nan)))

    def traceable(self, platform: str) -> dict[str, Domain]:
        return {"learner.lamarckian": EITHER, "learner.guesses": range(MOST_GUESSES + 1)}

    def price(self, genomes: Packed, n: int) -> Float32[Array, "..."]:
        """Return the fitness that learning costs each agent: `cost` times the share of its genome that is left open."""
        # Each maximum changes no number. It keeps a compiler from regrouping the products or fusing their rounding.
        return jnp.maximum(self.cost * jnp.maximum(self._left_open(genomes, n), 0), 0)

    def can_hold(self, genomes: Array | np.ndarray) -> Array | np.ndarray | np.bool_:
        """Return whether each unpacked genome, in NumPy or JAX, has only alleles that this learner knows."""
        return ((genomes == 0) | (genomes == 1) | (genomes == PLASTIC) & self.uses_plastic).all(axis=-1)

    @property
    def alleles(self) -> str:
        """The values that `can_hold` accepts, in words for an error message."""
        return "0, 1 and 2, for ?" if self.uses_plastic else "0 and 1, with no learning to fill a 2, for ?"

    def pack(self, genomes: ArrayLike, n: int) -> Packed:
        """Pack genomes of n loci, as users see them, into words."""
        return pack_alleles(genomes, n)

    def unpack(self, packed: Packed, n: int) -> Array:
        """Return packed genomes of n loci as users see them."""
        return unpack_alleles(packed, n)

    @property
    @abc.abstractmethod
    def uses_plastic(self) -> ArrayLike:
        """Whether genomes may hold ?. It is a traced boolean if the number of guesses is traced."""

    @property
    @abc.abstractmethod
    def evaluations(self) -> int:
        """About how many strings one agent scores in a lifetime, by which a run plans its work."""

    @abc.abstractmethod
    def draw_genomes(self, key: PRNGKeyArray, population: int, n: int) -> Array:
        """Draw the first generation.

        Args:
            key: The key of the replicate's genomes.
            population: The number of genomes.
            n: The loci of each.

        Returns:
            Unpacked genomes, with a row for each agent.
        """

    @abc.abstractmethod
    def _search(
        self, key: PRNGKeyArray, genomes: Packed, landscape: Landscape, environment: PyTree, form: Form
    ) -> Guesses:
        """Let each agent search for a good string.

        Args:
            key: One key for all the agents.
            genomes: Any array of packed genomes.
            landscape: What scores a string.
            environment: What the landscape drew.
            form: How the model maps a life over its agents. A search that takes whole arrays may ignore it.

        Returns:
            The `Guesses`, with packed phenotypes, and before the cost of learning.
        """

    def _left_open(self, genomes: Packed, n: int) -> Float32[Array, "..."]:
        """Return the share of each genome that is left to learning, from 0 to 1."""
        return count_ones(genomes.plastic).astype(jnp.float32) * (1 / n)


def best_of(
    guesses: int | Int32[Array, ""],
    first: UInt32[Array, "*agents words"],
    propose: Callable[[UInt32[Array, ""], Array], Array],
    landscape: Landscape,
    environment: PyTree,
    in_kernel: bool = False,
) -> Guesses:
    """Score one guess after another for each agent, and return the best.

    Args:
        guesses: How many, including the first. It may be traced. The first is scored even if this is 0.
        first: Each agent's guess 0, packed.
        propose: Makes each further guess, from its number and the best strings so far.
        landscape: What scores a guess.
        environment: What the landscape drew.
        in_kernel: Whether this is one agent's search in a fused kernel, where an iteration costs no launch.
    """
    first = computed_once(first)
    innate = landscape.packed_fitness(environment, first)
    several = min(max(guesses - 1, 1), _GUESSES_PER_LAUNCH) if isinstance(guesses, int) else _GUESSES_PER_LAUNCH

    def keep_better(number: Array, best: _Best, counts: bool | Array = True) -> _Best:
        best_fitness, best_strings = best
        strings = computed_once(propose(number.astype(jnp.uint32), best_strings))
        fitness = landscape.packed_fitness(environment, strings)
        # A guess that is not finite replaces none, and any finite guess replaces it.
        better = counts & jnp.isfinite(fitness) & ~(jnp.isfinite(best_fitness) & (fitness <= best_fitness))
        return jnp.where(better, fitness, best_fitness), jnp.where(better[..., None], strings, best_strings)

    def keep_best_of_several(iteration: Array, best: _Best) -> _Best:
        numbers = 1 + iteration.astype(jnp.int32) * several + jnp.arange(several, dtype=jnp.int32)
        # The last iteration may run past the last guess, and those that it makes there do not count.
        return jax.lax.scan(lambda best, i: (keep_better(i, best, i < guesses), None), best, numbers, unroll=True)[0]

    def one_by_one() -> _Best:
        return jax.lax.fori_loop(1, guesses, keep_better, (innate, first))

    def several_at_once() -> _Best:
        iterations = (guesses + several - 2) // several  # enough for all the guesses but the first
        return jax.lax.fori_loop(0, iterations, keep_best_of_several, (innate, first))

    # On a GPU each iteration of a loop is a launch, which outweighs a lookup but not a longer evaluation.
    on_gpu = several_at_once if landscape.is_lookup and not in_kernel else one_by_one
    fitness, phenotypes = jax.lax.platform_dependent(cpu=one_by_one, default=on_gpu)
    return Guesses(fitness, phenotypes, innate, jnp.full_like(innate, jnp.maximum(guesses, 1)))
