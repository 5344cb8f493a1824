"""Reading study files."""

import dataclasses
import functools
import importlib.machinery
import importlib.util
import inspect
import os
import re
import sys
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

from evojax_lab.errors import InputError, unknown
from evojax_lab.models import MODELS
from evojax_lab.settings.declarations import Setting
from evojax_lab.study.bundled import bundled
from evojax_lab.study.cells import checked
from evojax_lab.study.given import Named, flattened
from evojax_lab.study.stored import FILE_NAME, study_in
from evojax_lab.study.study import Study
from evojax_lab.usercode.naming import Code, short_name

# A bundled study's name, a study file, a run's folder, a `Study`, or a model: a name, a class or an object.
Source: TypeAlias = Any

_LARGEST_FILE = 2**22


def load(
    study: Source,
    *,
    settings: Named = (),
    sweep: Named = (),
    arms: Any = None,
    replicates: int | None = None,
    generations: int | None = None,
    seed: int | None = None,
    metrics: Sequence[Any] | None = None,
    record_every: int | None = None,
    start_from: Any = None,
    stop: Mapping[str, Any] | Literal[False] | None = None,
) -> Study:
    """A checked study, with any changes on top. Nothing is compiled.

    Args:
        study: A bundled study's name, a study file, a `Study`, or a model: by name, as a class or already built.
            A run's folder gives the study that made it, and imports the code that the study names, as a file does.
        settings: Values by dotted name. A `kind` may be a function, a class or an object.
        sweep: A list of values for each setting to sweep. The cells are the full grid.
        arms: A mapping of names to settings, a list of settings or a DataFrame. They are crossed with the sweep.
        replicates, generations, seed: How often, how long, and from which random numbers.
        metrics: Names or functions, in place of the defaults.
        record_every: Record generations 0, this, twice this and so on, and the last.
        start_from: A run's folder, one genome, or a population for every replicate or for each.
        stop: Such as `{"metric": "fitness_best", "above": 0.99}`, or with "below". A replicate ends in the first
            generation that reaches that level. False removes the study's rule.

    Raises:
        InputError: If a setting is unknown, a cell is impossible, or an axis has no effect.

    >>> load("nk-diversity", settings={"mutation.per": "locus"}, sweep={"landscape.k": [0, 5]}).sweep
    {'learner.guesses': (0, 10, 30), 'landscape.k': (0, 5)}
    """
    whole: dict[str, Any] = {"replicates": replicates, "generations": generations, "seed": seed, "metrics": metrics}
    whole |= {"record_every": record_every, "start_from": start_from, "stop": stop}
    given = [*flattened(settings).items(), *((name, value) for name, value in whole.items() if value is not None)]
    if not isinstance(study, str | os.PathLike) or (path := _find(study)) is None:
        return checked((study if isinstance(study, Study) else _of_model(study)).changed(given, sweep, arms))
    changed = (study_in(path) if path.is_dir() else _read(path)).changed(given, sweep, arms)
    try:
        return checked(changed)
    except InputError as error:
        raise InputError(f"{study}: {error}") from None


def _find(source: str | os.PathLike[str]) -> Path | None:
    """Return the study file or the run's folder that `source` names, or None if it names a model.

    A run's folder often has the name of its study, so text that is a bundled study's or a model's name means that.
    """
    path, name = Path(source).expanduser(), str(source).lower()
    if (path.exists() and not path.is_dir()) or (not isinstance(source, str) and (path / FILE_NAME).exists()):
        return path
    if name in bundled():
        return bundled()[name]
    if name in MODELS or re.fullmatch(r"[\w.]{2,}:[\w.]+", name):
        return None
    if path.is_dir():
        return path
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"{path}: there is no such study file or folder")
    raise unknown("study", str(source), [*bundled(), *MODELS])


