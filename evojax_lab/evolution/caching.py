"""Facts about a model that take a trace to find, and are kept for all models of the same structure."""

import functools
from typing import Any

import jax

from evojax_lab.numerics.cost import Cost, cost_of


class ByStructure:
    """A model as the key of a cache, where those that differ only in rates count as one."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._structure: object = jax.tree.structure(model)

    def __hash__(self) -> int:
        return hash(self._structure)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByStructure) and self._structure == other._structure


@functools.lru_cache(256)
def traced_cost(key: ByStructure) -> Cost:
    """Of beginning a replicate and one generation."""
    return cost_of(type(key.model).first_generation, key.model)
