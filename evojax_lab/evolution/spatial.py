"""The population structures with several pools: islands with migration, and a lattice."""

import abc
import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int32, PRNGKeyArray, Real

from evojax_lab.errors import InputError
from evojax_lab.evolution.mating import Mating, as_couples
from evojax_lab.evolution.selection import Contest, Selection, best_first
from evojax_lab.evolution.structure import NOBODY, Mixed, Parents, Structure, in_first_places
from evojax_lab.numerics import draws
from evojax_lab.numerics.draws import substreams
from evojax_lab.numerics.hints import anywhere, branch, computed_once
from evojax_lab.numerics.reductions import MOST_TERMS, finite_or_lowest
from evojax_lab.settings.declarations import TracedFloat, count, traced_float
from evojax_lab.settings.part import slot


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
        population, parents_each = len(fitness), 2 if in_couples else 1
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
        return Parents(breeders, breeders, self._elite(elite_key, selection, fitness) if selection.max_elite else None)

    @abc.abstractmethod
    def _sources(self, key: PRNGKeyArray, population: int, parents_each: int) -> Int32[Array, " couples"]:
        """Return the pool that each couple comes from. Without crossover, a couple is a single parent."""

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
        """Apply any rule to the fitness of each whole pool, and return the places of each couple from its source."""

    @abc.abstractmethod
    def _elite(
        self, key: PRNGKeyArray, selection: Selection, fitness: Real[Array, " population"]
    ) -> Int32[Array, " population"]:
        """Return `Parents.elite`."""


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
        return self._inactive_unless(self.islands > 1, "islands", "migration")

    def check_population(self, population: int) -> None:
        if population % self.islands or population < 2 * self.islands:
            raise InputError(
                f"structure.islands = {self.islands}: must divide population = {population} "
                "into islands of 2 or more agents"
            )

    def pool_size(self, population: int) -> int:
        return population // self.islands

    def pool_count(self, population: int) -> int:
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
            if selection.mating == "shuffled":  # such a rule would list the same parents again, in the same turn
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


