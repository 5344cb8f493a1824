"""The genomes among a state's stored arrays, which a folder keeps by path."""

import jax
from jaxtyping import PyTree

from evojax_lab.evolution import Model
from evojax_lab.numerics.paths import Arrays, from_paths

GENOMES = "genomes"  # the path of the genomes, and the start of the paths of their leaves


def is_of_genomes(path: str) -> bool:
    """Return whether the stored array at this path is the genomes, or one leaf of them."""
    return path.partition(".")[0] == GENOMES


def genomes_from(model: Model, arrays: Arrays) -> PyTree:
    """Return stored genomes as the model's pytree, in its dtypes. The arrays may have any leading axes, or none."""
    return from_paths(jax.eval_shape(model.init, jax.random.key(0)).genomes, arrays, GENOMES)
