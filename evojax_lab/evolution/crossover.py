"""Crossover: each parent in the first half of a population is paired with its counterpart in the second."""

import abc
from typing import TYPE_CHECKING, ClassVar, TypeAlias, cast, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, PRNGKeyArray, PyTree, UInt32

from evojax_lab.evolution import protocols
from evojax_lab.evolution.genes import PROBED_GENOMES, count_agents, count_genes, flattened, map_columns
from evojax_lab.numerics import draws
from evojax_lab.numerics.bitsets import all_loci, loci_from, to_bits
from evojax_lab.settings import declarations
from evojax_lab.settings.declarations import TracedFloat
from evojax_lab.settings.part import Part
from evojax_lab.settings.user_part import UserPart
from evojax_lab.usercode.probes import fixed_keys
from evojax_lab.usercode.values import for_users, shaped_like

if TYPE_CHECKING:
    from evojax_lab.evolution.model import Model


class Crossover(Part):
    """A crossover in which each pair of parents, with chance `rate`, swaps some loci and so gives two children.

    >>> parents = jnp.array([[0, 0, 0], [1, 1, 1]])
    >>> OnePointCrossover(rate=1.0)(jax.random.key(0), parents).sum(axis=0).tolist()
    [1, 1, 1]
    """

    prefix: ClassVar[str] = "crossover."
    rate: TracedFloat = declarations.traced_float(0.6, "stated", "Chance that a pair is crossed", high=1)

    def inactive_settings(self) -> dict[str, str]:
        """Return `crossover.kind` as inactive if no pair is ever crossed."""
        return self._inactive_unless(self.rate, "rate", "kind")

    def __call__(self, key: PRNGKeyArray, parents: ArrayLike) -> Array:
        """Return the children of an array of parents, whose loci are on its last axis.

        Row i of the first half is paired with row i of the second. If the rows are odd in number, the last is kept.
        """
        parents = jnp.asarray(parents)
        pairs = len(parents) // 2
        n = parents.shape[-1]
        children = exchanged(parents[: 2 * pairs], to_bits(self.swapped(key, pairs, n), n) == 1)
        return jnp.concatenate([children, parents[2 * pairs :]])

    def across_leaves(self, key: PRNGKeyArray, parents: PyTree) -> PyTree:
        """Cross an even number of genomes that are pytrees. The genes of all leaves count as one string."""
        n = count_genes(parents)
        swaps = to_bits(self.swapped(key, count_agents(parents) // 2, n), n) == 1
        return map_columns(lambda leaf, swap: exchanged(flattened(leaf), swap).reshape(leaf.shape), parents, swaps)

    def is_crossed(self, key: PRNGKeyArray, pairs: int) -> Bool[Array, " pairs"]:
        """Return whether each pair is crossed when `swapped` is given this key."""
        return draws.happens(draws.words(key, (2, pairs))[0], self.rate)

    def swapped(self, key: PRNGKeyArray, pairs: int, n: int) -> UInt32[Array, "..."]:
        """Return the loci that each pair swaps, as a bit set over `n` loci. An uncrossed pair has an empty one."""
        coin, word = draws.words(key, (2, pairs))
        return jnp.where(draws.happens(coin, self.rate)[:, None], self._loci(key, word, n), 0)

    @abc.abstractmethod
    def _loci(self, key: PRNGKeyArray, word: UInt32[Array, " pairs"], n: int) -> UInt32[Array, "pairs words"]:
        """Draw the loci that each pair swaps if it is crossed.

        Args:
            key: For further draws. Row 0 of `draws.words` is already used, so take another.
            word: 32 random bits for each pair.
            n: The number of loci.

        Returns:
            A bit set for each pair, as `numerics.bitsets` lays them out.
        """


@final
class OnePointCrossover(Crossover):
    """The pair swaps tails at one of the n - 1 inner cuts."""

    kind: ClassVar[str] = "one_point"

    def _loci(self, key: PRNGKeyArray, word: UInt32[Array, " pairs"], n: int) -> UInt32[Array, "pairs words"]:
        return loci_from(1 + draws.below(word, max(n - 1, 1)), n)


@final
class UniformCrossover(Crossover):
    """The pair swaps each locus on a fair coin."""

    kind: ClassVar[str] = "uniform"

    def _loci(self, key: PRNGKeyArray, word: UInt32[Array, " pairs"], n: int) -> UInt32[Array, "pairs words"]:
        every = all_loci(n, word.shape)
        return every & draws.words(key, every.shape, row=1)


@final
class NoCrossover(Part):
    """Each child has one parent."""

    kind: ClassVar[str] = "none"
    prefix: ClassVar[str] = "crossover."


@final
class UserCrossover(UserPart):
    """Applies a user's `protocols.Crossover` to every couple of a population."""

    prefix: ClassVar[str] = "crossover."

    def __call__(self, key: PRNGKeyArray, parents: PyTree, rest: PyTree = None) -> PyTree:
        """Cross the first half of some unpacked genomes with the second, and return as many children.

        `rest` is what a genome holds beside its arrays, as `Model.genome_rest` gives it.
        """

        def cross_couple(key: PRNGKeyArray, couple: PyTree) -> PyTree:
            genome, other = (jax.tree.map(lambda both, one=one: both[one], couple) for one in (0, 1))
            first, second = for_users(genome, rest), for_users(other, rest)
            cross = cast(protocols.Crossover, self.function)
            children = cross(key, first, second)
            # A genome may itself be a tuple, so the structure tells one child from two.
            of_a_genome: object = jax.tree.structure(first)
            if not isinstance(children, tuple) or of_a_genome == jax.tree.structure(children):
                children = children, cross(jax.random.fold_in(key, 1), second, first)
            shaped = (shaped_like(self.code, child, genome, "a genome, or two") for child in children)
            return jax.tree.map(lambda one, another: jnp.stack([one, another]), *shaped)

        couples = jax.tree.map(lambda genes: genes.reshape(2, -1, *genes.shape[1:]), parents)
        keys = draws.substreams(key, count_agents(parents) // 2)
        children = jax.vmap(cross_couple, in_axes=(0, 1), out_axes=1)(keys, couples)
        return jax.tree.map(lambda genes: jax.lax.collapse(genes, 0, 2), children)

    def is_crossed(self, key: PRNGKeyArray, pairs: int) -> Bool[Array, " pairs"]:
        """Return True for each pair, since a user's crossover is applied to all of them."""
        return jnp.ones(pairs, bool)

    def probe(self, model: "Model") -> PyTree:
        """Return the children of a few fixed genomes, which identify the user's code."""
        return self(fixed_keys(1)[0], model.example_genomes(PROBED_GENOMES), model.genome_rest)


AnyCrossover: TypeAlias = Crossover | NoCrossover | UserCrossover


def exchanged(parents: Array, swaps: Bool[Array, "pairs n"]) -> Array:
    """Return the parents after row i of each half has swapped the loci `swaps[i]` with row i of the other half."""
    couples = parents.reshape(2, len(swaps), -1, swaps.shape[1])
    return jnp.where(swaps[None, :, None], couples[::-1], couples).reshape(parents.shape)
