"""Parts as a user would write them, and as a user might get them wrong."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from evojax_lab.bits import PLASTIC, GivenNK


def ones(key, string, scale=1.0, power=1):
    return scale * string.sum().astype(jnp.float32) ** power


class Target(eqx.Module):
    """Closeness to a string that each replicate draws."""

    bonus: float = 0.0

    def init(self, key, n):
        return jax.random.randint(key, (n,), 0, 2, jnp.int32)

    def __call__(self, target, string):
        return (string == target).astype(jnp.float32).mean() + self.bonus


def cliff(key, string, edge=2.0):
    height = string.sum().astype(jnp.float32)
    return jnp.where(height > edge, jnp.where(string[0] == 1, jnp.nan, jnp.inf), height)


GIVEN = GivenNK([[(locus + 1) % 10] for locus in range(10)], [[0, 0, 0, 1]] * 10)


def all_or_nothing(key, genome, fitness):
    low, high = jnp.where(genome == PLASTIC, 0, genome), jnp.where(genome == PLASTIC, 1, genome)
    return jnp.where(fitness(high) > fitness(low), high, low), 2


def only_the_best(key, fitness, parents):
    return jnp.full(parents, fitness.argmax())


def reverse(key, genome):
    return genome[::-1]


def first_locus(generation):
    return generation.lives.phenotypes[:, 0].astype(jnp.float32).mean()


class Overflowing(eqx.Module):
    def __call__(self, generation):
        return (100 * generation.genomes).max()


def mlp(key, outputs, width=7):
    return eqx.nn.MLP(4, outputs, width, 1, activation=jax.nn.sigmoid, key=key)


def sorting(key, outputs):
    return eqx.nn.Sequential([eqx.nn.Linear(4, outputs, key=key), eqx.nn.Lambda(jnp.sort)])


def branches(key, string, scale=1.0):
    return 1.0 if scale > 0 else 0.0


def uses_numpy_random(key, string):
    return np.random.default_rng().random()


def unreduced(key, string):
    return string


def misspelt(key, string):
    return string.summ()


def never_finite(key, string):
    return jnp.nan


def takes_n(key, string, n=3):
    return 0.0


def off_by_one(key, fitness, parents):
    return jnp.arange(parents) + 1


def counts_up(key, genome):
    return genome + 3


def keeps_plastic(key, genome, fitness):
    return genome, 1


def scores_its_genome(key, genome, fitness):
    filled = jnp.where(genome == PLASTIC, 0, genome)
    return jnp.where(fitness(genome) > fitness(filled), 1, filled), 2


def sums_parents(key, first, second):
    return first + second
