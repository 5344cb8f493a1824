"""Lives that are mostly a neural network or other arithmetic, written as a user would write them."""

import itertools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax, random


def layers(key: Array, *sizes: int) -> list[Array]:
    """Draw the weights of a network without biases, whose layers have these sizes."""
    shapes = zip(random.split(key, len(sizes) - 1), itertools.pairwise(sizes), strict=True)
    return [random.normal(key, shape) / shape[0] ** 0.5 for key, shape in shapes]


def forward(weights: list[Array], signals: Array) -> Array:
    for layer in weights:
        signals = jnp.tanh(signals @ layer)
    return signals


class Controller(eqx.Module):
    """A network of two hidden layers drives eight numbers."""

    width: int = 8
    steps: int = 200

    def genome(self, key: Array) -> list[Array]:
        return layers(key, 8, self.width, self.width, 8)

    def live(self, key: Array, weights: list[Array], environment: None) -> Array:
        def step(state: Array, _: None) -> tuple[Array, None]:
            return jnp.tanh(0.9 * state + forward(weights, state)), None

        return lax.scan(step, jnp.ones(8), length=self.steps)[0].sum()


class FewShot(eqx.Module):
    """A network fits ten points of a sine by gradient descent."""

    width: int = 8
    steps: int = 25

    def genome(self, key: Array) -> list[Array]:
        return layers(key, 1, self.width, self.width, 1)

    def live(self, key: Array, weights: list[Array], environment: None) -> Array:
        points = random.uniform(key, (10, 1), minval=-5, maxval=5)

        def step(weights: list[Array], _: None) -> tuple[list[Array], Array]:
            loss, slopes = jax.value_and_grad(lambda w: ((forward(w, points) - jnp.sin(points)) ** 2).mean())(weights)
            return jax.tree.map(lambda weight, slope: weight - 0.01 * slope, weights, slopes), loss

        return -lax.scan(step, weights, length=self.steps)[1][-1]


class Hebbian(eqx.Module):
    """The genes are a plasticity rule for each weight of a layer that begins at random."""

    width: int = 8
    steps: int = 200

    def genome(self, key: Array) -> Array:
        return random.normal(key, (4, 8, self.width))

    def live(self, key: Array, rule: Array, environment: None) -> Array:
        def step(carry: Any, _: None) -> tuple[Any, Array]:
            x, weights = carry
            y = jnp.tanh(x @ weights)
            change = rule[0] * jnp.outer(x, y) + rule[1] * x[:, None] + rule[2] * y + rule[3]
            return (jnp.tanh(x + y[:8]), jnp.clip(weights + 0.1 * change, -3, 3)), y[0]

        return lax.scan(step, (jnp.ones(8), 0.1 * random.normal(key, (8, self.width))), length=self.steps)[1].sum()


class Sleeper(eqx.Module):
    """All agents take the same costly branch, but rarely."""

    steps: int = 1000

    def genome(self, key: Array) -> Array:
        return random.normal(key, (8, 8))

    def live(self, key: Array, weights: Array, environment: None) -> Array:
        def step(state: Array, number: Array) -> tuple[Array, None]:
            def consolidate() -> Array:
                return lax.fori_loop(0, 100, lambda _, state: jnp.tanh(weights @ state), state)

            return lax.cond(number % 200 == 0, consolidate, lambda: 0.9 * state + weights[0]), None

        return lax.scan(step, jnp.ones(8), jnp.arange(self.steps))[0].sum()


class Faller(eqx.Module):
    """Each agent's loop has a length of its own."""

    most: int = 2000

    def genome(self, key: Array) -> Array:
        return random.normal(key, (8, 8))

    def live(self, key: Array, genes: Array, environment: None) -> Array:
        def stands(carry: Any) -> Array:
            return (jnp.abs(carry[0]).max() < 1) & (carry[1] < self.most)

        def step(carry: Any) -> Any:
            state, count = carry
            return state + 0.02 * jnp.tanh(genes @ state) + 0.0005, count + 1

        return lax.while_loop(stands, step, (jnp.zeros(8), 0))[1] * 1.0


class Median(eqx.Module):
    """A recurrent layer is scored by the median of its errors, so one step of its life is a sort."""

    width: int = 8
    steps: int = 200

    def genome(self, key: Array) -> Array:
        return random.normal(key, (self.width, self.width)) / self.width**0.5

    def environment(self, key: Array) -> Array:
        return random.normal(key, (self.steps, self.width))

    def live(self, key: Array, weights: Array, series: Array) -> Array:
        def step(state: Array, seen: Array) -> tuple[Array, Array]:
            return jnp.tanh(weights @ state + seen), jnp.abs(state - seen)

        return -jnp.median(lax.scan(step, jnp.zeros(self.width), series)[1].mean(axis=0))


class Classifier(eqx.Module):
    """A network classifies a data set that all agents share, in one pass and with no loop."""

    width: int = 16
    examples: int = 256

    def genome(self, key: Array) -> list[Array]:
        return layers(key, 10, self.width, 3)

    def environment(self, key: Array) -> tuple[Array, Array]:
        features = random.normal(key, (self.examples, 10))
        return features, features[:, :3].argmax(axis=1)

    def live(self, key: Array, weights: list[Array], data: tuple[Array, Array]) -> Array:
        chances = jax.nn.log_softmax(forward(weights, data[0]))
        return jnp.take_along_axis(chances, data[1][:, None], axis=1).mean()


class Rastrigin(eqx.Module):
    """A plain test function, with no loop and no learning."""

    genes: int = 100

    def genome(self, key: Array) -> Array:
        return random.normal(key, (self.genes,))

    def live(self, key: Array, x: Array, environment: None) -> Array:
        return -(x**2 - 10 * jnp.cos(2 * jnp.pi * x) + 10).sum()


class Recall(eqx.Module):
    """A GRU must report the first symbol of a noisy sequence."""

    width: int = 6
    steps: int = 100

    def genome(self, key: Array) -> eqx.nn.GRUCell:
        return eqx.nn.GRUCell(3, self.width, key=key)

    def live(self, key: Array, cell: eqx.nn.GRUCell, environment: None) -> Array:
        inputs = random.normal(key, (self.steps, 3))
        last = lax.scan(lambda state, seen: (cell(seen, state), None), jnp.zeros(self.width), inputs)[0]
        return -((last[:3] - inputs[0]) ** 2).sum()
