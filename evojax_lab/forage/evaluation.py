"""What a population's lifetimes come to."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float32, Int32

from evojax_lab.forage.life import Lifetime, Tally
from evojax_lab.numerics.division import ratio
from evojax_lab.numerics.reductions import finite_mean


class Foraging(NamedTuple):
    """One row for each animat."""

    fitness: Float32[Array, "*animats"]  # food per life, less the cost of learning; NaN if the weights diverged
    lefts: Int32[Array, "*animats"]
    rights: Int32[Array, "*animats"]
    prediction_error: Float32[Array, "*animats"]  # on the learning task, per move; NaN without one
    eaten_by_life: Int32[Array, "*animats lives"]
    error_by_life: Float32[Array, "*animats lives"]
    learned: Float32[Array, "*animats genes"]  # the weights at death, as a genome


def summarise(lifetime: Lifetime, genomes: Array, learned: Array, tally: Tally) -> Foraging:
    """Each argument has a row for each animat."""
    eaten, lefts, turns = (
        x.sum(axis=1, dtype=jnp.int32) for x in (tally.eaten, tally.turns >> 16, tally.turns & 0xFFFF)
    )
    sound = jnp.isfinite(learned).all(axis=1)
    fitness = ratio(eaten, tally.eaten.shape[1])
    if lifetime.learns:
        sound &= jnp.isfinite(tally.error).all(axis=1)
        change = jax.vmap(finite_mean)(jnp.abs(learned - genomes))
        fitness -= jnp.where(change > 0, lifetime.learner.cost * change, 0)
    errors = jnp.where(sound[:, None] & lifetime.learns, ratio(tally.error, lifetime.moves), jnp.nan)
    mean_error = jax.vmap(finite_mean)(errors) if lifetime.learns else errors[:, 0]
    return Foraging(jnp.where(sound, fitness, jnp.nan), lefts, turns - lefts, mean_error, tally.eaten, errors, learned)
