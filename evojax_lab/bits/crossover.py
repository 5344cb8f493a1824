"""Crossover of packed genomes."""

import abc
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, UInt32

from evojax_lab.bits.genomes import Packed, all_loci, loci_from, to_bits
from evojax_lab.kernels import draws
from evojax_lab.parts import settings
from evojax_lab.parts.part import Part
from evojax_lab.parts.settings import Rate


class Crossover(Part):
    """A pair may swap some of its loci. It gives two children."""

    prefix: ClassVar[str] = "crossover."
    rate: Rate = settings.rate(0.6, "stated", "Chance that a pair is crossed", high=1)

    def __call__(self, key: PRNGKeyArray, parents: Packed, n: int) -> Packed:
        """Cross each parent in the first half with its counterpart in the second."""
        pairs = len(parents.ones) // 2
        coin, word = draws.words(key, (2, pairs))
        swapped = jnp.where(draws.happens(coin, self.rate)[:, None], self._loci(key, word, n), 0)

        def cross(words: Array) -> Array:
            couples = words.reshape(2, pairs, -1)
            return (couples ^ ((couples[0] ^ couples[1]) & swapped)[None]).reshape(words.shape)

        strengths = parents.strengths
        if strengths is not None:
            couples = strengths.reshape(2, pairs, n)
            strengths = jnp.where(to_bits(swapped, n)[None] == 1, couples[::-1], couples).reshape(-1, n)
        return Packed(cross(parents.ones), cross(parents.plastic), strengths)

    @abc.abstractmethod
    def _loci(self, key: PRNGKeyArray, word: UInt32[Array, " pairs"], n: int) -> UInt32[Array, "pairs words"]:
        """The loci that each pair would swap, from a random word of its own or from further rows of the key."""


class OnePointCrossover(Crossover):
    """The pair swaps tails at one of the n - 1 inner cuts."""

    kind: ClassVar[str] = "one_point"

    def _loci(self, key: PRNGKeyArray, word: UInt32[Array, " pairs"], n: int) -> UInt32[Array, "pairs words"]:
        return loci_from(1 + draws.below(word, n - 1), n)


class UniformCrossover(Crossover):
    """The pair swaps each locus on a fair coin."""

    kind: ClassVar[str] = "uniform"

    def _loci(self, key: PRNGKeyArray, word: UInt32[Array, " pairs"], n: int) -> UInt32[Array, "pairs words"]:
        every = all_loci(n, word.shape)
        return every & draws.words(key, every.shape, row=1)