class Lattice(Spatial):
    """A square torus in row order. A place's parents come from within `radius` steps along both axes.

    Each place has a couple of its own, and keeps one of its two children. The elite are the best of the whole
    population, and stay where they are.
    """

    kind: ClassVar[str] = "lattice"
    pool_name: ClassVar[str] = "(2 x structure.radius + 1)^2"
    radius: int = count(
        1, "assumed", "Lattice: parents come from within this many steps along both axes", low=1, high=511, before=1
    )

    @property
    def _width(self) -> int:
        """The side of a neighbourhood."""
        return 2 * self.radius + 1

    def check_population(self, population: int) -> None:
        side = math.isqrt(population)
        if side**2 != population or side < 3:
            nearest = f"{side**2} or {(side + 1) ** 2}" if side >= 3 else "9"
            raise InputError(
                f'population = {population}: must be a square of 9 or more for structure.kind = "lattice", '
                f"such as {nearest}"
            )
        if self._width > side:
            raise InputError(
                f"structure.radius = {self.radius}: must be from 1 to {(side - 1) // 2} on a lattice of {side} x {side}"
            )
        if population * self._width**2 >= 2**31:
            raise InputError(f"structure.radius = {self.radius}: population x {self.pool_name} must be below 2^31")

    def pool_size(self, population: int) -> int:
        return self._width**2

    def pool_count(self, population: int) -> int:
        return population

    def most_elite(self, population: int) -> int:
        return population - 1

    def member(self, pools: Int32[Array, "..."], numbers: Int32[Array, "..."], population: int) -> Int32[Array, "..."]:
        side = math.isqrt(population)
        row, column = _rows_and_columns(pools, side)
        down, across = _rows_and_columns(numbers, self._width)
        return _wrapped(row + down - self.radius, side) * side + _wrapped(column + across - self.radius, side)

    def in_places(self, mating: Mating, children: Any, population: int) -> Any:
        return jax.tree.map(lambda rows: rows[:population], children)

    def check_groups(self, size: int, population: int) -> None:
        self._block_side(size, population)

    def meeting_places(self, key: PRNGKeyArray, size: int, population: int) -> Int32[Array, "sets places"]:
        """Tile the torus with square blocks, from a random corner, so that no border lasts."""
        side, block = math.isqrt(population), self._block_side(size, population)
        corner = draws.below(draws.words(key, (2, 1)), block)
        rows, columns = ((jnp.arange(side, dtype=jnp.int32)[None] + corner) % side).reshape(2, -1, block)
        return (rows[:, None, :, None] * side + columns[None, :, None, :]).reshape(-1, block**2)

    def _block_side(self, size: int, population: int) -> int:
        """Return the side of the blocks within which groups are dealt.

        It is the largest whose places are all within `radius` of each other. If no such block holds whole groups, it is
        the smallest that does and that lies within one neighbourhood.
        """
        side = math.isqrt(population)
        for block in (*range(self.radius + 1, 0, -1), *range(self.radius + 2, self._width + 1)):
            if side % block == 0 and block**2 % size == 0:
                return block
        raise InputError(
            f"group.size = {size}: on a lattice, groups are dealt within square blocks, so it must divide the area of "
            f"a block whose side divides {side} and is at most 2 x structure.radius + 1 = {self._width}"
        )

    def _sources(self, key: PRNGKeyArray, population: int, parents_each: int) -> Int32[Array, " couples"]:
        return jnp.arange(population, dtype=jnp.int32)

    def _select(
        self,
        keys: tuple[PRNGKeyArray, PRNGKeyArray],
        selection: Selection,
        fitness: Real[Array, " population"],
        sources: Int32[Array, " couples"],
        parents_each: int,
        may_diverge: bool,
    ) -> Int32[Array, "parents_each couples"]:
        population, size = len(fitness), self._width**2
        # A rule that does not draw its parents independently may list them in any order, such as the best first. So
        # it selects for a whole neighbourhood, and the place takes random ones of those.
        is_independent = selection.mating == "halves"

        def select(key: PRNGKeyArray, scores: Array) -> Array:
            return selection.choose(key, scores, parents_each if is_independent else size, may_diverge)[0]

        numbers = jax.vmap(select, out_axes=1)(substreams(keys[0], population), fitness[self.pools(population)])
        if not is_independent:
            words = draws.stored_words(keys[1], (2, population))
            first = draws.below(words[0], size)
            entries = jnp.stack([first, (first + 1 + draws.below(words[1], size - 1)) % size])
            numbers = jnp.take_along_axis(numbers, entries[:parents_each], axis=0)
        return self.member(sources[None], numbers, population)

    def _elite(
        self, key: PRNGKeyArray, selection: Selection, fitness: Real[Array, " population"]
    ) -> Int32[Array, " population"]:
        places = jnp.arange(len(fitness), dtype=jnp.int32)
        ranks = places.at[best_first(key, finite_or_lowest(fitness))].set(places, unique_indices=True)
        return jnp.where((ranks < selection.elite) & jnp.isfinite(fitness), places, NOBODY)


def structure_slot() -> Any:
    """Declare a model's `structure`."""
    return slot(Mixed, Islands, Lattice, status="our control", meaning="Who can breed with whom", before="mixed")


def _rows_and_columns(places: Array, side: int) -> tuple[Array, Array]:
    """Return `divmod(places, side)` for places that are not negative, without the corrections for those that are."""
    rows = jax.lax.div(places.astype(jnp.uint32), jnp.uint32(side)).astype(jnp.int32)
    return rows, places - rows * side


def _wrapped(coordinates: Array, side: int) -> Array:
    """Return `coordinates % side`, for coordinates that lie less than a side off the torus."""
    return jnp.where(
        coordinates < 0, coordinates + side, jnp.where(coordinates >= side, coordinates - side, coordinates)
    )
