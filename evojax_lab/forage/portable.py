"""A population's lifetimes on any device."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float32

from evojax_lab.forage.learning import Backprop
from evojax_lab.forage.life import Lifetime, Lives, Tally
from evojax_lab.forage.network import Network
from evojax_lab.kernels.hints import as_one_cpu_kernel

VECTOR = 16  # animats in a SIMD register
_MOVES_PER_TURN = 5  # of an accelerator's loop, each turn of which launches a copy of much of its state
_WIDEST_TILE = 128  # animats whose weights fit the first-level cache


def live(lifetime: Lifetime, genes: Float32[Array, "genes animats"], lives: Lives) -> tuple[Array, Tally]:
    """The weights at death, like `genes`, and the tally of each life and animat."""
    return jax.lax.platform_dependent(lifetime, genes, lives, cpu=in_tiles, default=all_at_once)


def all_at_once(lifetime: Lifetime, genes: Array, lives: Lives) -> tuple[Array, Tally]:
    """For an accelerator: as few steps in sequence as the learning allows."""
    unroll = 1 if lifetime.lives_are_independent else _MOVES_PER_TURN
    return lifetime.over_lives(functools.partial(lifetime.tally_life, unroll=unroll), genes, lives, at_once=True)


def in_tiles(lifetime: Lifetime, genes: Array, lives: Lives) -> tuple[Array, Tally]:
    """For a CPU: equal tiles of whole vectors, each living its lifetime in the cache."""
    lifetime = dataclasses.replace(lifetime, world=lifetime.world.for_lives_of(lifetime.moves))
    population = genes.shape[1]
    tiles = -(-population // _WIDEST_TILE)
    width = -(-population // (tiles * VECTOR)) * VECTOR

    def tiled(rows: Array) -> Array:
        padded = jnp.pad(rows, ((0, 0), (0, tiles * width - population)))
        return padded.reshape(len(rows), tiles, width).swapaxes(0, 1)

    def untiled(rows: Array) -> Array:
        return rows.swapaxes(0, 1).reshape(rows.shape[1], -1)[:, :population]

    def live_tile(tile: tuple[Array, Array, Array]) -> tuple[Array, Tally]:
        arguments = lifetime, tile[0], Lives(lives.food, tile[1], tile[2])
        # A user's network or optimiser may hold operations that one kernel cannot.
        built_in = isinstance(lifetime.network, Network) and isinstance(lifetime.learner, Backprop)
        return as_one_cpu_kernel(_in_turn, *arguments) if built_in else _in_turn(*arguments)

    return jax.tree.map(untiled, jax.lax.map(live_tile, (tiled(genes), tiled(lives.starts), tiled(lives.seeds))))


def _in_turn(lifetime: Lifetime, genes: Array, lives: Lives) -> tuple[Array, Tally]:
    return lifetime.over_lives(lifetime.tally_life, genes, lives, at_once=False)
