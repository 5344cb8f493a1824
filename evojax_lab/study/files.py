"""Reading study files."""

import dataclasses
import importlib.machinery
import importlib.util
import os
import re
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from evojax_lab.errors import InputError, unknown
from evojax_lab.models import MODELS
from evojax_lab.parts.settings import Setting
from evojax_lab.study.bundled import bundled
from evojax_lab.study.study import Named, Study, flattened

Source: TypeAlias = str | os.PathLike[str] | Study

_LARGEST_FILE = 2**22


def load(
    study: Source,
    *,
    settings: Named = (),
    sweep: Named = (),
    replicates: int | None = None,
    generations: int | None = None,
    seed: int | None = None,
    metrics: Sequence[Any] | None = None,
) -> Study:
    """A bundled study by name, or a study file by path, with any changes on top.

    Raises `InputError` if any setting is unknown or any cell impossible. Nothing is compiled.

    >>> load("nk-diversity", settings={"mutation.per": "locus"}, sweep={"landscape.k": [0, 5]}).sweep
    {'learner.guesses': (0, 10, 30), 'landscape.k': (0, 5)}
    """
    run = {"replicates": replicates, "generations": generations, "seed": seed, "metrics": metrics}
    given = [*flattened(settings).items(), *((name, value) for name, value in run.items() if value is not None)]
    if isinstance(study, Study):
        return study.changed(given, sweep).checked()
    path = _find(study)
    changed = _read(path).changed(given, sweep)
    try:
        return changed.checked()
    except InputError as error:
        raise InputError(f"{study}: {error}") from None


def _find(source: str | os.PathLike[str]) -> Path:
    path, name = Path(source).expanduser(), str(source).lower()
    if path.exists() and not path.is_dir():
        return path
    if name in bundled():
        return bundled()[name]
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"{path}: there is no such study file")
    raise unknown("study", str(source), bundled())


def _read(path: Path) -> Study:
    try:
        entries = flattened(_parse(path))
        base = _base(path.stem, entries.pop("base", None), entries.pop("model", None))
        sweep = {name.removeprefix("sweep."): entries.pop(name) for name in list(entries) if name.startswith("sweep.")}
        # `show` writes out every default, and sweeping one of those should not need it deleted.
        for name, setting in base.declared.items():
            if name in sweep and name in entries and entries[name] == setting.default:
                del entries[name]
        _find_modules_beside(path, [*entries.values(), *sweep.values()])
        return base.changed(entries, sweep)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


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
    kind = None if model is None else _one_of(MODELS, "model", model)
    if base is None:
        if kind is None:
            raise InputError(f"it must set model ({', '.join(MODELS)}) or base ({', '.join(bundled())})")
        return Study(name, kind)
    study = _read(bundled()[_one_of(bundled(), "base", base)])
    if kind not in (None, study.model_kind):
        raise InputError(f'model = "{kind}": must be "{study.model_kind}", the model of its base, or be left out')
    return dataclasses.replace(study, name=name)


def _one_of(options: dict[str, Any], name: str, value: object) -> str:
    return Setting(str, "", "stated", "", choices=tuple(options)).check(name, value)
