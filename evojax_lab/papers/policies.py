"""Measuring the hand-coded foraging policies, with which the papers' claims compare evolved animats."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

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
from evojax_lab.settings.declarations import SettingValue

_Settings: TypeAlias = tuple[tuple[str, SettingValue], ...]  # names and values, in a form that can be hashed
_Measurement = TypeVar("_Measurement", jax.Array, Metrics)

_ARCS = (40, 90, 140, 160)  # the hand-coded forager's whole arc, in degrees
_SHAPES_THE_WALK = ("world.side", "world.food", "world.count", "world.edges", "life.count", "life.moves")


def benchmark_policies(worlds: int = 500, seed: int = 0) -> xr.Dataset:
    """Measure the food per life of two policies in fresh worlds, each of which counts as a replicate.

    The result has `random`, for random actions under each kind of edge, and `hand_coded`, for the hand-coded forager
    with each arc and each tie rule.
    """
    edges, ties = (World.declared()[name].choices for name in ("world.edges", "world.tie"))
    food = World(count=worlds).init(init_key(seed, 0))
    key = step_key(seed, 0, 0)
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
    """Return the food per life of random actions in the worlds of each replicate, so that the two are paired."""
    eaten = _in_worlds_of_replicates(_walk, *_replicates(results, _SHAPES_THE_WALK))
    return xr.DataArray(eaten, {"replicate": results["replicate"]})


def turner(metric: str) -> Sample:
    """Make a sample of a stimulus metric of the hand-coded one-way turner, in the worlds of each replicate.

    It has a dimension `turn`, for right and left, since no tie rule is its own mirror image.
    """

    def sample(results: xr.Dataset) -> xr.DataArray:
        if metric not in results.data_vars:
            raise NotInResultsError(f"the metric {metric}")
        worlds, seed, replicates = _replicates(results, _SHAPES_THE_WALK)
        ties = settings_of(results)["world.tie"]
        if "world.tie" in along_arms(results):
            raise NotInResultsError("one tie rule for all arms")
        values = [
            _in_worlds_of_replicates(_turn_one_way, (*worlds, ("world.tie", tie)), seed, replicates)[metric]
            for tie in ties
        ]
        labels = {
            "world.tie": ties,
            "replicate": results["replicate"],
            "turn": ["right", "left"],
            "angle": list(SECTORS),
        }
        by_tie = xr.DataArray(np.array(values), labels)
        return by_tie if "world.tie" in results.dims else by_tie.isel({"world.tie": 0}, drop=True)

    return sample


def _replicates(results: xr.Dataset, names: Sequence[str]) -> tuple[_Settings, int, tuple[int, ...]]:
    """Return what is needed to rebuild the results' worlds: the values of these settings, the seed and the replicates.

    Raises `NotInResultsError` if any of the settings is swept, or if the worlds change during the run.
    """
    settings = settings_of(results)
    if any(len(settings[name]) > 1 for name in names) or settings["change.every"] != [0]:
        raise NotInResultsError("one unchanging kind of world")
    fixed = tuple((name, settings[name][0]) for name in names)
    study = study_of(results)
    assert study is not None
    return fixed, study.seed, tuple(results["replicate"].values.tolist())


@functools.lru_cache(16)
def _in_worlds_of_replicates(
    measure: Callable[[Forage, jax.Array, jax.Array], _Measurement],
    settings: _Settings,
    seed: int,
    replicates: tuple[int, ...],
) -> _Measurement:
    """Call `measure(model, key, worlds)` on each replicate's worlds, and stack the results on the host.

    Several claims and figures ask for the same measurement, so it is cached, and the arguments are tuples.
    """
    model = Forage.from_settings(dict(settings))

    def one(replicate: jax.Array) -> _Measurement:
        return measure(model, step_key(seed, replicate, 0), model.init(init_key(seed, replicate)).environment)

    return jax.device_get(jax.lax.map(one, np.array(replicates, np.uint32)))


def _walk(model: Forage, key: jax.Array, worlds: jax.Array) -> jax.Array:
    return food_per_life(RandomActions(), key, model.world, model.life, worlds).mean()


def _turn_one_way(model: Forage, key: jax.Array, worlds: jax.Array) -> Metrics:
    """Return the one-way turner's stimulus metrics, for turning right and then left, moving itself and placed."""
    lives = model.draw_lives(key, worlds, 1).of(0)

    def measure(turn: jax.Array) -> Metrics:
        moving = trace_policy(OneWayTurner(turn), model.world, model.life.moves, lives, replaced=False)
        placed = trace_policy(OneWayTurner(turn), model.world, model.life.moves, lives, replaced=True)
        return stimulus_metrics(moving) | stimulus_metrics(placed, "_replaced")

    return jax.vmap(measure)(jnp.array([RIGHT, LEFT], jnp.int32))
