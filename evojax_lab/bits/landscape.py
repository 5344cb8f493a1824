"""What the bits model asks of a landscape."""

import abc
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float32, PRNGKeyArray, UInt32

from evojax_lab.bits.genomes import is_binary
from evojax_lab.errors import InputError
from evojax_lab.numerics.bitsets import to_bits, to_words
from evojax_lab.numerics.cost import size_in_bytes
from evojax_lab.numerics.draws import as_key
from evojax_lab.numerics.jitted import jitted
from evojax_lab.settings.declarations import count
from evojax_lab.settings.part import Part, UserPart
from evojax_lab.usercode.probes import fixed_keys, scrambled
from evojax_lab.usercode.values import shaped, widened


class Landscape(Part):
    """A family of fitness functions on strings of n bits. `init` draws one, which is the environment."""

    prefix: ClassVar[str] = "landscape."
    is_drawn: ClassVar[bool] = True  # or it is the same for every replicate
    n: int = count(20, "stated", "Loci", low=2, high=4096)

    @jitted
    def init(self, key: PRNGKeyArray) -> Any:
        """Draw a landscape."""
        return self.draw(key)

    @jitted
    def fitness(self, environment: Any, strings: ArrayLike) -> Float32[Array, "..."]:
        """The fitness of strings of 0 and 1, with the loci on the last axis. Any other string has NaN."""
        return jnp.where(is_binary(strings), self.packed_fitness(environment, to_words(strings, self.n)), jnp.nan)

    def optimum(self, environment: Any) -> Array | None:
        """A string of the greatest fitness, or None if none is known."""
        return None

    @property
    def is_lookup(self) -> bool:
        """Whether an evaluation takes no more than reading a table."""
        return self.costs()[1] <= 20

    def with_optimum(self, environment: Any) -> Any:
        """The environment in a form whose `optimum` takes no further search."""
        return environment

    @abc.abstractmethod
    def draw(self, key: PRNGKeyArray) -> Any: ...

    @abc.abstractmethod
    def packed_fitness(
        self, environment: Any, strings: UInt32[Array, "*agents words"]
    ) -> Float32[Array, "*agents"]: ...

    @abc.abstractmethod
    def costs(self) -> tuple[int, int]:
        """Roughly: the bytes of one drawn landscape at its peak, and the operations of one evaluation."""


class UserLandscape(UserPart, Landscape):
    """A user's `fitness(key, string)`, given the replicate's key, or what its `init(key, n)` made of it."""

    def draw(self, key: PRNGKeyArray) -> Any:
        instance = self.instance
        return instance.init(key, self.n) if hasattr(instance, "init") else jax.random.key_data(key)

    def optimum(self, environment: Any) -> Array | None:
        if not hasattr(self.instance, "optimum"):
            return None
        return shaped(self.code, self.instance.optimum(self._drawn(environment)), (self.n,), jnp.int8, "its optimum")

    def packed_fitness(self, environment: Any, strings: UInt32[Array, "*agents words"]) -> Float32[Array, "*agents"]:
        function, drawn = self.function, self._drawn(environment)

        def score(string: Array) -> Array:
            fitness = function(drawn, string)
            if eqx.is_array(fitness) and jnp.result_type(fitness) == jnp.float64 and not jax.typeof(fitness).weak_type:
                raise InputError(
                    f'"{self.code.name}" returns a float64 fitness, but the model bits selects in float32. Subtract '
                    "any large constant and return fitness.astype(jnp.float32), or write a task, which keeps float64"
                )
            return shaped(self.code, fitness, (), jnp.float32, "one fitness")

        rows = widened(to_bits(strings, self.n)).reshape(-1, self.n)
        return jax.vmap(score)(rows).reshape(strings.shape[:-1])

    def costs(self) -> tuple[int, int]:
        drawn = jax.eval_shape(lambda: self.draw(jax.random.key(0)))
        return 3 * size_in_bytes(drawn), 20 * self.n

    def probe(self, model: Any) -> Any:
        # From all zeros to all ones.
        chances = jnp.linspace(0, 1, 32, dtype=jnp.float32)[:, None]
        strings = scrambled(jax.ShapeDtypeStruct((len(chances), self.n), jnp.float32)) < chances
        environment = self.draw(fixed_keys(1)[0])
        return self.packed_fitness(environment, to_words(strings, self.n)), self.optimum(environment)

    def _drawn(self, environment: Any) -> Any:
        return environment if hasattr(self.instance, "init") else as_key(environment)
