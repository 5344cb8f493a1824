"""Parts as a user would write them. They need nothing of the package, so that any version can run them."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp

_PLASTIC = 2


def mlp(key: jax.Array, outputs: int) -> eqx.nn.MLP:
    """The paper's network."""
    return eqx.nn.MLP(4, outputs, 7, depth=1, activation=jax.nn.sigmoid, key=key)


def deep(key: jax.Array, outputs: int) -> eqx.nn.MLP:
    return eqx.nn.MLP(4, outputs, 8, depth=2, activation=jnp.tanh, key=key)


def guess(key: jax.Array, genome: jax.Array, fitness: Callable[[jax.Array], jax.Array]) -> tuple[jax.Array, int]:
    """The paper's ten guesses."""
    coins = jax.random.bernoulli(key, 0.5, (10, len(genome))).astype(genome.dtype)
    strings = jnp.where(genome == _PLASTIC, coins, genome)
    return strings[fitness(strings).argmax()], len(strings)


def spin_glass(key: jax.Array, string: jax.Array) -> jax.Array:
    """A ring of spins, with random couplings."""
    spins = 2 * string.astype(jnp.float32) - 1
    return (jax.random.normal(key, spins.shape) * spins * jnp.roll(spins, 1)).mean()
