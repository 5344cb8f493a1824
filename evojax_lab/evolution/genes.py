"""The genes of a pytree: all of its arrays but random keys, which a child inherits from its first parent."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from evojax_lab.kernels.hints import computed_once
from evojax_lab.kernels.reductions import finite_deviation, finite_mean
from evojax_lab.parts.dtypes import is_key


def split_keys(genomes: Any) -> tuple[Any, Any]:
    """Split a pytree into its genes and its random keys. `equinox.combine` joins them again."""
    return eqx.partition(genomes, lambda leaf: not is_key(leaf))


def as_rows(genomes: Any) -> Float[Array, "population genes"]:
    """A population's genes with a row for each agent. They are float64 if any gene is, and otherwise float32."""
    leaves = jax.tree.leaves(split_keys(genomes)[0])
    dtype = jnp.float64 if any(leaf.dtype == jnp.float64 for leaf in leaves) else jnp.float32
    return jnp.concatenate([leaf.reshape(len(leaf), -1).astype(dtype) for leaf in leaves], axis=1)


def diversity(genomes: Any) -> Float[Array, ""]:
    """The standard deviation of a gene in a population, averaged over the genes."""
    return finite_mean(finite_deviation(computed_once(as_rows(genomes))))


def from_rows(rows: Float[Array, "population genes"], like: Any) -> Any:
    """The inverse of `as_rows`, with the shapes, the dtypes and the random keys of `like`."""
    genes, keys = split_keys(like)
    leaves, structure = jax.tree.flatten(genes)
    columns = jnp.split(rows, np.cumsum([leaf.size // len(leaf) for leaf in leaves[:-1]], dtype=int), axis=1)
    shaped = (new.reshape(old.shape).astype(old.dtype) for new, old in zip(columns, leaves, strict=True))
    return eqx.combine(jax.tree.unflatten(structure, shaped), keys)
