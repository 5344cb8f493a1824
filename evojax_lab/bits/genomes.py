"""Genomes as users see them, with a locus on each place of the last axis, and as the kernels do, in words."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float32, Int8, UInt32

from evojax_lab.evolution.crossover import exchanged
from evojax_lab.numerics.bitsets import placed_bits, to_bits, to_words
from evojax_lab.numerics.hints import computed_once
from evojax_lab.numerics.reductions import in_one_pass

PLASTIC = 2  # the ? allele


class Packed(NamedTuple):
    """Locus i is bit i % 32 of word i // 32. A plastic locus has a 0 in `ones`."""

    ones: UInt32[Array, "*agents words"]
    plastic: UInt32[Array, "*agents words"]
    strengths: Float32[Array, "*agents n"] | None = None  # in a bias genome, whose directions are `ones`


def pack_alleles(genomes: ArrayLike, n: int) -> Packed:
    return Packed(*in_one_pass([placed_bits(genomes == allele, n) for allele in (1, PLASTIC)]))


def unpack_alleles(packed: Packed, n: int) -> Int8[Array, "*agents n"]:
    return to_bits(packed.ones, n) + PLASTIC * to_bits(packed.plastic, n)


def pack_biases(genomes: ArrayLike, n: int) -> Packed:
    genomes = jnp.asarray(genomes, jnp.float32)
    if genomes.shape[-2:] != (2, n):
        raise ValueError(f"expected {n} directions and {n} strengths, but the shape is {genomes.shape}")
    directions = to_words(genomes[..., 0, :] > 0.5, n)
    return Packed(directions, jnp.zeros_like(directions), genomes[..., 1, :])


def unpack_biases(packed: Packed, n: int) -> Float32[Array, "... 2 n"]:
    assert packed.strengths is not None
    return jnp.stack([to_bits(packed.ones, n).astype(jnp.float32), packed.strengths], axis=-2)


def crossed(parents: Packed, swapped: UInt32[Array, "pairs words"], n: int) -> Packed:
    """Each parent in the first half swaps these loci with its counterpart in the second."""

    def cross(words: Array) -> Array:
        couples = computed_once(words.reshape(2, -1))
        return computed_once(couples ^ ((couples[0] ^ couples[1]) & swaps)[None]).reshape(words.shape)

    swaps = computed_once(swapped.ravel())
    if (strengths := parents.strengths) is not None:
        strengths = computed_once(exchanged(computed_once(strengths), to_bits(swapped, n) == 1))
    return Packed(cross(parents.ones), cross(parents.plastic), strengths)


def is_binary(strings: ArrayLike) -> Bool[Array, "..."]:
    """Whether each string holds only 0 and 1."""
    strings = jnp.asarray(strings)
    return (strings == (strings != 0).astype(strings.dtype)).all(axis=-1)
