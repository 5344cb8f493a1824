"""Mutation of real-valued genomes."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float32, PRNGKeyArray

from evojax_lab.errors import InputError
from evojax_lab.kernels import draws
from evojax_lab.parts.part import Part
from evojax_lab.parts.settings import Rate, count, rate


class WeightMutation(Part):
    """Each child has a fixed number of distinct weights moved by a uniform amount."""

    kind: ClassVar[str] = "weights"
    prefix: ClassVar[str] = "mutation."
    weights: int = count(5, "stated", "Distinct weights that move in each child", low=0, high=10**6)
    size: Rate = rate(1.0, "stated", "Each moves by U(-size, size)")

    def idle_settings(self) -> tuple[str, ...]:
        return () if self.weights else ("size",)

    def check_genes(self, genes: int) -> None:
        """Raise an `InputError` if genomes of this length have too few weights."""
        if self.weights > genes:
            raise InputError(f"mutation.weights = {self.weights}: must be from 0 to {genes}, the network's weights")

    def __call__(
        self, key: PRNGKeyArray, genomes: Float32[Array, "population genes"]
    ) -> Float32[Array, "population genes"]:
        population, genes = genomes.shape
        self.check_genes(genes)
        places = jnp.arange(genes, dtype=jnp.int32)[None, :]

        # Floyd's sampling: draw from the first `top` + 1 places, and take `top` if the draw is taken.
        def choose(chosen: Bool[Array, "population genes"], draw: tuple[Array, Array]) -> tuple[Array, None]:
            top, word = draw
            drawn = places == draws.below(word, top + 1)[:, None]
            return chosen | drawn | (chosen & drawn).any(axis=1, keepdims=True) & (places == top), None

        rounds = places[0, genes - self.weights :], draws.words(key, (self.weights, population))
        chosen, _ = jax.lax.scan(choose, jnp.zeros(genomes.shape, bool), rounds)
        # The select comes between the product and the sum so that no device fuses their rounding.
        return genomes + jnp.where(chosen, self.size * draws.signed_unit(draws.words(key, genomes.shape, row=1)), 0)
