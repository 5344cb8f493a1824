"""Lives that were written after the choice of form was fitted, to see how it does on ones that it never met."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array, lax, random


class Reinforce(eqx.Module):
    """An MLP learns a contextual bandit by policy gradients and Adam."""

    width: int = 6
    steps: int = 100

    def genome(self, key: Array) -> eqx.nn.MLP:
        return eqx.nn.MLP(4, 3, self.width, depth=1, key=key)

    def environment(self, key: Array) -> Array:
        return random.normal(key, (3, 4))

    def live(self, key: Array, network: eqx.nn.MLP, payoffs: Array) -> Array:
        (weights, rest), optimiser = eqx.partition(network, eqx.is_array), optax.adam(0.02)

        def step(carry: Any, key: Array) -> tuple[Any, Array]:
            weights, memory = carry
            seeing, acting = random.split(key)
            context = random.normal(seeing, (4,))
            action = random.categorical(acting, eqx.combine(weights, rest)(context))
            reward = payoffs[action] @ context
            slopes = jax.grad(lambda w: -reward * jax.nn.log_softmax(eqx.combine(w, rest)(context))[action])(weights)
            changes, memory = optimiser.update(slopes, memory)
            return (optax.apply_updates(weights, changes), memory), reward

        return lax.scan(step, (weights, optimiser.init(weights)), random.split(key, self.steps))[1].mean()


class Salesman(eqx.Module):
    """The genes order a tour, which the agent then improves by swapping cities."""

    cities: int = 20
    steps: int = 200

    def genome(self, key: Array) -> Array:
        return random.normal(key, (self.cities,))

    def environment(self, key: Array) -> Array:
        places = random.uniform(key, (self.cities, 2))
        return jnp.linalg.norm(places[:, None] - places[None], axis=-1)

    def live(self, key: Array, priorities: Array, distances: Array) -> Array:
        def length(tour: Array) -> Array:
            return distances[tour, jnp.roll(tour, 1)].sum()

        def step(tour: Array, key: Array) -> tuple[Array, None]:
            first, second = random.randint(key, (2,), 0, self.cities)
            tried = tour.at[first].set(tour[second]).at[second].set(tour[first])
            return jnp.where(length(tried) < length(tour), tried, tour), None

        return -length(lax.scan(step, jnp.argsort(priorities), random.split(key, self.steps))[0])


class Automaton(eqx.Module):
    """The genes are the rule of a cellular automaton that should find the majority of a ring."""

    cells: int = 49
    steps: int = 100

    def genome(self, key: Array) -> Array:
        return random.normal(key, (32,))

    def live(self, key: Array, rule: Array, environment: None) -> Array:
        def step(ring: Array, _: None) -> tuple[Array, None]:
            pattern = sum(jnp.roll(ring, shift - 2) << shift for shift in range(5))
            return (rule[pattern] > 0).astype(jnp.int32), None

        first = random.bernoulli(key, shape=(self.cells,)).astype(jnp.int32)
        return (lax.scan(step, first, length=self.steps)[0] == (first.mean() > 0.5)).mean()


class Growth(eqx.Module):
    """A convolution grows a pattern from one cell."""

    side: int = 12
    steps: int = 20

    def genome(self, key: Array) -> Array:
        return 0.3 * random.normal(key, (4, 4, 3, 3))

    def live(self, key: Array, kernel: Array, environment: None) -> Array:
        def step(cells: Array, _: None) -> tuple[Array, None]:
            return jnp.tanh(cells + lax.conv(cells, kernel, (1, 1), "SAME")), None

        seed = jnp.zeros((1, 4, self.side, self.side)).at[0, :, self.side // 2, self.side // 2].set(1)
        return -((lax.scan(step, seed, length=self.steps)[0][0, 0] - 0.5) ** 2).mean()


class Dilemma(eqx.Module):
    """A strategy with a memory of one round plays the prisoner's dilemma against a noisy tit for tat."""

    steps: int = 400

    def genome(self, key: Array) -> Array:
        return random.normal(key, (2, 2))

    def live(self, key: Array, strategy: Array, environment: None) -> Array:
        def step(last: Array, key: Array) -> tuple[Array, Array]:
            chances = jnp.stack([jax.nn.sigmoid(strategy[last[0], last[1]]), 0.05 + 0.9 * last[0]])
            moves = random.bernoulli(key, chances).astype(jnp.int32)
            return moves, jnp.array([[1.0, 5.0], [0.0, 3.0]])[moves[0], moves[1]]

        return lax.scan(step, jnp.ones(2, jnp.int32), random.split(key, self.steps))[1].mean()


class Flock(eqx.Module):
    """The genes weigh the forces between birds, which should stay together."""

    birds: int = 10
    steps: int = 100

    def genome(self, key: Array) -> Array:
        return random.normal(key, (3,))

    def live(self, key: Array, genes: Array, environment: None) -> Array:
        def step(carry: Any, _: None) -> tuple[Any, Array]:
            places, speeds = carry
            apart = places[None] - places[:, None]
            repulsion = (apart / (0.1 + (apart**2).sum(-1, keepdims=True))).mean(1)
            force = genes[0] * apart.mean(1) - genes[1] * repulsion + genes[2] * (speeds.mean(0) - speeds)
            speeds = jnp.clip(speeds + 0.1 * force, -1, 1)
            return (places + 0.1 * speeds, speeds), places.std(0).sum()

        return -lax.scan(step, tuple(random.normal(key, (2, self.birds, 2))), length=self.steps)[1].mean()


class Replay(eqx.Module):
    """A linear learner keeps its examples in a buffer, and learns from a few at random at each step."""

    capacity: int = 64
    steps: int = 200

    def genome(self, key: Array) -> Array:
        return random.normal(key, (5,))

    def live(self, key: Array, weights: Array, environment: None) -> Array:
        def step(carry: Any, now: tuple[Array, Array]) -> tuple[Any, Array]:
            (weights, buffer), (number, key) = carry, now
            seeing, sampling = random.split(key)
            buffer = buffer.at[number % self.capacity].set(random.normal(seeing, (5,)))
            batch = buffer[random.randint(sampling, (4,), 0, jnp.minimum(number + 1, self.capacity))]
            errors = batch @ weights - batch.sum(axis=1)
            return (weights - 0.02 * errors @ batch, buffer), (errors**2).mean()

        days = jnp.arange(self.steps), random.split(key, self.steps)
        return -lax.scan(step, (weights, jnp.zeros((self.capacity, 5))), days)[1].mean()


class Reservoir(eqx.Module):
    """The genes scale the inputs of a large recurrent layer that all agents share."""

    width: int = 100
    steps: int = 50

    def genome(self, key: Array) -> Array:
        return random.normal(key, (self.width,))

    def environment(self, key: Array) -> Array:
        return random.normal(key, (self.width, self.width)) / self.width**0.5

    def live(self, key: Array, gains: Array, weights: Array) -> Array:
        def step(state: Array, time: Array) -> tuple[Array, Array]:
            return jnp.tanh(weights @ state + gains * jnp.sin(time / 4)), (state.mean() - jnp.cos(time / 4)) ** 2

        return -lax.scan(step, jnp.zeros(self.width), jnp.arange(self.steps))[1].mean()
