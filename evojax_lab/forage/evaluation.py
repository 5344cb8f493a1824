"""From the tallies of a population's lives to each animat's fitness and other results."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float32, Int32

from evojax_lab.forage.life import Lifetime, Tally, lefts_and_turns
from evojax_lab.numerics.division import ratio
from evojax_lab.numerics.reductions import finite_mean


class Foraging(NamedTuple):
    """The outcome of a population's lifetimes, with a row for each animat.

    Attributes:
        fitness: The food eaten per life, less the cost of learning. NaN if the weights or the errors diverged.
        lefts: The left turns in the whole lifetime.
        rights: The right turns in the whole lifetime.
        prediction_error: The mean error per move on the learning task, or NaN without one.
        eaten_by_life: The food eaten in each life.
        error_by_life: The mean error per move in each life, or NaN without a task.
        learned: The weights at death, as a genome.
    """

    fitness: Float32[Array, "*animats"]
    lefts: Int32[Array, "*animats"]
    rights: Int32[Array, "*animats"]
    prediction_error: Float32[Array, "*animats"]
    eaten_by_life: Int32[Array, "*animats lives"]
    error_by_life: Float32[Array, "*animats lives"]
    learned: Float32[Array, "*animats genes"]


def summarise(lifetime: Lifetime, genomes: Array, learned: Array, tally: Tally) -> Foraging:
    """Total each animat's lives, and charge the cost of learning.

    Args:
        lifetime: The rules by which they lived.
        genomes: The weights at birth, as [animat, gene].
        learned: The weights at death, likewise.
        tally: The totals of each life, as [animat, life].
    """
    by_life = tally.eaten, *lefts_and_turns(tally.turns)
    eaten, lefts, turns = (counts.sum(axis=1, dtype=jnp.int32) for counts in by_life)
    sound = jnp.isfinite(learned).all(axis=1)
    fitness = ratio(eaten, tally.eaten.shape[1])
    if lifetime.learns:
        sound &= jnp.isfinite(tally.error).all(axis=1)
        change = jax.vmap(finite_mean)(jnp.abs(learned - genomes))
        fitness -= jnp.where(change > 0, lifetime.learner.cost * change, 0)
    errors = jnp.where(sound[:, None] & lifetime.learns, ratio(tally.error, lifetime.moves), jnp.nan)
    mean_error = jax.vmap(finite_mean)(errors) if lifetime.learns else errors[:, 0]
    return Foraging(jnp.where(sound, fitness, jnp.nan), lefts, turns - lefts, mean_error, tally.eaten, errors, learned)
