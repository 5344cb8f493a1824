"""The genes of a pytree: flattening them, and measuring their diversity.

Every array of a genome holds genes, apart from random keys, which a child inherits from its first parent.
"""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, DTypeLike, Float, PyTree, Shaped

from evojax_lab.errors import InputError
from evojax_lab.numerics.draws import is_key
from evojax_lab.numerics.flattening import flatten, split_like
from evojax_lab.numerics.hints import computed_once
from evojax_lab.numerics.reductions import finite_deviation, finite_mean
from evojax_lab.usercode.values import genome_path

PROBED_GENOMES = 8  # on which a user's crossover or mutation is probed. Stored fingerprints depend on this number.
_CACHED_NUMBERS = 2**18  # float32 numbers that a core's second-level cache holds
_BLOCK_GENES = 128  # whose deviations a CPU computes at a time, if a population outgrows that cache


def split_keys(genomes: PyTree) -> tuple[PyTree, PyTree]:
    """Split a pytree into its genes and its random keys. `equinox.combine` joins them again."""
    return eqx.partition(genomes, lambda leaf: not is_key(leaf))


def check_floats(genomes: PyTree, advice: str) -> None:
    """Raise an `InputError` that names the first gene which is no real float, and goes on with this advice."""
    for path, genes in jax.tree.leaves_with_path(split_keys(genomes)[0]):
        if not jnp.issubdtype(genes.dtype, jnp.floating):
            raise InputError(f"{genome_path(path)} is {genes.dtype}, and {advice}")


def common_float(genes: PyTree) -> DTypeLike:
    """Return the dtype in which these genes are varied: float64 if any of them is, and otherwise float32."""
    return jnp.float64 if any(leaf.dtype == jnp.float64 for leaf in jax.tree.leaves(genes)) else jnp.float32


def gene_leaves(genomes: PyTree) -> list[Array]:
    """Return the arrays that hold genes, in the order in which a genome is flattened."""
    return jax.tree.leaves(split_keys(genomes)[0])


def count_agents(genomes: PyTree) -> int:
    """Return the length of the leading axis that all arrays of a population share."""
    return jax.tree.leaves(genomes)[0].shape[0]


def count_genes(genomes: PyTree) -> int:
    """Return how many genes each agent of a population has."""
    return sum(_genes_in(leaf) for leaf in gene_leaves(genomes))


def flattened(leaf: Array) -> Shaped[Array, "population numbers"]:
    """Reshape an array with a leading population axis to one row for each agent."""
    return leaf.reshape(len(leaf), -1)


def as_rows(genomes: PyTree) -> Float[Array, "population genes"]:
    """Flatten a population's genes into a matrix with a row for each agent, in their `common_float`."""
    leaves = gene_leaves(genomes)
    return flatten([leaf.astype(common_float(leaves)) for leaf in leaves], batch_axes=1)


def from_rows(rows: Float[Array, "population genes"], like: PyTree) -> PyTree:
    """Undo `as_rows`. The genomes get the structure, the shapes, the dtypes and the random keys of `like`."""
    return map_columns(lambda leaf, columns: columns.reshape(leaf.shape).astype(leaf.dtype), like, rows)


def map_columns(
    function: Callable[[Array, Array], Array], genomes: PyTree, rows: Shaped[Array, "rows genes"]
) -> PyTree:
    """Replace each leaf of a population's genes by `function(leaf, columns)`, and keep its random keys.

    `rows` has a column for each gene, in the order of `as_rows`, and `columns` are the ones that belong to the leaf.
    """
    genes, keys = split_keys(genomes)
    leaves, structure = jax.tree.flatten(genes)
    columns = split_like(rows, leaves)
    return eqx.combine(jax.tree.unflatten(structure, map(function, leaves, columns)), keys)


def _genes_in(leaf: Array) -> int:
    """Return how many of one agent's genes lie in this leaf of a population."""
    return leaf.size // len(leaf)


def diversity(genomes: PyTree) -> Float[Array, ""]:
    """Return the standard deviation of each gene over a population, averaged over the genes.

    Values that are not finite are left out.
    """
    leaves = gene_leaves(genomes)

    def all_at_once() -> Array:
        return finite_deviation(computed_once(as_rows(leaves)))

    def in_blocks() -> Array:
        return jnp.concatenate([_deviations_in_blocks(as_rows(leaf.astype(common_float(leaves)))) for leaf in leaves])

    all_fits_cache = sum(leaf.size for leaf in leaves) <= _CACHED_NUMBERS
    block_fits_cache = count_agents(leaves) <= _CACHED_NUMBERS // _BLOCK_GENES
    if all_fits_cache or not block_fits_cache:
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
