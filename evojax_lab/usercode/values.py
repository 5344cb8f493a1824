"""The values that pass to and from a user's code, and the checks of what it returns."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from evojax_lab.errors import InputError
from evojax_lab.usercode.naming import Code


def widened(genes: jax.Array) -> jax.Array:
    """Alleles as a user's code gets them: in int32, so that its sums and products do not overflow."""
    return genes.astype(jnp.int32) if genes.dtype == jnp.int8 else genes


def for_users(genome: Any, rest: Any) -> Any:
    """A genome's arrays, widened, with the rest of it put back."""
    genome = jax.tree.map(widened, genome)
    return genome if rest is None else eqx.combine(genome, rest)


def shaped(code: Code, value: Any, shape: tuple[int, ...], dtype: Any, what: str) -> jax.Array:
    """What a user's code returned, as this dtype, if it has this shape."""
    if not eqx.is_array_like(value) or jnp.shape(value) != shape:
        found = f"shape {jnp.shape(value)}" if hasattr(value, "shape") else type(value).__name__
        raise InputError(f'"{code.name}" must return {what}, of shape {shape}, but returned {found}')
    if jnp.iscomplexobj(value) and not jnp.issubdtype(dtype, jnp.complexfloating):
        raise InputError(f'"{code.name}" must return {what}, in real numbers, but returned complex ones')
    if isinstance(value, int) and abs(value) >= 2**31:  # which JAX would refuse as an int32
        value = float(value)
    return jnp.asarray(value).astype(dtype)


def check_not_truncated(code: Code, new: Any, old: Any, what: str) -> None:
    """Refuse floats that a user's code gave in place of whole numbers or booleans, since a cast would truncate them."""
    dtype = new.dtype if hasattr(new, "dtype") else jnp.result_type(new)
    if jnp.issubdtype(dtype, jnp.inexact) and not jnp.issubdtype(old.dtype, jnp.inexact):
        raise InputError(
            f'"{code.name}" gives {dtype} for {what}, which must be {old.dtype}. '
            f"Round it yourself, as with jnp.round(x).astype(jnp.{old.dtype})"
        )


def shaped_like(code: Code, value: Any, genome: Any, what: str) -> Any:
    """What a user's code returned as a genome, with the shapes and dtypes of this one's arrays."""
    value = value if eqx.is_array(genome) else eqx.filter(value, eqx.is_array)
    wanted: Any = jax.tree.structure(genome)
    if wanted.num_nodes > 1 and wanted != (found := jax.tree.structure(value)):
        raise InputError(f'"{code.name}" must return {what}, of the form {wanted}, but returned {found}')

    def fitted(path: Any, old: Any, new: Any) -> jax.Array:
        genes = shaped(code, new, old.shape, old.dtype, what)
        check_not_truncated(code, new, old, genome_path(path))
        return genes

    return jax.tree.map_with_path(fitted, genome, value)


def genome_path(path: Any) -> str:
    """What messages call the leaf of a genome at this path of JAX's."""
    return f"genome.{jax.tree_util.keystr(path, simple=True, separator='.')}".rstrip(".")
