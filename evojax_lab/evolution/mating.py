"""Which of the selected parents are crossed with each other, and which place each child takes."""

from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int32, PRNGKeyArray

from evojax_lab.kernels import draws
from evojax_lab.kernels.hints import computed_once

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


def in_places(mating: Mating, children: Any, population: int) -> Any:
    """Move the rows of a pytree from the order of the couples to their places in a population.

    An odd population has no place for the last child.
    """

    def placed(rows: Array) -> Array:
        if mating == "neighbours":
            rows = rows.reshape(2, -1, *rows.shape[1:]).swapaxes(0, 1).reshape(rows.shape)
        return rows[:population]

    return jax.tree.map(placed, children)
