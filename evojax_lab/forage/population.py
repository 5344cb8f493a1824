"""Mapping one animat's lifetime over a population, in any of the forms of `evojax_lab.lanes`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float32, PyTree

from evojax_lab import lanes
from evojax_lab.forage.life import Lifetime, Lives, Mind, Tally

_Result = TypeVar("_Result")

_MOVES_PER_ITERATION = 5  # of XLA's loop on a GPU, where each iteration launches a copy of much of its state


def tally_lifetimes(
    lifetime: Lifetime, genomes: Float32[Array, "animats genes"], lives: Lives, worlds: int, form: lanes.Form
) -> tuple[Array, Tally]:
    """Let each genome live its lifetime.

    Args:
        lifetime: The rules.
        genomes: A row for each animat.
        lives: The food, starts and seeds of each life, as `Forage.draw_lives` gives them.
        worlds: The number of worlds, each of which has equally many consecutive lives.
        form: How a lifetime is mapped over the animats.

    Returns:
        The weights at death, shaped like `genomes`, and the tally, as [animat, life].
    """
    lifetime = _within_reach(lifetime)
    unroll = _MOVES_PER_ITERATION if form == "arrays" and not lifetime.lives_are_independent else 1
    # XLA pays for each iteration of a loop, so there each life has a lane. A fused kernel shares lives out by itself.
    if form == "arrays" and lifetime.lives_are_independent:
        food = lives.food  # as if each life had a world to itself
    else:
        food = lives.food[:: len(lives.food) // worlds]
    live = functools.partial(lifetime.tally_life, unroll=unroll)
    apart = form not in lanes.FOR_A_CPU + lanes.IN_KERNELS
    return lifetimes(lifetime, live, genomes, lives._replace(food=food), form, apart)


def lifetimes(
    lifetime: Lifetime,
    live: Callable[[Mind, Lives], tuple[Mind, PyTree]],
    genomes: Float32[Array, "animats genes"],
    lives: Lives,
    form: lanes.Form,
    apart: bool,
) -> tuple[Array, PyTree]:
    """Run `Lifetime.over_lives` for each animat.

    Args:
        lifetime: The rules.
        live: Lives one life of one animat. It returns the mind at the end, and any outcome.
        genomes: A row for each animat.
        lives: The starts and seeds of each life, but the food of each world only once.
        form: How a lifetime is mapped over the animats.
        apart: Whether to give an animat a lane for each world, if its lives are independent.

    Returns:
        The weights at death, shaped like `genomes`, and the outcomes, as [animat, life].
    """

    def in_worlds(worlds: Array, starts: Array, seeds: Array) -> tuple[Array, PyTree]:
        lifetime_of = functools.partial(lifetime.over_lives, live, worlds)
        return lanes.mapped(lifetime_of, form)(genomes, starts.swapaxes(0, 1), seeds.T)

    if not (apart and lifetime.lives_are_independent):
        return in_worlds(*lives)
    by_world = (rows.reshape(len(lives.food), -1, *rows.shape[1:]) for rows in lives[1:])
    learned, outcomes = jax.vmap(in_worlds, out_axes=1)(lives.food[:, None], *by_world)
    return learned[:, -1], jax.tree.map(lambda rows: jax.lax.collapse(rows, 1, 3), outcomes)


def traced_lifetime(lifetime: Lifetime, genes: int, worlds: Array, lives: int) -> lanes.TracedLife:
    """Trace one animat's lifetime of so many lives, in worlds with this food, so that a form can be chosen for it."""
    lifetime = _within_reach(lifetime)
    genomes = jax.ShapeDtypeStruct((1, genes), jnp.float32)
    starts = jax.ShapeDtypeStruct((1, lives), jnp.int32)
    seeds = jax.ShapeDtypeStruct((1, lives), jnp.uint32)
    live = functools.partial(lifetime.over_lives, lifetime.tally_life, worlds)
    return lanes.trace_life(live, [genomes, starts, seeds])[0]


def on_portable_lanes(lifetime: Lifetime, run: Callable[[lanes.Form], _Result]) -> _Result:
    """Return `run(form)`, for the lanes that any device has, or for plain `vmap` if the lifetime asks for that."""
    if lifetime.is_plain:
        return lanes.on_this_device(run, "vmap", lambda: "float32 vmap")
    return lanes.on_this_device(run, "tiles", lambda: "arrays")


def _within_reach(lifetime: Lifetime) -> Lifetime:
    """Tell the lifetime's world how long a life is, which bounds the distance to food and so speeds up sensing."""
    return dataclasses.replace(lifetime, world=lifetime.world.for_lives_of(lifetime.moves))
