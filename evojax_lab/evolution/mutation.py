"""A user's mutation, which suits any model."""

from typing import ClassVar

import jax
from jaxtyping import Array, PRNGKeyArray

from evojax_lab.evolution.streams import substreams
from evojax_lab.parts.own import shaped, widened
from evojax_lab.parts.part import OwnPart


class OwnMutation(OwnPart):
    """A user's `mutate(key, genome) -> genome`."""

    prefix: ClassVar[str] = "mutation."

    def __call__(self, key: PRNGKeyArray, genomes: Array) -> Array:
        def mutate(key: PRNGKeyArray, genome: Array) -> Array:
            return shaped(self.code, self.function(key, widened(genome)), genome.shape, genome.dtype, "a genome")

        return jax.vmap(mutate)(substreams(key, len(genomes)), genomes)
