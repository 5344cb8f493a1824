"""Facts about a model that take a trace to find, and are kept for all models of the same structure."""

import functools
from typing import Generic, TypeVar, final

import jax

from evojax_lab.evolution.runnable import Runnable
from evojax_lab.numerics.cost import Cost, cost_of

_Tree_co = TypeVar("_Tree_co", covariant=True)


@final
class ByStructure(Generic[_Tree_co]):
    """A model or a part as the key of a cache, in which those that differ only in their traced values count as one.

    Attributes:
        model: The pytree itself, for the cached function to work on.
    """

    def __init__(self, model: _Tree_co) -> None:
        self.model = model
        self._structure: object = jax.tree.structure(model)

    def __hash__(self) -> int:
        return hash(self._structure)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByStructure) and self._structure == other._structure


@functools.lru_cache(256)
def traced_cost(key: ByStructure[Runnable]) -> Cost:
    """Estimate the work and memory of beginning a replicate and running one generation, from its traced program."""
    return cost_of(type(key.model).first_generation, key.model)
