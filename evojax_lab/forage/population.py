"""A population's lifetimes, on lanes."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float32

from evojax_lab import lanes
from evojax_lab.forage.life import Lifetime, Lives, Mind, Tally

_MOVES_PER_TURN = 5  # of XLA's loop on a GPU, each turn of which launches a copy of much of its state


def tally_lifetimes(
    lifetime: Lifetime, genomes: Float32[Array, "animats genes"], lives: Lives, worlds: int, form: lanes.Form
) -> tuple[Array, Tally]:
    """The weights at death, like `genomes`, and the tally of each animat and life."""
    lifetime = _within_reach(lifetime)
    unroll = _MOVES_PER_TURN if form == "arrays" and not lifetime.lives_are_independent else 1
    # XLA pays for each iteration of a loop, so there each life has a lane. A fused kernel shares lives out by itself.
    food = (
        lives.food if form == "arrays" and lifetime.lives_are_independent else lives.food[:: len(lives.food) // worlds]
    )
    live = functools.partial(lifetime.tally_life, unroll=unroll)
    return lifetimes(
        lifetime, live, genomes, lives._replace(food=food), form, apart=form not in lanes.FOR_A_CPU + lanes.IN_KERNELS
    )


def lifetimes(
    lifetime: Lifetime,
    live: Callable[[Mind, Lives], tuple[Mind, Any]],
    genomes: Float32[Array, "animats genes"],
    lives: Lives,
    form: lanes.Form,
    apart: bool,
) -> tuple[Array, Any]:
    """`Lifetime.over_lives` for each animat, where `lives` has the food of each world only once.

    If `apart`, and as far as learning allows, an animat gets a lane for each world.
    """

    def in_worlds(worlds: Array, starts: Array, seeds: Array) -> tuple[Array, Any]:
        lifetime_of = functools.partial(lifetime.over_lives, live, worlds)
        return lanes.mapped(lifetime_of, form)(genomes, starts.swapaxes(0, 1), seeds.T)

    if not (apart and lifetime.lives_are_independent):
        return in_worlds(*lives)
    by_world = (rows.reshape(len(lives.food), -1, *rows.shape[1:]) for rows in lives[1:])
    learned, outcomes = jax.vmap(in_worlds, out_axes=1)(lives.food[:, None], *by_world)
    return learned[:, -1], jax.tree.map(lambda rows: jax.lax.collapse(rows, 1, 3), outcomes)


def traced_lifetime(lifetime: Lifetime, genes: int, worlds: Array, lives: int) -> lanes.TracedLife:
    """Trace one animat's lifetime of so many lives, in worlds of this food."""
    lifetime = _within_reach(lifetime)
    shapes = ((1, genes), jnp.float32), ((1, lives), jnp.int32), ((1, lives), jnp.uint32)
    live = functools.partial(lifetime.over_lives, lifetime.tally_life, worlds)
    return lanes.trace_life(live, [jax.ShapeDtypeStruct(*shape) for shape in shapes])[0]


def on_portable_lanes(lifetime: Lifetime, run: Callable[[lanes.Form], Any]) -> Any:
    """Return `run(form)`, for the lanes that any device has, or for plain `vmap` if the lifetime asks for that."""
    if lifetime.is_plain:
        return lanes.on_this_device(run, "vmap", lambda: "float32 vmap")
    return lanes.on_this_device(run, "tiles", lambda: "arrays")


def _within_reach(lifetime: Lifetime) -> Lifetime:
    return dataclasses.replace(lifetime, world=lifetime.world.for_lives_of(lifetime.moves))
