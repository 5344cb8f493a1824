"""What the `bits` model asks of a landscape, and the adapter for a user's fitness function."""

import abc
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float32, PRNGKeyArray, PyTree, UInt32

from evojax_lab.bits.genomes import is_binary
from evojax_lab.errors import InputError
from evojax_lab.numerics.bitsets import to_bits, to_words
from evojax_lab.numerics.cost import size_in_bytes
from evojax_lab.numerics.draws import as_key
from evojax_lab.numerics.jitted import jitted
from evojax_lab.settings.declarations import count
from evojax_lab.settings.part import Part
from evojax_lab.settings.user_part import UserPart
from evojax_lab.usercode.probes import fixed_keys, scrambled
from evojax_lab.usercode.values import shaped, widened

LOOKUP_OPERATIONS = 20  # what `Landscape.costs` counts for an evaluation that reads one entry of a table
_PROBED_STRINGS = 32


class Landscape(Part):
    """A family of fitness functions on strings of n bits.

    `init` draws one member of the family as a pytree of arrays, which is the model's environment. The other methods
    take that environment. A subclass implements `draw`, `packed_fitness` and `costs`.
    """

    prefix: ClassVar[str] = "landscape."
    is_drawn: ClassVar[bool] = True  # False if every replicate gets the same landscape
    n: int = count(20, "stated", "Loci", low=2, high=4096)

    @jitted
    def init(self, key: PRNGKeyArray) -> PyTree:
        """Draw one landscape of the family, and return it as an environment for `fitness`."""
        return self.draw(key)

    @jitted
    def fitness(self, environment: PyTree, strings: ArrayLike) -> Float32[Array, "..."]:
        """Return the fitness of strings of 0 and 1, with the loci on the last axis. Any other string has NaN."""
        return jnp.where(is_binary(strings), self.packed_fitness(environment, to_words(strings, self.n)), jnp.nan)

    def optimum(self, environment: PyTree) -> Array | None:
        """Return an unpacked string of the greatest fitness in this environment, or None if none is known."""
        return None

    @property
    def is_lookup(self) -> bool:
        """Whether an evaluation takes no more than reading a table."""
        return self.costs()[1] <= LOOKUP_OPERATIONS

    def with_optimum(self, environment: PyTree) -> PyTree:
        """Return the environment in a form whose `optimum` takes no further search."""
        return environment

    @abc.abstractmethod
    def draw(self, key: PRNGKeyArray) -> PyTree:
        """Draw one landscape. `init` is the jitted form of this.

        Args:
            key: The key of the replicate's environment.

        Returns:
            The environment: a pytree of arrays, or None if there is nothing to draw.
        """

    @abc.abstractmethod
    def packed_fitness(self, environment: PyTree, strings: UInt32[Array, "*agents words"]) -> Float32[Array, "*agents"]:
        """Score packed strings.

        Args:
            environment: What `draw` returned.
            strings: Any array of strings, with their words on the last axis.

        Returns:
            The fitness of each string.
        """

    @abc.abstractmethod
    def costs(self) -> tuple[int, int]:
        """Estimate what the landscape needs, so that a run can size its batches.

        Returns:
            The bytes that one landscape takes at the peak of its drawing, and the operations of one evaluation.
        """


class UserLandscape(UserPart, Landscape):
    """The adapter for a user's `fitness(drawn, string)`, which scores one string.

    `drawn` is the key of the replicate's environment, or what the user's `init(key, n)` made of it, if there is such a
    method. A method `optimum(drawn)` may give the best string.
    """

    def draw(self, key: PRNGKeyArray) -> PyTree:
        instance = self.instance
        return instance.init(key, self.n) if hasattr(instance, "init") else jax.random.key_data(key)

    def optimum(self, environment: PyTree) -> Array | None:
        if not hasattr(self.instance, "optimum"):
            return None
        return shaped(self.code, self.instance.optimum(self._drawn(environment)), (self.n,), jnp.int8, "its optimum")

    def packed_fitness(self, environment: PyTree, strings: UInt32[Array, "*agents words"]) -> Float32[Array, "*agents"]:
        function = self.function
        drawn = self._drawn(environment)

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

    def probe(self, model: Any) -> PyTree:
        """Return the scores of fixed strings, from all zeros to all ones, on a fixed landscape, and its optimum."""
        chances = jnp.linspace(0, 1, _PROBED_STRINGS, dtype=jnp.float32)[:, None]
        strings = scrambled(jax.ShapeDtypeStruct((len(chances), self.n), jnp.float32)) < chances
        environment = self.draw(fixed_keys(1)[0])
        return self.packed_fitness(environment, to_words(strings, self.n)), self.optimum(environment)

    def _drawn(self, environment: PyTree) -> PyTree:
        """Return the first argument of the user's function. A key is kept in the environment as its words."""
        return environment if hasattr(self.instance, "init") else as_key(environment)
