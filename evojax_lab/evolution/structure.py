"""Population structure: who can breed with whom, learn from whom, and meet whom.

Every structure is a set of *pools*, which are equally large sets of places. A mixed population is one pool, each island
is a pool, and on a lattice each place's neighbourhood is one. Each couple of parents is selected within one pool.
"""

import abc
from typing import ClassVar, NamedTuple, final

import jax.numpy as jnp
from jaxtyping import Array, Int32, PRNGKeyArray, PyTree, Real

from evojax_lab.errors import InputError
from evojax_lab.evolution.mating import Mating, as_couples, in_places
from evojax_lab.evolution.selection import Selection
from evojax_lab.settings.part import Part

NOBODY = -1  # in place of an agent's index


class Parents(NamedTuple):
    """The agents from which the next generation is made, by their places.

    Attributes:
        selected: The parents as they were chosen.
        breeders: The same, in the order that breeding takes. With crossover, the first half mates with the second.
        elite: For each place, the agent whose genome takes it unchanged, or `NOBODY`. None if there is no elite.
    """

    selected: Int32[Array, " parents"]
    breeders: Int32[Array, " parents"]
    elite: Int32[Array, " population"] | None


class Structure(Part):
    """How the places of a population are connected."""

    prefix: ClassVar[str] = "structure."
    pool_name: ClassVar[str]  # what messages call the size of a pool

    @abc.abstractmethod
    def pool_size(self, population: int) -> int:
        """Return the number of places among which a parent, or a teacher, is chosen."""

    @abc.abstractmethod
    def pool_count(self, population: int) -> int:
        """Return the number of pools. Each is the home of equally many consecutive places."""

    @abc.abstractmethod
    def choose_parents(
        self,
        keys: tuple[PRNGKeyArray, PRNGKeyArray],
        selection: Selection,
        fitness: Real[Array, " population"],
        in_couples: bool,
        may_diverge: bool,
    ) -> Parents:
        """Select the parents of the next generation.

        Args:
            keys: One for selection, and one for mating.
            selection: The rule, which is applied within each pool.
            fitness: That of each place. An agent whose fitness is not finite breeds only if its whole pool is so.
            in_couples: Whether children have two parents.
            may_diverge: False if every fitness is known to be finite, which saves the check.

        Returns:
            The parents, by their places in the whole population, and the elite.
        """

    def check_population(self, population: int) -> None:
        """Raise an `InputError` if a population of this size cannot have the structure."""

    def check_selection(self, selection: Selection, population: int) -> None:
        """Raise an `InputError` if the rule asks for more agents than a pool has."""
        if selection.max_elite > (most := self.most_elite(population)):
            below = "population" if most == population - 1 else self.pool_name
            raise InputError(f"selection.elite = {selection.elite}: must be from 0 to {most}, below {below}")
        selection.check_candidates(self.pool_size(population), self.pool_name)

    def most_elite(self, population: int) -> int:
        """Return the greatest `selection.elite` that leaves a place for a child."""
        return self.pool_size(population) - 1

    def member(self, pools: Int32[Array, "..."], numbers: Int32[Array, "..."], population: int) -> Int32[Array, "..."]:
        """Return the places of these members of these pools. Both are counted from 0, and they broadcast."""
        return pools * self.pool_size(population) + numbers

    def pools(self, population: int) -> Int32[Array, "pools members"]:
        """Return the places of every pool."""
        pools = jnp.arange(self.pool_count(population), dtype=jnp.int32)
        numbers = jnp.arange(self.pool_size(population), dtype=jnp.int32)
        return self.member(pools[:, None], numbers[None], population)

    def in_places(self, mating: Mating, children: PyTree, population: int) -> PyTree:
        """Move the rows of a pytree from the order in which crossover gives children to their places."""
        return in_places(mating, children, population, self.pool_count(population))

    def check_groups(self, size: int, population: int) -> None:
        """Raise an `InputError` if the population cannot be dealt into groups of this size."""
        if (pool_size := self.pool_size(population)) % size:
            raise InputError(f"group.size = {size}: must divide {self.pool_name} = {pool_size}")

    def meeting_places(self, key: PRNGKeyArray, size: int, population: int) -> Int32[Array, "sets places"]:
        """Split the population into sets of places, within each of which groups of this size are dealt."""
        return self.pools(population)


@final
class Mixed(Structure):
    """Any agent can breed with any other."""

    kind: ClassVar[str] = "mixed"
    pool_name: ClassVar[str] = "population"

    def pool_size(self, population: int) -> int:
        """Return the whole population, which is the only pool."""
        return population

    def pool_count(self, population: int) -> int:
        """Return 1."""
        return 1

    def choose_parents(
        self,
        keys: tuple[PRNGKeyArray, PRNGKeyArray],
        selection: Selection,
        fitness: Real[Array, " population"],
        in_couples: bool,
        may_diverge: bool,
    ) -> Parents:
        """Apply the rule to the whole population. If that is odd, couples take one parent more than it has places."""
        population = len(fitness)
        parents = population + population % 2 if in_couples else population
        selected, best = selection.choose(keys[0], fitness, parents, may_diverge)
        breeders = as_couples(selection.mating, keys[1], selected) if in_couples else selected
        elite = in_first_places(selection, best, population) if selection.max_elite else None
        return Parents(selected, breeders, elite)


def in_first_places(selection: Selection, best: Int32[Array, " best"], places: int) -> Int32[Array, " places"]:
    """Return `Parents.elite` for so many places, of which the best agents take the first."""
    is_kept = jnp.arange(len(best), dtype=jnp.int32) < selection.elite
    return jnp.pad(jnp.where(is_kept, best, NOBODY), (0, places - len(best)), constant_values=NOBODY)
