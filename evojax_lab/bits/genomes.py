"""The two layouts of a genome: unpacked for users, with the loci on the last axis, and packed into words for speed.

An allele genome is an int8 array [n] of 0, 1 and `PLASTIC`. A bias genome is a float32 array [2, n] of directions and
strengths.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float32, Int8, UInt32

from evojax_lab.evolution.crossover import exchanged
from evojax_lab.numerics.bitsets import placed_bits, to_bits, to_words
from evojax_lab.numerics.hints import computed_once
from evojax_lab.numerics.reductions import in_one_pass

PLASTIC = 2  # the ? allele, which is left to learning


class Packed(NamedTuple):
    """Genomes as sets of loci, in which locus i is bit i % 32 of word i // 32.

    Attributes:
        ones: The loci with a 1, or in a bias genome those whose direction is 1.
        plastic: The loci with a ?. These have a 0 in `ones`.
        strengths: The strength of each locus of a bias genome, or None for an allele genome.
    """

    ones: UInt32[Array, "*agents words"]
    plastic: UInt32[Array, "*agents words"]
    strengths: Float32[Array, "*agents n"] | None = None


def pack_alleles(genomes: ArrayLike, n: int) -> Packed:
    """Pack allele genomes of n loci. Any value but 1 and `PLASTIC` becomes a 0."""
    return Packed(*in_one_pass([placed_bits(genomes == allele, n) for allele in (1, PLASTIC)]))


def unpack_alleles(packed: Packed, n: int) -> Int8[Array, "*agents n"]:
    """Return packed allele genomes as arrays of 0, 1 and `PLASTIC`."""
    return to_bits(packed.ones, n) + PLASTIC * to_bits(packed.plastic, n)


def pack_biases(genomes: ArrayLike, n: int) -> Packed:
    """Pack bias genomes, whose last two axes are [2, n]. A direction above 0.5 is a 1."""
    genomes = jnp.asarray(genomes, jnp.float32)
    if genomes.shape[-2:] != (2, n):
        raise ValueError(f"expected {n} directions and {n} strengths, but the shape is {genomes.shape}")
    directions = to_words(genomes[..., 0, :] > 0.5, n)
    return Packed(directions, jnp.zeros_like(directions), genomes[..., 1, :])


def unpack_biases(packed: Packed, n: int) -> Float32[Array, "... 2 n"]:
    """Return packed bias genomes as arrays [2, n] of directions and strengths."""
    assert packed.strengths is not None
    return jnp.stack([to_bits(packed.ones, n).astype(jnp.float32), packed.strengths], axis=-2)


def crossed(parents: Packed, swapped: UInt32[Array, "pairs words"], n: int) -> Packed:
    """Return the children of couples, in which parent i of the first half mates with parent i of the second.

    Each couple exchanges the loci that are set in its row of `swapped`, and its two children take its two places.
    """
    swaps = computed_once(swapped.ravel())

    def cross(words: Array) -> Array:
        couples = computed_once(words.reshape(2, -1))
        # To exchange two bits is to flip both where they differ.
        return computed_once(couples ^ ((couples[0] ^ couples[1]) & swaps)[None]).reshape(words.shape)

    strengths = parents.strengths
    if strengths is not None:
        strengths = computed_once(exchanged(computed_once(strengths), to_bits(swapped, n) == 1))
    return Packed(cross(parents.ones), cross(parents.plastic), strengths)


def is_binary(strings: ArrayLike) -> Bool[Array, "..."]:
    """Return whether each unpacked string, on the last axis, holds only 0 and 1."""
    strings = jnp.asarray(strings)
    return (strings == (strings != 0).astype(strings.dtype)).all(axis=-1)
