"""Lives that mostly read and write arrays at computed indices, written as a user would write them."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax, random

MOVES = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]], np.int32)


class _OnGrid(eqx.Module):
    side: int = 8

    def environment(self, key: Array) -> Array:
        return random.uniform(key, (self.side, self.side))


class Grazer(_OnGrid):
    """Each agent looks at a patch of its own copy of a grid, and eats where it stands."""

    steps: int = 300

    def genome(self, key: Array) -> Array:
        return random.normal(key, (25, 4))

    def live(self, key: Array, weights: Array, food: Array) -> Array:
        def step(carry: Any, _: None) -> tuple[Any, Array]:
            place, left = carry
            view = lax.dynamic_slice(left, place, (5, 5))
            place = (place + jnp.asarray(MOVES)[(view.ravel() @ weights).argmax()]) % self.side
            return (place, left.at[place[0], place[1]].set(0.0)), left[place[0], place[1]]

        return lax.scan(step, (jnp.zeros(2, int), food), length=self.steps)[1].sum()


class Reader(_OnGrid):
    """Each agent crosses a terrain that all share and none changes."""

    steps: int = 1000

    def genome(self, key: Array) -> Array:
        return random.normal(key, (2,))

    def live(self, key: Array, stride: Array, terrain: Array) -> Array:
        def step(place: Array, _: None) -> tuple[Array, Array]:
            height = terrain[place[0].astype(int) % self.side, place[1].astype(int) % self.side]
            return place + 9 * stride * height, height

        return lax.scan(step, jnp.zeros(2), length=self.steps)[1].sum()


class Weather(_OnGrid):
    """Most of the work is a field that diffuses in the same way for all agents."""

    steps: int = 200

    def genome(self, key: Array) -> Array:
        return random.normal(key, (4,))

    def live(self, key: Array, genes: Array, first: Array) -> Array:
        def step(field: Array, _: None) -> tuple[Array, Array]:
            field = sum(jnp.roll(field, shift, axis) for shift in (1, -1) for axis in (0, 1)) / 4
            return field, jnp.tanh(genes @ field[0, :4])

        return lax.scan(step, first, length=self.steps)[1].sum()


class QLearner(eqx.Module):
    """The genes are the first values of a table for Q-learning."""

    states: int = 16
    steps: int = 500

    def genome(self, key: Array) -> Array:
        return random.normal(key, (self.states, 4))

    def live(self, key: Array, table: Array, environment: None) -> Array:
        def step(carry: Any, key: Array) -> tuple[Any, Array]:
            state, values = carry
            action = (values[state] + random.uniform(key, (4,))).argmax()
            following = (3 * state + action) % self.states
            reward = (following == 7) * 1.0
            surprise = reward + 0.9 * values[following].max() - values[state, action]
            return (following, values.at[state, action].add(0.1 * surprise)), reward

        return lax.scan(step, (0, table), random.split(key, self.steps))[1].sum()


class Bandit(eqx.Module):
    """The genes are how greedily an agent chooses among arms, and how fast it learns."""

    arms: int = 4
    steps: int = 500

    def genome(self, key: Array) -> Array:
        return random.normal(key, (2,))

    def live(self, key: Array, genes: Array, environment: None) -> Array:
        def step(values: Array, key: Array) -> tuple[Array, Array]:
            choosing, paying = random.split(key)
            arm = random.categorical(choosing, values * jnp.exp(genes[0]))
            reward = random.bernoulli(paying, (arm + 1) / (self.arms + 1)) * 1.0
            return values.at[arm].add(jax.nn.sigmoid(genes[1]) * (reward - values[arm])), reward

        return lax.scan(step, jnp.zeros(self.arms), random.split(key, self.steps))[1].sum()
