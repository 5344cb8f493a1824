"""Turney's direction and strength genes, after their description by Curran, O'Riordan & Sorensen (2007)."""

from typing import ClassVar, final

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float32, PRNGKeyArray, PyTree, UInt32

from evojax_lab.bits.genomes import Packed, pack_biases, unpack_biases
from evojax_lab.bits.guessing import guess_count
from evojax_lab.bits.landscape import Landscape
from evojax_lab.bits.learner import Guesses, Learner, best_of
from evojax_lab.lanes import Form
from evojax_lab.numerics import draws
from evojax_lab.numerics.bitsets import drawn_words
from evojax_lab.numerics.hints import branch, computed_once
from evojax_lab.settings.declarations import TracedFloat, traced_float

_WEAKNESS_UNITS = 2.0**18  # in a weakness of 1. The sum over the most loci, 4,096, then fits an int32.


@final
class BiasedGuessing(Learner):
    """Each guess takes a locus's direction with the chance of its strength, and a fair coin otherwise.

    A genome is a float32 array [2, n]: the directions, 0 or 1, and the strengths. With no guesses, the phenotype is the
    directions.
    """

    kind: ClassVar[str] = "bias"
    guesses: int = guess_count()
    initial_strength: TracedFloat = traced_float(1.0, "assumed", "Bias: strengths start as U(0, this)", high=1)

    @property
    def uses_plastic(self) -> bool:
        return False

    @property
    def evaluations(self) -> int:
        return max(int(self.guesses), 1)

    def inactive_settings(self) -> dict[str, str]:
        return self._inactive_unless(self.guesses, "guesses", "initial_strength", "cost", "lamarckian")

    def draw_genomes(self, key: PRNGKeyArray, population: int, n: int) -> Float32[Array, "population 2 n"]:
        coins, strengths = draws.stored_words(key, (2, population, n))
        return jnp.stack([(coins & 1).astype(jnp.float32), self.initial_strength * draws.unit(strengths)], axis=1)

    def pack(self, genomes: ArrayLike, n: int) -> Packed:
        return pack_biases(genomes, n)

    def unpack(self, packed: Packed, n: int) -> Float32[Array, "... 2 n"]:
        return unpack_biases(packed, n)

    def can_hold(self, genomes: Array | np.ndarray) -> Array | np.ndarray | np.bool_:
        strengths = genomes[..., 1, :]
        return super().can_hold(genomes[..., 0, :]) & ((strengths >= 0) & (strengths <= 1)).all(axis=-1)

    @property
    def alleles(self) -> str:
        return "directions of 0 and 1, and strengths from 0 to 1"

    def _search(
        self, key: PRNGKeyArray, genomes: Packed, landscape: Landscape, environment: PyTree, form: Form
    ) -> Guesses:
        n = landscape.n
        strengths = _strengths(genomes).reshape(-1, n)
        # Half of the fair coins go against the direction, so one draw with this chance decides a locus.
        against = computed_once((1 - strengths.T) * 0.5)
        agents = jnp.arange(len(strengths), dtype=jnp.uint32)[None]

        def guess(number: int | UInt32[Array, ""], best: Array | None = None) -> Array:
            def goes_against(loci: Array) -> Array:
                return draws.happens(draws.words_at(key, agents * n + loci, number), against)

            return genomes.ones ^ drawn_words(goes_against, len(strengths), n).reshape(genomes.ones.shape)

        guesses = self.guesses
        first = branch(guesses > 0, lambda: guess(0), lambda: genomes.ones)
        return best_of(guesses, first, guess, landscape, environment)

    def _left_open(self, genomes: Packed, n: int) -> Float32[Array, "..."]:
        """Return the mean of 1 - strength over each genome's loci, or 0 if there are no guesses."""
        # In whole numbers, so that the order of the sum does not matter.
        weakness = ((1 - _strengths(genomes)) * _WEAKNESS_UNITS).astype(jnp.int32).sum(axis=-1, dtype=jnp.int32)
        return jnp.where(self.guesses > 0, weakness.astype(jnp.float32) * (1 / _WEAKNESS_UNITS / n), 0)


def _strengths(genomes: Packed) -> Array:
    assert genomes.strengths is not None
    return genomes.strengths
