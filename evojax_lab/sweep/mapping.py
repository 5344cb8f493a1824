"""Mapping a function over a batch of replicates, inside a compiled program."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, PyTree


def map_at_once(function: Callable[..., PyTree], live: ArrayLike, *args: PyTree) -> PyTree:
    """Map a function over all rows of its arguments, including the padding after the first `live`."""
    return jax.vmap(function)(*args)


def map_in_slices(
    size: int, always_vmapped: bool, function: Callable[..., PyTree], live: ArrayLike, *args: PyTree
) -> PyTree:
    """Map a function over the first `live` rows of its arguments, in a loop that takes `size` rows in each iteration.

    A last slice that would pass the end of the batch starts earlier, and repeats some work. A batch that is narrower
    than one slice is filled with copies of its last row.

    Args:
        size: The rows in a slice, which `vmap` takes side by side.
        always_vmapped: Whether a slice of one row also goes through `vmap`.
        function: It takes one row of each argument.
        live: How many rows are no padding. It may be traced.
        args: Pytrees whose leaves have a leading axis of rows.

    Returns:
        The function's results, stacked to the width of the arguments. Rows after the first `live` mean nothing.
    """
    width = len(jax.tree.leaves(args)[0])
    if width < size:
        filled = jax.tree.map(lambda rows: rows[np.minimum(np.arange(size), width - 1)], args)
        return jax.tree.map(lambda rows: rows[:width], map_in_slices(size, always_vmapped, function, live, *filled))

    @jax.jit
    def map_slice(*rows: PyTree) -> PyTree:
        if size > 1 or always_vmapped:
            return jax.vmap(function)(*rows)
        return jax.tree.map(lambda one: one[None], function(*jax.tree.map(lambda one: one[0], rows)))

    def rows(number: Array | int) -> PyTree:
        return jax.tree.map(lambda many: jax.lax.dynamic_slice_in_dim(many, number * size, size), args)

    def with_slice(number: Array, outputs: PyTree) -> PyTree:
        update = functools.partial(jax.lax.dynamic_update_slice_in_dim, start_index=number * size, axis=0)
        return jax.tree.map(update, outputs, map_slice(*rows(number)))

    outputs = jax.tree.map(lambda like: jnp.zeros((width, *like.shape[1:]), like.dtype), map_slice.eval_shape(*rows(0)))
    return jax.lax.fori_loop(jnp.int32(0), (jnp.asarray(live) + size - 1) // size, with_slice, outputs)


@jax.custom_batching.custom_vmap
def in_any_replicate(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """Return the flag, or under `vmap` one flag for the whole batch: whether it is true for any replicate.

    A loop on such a condition keeps one counter for the batch. On each replicate's own flag, `vmap` would give each its
    own generation number, and every branch on that number would then run both of its sides.
    """
    return flag


@in_any_replicate.def_vmap
def _in_any_of_batch(size: int, is_batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return flags.any(), False
