"""The values that pass to and from a user's code, and the checks of what it returns."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.tree_util import KeyPath
from jax.typing import DTypeLike
from jaxtyping import PyTree

from evojax_lab.errors import InputError
from evojax_lab.usercode.naming import Code


def widened(genes: jax.Array) -> jax.Array:
    """Convert int8 genes to int32 for a user's code, so that its sums and products do not overflow. Others stay."""
    return genes.astype(jnp.int32) if genes.dtype == jnp.int8 else genes


def for_users(genome: PyTree, rest: PyTree) -> PyTree:
    """Return a genome, or a population of them, as a user's code gets it.

    Args:
        genome: Its arrays, which are `widened`.
        rest: Its other leaves, such as an activation function, as `eqx.partition` split them off, or None.
    """
    genome = jax.tree.map(widened, genome)
    return genome if rest is None else eqx.combine(genome, rest)


def shaped(code: Code, value: Any, shape: tuple[int, ...], dtype: DTypeLike, what: str) -> jax.Array:
    """Check one array or number that a user's code returned, and convert it to an array of `dtype`.

    Args:
        code: The code, which messages name.
        value: What it returned.
        shape: The shape that the value must have.
        dtype: The dtype of the result.
        what: What the code should return, in words that follow "must return", such as "one fitness".

    Raises:
        InputError: If the value is no array of that shape, or is complex where `dtype` is not.
    """
    if not eqx.is_array_like(value) or jnp.shape(value) != shape:
        found = f"shape {jnp.shape(value)}" if hasattr(value, "shape") else type(value).__name__
        raise InputError(f'"{code.name}" must return {what}, of shape {shape}, but returned {found}')
    if jnp.iscomplexobj(value) and not jnp.issubdtype(dtype, jnp.complexfloating):
        raise InputError(f'"{code.name}" must return {what}, in real numbers, but returned complex ones')
    if isinstance(value, int) and abs(value) >= 2**31:  # which JAX would refuse as an int32
        value = float(value)
    return jnp.asarray(value).astype(dtype)


def check_not_truncated(code: Code, new: Any, old: jax.Array | jax.ShapeDtypeStruct, what: str) -> None:
    """Refuse floats that a user's code gave in place of whole numbers or booleans, since a cast would truncate them.

    `new` is what the code gave, `old` has the dtype that it will be cast to, and `what` names it in the `InputError`.
    """
    dtype = new.dtype if hasattr(new, "dtype") else jnp.result_type(new)
    if jnp.issubdtype(dtype, jnp.inexact) and not jnp.issubdtype(old.dtype, jnp.inexact):
        raise InputError(
            f'"{code.name}" gives {dtype} for {what}, which must be {old.dtype}. '
            f"Round it yourself, as with jnp.round(x).astype(jnp.{old.dtype})"
        )


def shaped_like(code: Code, value: PyTree, genome: PyTree, what: str) -> PyTree:
    """Check a genome that a user's code returned, and return its arrays in the dtypes of `genome`.

    This is `shaped` for a pytree. The value's arrays must have the structure and the shapes of those in `genome`.
    """
    value = value if eqx.is_array(genome) else eqx.filter(value, eqx.is_array)
    wanted: Any = jax.tree.structure(genome)
    if wanted.num_nodes > 1 and wanted != (found := jax.tree.structure(value)):
        raise InputError(f'"{code.name}" must return {what}, of the form {wanted}, but returned {found}')

    def fitted(path: KeyPath, old: jax.Array, new: object) -> jax.Array:
        genes = shaped(code, new, old.shape, old.dtype, what)
        check_not_truncated(code, new, old, genome_path(path))
        return genes

    return jax.tree.map_with_path(fitted, genome, value)


def genome_path(path: KeyPath) -> str:
    """Name the leaf of a genome at a pytree path for a message, as in "genome.layers.0.weight"."""
    return f"genome.{jax.tree_util.keystr(path, simple=True, separator='.')}".rstrip(".")
