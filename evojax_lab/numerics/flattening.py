"""A pytree of arrays as one vector, or a batch of such pytrees as one matrix, and back again."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree


def flatten(tree: PyTree, batch_axes: int = 0) -> Array:
    """Join the leaves of a pytree, in order, along one last axis. The first `batch_axes` axes of each are kept.

    >>> flatten({"a": jnp.zeros((5, 2, 3)), "b": jnp.zeros(5)}, batch_axes=1).shape
    (5, 7)
    """
    rows = [leaf.reshape(*leaf.shape[:batch_axes], -1) for leaf in jax.tree.leaves(tree)]
    return jnp.concatenate(rows, axis=batch_axes)


def unflatten(flat: Array, like: PyTree) -> PyTree:
    """Undo `flatten`: split the last axis of `flat` into a pytree with the structure and the shapes of `like`.

    Every other axis of `flat` is a batch axis. The leaves keep the dtype of `flat`.
    """
    leaves, structure = jax.tree.flatten(like)
    shaped = [piece.reshape(leaf.shape) for piece, leaf in zip(split_like(flat, leaves), leaves, strict=True)]
    return jax.tree.unflatten(structure, shaped)


def split_like(flat: Array, leaves: Sequence[Array | jax.ShapeDtypeStruct]) -> list[Array]:
    """Split the last axis of `flat` into a piece for each leaf, which has as many batch axes as `flat` has."""
    batch_axes = flat.ndim - 1
    ends = np.cumsum([math.prod(leaf.shape[batch_axes:]) for leaf in leaves[:-1]], dtype=int)
    return jnp.split(flat, ends, axis=batch_axes)
