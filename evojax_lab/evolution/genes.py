"""The genes of a pytree: all of its arrays but random keys, which a child inherits from its first parent."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, DTypeLike, Float

from evojax_lab.errors import InputError
from evojax_lab.numerics.draws import is_key
from evojax_lab.numerics.hints import computed_once
from evojax_lab.numerics.reductions import finite_deviation, finite_mean
from evojax_lab.usercode.values import genome_path

_CACHED_NUMBERS = 2**18  # float32 numbers that a core's second-level cache holds
_BLOCK_GENES = 128


def split_keys(genomes: Any) -> tuple[Any, Any]:
    """Split a pytree into its genes and its random keys. `equinox.combine` joins them again."""
    return eqx.partition(genomes, lambda leaf: not is_key(leaf))


def check_floats(genomes: Any, advice: str) -> None:
    """Raise an `InputError` that names the first gene which is no real float, and goes on with this advice."""
    for path, genes in jax.tree.leaves_with_path(split_keys(genomes)[0]):
        if not jnp.issubdtype(genes.dtype, jnp.floating):
            raise InputError(f"{genome_path(path)} is {genes.dtype}, and {advice}")


def common_float(genes: Any) -> DTypeLike:
    """Return the dtype in which these genes are varied: float64 if any of them is, and otherwise float32."""
    return jnp.float64 if any(leaf.dtype == jnp.float64 for leaf in jax.tree.leaves(genes)) else jnp.float32


def as_rows(genomes: Any) -> Float[Array, "population genes"]:
    """A population's genes with a row for each agent, in their `common_float`."""
    leaves = jax.tree.leaves(split_keys(genomes)[0])
    return jnp.concatenate([leaf.reshape(len(leaf), -1).astype(common_float(leaves)) for leaf in leaves], axis=1)


def diversity(genomes: Any) -> Float[Array, ""]:
    """The standard deviation of a gene in a population, averaged over the genes."""
    leaves = jax.tree.leaves(split_keys(genomes)[0])

    def all_at_once() -> Array:
        return finite_deviation(computed_once(as_rows(leaves)))

    def in_blocks() -> Array:
        return jnp.concatenate([_deviations_in_blocks(as_rows(leaf.astype(common_float(leaves)))) for leaf in leaves])

    if sum(leaf.size for leaf in leaves) <= _CACHED_NUMBERS or len(leaves[0]) > _CACHED_NUMBERS // _BLOCK_GENES:
        return finite_mean(all_at_once())
    return finite_mean(jax.lax.platform_dependent(cpu=in_blocks, default=all_at_once))


def _deviations_in_blocks(rows: Float[Array, "population genes"]) -> Float[Array, " genes"]:
    """Return `finite_deviation(rows)`, whose several passes then stay in a CPU's cache. The last block may overlap."""
    genes = rows.shape[1]
    if genes <= _BLOCK_GENES:
        return finite_deviation(rows)

    def with_block(number: Array, deviations: Array) -> Array:
        block = computed_once(jax.lax.dynamic_slice_in_dim(rows, number * _BLOCK_GENES, _BLOCK_GENES, axis=1))
        return jax.lax.dynamic_update_slice_in_dim(deviations, finite_deviation(block), number * _BLOCK_GENES, axis=0)

    return jax.lax.fori_loop(0, -(-genes // _BLOCK_GENES), with_block, jnp.zeros(genes, jnp.float32))


def from_rows(rows: Float[Array, "population genes"], like: Any) -> Any:
    """The inverse of `as_rows`, with the shapes, the dtypes and the random keys of `like`."""
    genes, keys = split_keys(like)
    leaves, structure = jax.tree.flatten(genes)
    columns = jnp.split(rows, np.cumsum([leaf.size // len(leaf) for leaf in leaves[:-1]], dtype=int), axis=1)
    shaped = (new.reshape(old.shape).astype(old.dtype) for new, old in zip(columns, leaves, strict=True))
    return eqx.combine(jax.tree.unflatten(structure, shaped), keys)
