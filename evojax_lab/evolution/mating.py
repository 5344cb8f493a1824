"""Which of the selected parents are crossed with each other, and which place each child takes."""

from typing import Literal, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int32, PRNGKeyArray, PyTree

from evojax_lab.numerics import draws
from evojax_lab.numerics.hints import computed_once

# Crossover takes *couples*: an array whose first half is crossed with its second, row by row. Each row gives a child.
# "halves" takes the selected parents as they come, which suits a rule that draws each one independently.
# "shuffled" first puts them in a random order, or a parent that is selected in turn might always meet itself.
# "neighbours" crosses places 2k and 2k + 1, and leaves each child in the place that its first parent was selected for.
Mating: TypeAlias = Literal["halves", "shuffled", "neighbours"]


def as_couples(mating: Mating, key: PRNGKeyArray, selected: Int32[Array, " parents"]) -> Int32[Array, " parents"]:
    """Put an even number of selected parents in the order in which crossover takes them."""
    if mating == "shuffled":
        return computed_once(selected[jnp.argsort(draws.words(key, selected.shape))])
    if mating == "neighbours":
        return computed_once(selected.reshape(-1, 2).T.ravel())
    return selected


def in_places(mating: Mating, children: PyTree, population: int, islands: int = 1) -> PyTree:
    """Move the rows of a pytree from the order of the couples to their places in a population.

    Each half of the couples lists one island after another. An island of odd size has no place for its last child.
    """

    def placed(rows: Array) -> Array:
        rest = rows.shape[1:]
        by_island = jnp.moveaxis(rows.reshape(2, islands, -1, *rest), 0, 2 if mating == "neighbours" else 1)
        return by_island.reshape(islands, -1, *rest)[:, : population // islands].reshape(population, *rest)

    is_in_order = islands == 1 and mating != "neighbours"
    return jax.tree.map((lambda rows: rows[:population]) if is_in_order else placed, children)
