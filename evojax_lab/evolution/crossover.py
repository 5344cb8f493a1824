"""Crossover: each parent in the first half of a population is paired with its counterpart in the second."""

import abc
from typing import Any, ClassVar, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray, UInt32

from evojax_lab.evolution.genes import split_keys
from evojax_lab.numerics import draws
from evojax_lab.numerics.bitsets import all_loci, loci_from, to_bits
from evojax_lab.settings import declarations
from evojax_lab.settings.declarations import TracedFloat
from evojax_lab.settings.part import Part, UserPart
from evojax_lab.usercode.probes import fixed_keys
from evojax_lab.usercode.values import for_users, shaped_like


class Crossover(Part):
    """A pair may swap some of its loci. It gives two children.

    >>> parents = jnp.array([[0, 0, 0], [1, 1, 1]])
    >>> OnePointCrossover(rate=1.0)(jax.random.key(0), parents).sum(axis=0).tolist()
    [1, 1, 1]
    """

    prefix: ClassVar[str] = "crossover."
    rate: TracedFloat = declarations.traced_float(0.6, "stated", "Chance that a pair is crossed", high=1)

    def inactive_settings(self) -> dict[str, str]:
        return self._inactive_unless(self.rate, "rate", "kind")

    def __call__(self, key: PRNGKeyArray, parents: Any) -> Array:
        """The children of an array of parents, with the loci on its last axis. An odd one out stays as it is."""
        parents = jnp.asarray(parents)
        pairs, n = len(parents) // 2, parents.shape[-1]
        children = exchanged(parents[: 2 * pairs], to_bits(self.swapped(key, pairs, n), n) == 1)
        return jnp.concatenate([children, parents[2 * pairs :]])

    def across_leaves(self, key: PRNGKeyArray, parents: Any) -> Any:
        """For pytrees, whose genes count as one string, in the order of the leaves."""
        genes, keys = split_keys(parents)
        leaves, structure = jax.tree.flatten(genes)
        ends = np.cumsum([leaf.size // len(leaf) for leaf in leaves]).tolist()
        swaps = jnp.split(to_bits(self.swapped(key, len(leaves[0]) // 2, ends[-1]), ends[-1]) == 1, ends[:-1], axis=1)
        crossed = (
            exchanged(x.reshape(len(x), -1), swap).reshape(x.shape) for x, swap in zip(leaves, swaps, strict=True)
        )
        return eqx.combine(jax.tree.unflatten(structure, crossed), keys)

    def is_crossed(self, key: PRNGKeyArray, pairs: int) -> Bool[Array, " pairs"]:
        """Whether each pair is crossed under this key."""
        return draws.happens(draws.words(key, (2, pairs))[0], self.rate)

    def swapped(self, key: PRNGKeyArray, pairs: int, n: int) -> UInt32[Array, "..."]:
        """The loci that each pair swaps, as words."""
        coin, word = draws.words(key, (2, pairs))
        return jnp.where(draws.happens(coin, self.rate)[:, None], self._loci(key, word, n), 0)

    @abc.abstractmethod
    def _loci(self, key: PRNGKeyArray, word: UInt32[Array, " pairs"], n: int) -> UInt32[Array, "pairs words"]:
        """The loci that each pair would swap, from a random word of its own or from further rows of the key."""


class OnePointCrossover(Crossover):
    """The pair swaps tails at one of the n - 1 inner cuts."""

    kind: ClassVar[str] = "one_point"

    def _loci(self, key: PRNGKeyArray, word: UInt32[Array, " pairs"], n: int) -> UInt32[Array, "pairs words"]:
        return loci_from(1 + draws.below(word, max(n - 1, 1)), n)


class UniformCrossover(Crossover):
    """The pair swaps each locus on a fair coin."""

    kind: ClassVar[str] = "uniform"

    def _loci(self, key: PRNGKeyArray, word: UInt32[Array, " pairs"], n: int) -> UInt32[Array, "pairs words"]:
        every = all_loci(n, word.shape)
        return every & draws.words(key, every.shape, row=1)


class NoCrossover(Part):
    """Each child has one parent."""

    kind: ClassVar[str] = "none"
    prefix: ClassVar[str] = "crossover."


class UserCrossover(UserPart):
    """A user's `cross(key, first, second)`, which gives two children, or one and is then called for each."""

    prefix: ClassVar[str] = "crossover."

    def __call__(self, key: PRNGKeyArray, parents: Any, rest: Any = None) -> Any:
        """`rest` is what a genome holds beside its arrays."""

        def cross(key: PRNGKeyArray, couple: Any) -> Any:
            genome, other = (jax.tree.map(lambda both, one=one: both[one], couple) for one in (0, 1))
            first, second = for_users(genome, rest), for_users(other, rest)
            children = self.function(key, first, second)
            of_a_genome: Any = jax.tree.structure(first)
            if not isinstance(children, tuple) or of_a_genome == jax.tree.structure(children):
                children = children, self.function(jax.random.fold_in(key, 1), second, first)
            shaped = (shaped_like(self.code, child, genome, "a genome, or two") for child in children)
            return jax.tree.map(lambda one, another: jnp.stack([one, another]), *shaped)

        couples = jax.tree.map(lambda genes: genes.reshape(2, -1, *genes.shape[1:]), parents)
        children = jax.vmap(cross, (0, 1), 1)(draws.substreams(key, jax.tree.leaves(couples)[0].shape[1]), couples)
        return jax.tree.map(lambda genes: jax.lax.collapse(genes, 0, 2), children)

    def is_crossed(self, key: PRNGKeyArray, pairs: int) -> Bool[Array, " pairs"]:
        """Every pair is."""
        return jnp.ones(pairs, bool)

    def probe(self, model: Any) -> Any:
        return self(fixed_keys(1)[0], model.example_genomes(8), model.genome_rest)


AnyCrossover: TypeAlias = Crossover | NoCrossover | UserCrossover


def exchanged(parents: Array, swaps: Bool[Array, "pairs n"]) -> Array:
    couples = parents.reshape(2, len(swaps), -1, swaps.shape[1])
    return jnp.where(swaps[None, :, None], couples[::-1], couples).reshape(parents.shape)