def _of_model(model: Any) -> Study:
    """A study of one cell: the model's defaults, or its settings if it is already built."""
    if isinstance(model, str) and ":" not in model:
        return Study(kind := _one_of(MODELS, "model", model), kind)
    code = Code.named(model.strip()) if isinstance(model, str) else Code.of(model)
    model = code.target
    if named := next((name for name, built_in in MODELS.items() if model is built_in), None):
        return Study(named, named)
    if type(model) in MODELS.values():
        parts = {f"{name}.kind": getattr(model, name) for name in model.slots()}
        metrics = [metric.target if isinstance(metric, Code) else metric for metric in model.metrics]
        study = Study(model.kind, model.kind, kernel=getattr(model, "kernel", "auto"))
        return study.changed(parts | {"population": model.population, "metrics": metrics})
    if dataclasses.is_dataclass(model) and not isinstance(model, type):
        fields = {field.name: getattr(model, field.name) for field in dataclasses.fields(model)}
        if fields.keys() == inspect.signature(type(model)).parameters.keys():  # so it can be built again, and swept
            code = Code(code.name, functools.partial(type(model), **fields))
    return Study(short_name(code.name), code.name, code={code.name: code})


def _read(path: Path) -> Study:
    try:
        tables = _parse(path)
        arms = [tables.pop(name) for name in list(tables) if name.strip().lower() == "arms"]
        if len(arms) > 1:
            raise InputError("arms is given twice, in different letter case; spell it one way")
        entries = flattened(tables)
        _find_modules_beside(path, [*entries.values(), *arms])
        base = _base(path.stem, entries.pop("base", None), entries.pop("model", None))
        sweep = {name.removeprefix("sweep."): entries.pop(name) for name in list(entries) if name.startswith("sweep.")}
        # `show` writes out every default, and sweeping one of those should not need it deleted.
        kinds = {name: kind for name, kind in entries.items() if name.endswith(".kind") and name not in sweep}
        for name, setting in base.changed(kinds).declared.items():
            if name in sweep and name in entries and entries[name] in (setting.default, _as_list(setting.default)):
                del entries[name]
        if not isinstance(entries.get("start_from", ""), str):
            raise InputError(f"start_from = {entries['start_from']}: must be a run's folder, in quotes")
        study = base.changed(entries, sweep, *arms)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return dataclasses.replace(study, inherited=frozenset(study.sweep)) if path in bundled().values() else study


def _as_list(value: object) -> object:
    """Return a tuple as the list that a file has in its place, and anything else as it is."""
    return list(value) if isinstance(value, tuple) else value


def _find_modules_beside(path: Path, values: list[Any]) -> None:
    """Make importable the modules that a file names and that lie beside it."""
    folder = path.resolve().parent
    for name in re.findall(r"(\w+)[\w.]*:\w", str(values)):
        if beside := importlib.machinery.PathFinder.find_spec(name, [str(folder)]):
            if str(folder) not in sys.path:
                sys.path.append(str(folder))  # last, so that it shadows no library
            found = importlib.util.find_spec(name)
            if (
                found
                and found.origin
                and beside.origin
                and Path(found.origin).resolve() != Path(beside.origin).resolve()
            ):
                raise InputError(f"the module {name} could be {beside.origin} or {found.origin}; rename one")


def _parse(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"it has {path.stat().st_size:,} bytes; a study file may have {_LARGEST_FILE:,}")
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(str(error.strerror)) from None
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        lines, place = text.split("\n"), re.search(r"at line (\d+)", str(error))
        line = lines[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        cause = "given twice" if re.search("overwrite|twice|redefine|Duplicate", str(error)) else "not valid TOML"
        raise InputError(f"{line.strip()[:200]!r} is {cause}: {error}") from None


def _base(name: str, base: object, model: object) -> Study:
    """What a file builds on: a bundled study, or a model's defaults."""
    if base is None:
        if not isinstance(model, str):
            raise InputError(
                f'it must set model ({", ".join(MODELS)} or "module:Name") or base ({", ".join(bundled())})'
            )
        return dataclasses.replace(_of_model(model), name=name)
    kind = None if model is None else _one_of(MODELS, "model", model)
    study = _read(bundled()[_one_of(bundled(), "base", base)])
    if kind not in (None, study.model_kind):
        raise InputError(f'model = "{kind}": must be "{study.model_kind}", the model of its base, or be left out')
    return dataclasses.replace(study, name=name)


def _one_of(options: dict[str, Any], name: str, value: object) -> str:
    return Setting(str, "", "stated", "", choices=tuple(options)).check(name, value)
