"""A pytree as a flat mapping from dotted paths to arrays, which is how a folder stores it."""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PyTree

from evojax_lab.errors import InputError
from evojax_lab.numerics.draws import is_key

Arrays: TypeAlias = dict[str, Any]  # NumPy or JAX arrays, or their shapes, by dotted path
_DEFINED_OUTSIDE_NUMPY = 2  # the value of `dtype.isbuiltin` for bfloat16, float8, int4 and the like


def by_path(tree: PyTree, root: str = "") -> Arrays:
    """Return a pytree's arrays by their dotted paths, each of which begins with `root`.

    They come in types that NumPy can store: a random key as its words, and the likes of bfloat16 as float32.
    """

    def plain(leaf: ArrayLike) -> Array:
        leaf = jnp.asarray(leaf)
        if is_key(leaf):
            return jax.random.key_data(leaf)
        return leaf.astype(jnp.float32 if leaf.dtype.isbuiltin == _DEFINED_OUTSIDE_NUMPY else leaf.dtype)

    return dict(zip(_paths(tree, root), map(plain, jax.tree.leaves(tree)), strict=True))


def from_paths(like: PyTree, arrays: Arrays, root: str = "") -> PyTree:
    """Undo `by_path`: return `like` with each leaf replaced by the array at its path, in the leaf's own dtype.

    Leaves that `arrays` lacks stay as they are.
    """

    def restored(path: str, leaf: Array | jax.ShapeDtypeStruct) -> Array | jax.ShapeDtypeStruct:
        if path not in arrays:
            return leaf
        if is_key(leaf):
            return jax.random.wrap_key_data(arrays[path], impl=jax.random.key_impl(jnp.zeros((), leaf.dtype)))
        return arrays[path].astype(leaf.dtype)

    return jax.tree.unflatten(jax.tree.structure(like), map(restored, _paths(like, root), jax.tree.leaves(like)))


def _paths(tree: PyTree, root: str) -> list[str]:
    """Return each leaf's path. A lone array with no root is "state". Raises an `InputError` if two paths clash."""
    inner = (jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in jax.tree.leaves_with_path(tree))
    paths = [".".join(filter(None, (root, path))) or "state" for path in inner]
    if len(set(paths)) < len(paths):
        raise InputError(f"two arrays of the state have the path {max(paths, key=paths.count)}; rename one")
    return paths
