"""What the structures with several pools have in common: each couple is selected within one pool."""

import abc

import jax.numpy as jnp
from jaxtyping import Array, Int32, PRNGKeyArray, Real

from evojax_lab.evolution.selection import Contest, Selection
from evojax_lab.evolution.structure import Parents, Structure
from evojax_lab.numerics.draws import substreams
from evojax_lab.numerics.hints import anywhere, branch, computed_once


class Spatial(Structure):
    """A structure with several pools. A subclass says which pool each couple comes from, and where the elite go."""

    def choose_parents(
        self,
        keys: tuple[PRNGKeyArray, PRNGKeyArray],
        selection: Selection,
        fitness: Real[Array, " population"],
        in_couples: bool,
        may_diverge: bool,
    ) -> Parents:
        """Draw the pool of each couple, and select the couple within that pool."""
        population = len(fitness)
        parents_each = 2 if in_couples else 1
        source_key, rule_key, elite_key = substreams(keys[0], 3)
        sources = self._sources(source_key, population, parents_each)

        def by_whole_pools() -> Array:
            return self._select((rule_key, keys[1]), selection, fitness, sources, parents_each, may_diverge).ravel()

        if isinstance(selection, Contest):
            # A contest looks at only a few members of a pool, so no pool need be written out.
            pools = jnp.tile(sources, parents_each)

            def place_of(numbers: Array) -> Array:
                return computed_once(self.member(jnp.broadcast_to(pools, numbers.shape), numbers, population))

            winners = selection.winners(rule_key, fitness, len(pools), self.pool_size(population), place_of)
            has_diverged = ~jnp.isfinite(fitness).all()
            breeders = branch(
                may_diverge and anywhere(has_diverged),
                lambda: jnp.where(has_diverged, by_whole_pools(), winners),
                lambda: winners,
            )
        else:
            breeders = by_whole_pools()
        breeders = computed_once(breeders)
        elite = self._elite(elite_key, selection, fitness) if selection.max_elite else None
        return Parents(breeders, breeders, elite)

    @abc.abstractmethod
    def _sources(self, key: PRNGKeyArray, population: int, parents_each: int) -> Int32[Array, " couples"]:
        """Draw the pool that each couple comes from.

        Args:
            key: For any random migration.
            population: The number of places.
            parents_each: 2 with crossover. Without it this is 1, and a couple is a single parent.

        Returns:
            The number of each couple's pool, in the order in which `in_places` expects their children.
        """

    @abc.abstractmethod
    def _select(
        self,
        keys: tuple[PRNGKeyArray, PRNGKeyArray],
        selection: Selection,
        fitness: Real[Array, " population"],
        sources: Int32[Array, " couples"],
        parents_each: int,
        may_diverge: bool,
    ) -> Int32[Array, "parents_each couples"]:
        """Select couples by applying any rule to the fitness of each whole pool.

        Args:
            keys: One for selection, and one for mating.
            selection: The rule.
            fitness: That of each place, finite or not.
            sources: What `_sources` returned.
            parents_each: 2 with crossover, and otherwise 1.
            may_diverge: False if every fitness is known to be finite.

        Returns:
            The places of each couple's parents, which are members of its source.
        """

    @abc.abstractmethod
    def _elite(
        self, key: PRNGKeyArray, selection: Selection, fitness: Real[Array, " population"]
    ) -> Int32[Array, " population"]:
        """Choose the elite and their places. This is called only if the rule may keep any.

        Args:
            key: For breaking ties.
            selection: The rule, whose `elite` says how many are kept.
            fitness: That of each place. An agent whose fitness is not finite is never kept.

        Returns:
            For each place, the agent whose genome takes it, or `NOBODY`.
        """
