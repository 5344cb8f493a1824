"""The built-in mutation of the `bits` model, which works on 32 packed loci at a time."""

import functools
from typing import ClassVar, final

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray, UInt32

from evojax_lab.bits.genomes import Packed, pack_alleles, pack_biases, unpack_alleles, unpack_biases
from evojax_lab.numerics import draws
from evojax_lab.numerics.bitsets import drawn_words, loci_from, to_bits
from evojax_lab.numerics.hints import branch, computed_once
from evojax_lab.settings import declarations
from evojax_lab.settings.declarations import TracedFloat
from evojax_lab.settings.part import Part
from evojax_lab.settings.tracing import Domain

# Streams of a mutation's key. Stream 0 picks the loci.
_COIN_STREAM = 1
_STRENGTH_STREAM = 2


@final
class AlleleMutation(Part):
    """A mutated locus takes one of its other alleles, each equally likely.

    In a bias genome, a fair coin says whether its direction flips or its strength is drawn anew.
    """

    kind: ClassVar[str] = "allele"
    prefix: ClassVar[str] = "mutation."
    rate: TracedFloat = declarations.traced_float(0.02, "stated", "Chance of a mutation", high=1)
    per: str = declarations.choice(
        ("genome", "locus"), "inferred", "The rate applies to one random locus of a child, or to each locus"
    )

    def inactive_settings(self) -> dict[str, str]:
        return self._inactive_unless(self.rate, "rate", "per")

    def __call__(self, key: PRNGKeyArray, genomes: ArrayLike, with_plastic: bool = True) -> Array:
        """Mutate a population among 0 and 1, and also ? if `with_plastic`.

        >>> import jax
        >>> AlleleMutation(rate=1.0, per="locus")(jax.random.key(0), jnp.zeros((1, 3), jnp.int8), False).tolist()
        [[1, 1, 1]]
        """
        genomes = jnp.asarray(genomes)
        if genomes.ndim not in (2, 3):
            raise ValueError(f"expected a population of genomes, but the shape is {genomes.shape}")
        pack, unpack = (pack_alleles, unpack_alleles) if genomes.ndim == 2 else (pack_biases, unpack_biases)
        n = genomes.shape[-1]
        return unpack(self.on_packed(key, pack(genomes, n), n, with_plastic), n).astype(genomes.dtype)

    def traceable(self, platform: str) -> dict[str, Domain]:
        return {"mutation.per": ("genome", "locus")}

    def on_packed(self, key: PRNGKeyArray, genomes: Packed, n: int, with_plastic: ArrayLike) -> Packed:
        """Mutate a population of packed genomes of n loci. `with_plastic`, which may be traced, allows ? to arise."""
        one_locus = functools.partial(self._one_locus, key, len(genomes.ones), n)
        each_locus = functools.partial(self._each_locus, key, len(genomes.ones), n)
        mutated = computed_once(branch(self.per == "genome", one_locus, each_locus))
        heads = draws.stored_words(key, mutated.shape, row=_COIN_STREAM)
        if genomes.strengths is not None:
            redrawn = draws.unit(draws.stored_words(key, genomes.strengths.shape, row=_STRENGTH_STREAM))
            strengths = jnp.where(to_bits(mutated & ~heads, n) == 1, redrawn, genomes.strengths)
            return Packed(genomes.ones ^ mutated & heads, genomes.plastic, strengths)
        # On heads a fixed allele flips and a ? becomes 1; on tails they become ? and 0. Without ?, all are heads.
        heads = jnp.where(with_plastic, heads, mutated)
        return Packed(
            ones=genomes.ones & ~mutated | mutated & heads & ~genomes.ones,
            plastic=genomes.plastic & ~mutated | mutated & ~heads & ~genomes.plastic,
        )

    def _one_locus(self, key: PRNGKeyArray, population: int, n: int) -> UInt32[Array, "population words"]:
        """Return the loci to mutate, packed: for each child, with the chance `rate`, one at random."""
        coin, word = draws.stored_words(key, (2, population))
        locus = computed_once(draws.below(word, n))
        return jnp.where(draws.happens(coin, self.rate)[:, None], loci_from(locus, n) ^ loci_from(locus + 1, n), 0)

    def _each_locus(self, key: PRNGKeyArray, population: int, n: int) -> UInt32[Array, "population words"]:
        """Return the loci to mutate, packed: each locus of each child, with the chance `rate`."""

        def is_hit(loci: Array) -> Array:
            agents = jnp.arange(population, dtype=jnp.uint32)[None]
            return draws.happens(draws.words_at(key, loci * population + agents), self.rate)

        return drawn_words(is_hit, population, n)
