"""Islands: equal subpopulations that breed apart, with migration between them."""

import math
from typing import ClassVar, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int32, PRNGKeyArray, Real

from evojax_lab.errors import InputError
from evojax_lab.evolution.mating import as_couples
from evojax_lab.evolution.selection import Selection, best_first
from evojax_lab.evolution.spatial.base import Spatial
from evojax_lab.evolution.structure import NOBODY, in_first_places
from evojax_lab.numerics import draws
from evojax_lab.numerics.draws import substreams
from evojax_lab.numerics.hints import computed_once
from evojax_lab.numerics.reductions import MOST_TERMS, finite_or_lowest
from evojax_lab.settings.declarations import TracedFloat, count, traced_float


@final
class Islands(Spatial):
    """Island j is the places j x size to (j + 1) x size - 1. Selection, the elite and mating work within it.

    With chance `migration`, a child's parents come from another island, chosen evenly. The two children of a couple
    that is paired for crossover migrate together.
    """

    kind: ClassVar[str] = "islands"
    pool_name: ClassVar[str] = "population / structure.islands"
    islands: int = count(10, "assumed", "Islands: how many, all of one size", low=1, high=MOST_TERMS, before=10)
    migration: TracedFloat = traced_float(
        0.01, "assumed", "Islands: chance that a child's parents come from another island", high=1, before=0.01
    )

    def inactive_settings(self) -> dict[str, str]:
        """Return `structure.migration` as inactive if there is only one island."""
        return self._inactive_unless(self.islands > 1, "islands", "migration")

    def check_population(self, population: int) -> None:
        """Raise an `InputError` unless the population divides into equal islands of two or more agents."""
        if population % self.islands or population < 2 * self.islands:
            raise InputError(
                f"structure.islands = {self.islands}: must divide population = {population} "
                "into islands of 2 or more agents"
            )

    def pool_size(self, population: int) -> int:
        """Return the number of agents on an island."""
        return population // self.islands

    def pool_count(self, population: int) -> int:
        """Return the number of islands."""
        return self.islands

    def _sources(self, key: PRNGKeyArray, population: int, parents_each: int) -> Int32[Array, " couples"]:
        couples = -(-self.pool_size(population) // parents_each)  # on each island
        home = jnp.arange(self.islands, dtype=jnp.int32)[:, None]
        migrates = draws.happens(draws.stored_words(key, (self.islands, couples)), self.migration)
        # The islands' couples of one number look equally far, so that no two ask an island for the same emigrants.
        distance = computed_once(1 + draws.below(draws.words(key, (1, couples), row=1), max(self.islands - 1, 1)))
        return computed_once(jnp.where(migrates, (home + distance) % self.islands, home).ravel())

    def _select(
        self,
        keys: tuple[PRNGKeyArray, PRNGKeyArray],
        selection: Selection,
        fitness: Real[Array, " population"],
        sources: Int32[Array, " couples"],
        parents_each: int,
        may_diverge: bool,
    ) -> Int32[Array, "parents_each couples"]:
        sources = sources.reshape(self.islands, 1, -1)
        shape = parents_each, sources.shape[-1]

        def select(key: PRNGKeyArray, mating_key: PRNGKeyArray, scores: Array) -> tuple[Array, Array]:
            """Return an island's couples that stay, and as many again for other islands to take."""
            stay_key, leave_key = substreams(key, 2)
            stay, _ = selection.choose(stay_key, scores, math.prod(shape), may_diverge)
            if selection.mating == "shuffled":  # such a rule would list the same parents again, in the same order
                leave = stay[draws.below(draws.stored_words(leave_key, stay.shape), len(stay))]
            else:  # without a selection of its own, an emigrant would too often be the sibling of a child that stays
                leave, _ = selection.choose(leave_key, scores, math.prod(shape), may_diverge)
            if parents_each == 2:
                stay = as_couples(selection.mating, mating_key, stay)
                leave = leave if selection.mating == "shuffled" else as_couples(selection.mating, mating_key, leave)
            return stay.reshape(shape), leave.reshape(shape)

        rule_keys, mating_keys = (substreams(key, self.islands) for key in keys)
        stay, leave = jax.vmap(select)(rule_keys, mating_keys, fitness.reshape(self.islands, -1))
        is_home = sources == jnp.arange(self.islands, dtype=jnp.int32)[:, None, None]
        numbers = jnp.where(is_home, stay, jnp.take_along_axis(leave, sources, axis=0))
        return self.member(sources, numbers, len(fitness)).swapaxes(0, 1).reshape(parents_each, -1)

    def _elite(
        self, key: PRNGKeyArray, selection: Selection, fitness: Real[Array, " population"]
    ) -> Int32[Array, " population"]:
        def of_island(key: PRNGKeyArray, places: Array) -> Array:
            best = places[best_first(key, finite_or_lowest(fitness[places]))[: selection.max_elite]]
            return in_first_places(selection, jnp.where(jnp.isfinite(fitness[best]), best, NOBODY), len(places))

        return jax.vmap(of_island)(substreams(key, self.islands), self.pools(len(fitness))).ravel()
