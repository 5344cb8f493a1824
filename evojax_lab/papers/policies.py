"""Measuring the benchmark policies."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from evojax_lab.analysis.samples import NotInResultsError, Sample, along_arms, settings_of, study_of
from evojax_lab.evolution import init_key, step_key
from evojax_lab.evolution.metrics import Metrics
from evojax_lab.forage import (
    LEFT,
    RIGHT,
    Forage,
    HandCoded,
    Life,
    OneWayTurner,
    RandomActions,
    World,
    food_per_life,
    trace_policy,
)
from evojax_lab.forage.stimuli import SECTORS, stimulus_metrics

_ARCS = (40, 90, 140, 160)
_SHAPES_THE_WALK = ("world.side", "world.food", "world.count", "world.edges", "life.count", "life.moves")


def benchmark_policies(worlds: int = 500, seed: int = 0) -> xr.Dataset:
    """Food per life of random actions and of the hand-coded forager. Each world is a replicate."""
    edges, ties = (World.declared()[name].choices for name in ("world.edges", "world.tie"))
    food, key = World(count=worlds).init(init_key(seed, 0)), step_key(seed, 0, 0)
    random = [food_per_life(RandomActions(), key, World(edges=edge), Life(), food) for edge in edges]
    hand_coded = [
        [food_per_life(HandCoded(float(arc)), key, World(tie=t), Life(), food) for t in ties] for arc in _ARCS
    ]
    sweep = {"world.edges": list(edges), "arc": list(_ARCS), "world.tie": list(ties)}
    return xr.Dataset(
        {
            "random": (("world.edges", "replicate"), np.array(random)),
            "hand_coded": (("arc", "world.tie", "replicate"), np.array(hand_coded)),
        },
        coords=sweep,
    )


def random_walk(results: xr.Dataset) -> xr.DataArray:
    """Food per life of random actions in each replicate's own worlds."""
    eaten = _in_own_worlds(_walk, *_replicates(results, _SHAPES_THE_WALK))
    return xr.DataArray(eaten, {"replicate": results["replicate"]})


def turner(metric: str) -> Sample:
    """A stimulus metric of the hand-coded one-way turner, in each replicate's own worlds.

    It has a dimension `turn`, for right and left, since no tie rule is its own mirror image.
    """

    def sample(results: xr.Dataset) -> xr.DataArray:
        if metric not in results.data_vars:
            raise NotInResultsError(f"the metric {metric}")
        worlds, *replicates = _replicates(results, _SHAPES_THE_WALK)
        ties = settings_of(results)["world.tie"]
        if "world.tie" in along_arms(results):
            raise NotInResultsError("one tie rule for all arms")
        values = [_in_own_worlds(_turn_one_way, (*worlds, ("world.tie", tie)), *replicates)[metric] for tie in ties]
        labels = {
            "world.tie": ties,
            "replicate": results["replicate"],
            "turn": ["right", "left"],
            "angle": list(SECTORS),
        }
        by_tie = xr.DataArray(np.array(values), labels)
        return by_tie if "world.tie" in results.dims else by_tie.isel({"world.tie": 0}, drop=True)

    return sample


def _replicates(results: xr.Dataset, names: Sequence[str]) -> tuple[Any, ...]:
    settings = settings_of(results)
    if any(len(settings[name]) > 1 for name in names) or settings["change.every"] != [0]:
        raise NotInResultsError("one unchanging kind of world")
    fixed = tuple((name, settings[name][0]) for name in names)
    study = study_of(results)
    assert study is not None
    return fixed, study.seed, tuple(results["replicate"].values.tolist())


@functools.lru_cache(16)
def _in_own_worlds(
    measure: Callable[..., Any], settings: tuple[Any, ...], seed: int, replicates: tuple[int, ...]
) -> Any:
    model = Forage.from_settings(dict(settings))

    def one(replicate: jax.Array) -> Any:
        return measure(model, step_key(seed, replicate, 0), model.init(init_key(seed, replicate)).environment)

    return jax.device_get(jax.lax.map(one, np.array(replicates, np.uint32)))


def _walk(model: Forage, key: jax.Array, worlds: jax.Array) -> jax.Array:
    return food_per_life(RandomActions(), key, model.world, model.life, worlds).mean()


def _turn_one_way(model: Forage, key: jax.Array, worlds: jax.Array) -> Metrics:
    lives = model.draw_lives(key, worlds, 1).of(0)

    def measure(turn: jax.Array) -> Metrics:
        own, replaced = (
            trace_policy(OneWayTurner(turn), model.world, model.life.moves, lives, f) for f in (False, True)
        )
        return stimulus_metrics(own) | stimulus_metrics(replaced, "_replaced")

    return jax.vmap(measure)(jnp.array([RIGHT, LEFT], jnp.int32))
