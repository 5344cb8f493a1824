"""What the bits model asks of a landscape."""

import abc
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float32, PRNGKeyArray, UInt32

from evojax_lab.bits.genomes import to_bits, to_words
from evojax_lab.evolution.streams import as_key
from evojax_lab.kernels.jitted import jitted
from evojax_lab.parts.own import shaped, widened
from evojax_lab.parts.part import OwnPart, Part
from evojax_lab.parts.settings import count


class Landscape(Part):
    """A family of fitness functions on strings of n bits. `init` draws one, which is the environment."""

    prefix: ClassVar[str] = "landscape."
    n: int = count(20, "stated", "Loci", low=2, high=4096)

    @jitted
    def init(self, key: PRNGKeyArray) -> Any:
        """Draw a landscape."""
        return self.draw(key)

    @jitted
    def fitness(self, environment: Any, strings: ArrayLike) -> Float32[Array, "..."]:
        """The fitness of strings of 0 and 1, with the loci on the last axis."""
        return self.packed_fitness(environment, to_words(strings, self.n))

    @abc.abstractmethod
    def draw(self, key: PRNGKeyArray) -> Any: ...

    @abc.abstractmethod
    def packed_fitness(
        self, environment: Any, strings: UInt32[Array, "*agents words"]
    ) -> Float32[Array, "*agents"]: ...

    @abc.abstractmethod
    def costs(self) -> tuple[int, int]:
        """Roughly: the bytes of one drawn landscape at its peak, and the operations of one evaluation."""


class OwnLandscape(OwnPart, Landscape):
    """A user's `fitness(key, string)`, given the replicate's key, or what its `init(key, n)` made of it."""

    def draw(self, key: PRNGKeyArray) -> Any:
        function = self.function
        return function.init(key, self.n) if hasattr(function, "init") else jax.random.key_data(key)

    def packed_fitness(self, environment: Any, strings: UInt32[Array, "*agents words"]) -> Float32[Array, "*agents"]:
        function = self.function
        drawn = environment if hasattr(function, "init") else as_key(environment)

        def score(string: Array) -> Array:
            return shaped(self.code, function(drawn, string), (), jnp.float32, "one fitness")

        rows = widened(to_bits(strings, self.n)).reshape(-1, self.n)
        return jax.vmap(score)(rows).reshape(strings.shape[:-1])

    def costs(self) -> tuple[int, int]:
        drawn = jax.eval_shape(lambda: self.draw(jax.random.key(0)))
        return 3 * sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(drawn)), 20 * self.n
