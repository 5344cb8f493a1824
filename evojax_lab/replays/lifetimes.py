"""Living a stored animat's or a policy's lifetime again, to give every move as an xarray dataset."""

import os
from collections.abc import Mapping

import jax
import numpy as np
import xarray as xr

from evojax_lab.analysis.samples import plain
from evojax_lab.errors import InputError
from evojax_lab.evolution import init_key, step_key
from evojax_lab.forage import Forage, HandCoded, Lives, OneWayTurner, RandomActions, Trace, trace_animat, trace_policy
from evojax_lab.forage.policies import Policy
from evojax_lab.numerics.draws import substreams
from evojax_lab.numerics.reductions import fittest
from evojax_lab.settings.declarations import Setting, SettingValue, as_before, whole_number
from evojax_lab.store.folder import Folder
from evojax_lab.store.manifest import Manifest
from evojax_lab.store.results import final_piece
from evojax_lab.study.cells import Templates
from evojax_lab.study.files import Source, load
from evojax_lab.study.given import Named, flattened
from evojax_lab.study.probing import code_probes
from evojax_lab.study.study import Study
from evojax_lab.sweep import format_1
from evojax_lab.usercode import evidence

# The options of `evojax-lab replay`, which are checked as a study's settings are.
_POLICY = Setting(str, "hand-coded", "stated", "A benchmark policy", choices=("hand-coded", "one-way", "random"))
_ARC = Setting(float, 40.0, "stated", "Degrees within which the hand-coded policy advances", low=0, high=360)


def replay(
    out: str | os.PathLike[str],
    cell: Named = (),
    replicate: int = 0,
    *,
    animat: int | None = None,
    study: Source | None = None,
) -> xr.Dataset:
    """Live again the lifetime of an animat of a run's last generation, in the lives that it was scored on.

    Returns a dataset over `life`, `move` and `food`. It has the fields of `forage.Trace`, and each life's start and
    food.

    Args:
        out: The run's folder.
        cell: Swept settings by name. Those left out take their first value.
        replicate: The replicate's number, from 0.
        animat: The animat's place in the population. By default, the best is taken.
        study: The run's study, if it has your own parts, since results never import code.

    >>> replay("runs/forage-learning", {"learner.task": "predict"}, replicate=3)  # doctest: +SKIP
    """
    stored, values, settings = _stored_cell(out, cell)
    model = _model_as_run(stored, settings, study)
    piece = final_piece(out, values, replicate)
    genomes = piece.state["genomes"][0]
    environment, key = _worlds_and_key(model, stored, replicate, int(piece.last_generations[0]))
    if animat is None:
        animat = int(fittest(model.evaluate(key, genomes, environment).fitness))
    animat = whole_number("animat", animat, 0, len(genomes) - 1)
    lives = model.draw_lives(key, environment, len(genomes)).of(animat)
    trace = jax.jit(trace_animat)(model.lifetime, genomes[animat], lives)
    return _as_dataset(model, lives, trace, f"Animat {animat} of replicate {replicate}", values)


def replay_policy(
    policy: Policy, out: str | os.PathLike[str] | None = None, cell: Named = (), replicate: int = 0
) -> xr.Dataset:
    """Live a policy's lifetime, in a stored replicate's last worlds or else in the paper's kind of world.

    Returns a dataset like that of `replay`.

    Args:
        policy: A function from a key and the senses to an action.
        out: A run's folder.
        cell: The run's swept settings by name; or without a folder, any settings of the world and of a life.
        replicate: The number of the replicate whose worlds are used, from 0.

    >>> from evojax_lab.forage import HandCoded
    >>> replay_policy(HandCoded(arc=160.0), cell={"life.count": 2}).sizes["life"]
    10
    """
    if out is None:
        stored = None
        values = settings = Study("", Forage.kind).changed(cell).settings
    else:
        stored, values, settings = _stored_cell(out, cell)
    prefixes = ("world.", "life.", "change.")  # a policy needs no other part
    model = Forage.from_settings({name: value for name, value in settings.items() if name.startswith(prefixes)})
    last = stored.study.generations - 1 if stored else 0
    if out is not None and stored and stored.study.stop:
        last = int(final_piece(out, values, replicate).last_generations[0])
    environment, key = _worlds_and_key(model, stored, replicate, last)
    lives = model.draw_lives(key, environment, 1).of(0)
    trace = trace_policy(policy, model.world, model.life.moves, lives)
    return _as_dataset(model, lives, trace, f"{type(policy).__name__} in the worlds of replicate {replicate}", values)


