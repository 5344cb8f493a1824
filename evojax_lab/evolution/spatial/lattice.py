"""A lattice: agents on a square torus, who breed with their neighbours."""

import math
from typing import ClassVar, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int32, PRNGKeyArray, PyTree, Real

from evojax_lab.errors import InputError
from evojax_lab.evolution.mating import Mating
from evojax_lab.evolution.selection import Selection, best_first
from evojax_lab.evolution.spatial.base import Spatial
from evojax_lab.evolution.structure import NOBODY
from evojax_lab.numerics import draws
from evojax_lab.numerics.draws import substreams
from evojax_lab.numerics.reductions import finite_or_lowest
from evojax_lab.settings.declarations import count


@final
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
        """Raise an `InputError` unless the population is a square that holds a neighbourhood, and is not too large."""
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
        """Return the number of places in a neighbourhood, its centre included."""
        return self._width**2

    def pool_count(self, population: int) -> int:
        """Return the population, since each place has a neighbourhood."""
        return population

    def most_elite(self, population: int) -> int:
        """Return one less than the population, since the elite are ranked over the whole lattice."""
        return population - 1

    def member(self, pools: Int32[Array, "..."], numbers: Int32[Array, "..."], population: int) -> Int32[Array, "..."]:
        """Return the places of these members of the neighbourhoods around these places, counted in row order."""
        side = math.isqrt(population)
        row, column = _rows_and_columns(pools, side)
        down, across = _rows_and_columns(numbers, self._width)
        return _wrapped(row + down - self.radius, side) * side + _wrapped(column + across - self.radius, side)

    def in_places(self, mating: Mating, children: PyTree, population: int) -> PyTree:
        """Keep the first child of each place's couple."""
        return jax.tree.map(lambda rows: rows[:population], children)

    def check_groups(self, size: int, population: int) -> None:
        """Raise an `InputError` if no square block of the lattice holds whole groups of this size."""
        self._block_side(size, population)

    def meeting_places(self, key: PRNGKeyArray, size: int, population: int) -> Int32[Array, "sets places"]:
        """Tile the torus with square blocks, from a random corner, so that no border lasts."""
        side = math.isqrt(population)
        block = self._block_side(size, population)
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
        population = len(fitness)
        size = self._width**2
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


def _rows_and_columns(places: Array, side: int) -> tuple[Array, Array]:
    """Return `divmod(places, side)` for places that are not negative, without the corrections for those that are."""
    rows = jax.lax.div(places.astype(jnp.uint32), jnp.uint32(side)).astype(jnp.int32)
    return rows, places - rows * side


def _wrapped(coordinates: Array, side: int) -> Array:
    """Return `coordinates % side`, for coordinates that lie less than a side off the torus."""
    return jnp.where(
        coordinates < 0, coordinates + side, jnp.where(coordinates >= side, coordinates - side, coordinates)
    )
