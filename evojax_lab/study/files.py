"""Loading a study: from a TOML file, a bundled name, a results folder or a model."""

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
from evojax_lab.settings.declarations import one_of
from evojax_lab.study.bundled import bundled
from evojax_lab.study.cells import checked
from evojax_lab.study.given import Named, flattened
from evojax_lab.study.stored import FILE_NAME, study_in
from evojax_lab.study.study import Study
from evojax_lab.usercode.naming import Code, short_name

# A bundled study's name, a study file, a run's folder, a `Study`, or a model: a name, a class or an object.
Source: TypeAlias = Any

_LARGEST_FILE = 2**22  # bytes
_LONGEST_QUOTE = 200  # characters of a faulty line that a message shows


def load(
    study: Source,
    *,
    settings: Named = (),
    sweep: Named = (),
    arms: object = None,
    replicates: int | None = None,
    generations: int | None = None,
    seed: int | None = None,
    metrics: Sequence[object] | None = None,
    record_every: int | None = None,
    start_from: object = None,
    stop: Mapping[str, object] | Literal[False] | None = None,
) -> Study:
    """Load a study, apply any changes on top of it, and check it. Nothing is compiled.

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
    of_whole_study: dict[str, object] = {
        "replicates": replicates,
        "generations": generations,
        "seed": seed,
        "metrics": metrics,
        "record_every": record_every,
        "start_from": start_from,
        "stop": stop,
    }
    # As pairs, so that a name which is both a keyword and in `settings` is refused.
    given = list(flattened(settings).items())
    given += [(name, value) for name, value in of_whole_study.items() if value is not None]
    path = _find(study) if isinstance(study, str | os.PathLike) else None
    if path is None:
        base = study if isinstance(study, Study) else _of_model(study)
        return checked(base.changed(given, sweep, arms))
    base = study_in(path) if path.is_dir() else _read(path)
    changed = base.changed(given, sweep, arms)
    try:
        return checked(changed)
    except InputError as error:
        raise InputError(f"{study}: {error}") from None


def _find(source: str | os.PathLike[str]) -> Path | None:
    """Return the study file or the run's folder that `source` names, or None if it names a model.

    A run's folder often has the name of its study, so text that is a bundled study's or a model's name means that.
    """
    path = Path(source).expanduser()
    name = str(source).lower()
    if (path.exists() and not path.is_dir()) or (not isinstance(source, str) and (path / FILE_NAME).exists()):
        return path
    if name in bundled():
        return bundled()[name]
    if name in MODELS or re.fullmatch(r"[\w.]{2,}:[\w.]+", name):  # a "module:Name", and no Windows drive
        return None
    if path.is_dir():
        return path
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"{path}: there is no such study file or folder")
    raise unknown("study", str(source), [*bundled(), *MODELS])


def _of_model(model: Any) -> Study:
    """Return a study of one cell, with the model's defaults, or with its settings if it is already built."""
    if isinstance(model, str) and ":" not in model:
        kind = one_of("model", model, MODELS)
        return Study(kind, kind)
    code = Code.named(model.strip()) if isinstance(model, str) else Code.of(model)
    model = code.target
    for kind, model_type in MODELS.items():
        if model is model_type:
            return Study(kind, kind)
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
    """Read a study file. Errors start with its path, and the axes of a bundled one count as inherited."""
    try:
        study = _of_tables(path, _parse(path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return dataclasses.replace(study, inherited=frozenset(study.sweep)) if path in bundled().values() else study


def _of_tables(path: Path, tables: dict[str, object]) -> Study:
    """Build the study that the parsed contents of the file at `path` describe."""
    # The arms are taken out before the rest is flattened, since their names keep their letter case.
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
    return base.changed(entries, sweep, arms[0] if arms else None)


def _as_list(value: object) -> object:
    """Return a tuple as the list that a file has in its place, and anything else as it is."""
    return list(value) if isinstance(value, tuple) else value


def _find_modules_beside(path: Path, values: list[object]) -> None:
    """Put a study file's folder on `sys.path` if any "module:Name" among its values names a module that lies there.

    Raises:
        InputError: If Python would import another module of that name instead.
    """
    folder = str(path.resolve().parent)
    for name in re.findall(r"(\w+)[\w.]*:\w", str(values)):
        beside = importlib.machinery.PathFinder.find_spec(name, [folder])
        if beside is None:
            continue
        if folder not in sys.path:
            sys.path.append(folder)  # last, so that it shadows no library
        found = importlib.util.find_spec(name)
        if found and found.origin and beside.origin and Path(found.origin).resolve() != Path(beside.origin).resolve():
            raise InputError(f"the module {name} could be {beside.origin} or {found.origin}; rename one")


def _parse(path: Path) -> dict[str, object]:
    """Parse a TOML file, or raise an `InputError` that says why it cannot be read and quotes any faulty line."""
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
        place = re.search(r"at line (\d+)", str(error))  # an error at the end of the text has none
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        cause = "given twice" if re.search("overwrite|twice|redefine|Duplicate", str(error)) else "not valid TOML"
        raise InputError(f"{line.strip()[:_LONGEST_QUOTE]!r} is {cause}: {error}") from None


def _base(name: str, base: object, model: object) -> Study:
    """Return the study that a file builds on, under its `name`: the bundled `base`, or else `model`'s defaults."""
    if base is None:
        if not isinstance(model, str):
            raise InputError(
                f'it must set model ({", ".join(MODELS)} or "module:Name") or base ({", ".join(bundled())})'
            )
        return dataclasses.replace(_of_model(model), name=name)
    kind = None if model is None else one_of("model", model, MODELS)
    study = _read(bundled()[one_of("base", base, bundled())])
    if kind not in (None, study.model_kind):
        raise InputError(f'model = "{kind}": must be "{study.model_kind}", the model of its base, or be left out')
    return dataclasses.replace(study, name=name)
