"""Mutation of alleles."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray, UInt32

from evojax_lab.bits.genomes import Packed, pack_alleles, pack_biases, unpack_alleles, unpack_biases
from evojax_lab.kernels import draws
from evojax_lab.kernels.bitsets import WORD, loci_from, to_bits
from evojax_lab.kernels.hints import computed_once
from evojax_lab.parts import settings
from evojax_lab.parts.part import Part
from evojax_lab.parts.settings import Rate


class AlleleMutation(Part):
    """A mutated locus takes one of its other alleles, each equally likely.

    In a bias genome, a fair coin says whether its direction flips or its strength is drawn anew.
    """

    kind: ClassVar[str] = "allele"
    prefix: ClassVar[str] = "mutation."
    rate: Rate = settings.rate(0.02, "stated", "Chance of a mutation", high=1)
    per: str = settings.choice(
        ("genome", "locus"), "inferred", "The rate applies to one random locus of a child, or to each locus"
    )

    def idle_settings(self) -> dict[str, str]:
        return self._idle_unless(self.rate, "rate", "per")

    def __call__(self, key: PRNGKeyArray, genomes: ArrayLike, with_plastic: bool = True) -> Array:
        """Mutate a population among 0 and 1, and also ? if `with_plastic`.

        >>> AlleleMutation(rate=1.0, per="locus")(jax.random.key(0), jnp.zeros((1, 3), jnp.int8), False).tolist()
        [[1, 1, 1]]
        """
        genomes = jnp.asarray(genomes)
        if genomes.ndim not in (2, 3):
            raise ValueError(f"expected a population of genomes, but the shape is {genomes.shape}")
        pack, unpack = (pack_alleles, unpack_alleles) if genomes.ndim == 2 else (pack_biases, unpack_biases)
        n = genomes.shape[-1]
        return unpack(self.on_packed(key, pack(genomes, n), n, with_plastic), n).astype(genomes.dtype)

    def on_packed(self, key: PRNGKeyArray, genomes: Packed, n: int, with_plastic: bool) -> Packed:
        mutated = computed_once(self._choose_loci(key, len(genomes.ones), n))
        heads = computed_once(draws.words(key, mutated.shape, row=1))
        if genomes.strengths is not None:
            redrawn = draws.unit(draws.words(key, genomes.strengths.shape, row=2))
            strengths = jnp.where(to_bits(mutated & ~heads, n) == 1, redrawn, genomes.strengths)
            return Packed(genomes.ones ^ mutated & heads, genomes.plastic, strengths)
        if not with_plastic:
            return Packed(genomes.ones ^ mutated, genomes.plastic & ~mutated)
        # On heads a fixed allele flips and a ? becomes 1; on tails they become ? and 0.
        return Packed(
            ones=genomes.ones & ~mutated | mutated & heads & ~genomes.ones,
            plastic=genomes.plastic & ~mutated | mutated & ~heads & ~genomes.plastic,
        )

    def _choose_loci(self, key: PRNGKeyArray, population: int, n: int) -> UInt32[Array, "population words"]:
        if self.per == "genome":
            coin, word = draws.words(key, (2, population))
            locus = draws.below(word, n)
            return jnp.where(draws.happens(coin, self.rate)[:, None], loci_from(locus, n) ^ loci_from(locus + 1, n), 0)
        # With the agents on the last axis, where they vectorise.
        hits = draws.happens(draws.words(key, (n, population)), self.rate).astype(jnp.uint32)
        hits = jnp.pad(hits, ((0, -n % min(n, WORD)), (0, 0))).reshape(-1, min(n, WORD), population)
        return (hits << jax.lax.broadcasted_iota(jnp.uint32, hits.shape, 1)).sum(axis=1, dtype=jnp.uint32).T
