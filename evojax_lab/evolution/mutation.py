"""The mutations that several models share: two for real-valued genes, and the adapter for a user's."""

import math
from typing import TYPE_CHECKING, ClassVar, cast, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int32, PRNGKeyArray, PyTree, UInt32

from evojax_lab.errors import InputError
from evojax_lab.evolution import protocols
from evojax_lab.evolution.genes import PROBED_GENOMES, common_float, count_agents
from evojax_lab.numerics import draws
from evojax_lab.numerics.draws import substreams
from evojax_lab.settings.declarations import TracedFloat, count, traced_float
from evojax_lab.settings.part import Part
from evojax_lab.settings.user_part import UserPart
from evojax_lab.usercode.probes import fixed_keys
from evojax_lab.usercode.values import for_users, shaped_like

if TYPE_CHECKING:
    from evojax_lab.evolution.model import Model

_MOST_WEIGHTS_IF_UNSET = 5  # that move in each child
_BEYOND_ANY_DRAW = 8.0  # standard deviations; a normal draw from 24 random bits lies within 5.5


class WeightMutation(Part):
    """Each child has a fixed number of distinct weights moved by a uniform amount.

    >>> (WeightMutation(weights=2)(jax.random.key(0), jnp.zeros((3, 6))) != 0).sum(axis=1).tolist()
    [2, 2, 2]
    """

    kind: ClassVar[str] = "weights"
    prefix: ClassVar[str] = "mutation."
    weights: int | None = count(5, "stated", "Distinct weights that move in each child", low=0, high=10**6)
    size: TracedFloat = traced_float(1.0, "stated", "Each moves by U(-size, size)")

    def inactive_settings(self) -> dict[str, str]:
        """Return `size` as inactive if no weight moves, or else `weights` if they move by 0."""
        without_weights = self._inactive_unless(self.weights != 0, "weights", "size")
        return without_weights or self._inactive_unless(self.size, "size", "weights")

    def check_genes(self, genes: int) -> None:
        """Raise an `InputError` if genomes of this length have too few weights."""
        if (self.weights or 0) > genes:
            raise InputError(f"mutation.weights = {self.weights}: must be from 0 to {genes}, the genes that there are")

    def __call__(
        self, key: PRNGKeyArray, genomes: Float[Array, "population genes"]
    ) -> Float[Array, "population genes"]:
        """Return the genomes with `weights` genes of each row moved, in float32 unless they are float64."""
        genomes = jnp.asarray(genomes)
        genomes = genomes.astype(common_float(genomes))
        population, genes = genomes.shape
        self.check_genes(genes)
        moved = min(_MOST_WEIGHTS_IF_UNSET, genes) if self.weights is None else self.weights
        if not moved:
            return genomes
        agents = jnp.arange(population, dtype=jnp.int32)[None, :]
        places = _distinct_places(draws.words(key, (moved, population)), genes)
        # Every gene has a random word of its own, but only those of the chosen genes are drawn.
        words = draws.words_at(key, agents.astype(jnp.uint32) * genes + places.astype(jnp.uint32), row=1)
        # The maximum changes nothing. It comes between the product and the sum, so that no device fuses them.
        steps = jnp.maximum(self.size * draws.signed_unit(words), -jnp.abs(self.size))
        return genomes.at[agents, places].add(
            steps.astype(genomes.dtype), unique_indices=True, mode="promise_in_bounds"
        )


def _distinct_places(words: UInt32[Array, "count population"], genes: int) -> Int32[Array, "count population"]:
    """Choose distinct genes for each agent, one for each of its random words, by Floyd's sampling.

    Each round draws from the first `top` + 1 places, and takes `top` if that draw has been taken before.
    """
    first_top = genes - len(words)

    def choose(chosen: Array, draw: tuple[Array, Array]) -> tuple[Array, None]:
        number, word = draw
        top = first_top + number
        drawn = draws.below(word, top + 1)
        place = jnp.where((chosen == drawn[None]).any(axis=0), top, drawn)
        return jax.lax.dynamic_update_index_in_dim(chosen, place, number, 0), None

    numbers = jnp.arange(len(words), dtype=jnp.int32)
    nothing = jnp.full(words.shape, -1, jnp.int32)
    return jax.lax.scan(choose, nothing, (numbers, words))[0]


@final
class GaussianMutation(Part):
    """Each gene of each child moves by N(0, `sigma`), with chance `share`.

    >>> (GaussianMutation(sigma=0.5)(jax.random.key(0), jnp.zeros((3, 6))) != 0).sum(axis=1).tolist()
    [6, 6, 6]
    """

    kind: ClassVar[str] = "gaussian"
    prefix: ClassVar[str] = "mutation."
    # These have no `before`: no earlier cell has them, and a user's mutation may have parameters of the same names.
    sigma: TracedFloat = traced_float(0.1, "assumed", "Gaussian: the standard deviation of a gene's move")
    share: TracedFloat = traced_float(1.0, "assumed", "Gaussian: the chance that a gene moves", high=1)

    def inactive_settings(self) -> dict[str, str]:
        """Return `share` as inactive if `sigma` is 0, or else `sigma` if `share` is 0."""
        without_sigma = self._inactive_unless(self.sigma, "sigma", "share")
        return without_sigma or self._inactive_unless(self.share, "share", "sigma")

    def __call__(
        self, key: PRNGKeyArray, genomes: Float[Array, "population genes"]
    ) -> Float[Array, "population genes"]:
        """Return the mutated genomes, in float32 unless they are float64."""
        genomes = jnp.asarray(genomes)
        genomes = genomes.astype(common_float(genomes))
        agents, genes = (jax.lax.broadcasted_iota(jnp.uint32, genomes.shape, axis) for axis in (0, 1))
        first, second = jax.random.key_data(key)[:2]
        # One run of the cipher gives a gene both of its words.
        word, coin = draws.threefry_pair((first, second), agents, genes)
        # Each maximum changes nothing. It keeps a device from regrouping the products, or fusing one with the sum.
        normal = jnp.maximum(math.sqrt(2) * jax.lax.erf_inv(draws.signed_unit(word)), -_BEYOND_ANY_DRAW)
        steps = jnp.maximum(self.sigma * normal, -_BEYOND_ANY_DRAW * jnp.abs(self.sigma))
        return jnp.where(draws.happens(coin, self.share), genomes + steps.astype(genomes.dtype), genomes)


@final
class UserMutation(UserPart):
    """Applies a user's `protocols.Mutation` to every child of a population."""

    prefix: ClassVar[str] = "mutation."

    def __call__(self, key: PRNGKeyArray, genomes: PyTree, rest: PyTree = None) -> PyTree:
        """Mutate unpacked genomes, each with a key of its own.

        `rest` is what a genome holds beside its arrays, as `Model.genome_rest` gives it.
        """

        def mutate_child(key: PRNGKeyArray, genome: PyTree) -> PyTree:
            mutate = cast(protocols.Mutation, self.function)
            child = mutate(key, for_users(genome, rest))
            return shaped_like(self.code, child, genome, "a genome")

        return jax.vmap(mutate_child)(substreams(key, count_agents(genomes)), genomes)

    def probe(self, model: "Model") -> PyTree:
        """Return a few fixed genomes after mutation, which identify the user's code."""
        return self(fixed_keys(1)[0], model.example_genomes(PROBED_GENOMES), model.genome_rest)
