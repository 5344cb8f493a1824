"""Mutation that suits any model: of real-valued genes, or a user's."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from evojax_lab.errors import InputError
from evojax_lab.kernels import draws
from evojax_lab.kernels.draws import substreams
from evojax_lab.parts.own import fixed_keys, for_users, shaped_like
from evojax_lab.parts.part import OwnPart, Part
from evojax_lab.parts.settings import Rate, count, rate


class WeightMutation(Part):
    """Each child has a fixed number of distinct weights moved by a uniform amount.

    >>> (WeightMutation(weights=2)(jax.random.key(0), jnp.zeros((3, 6))) != 0).sum(axis=1).tolist()
    [2, 2, 2]
    """

    kind: ClassVar[str] = "weights"
    prefix: ClassVar[str] = "mutation."
    weights: int | None = count(5, "stated", "Distinct weights that move in each child", low=0, high=10**6)
    size: Rate = rate(1.0, "stated", "Each moves by U(-size, size)")

    def idle_settings(self) -> dict[str, str]:
        return self._idle_unless(self.weights != 0, "weights", "size") or self._idle_unless(
            self.size, "size", "weights"
        )

    def check_genes(self, genes: int) -> None:
        """Raise an `InputError` if genomes of this length have too few weights."""
        if (self.weights or 0) > genes:
            raise InputError(f"mutation.weights = {self.weights}: must be from 0 to {genes}, the genes that there are")

    def __call__(
        self, key: PRNGKeyArray, genomes: Float[Array, "population genes"]
    ) -> Float[Array, "population genes"]:
        population, genes = genomes.shape
        self.check_genes(genes)
        places = jnp.arange(genes, dtype=jnp.int32)[None, :]

        # Floyd's sampling: draw from the first `top` + 1 places, and take `top` if the draw is taken.
        def choose(chosen: Bool[Array, "population genes"], draw: tuple[Array, Array]) -> tuple[Array, None]:
            top, word = draw
            drawn = places == draws.below(word, top + 1)[:, None]
            return chosen | drawn | (chosen & drawn).any(axis=1, keepdims=True) & (places == top), None

        moved = min(5, genes) if self.weights is None else self.weights
        rounds = places[0, genes - moved :], draws.words(key, (moved, population))
        chosen, _ = jax.lax.scan(choose, jnp.zeros(genomes.shape, bool), rounds)
        # The select comes between the product and the sum so that no device fuses their rounding.
        steps = jnp.where(chosen, self.size * draws.signed_unit(draws.words(key, genomes.shape, row=1)), 0)
        return genomes + (steps.astype(jnp.float64) if genomes.dtype == jnp.float64 else steps)


class OwnMutation(OwnPart):
    """A user's `mutate(key, genome) -> genome`."""

    prefix: ClassVar[str] = "mutation."

    def __call__(self, key: PRNGKeyArray, genomes: Any, rest: Any = None) -> Any:
        """`rest` is what a genome holds beside its arrays."""

        def mutate(key: PRNGKeyArray, genome: Any) -> Any:
            child = self.function(key, for_users(genome, rest))
            return shaped_like(self.code, child, genome, "a genome")

        return jax.vmap(mutate)(substreams(key, len(jax.tree.leaves(genomes)[0])), genomes)

    def probe(self, model: Any) -> Any:
        return self(fixed_keys(1)[0], model.example_genomes(8), model.genome_rest)