def named_policy(name: str, arc: float) -> Policy:
    """Return the policy that the command line calls `name`. `arc` is that of "hand-coded", in degrees."""
    arc = _ARC.check("arc", arc)
    policies: dict[str, Policy] = {"hand-coded": HandCoded(arc), "one-way": OneWayTurner(), "random": RandomActions()}
    return policies[_POLICY.check("policy", name)]


def _stored_cell(
    out: str | os.PathLike[str], cell: Named
) -> tuple[Manifest, Mapping[str, SettingValue], Mapping[str, SettingValue]]:
    """Return a folder's manifest, and one cell's coordinates and settings.

    Raises an `InputError` unless the folder holds a `forage` study that was run under today's rules.
    """
    stored = Folder(out).manifest()
    if stored.study.model != Forage.kind:
        raise InputError(f"{out} holds a {stored.study.model} study; only forage has lives to replay")
    if (version := format_1.model_version(stored)) != Forage.version:
        raise InputError(f"{out} was run under version {version} of the rules, and these are version {Forage.version}")
    grid = stored.study.grid
    position = grid.position_of(flattened(cell), first_by_default=True)
    settings = {name: value for name, value in grid.values(position).items() if value is not None}
    return stored, grid.coordinates(position), as_before(Forage.declared()) | settings


def _model_as_run(stored: Manifest, settings: Mapping[str, SettingValue], study: Source | None) -> Forage:
    """Build the model of a stored cell. A user's parts come from `study`, and must be the code that the run had."""
    user_kinds = [str(kind) for name, kind in settings.items() if name.endswith(".kind") and ":" in str(kind)]
    if user_kinds and study is None:
        raise InputError(
            f'the run uses "{user_kinds[0]}", and results never import code; give its study too, with study='
        )
    given = Study("", Forage.kind) if study is None else load(study)
    if missing := [name for name in user_kinds if name not in given.code]:
        raise InputError(f'the study does not have "{missing[0]}", which the run used')
    template = Templates(given)(settings)
    for key, code_probe in code_probes(given, template, stored.code).items():
        if versions := stored.code.get(key):
            now = code_probe.take_evidence(versions)
            # A folder of format 2 has no source to compare, and must still replay.
            if any(version.source for version in versions):
                differs = bool(evidence.doubt_about(versions, now))
            else:
                differs = not evidence.computes_alike(versions, now)
            if differs:
                raise InputError(f'the study has other code for "{now.name}" than the run had')
    assert isinstance(template.model, Forage)
    return template.model


def _worlds_and_key(
    model: Forage, stored: Manifest | None, replicate: int, generation: int
) -> tuple[jax.Array, jax.Array]:
    """Return the worlds of one of a replicate's generations, and the key of its lives. Without a run, the seed is 0."""
    seed, stage = (stored.study.seed, stored.stage) if stored else (0, 0)
    life_key = substreams(step_key(seed, replicate, generation, stage), 1)[0]
    return model.init(init_key(seed, replicate), generation).environment, life_key


def _as_dataset(model: Forage, lives: Lives, trace: Trace, title: str, cell: Mapping[str, SettingValue]) -> xr.Dataset:
    """Label a trace's axes, and add each life's start and food, and the attributes that `draw_life` needs."""
    variables: dict[str, tuple[str | tuple[str, ...], np.ndarray]] = {
        name: (("life", "move", "food")[: v.ndim], np.asarray(v)) for name, v in trace._asdict().items()
    }
    starts = zip(("start_x", "start_y", "start_heading"), model.world.place(lives.starts), strict=True)
    variables |= {name: ("life", np.asarray(values)) for name, values in starts}
    variables |= {
        f"food_{name}": (("life", "food"), np.asarray(lives.food[..., axis])) for axis, name in enumerate("xy")
    }
    described = ", ".join(f"{name} = {plain(value)}" for name, value in cell.items())
    return xr.Dataset(variables, attrs={"title": title, "cell": described, "side": model.world.side})
