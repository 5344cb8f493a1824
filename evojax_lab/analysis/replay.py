"""A stored animat's or a policy's lifetime, as data."""

import os
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr

from evojax_lab.analysis.samples import plain
from evojax_lab.errors import InputError
from evojax_lab.evolution import init_key, step_key
from evojax_lab.evolution.streams import substreams
from evojax_lab.forage import Forage, HandCoded, Lives, OneWayTurner, RandomActions, Trace, trace_animat, trace_policy
from evojax_lab.forage.metrics import best_animat
from evojax_lab.forage.policies import Policy
from evojax_lab.parts.settings import Setting
from evojax_lab.store.folder import Folder
from evojax_lab.store.results import final_population, place_of
from evojax_lab.study.files import Source, load
from evojax_lab.study.study import Named, Study


def replay(
    out: str | os.PathLike[str],
    cell: Named = (),
    replicate: int = 0,
    *,
    animat: int | None = None,
    study: Source | None = None,
) -> xr.Dataset:
    """The lifetime of an animat of a run's last generation, by default the best, in the lives that it was scored on.

    Swept settings that `cell` leaves out take their first value. Results never import code, so a run
    with a user's own parts needs its `study` too.
    """
    stored, model, values = _stored_model(out, cell, study)
    genomes = final_population(out, values, replicate)
    environment, key = _last_generation(model, stored, replicate)
    if animat is None:
        animat = int(best_animat(model.evaluate(key, genomes, environment).fitness))
    animat = Setting(int, 0, "assumed", "", 0, len(genomes) - 1).check("animat", animat)
    lives = model.draw_lives(key, environment, len(genomes)).of(animat)
    trace = jax.jit(trace_animat)(model.lifetime, genomes[animat], lives)
    return _as_dataset(model, lives, trace, f"Animat {animat} of replicate {replicate}", values)


def replay_policy(
    policy: Policy, out: str | os.PathLike[str] | None = None, cell: Named = (), replicate: int = 0
) -> xr.Dataset:
    """The lifetime of a policy, in a stored replicate's last worlds or else in the paper's kind of world."""
    stored: dict[str, Any] = {"seed": 0, "generations": 1}
    if out is None:
        values = Study("", Forage.kind).changed(cell).settings
        model = Forage.from_settings(values)
    else:
        stored, model, values = _stored_model(out, cell, None, world_only=True)
    environment, key = _last_generation(model, stored, replicate)
    lives = model.draw_lives(key, environment, 1).of(0)
    trace = trace_policy(policy, model.world, model.life.moves, lives)
    return _as_dataset(model, lives, trace, f"{type(policy).__name__} in the worlds of replicate {replicate}", values)


def named_policy(name: str, arc: float) -> Policy:
    arc = Setting(float, 40.0, "stated", "", 0, 360).check("arc", arc)
    policies: dict[str, Policy] = {"hand-coded": HandCoded(arc), "one-way": OneWayTurner(), "random": RandomActions()}
    return policies[Setting(str, "", "stated", "", choices=tuple(policies)).check("policy", name)]


def _stored_model(
    out: str | os.PathLike[str], cell: Named, study: Source | None, world_only: bool = False
) -> tuple[dict[str, Any], Forage, dict[str, Any]]:
    stored = Folder.at(out).manifest()["study"]
    if stored["model"] != Forage.kind:
        raise InputError(f"{out} holds a {stored['model']} study; only forage has lives to replay")
    place = place_of(stored["sweep"], cell)
    values = {name: axis[place.get(name, 0)] for name, axis in stored["sweep"].items()}
    settings = {
        name: value
        for name, value in (stored["settings"] | values).items()
        if not world_only or name.startswith(("world.", "life.", "change."))
    }
    if study is not None:
        given = load(study)
        for name, fingerprint in stored["code"].items():
            if name not in given.code or given.code[name].fingerprint != fingerprint:
                raise InputError(f'the study does not have the code for "{name}" that {out} was run with')
    elif own := [value for name, value in settings.items() if name.endswith(".kind") and ":" in value]:
        raise InputError(f'{out} uses "{own[0]}", and results never import code; give its study too')
    else:
        given = Study(stored["name"], Forage.kind)
    model = given.model(settings)
    assert isinstance(model, Forage)
    return stored, model, values


def _last_generation(model: Forage, stored: dict[str, Any], replicate: int) -> tuple[jax.Array, jax.Array]:
    """Its worlds, and the key of its lives."""
    seed, last = stored["seed"], stored["generations"] - 1
    return model.init(init_key(seed, replicate), last).environment, substreams(step_key(seed, replicate, last), 1)[0]


def _as_dataset(model: Forage, lives: Lives, trace: Trace, title: str, cell: Mapping[str, Any]) -> xr.Dataset:
    variables: dict[str, Any] = {
        name: (("life", "move", "food")[: v.ndim], np.asarray(v)) for name, v in trace._asdict().items()
    }
    starts = zip(("start_x", "start_y", "start_heading"), model.world.place(lives.starts), strict=True)
    variables |= {name: ("life", np.asarray(values)) for name, values in starts}
    variables |= {
        f"food_{name}": (("life", "food"), np.asarray(lives.food[..., axis])) for axis, name in enumerate("xy")
    }
    described = ", ".join(f"{name} = {plain(value)}" for name, value in cell.items())
    return xr.Dataset(variables, attrs={"title": title, "cell": described, "side": model.world.side})
