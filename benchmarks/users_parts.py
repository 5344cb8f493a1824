"""Parts as a user would write them. They need nothing of the package, so that any version can run them."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp

_PLASTIC = 2


def mlp(key: jax.Array, outputs: int) -> eqx.nn.MLP:
    """The paper's network."""
    return eqx.nn.MLP(4, outputs, 7, depth=1, activation=jax.nn.sigmoid, key=key)


class Layers(eqx.Module):
    """Ten hidden units, as plain arrays."""

    weights: list[tuple[jax.Array, jax.Array]]

    def __init__(self, key: jax.Array, outputs: int) -> None:
        hidden, last = jax.random.uniform(key, (5, 10), minval=-1), jax.random.uniform(key, (11, outputs), minval=-1)
        self.weights = [(layer[:-1], layer[-1]) for layer in (hidden, last)]

    def __call__(self, x: jax.Array) -> jax.Array:
        (w1, b1), (w2, b2) = self.weights
        return jax.nn.sigmoid(x @ w1 + b1) @ w2 + b2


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
