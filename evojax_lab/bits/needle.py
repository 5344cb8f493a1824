"""Hinton & Nowlan's (1987) needle in a haystack."""

from typing import ClassVar, final

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float32, Int32, PRNGKeyArray, UInt32

from evojax_lab.bits.genomes import Packed
from evojax_lab.bits.landscape import Landscape
from evojax_lab.numerics import draws
from evojax_lab.numerics.bitsets import all_loci, count_ones

_HEIGHT = 20  # the needle's fitness


@final
class Needle(Landscape):
    """The string of all ones scores 20 and every other scores 1. Under `Guessing`, an earlier hit scores more."""

    kind: ClassVar[str] = "needle"
    is_drawn: ClassVar[bool] = False

    def draw(self, key: PRNGKeyArray) -> None:
        return None

    def packed_fitness(self, environment: None, strings: UInt32[Array, "*agents words"]) -> Float32[Array, "*agents"]:
        return jnp.where(count_ones(strings) == self.n, jnp.float32(_HEIGHT), 1)

    def optimum(self, environment: None) -> Array:
        return jnp.ones(self.n, jnp.int8)

    def costs(self) -> tuple[int, int]:
        return 0, 1

    def search(
        self, key: PRNGKeyArray, genomes: Packed, first_guess: UInt32[Array, "*agents words"], guesses: int
    ) -> tuple[Float32[Array, "*agents"], UInt32[Array, "*agents words"]]:
        """Return the outcome of blind guessing, without making the guesses.

        Args:
            key: The key of the guesses, whose stream 0 made the first.
            genomes: Any array of packed genomes.
            first_guess: Each agent's first guess, packed.
            guesses: Their number G, which is static and at least 1.

        Returns:
            The fitness and the packed phenotype. A first hit on guess t scores 1 + 19 (G - t) / G, where t is 0 for a
                genome that is the needle already. An agent with no hit scores 1, and keeps its first guess.
        """
        unknown = count_ones(genomes.plastic)
        later = 2 + self._misses(key, unknown, guesses.bit_length())  # the guess that hits, if the first does not
        hit_on = jnp.where(unknown == 0, 0, jnp.where(count_ones(first_guess) == self.n, 1, later))
        hit = (count_ones(genomes.ones) + unknown == self.n) & (hit_on <= guesses)
        # One product of an integer, which every device rounds alike.
        score = (guesses + (_HEIGHT - 1) * (guesses - hit_on)).astype(jnp.float32) * np.float32(1 / guesses)
        fitness = jnp.where(hit, jnp.where(hit_on == 0, _HEIGHT, score), 1)
        return fitness, jnp.where(hit[..., None], all_loci(self.n, hit.shape), first_guess)

    def _misses(self, key: PRNGKeyArray, unknown: Int32[Array, "*agents"], digits: int) -> Int32[Array, "*agents"]:
        """Draw how many guesses miss before one fills all of an agent's `unknown` loci rightly.

        The binary digits of a geometric number are independent, so a few coins draw it, with no logarithm for devices
        to round differently. If one guess misses with the chance q, digit j is 1 with the odds q^(2^j). A last coin
        says whether the number is 2^`digits` or more, and only below that is it exact.
        """
        all_miss = (1 - 0.5 ** np.arange(self.n + 1)) ** (2.0 ** np.arange(digits + 1))[:, None]
        chances = np.concatenate([(all_miss / (1 + all_miss))[:-1], all_miss[-1:]]).astype(np.float32)
        words = draws.stored_words(key, (digits + 1, *unknown.shape), row=1)
        coins = draws.happens(words, jnp.asarray(chances)[:, unknown])
        places = np.arange(digits + 1, dtype=np.int32).reshape(-1, *[1] * unknown.ndim)
        return (coins.astype(jnp.int32) << places).sum(axis=0, dtype=jnp.int32)
