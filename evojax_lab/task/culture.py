"""Cultural transmission: which agents of one generation teach each pupil of the next."""

from typing import ClassVar, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int32, PRNGKeyArray, PyTree, Real

from evojax_lab.evolution.selection import best_first
from evojax_lab.evolution.structure import Mixed, Structure
from evojax_lab.numerics import draws
from evojax_lab.numerics.draws import substream, substreams
from evojax_lab.numerics.reductions import MOST_TERMS, finite_or_lowest
from evojax_lab.settings.declarations import count
from evojax_lab.settings.part import Part


@final
class Culture(Part):
    """Each pupil is taught by a random one of the last generation's best, on its own island or in its neighbourhood.

    A mixed population keeps what its best had learned, and each pupil draws from those. Any other keeps a teacher for
    each place, since neighbourhoods overlap.
    """

    kind: ClassVar[str] = "best"
    prefix: ClassVar[str] = "culture."
    teachers: int = count(0, "assumed", "How many of the best teach; with 0, nobody is taught", low=0, high=MOST_TERMS)

    def kept_count(self, structure: Structure, population: int) -> int:
        """Return how many teachers `choose_teachers` gives."""
        return self.teachers if isinstance(structure, Mixed) else population

    def choose_teachers(
        self, key: PRNGKeyArray, structure: Structure, fitness: Real[Array, " population"]
    ) -> Int32[Array, " kept"]:
        """Return the places of the agents whose learning is kept for the next generation."""
        if isinstance(structure, Mixed):
            return self._best(key, fitness, jnp.arange(self.teachers, dtype=jnp.int32))
        pools = structure.pools(len(fitness))
        ranks = draws.below(draws.words(substream(key, 0), fitness.shape), self.teachers).reshape(len(pools), -1)
        numbers = jax.vmap(self._best)(substreams(substream(key, 1), len(pools)), fitness[pools], ranks)
        return jnp.take_along_axis(pools, numbers, axis=1).ravel()

    def assign(self, key: PRNGKeyArray, structure: Structure, kept: PyTree, pupils: int) -> PyTree:
        """Return each pupil's teacher, from the rows that were kept."""
        if not isinstance(structure, Mixed):
            return kept
        words = draws.words(key, (pupils,))
        return jax.tree.map(lambda rows: rows[draws.below(words, len(rows))], kept)

    @staticmethod
    def _best(key: PRNGKeyArray, fitness: Array, ranks: Array) -> Array:
        """Return the agents with these ranks. Where too few have a finite fitness, those teach twice."""
        finite_count = jnp.isfinite(fitness).sum(dtype=jnp.int32)
        return best_first(key, finite_or_lowest(fitness))[ranks % jnp.maximum(finite_count, 1)]
