"""The arrays in which a compiled loop gathers its metrics, with a row for each generation."""

from collections.abc import Mapping
from typing import TypeAlias, final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from evojax_lab.evolution.metrics import Metrics

Rows: TypeAlias = tuple[Array, Metrics]  # the words of all small metrics, and each other metric by itself
_LARGEST_PACKED = 8  # numbers in one generation


@final
class MetricRows:
    """The layout of one replicate's metrics over a block of generations.

    Small metrics share one array of 32-bit words, since on a GPU each array would cost a launch in every generation.

    Args:
        shapes: The shape and dtype of each metric in one generation.
        generations: The most generations in a block.
    """

    def __init__(self, shapes: Mapping[str, jax.ShapeDtypeStruct], generations: int) -> None:
        self._generations = generations
        self._packed = {n: s for n, s in shapes.items() if s.size <= _LARGEST_PACKED and s.dtype.itemsize == 4}
        self._apart = {name: shape for name, shape in shapes.items() if name not in self._packed}

    def empty(self) -> Rows:
        """Return rows of zeros, for the loop to fill."""
        words = jnp.zeros((self._generations, sum(shape.size for shape in self._packed.values())), jnp.uint32)
        return words, {name: jnp.zeros((self._generations, *s.shape), s.dtype) for name, s in self._apart.items()}

    def with_row(self, rows: Rows, metrics: Metrics, index: Array) -> Rows:
        """Return the rows, with one generation's metrics at this index."""
        words = [jnp.zeros(0, jnp.uint32), *(metrics[name].ravel().view(jnp.uint32) for name in self._packed)]
        row = jnp.concatenate(words), {name: metrics[name] for name in self._apart}
        return jax.tree.map(lambda many, one: jax.lax.dynamic_update_index_in_dim(many, one, index, 0), rows, row)

    def by_name(self, rows: Rows) -> Metrics:
        """Return an array for each metric, with a leading axis of generations."""
        words, metrics = rows[0], dict(rows[1])
        ends = np.cumsum([shape.size for shape in self._packed.values()], dtype=int)
        for (name, shape), columns in zip(self._packed.items(), jnp.split(words, ends, axis=1), strict=False):
            metrics[name] = columns.view(shape.dtype).reshape(self._generations, *shape.shape)
        return metrics
