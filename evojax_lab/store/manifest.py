"""`study.json`: what a results folder holds, and which changes may extend it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from evojax_lab.errors import InputError
from evojax_lab.parts.settings import Value, spell
from evojax_lab.store.atomic import replacing
from evojax_lab.study.study import Study

FORMAT_VERSION = 1
FILE_NAME = "study.json"


class _Study(pydantic.BaseModel):
    name: str
    model: str
    replicates: int
    generations: int
    seed: int
    metrics: list[str]
    code: dict[str, str]
    settings: dict[str, Value]
    sweep: dict[str, list[Value]]


class _Manifest(pydantic.BaseModel):
    model_version: int
    study: _Study
    finished: _Study | None  # that results.nc holds
    kernel: Literal["auto", "portable", "fused"]
    cells: list[Annotated[str, pydantic.Field(pattern="^[0-9a-f]+$")]]  # folders of pieces, in the grid's order


def describe(study: Study) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "model_version": study.model_type.version, "study": study.resolved()}


def write(folder: Path, manifest: dict[str, Any]) -> None:
    with replacing(folder / FILE_NAME) as temporary:
        temporary.write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def read(folder: Path) -> dict[str, Any]:
    path = folder / FILE_NAME
    try:
        manifest = json.loads(path.read_text(encoding="utf-8-sig"))
        check_format(path, manifest["format_version"])
        pydantic.TypeAdapter(_Manifest).validate_python(manifest)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{folder} holds no run: it has no {FILE_NAME}") from None
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged ({str(error).splitlines()[0]}); restore it, or use another folder"
        ) from None
    return manifest


def check_format(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, and this evojax-lab reads up to {FORMAT_VERSION}; upgrade it")


def check_extends(folder: Path, stored: dict[str, Any], wanted: Study) -> None:
    """Refuse any change but more replicates, more generations or more swept values.

    An unfinished extension may be taken back, as far as the last study that finished.
    """
    differences = list(_differences(stored, wanted))
    if differences and (not stored["finished"] or any(_differences(stored | {"study": stored["finished"]}, wanted))):
        raise InputError(
            f"{folder} holds a different study, and nothing in it was changed:\n"
            + "".join(f"  {name}: stored {old}, now {new}\n" for name, old, new in differences)
            + "A run may only add replicates, generations or swept values. Use another folder."
        )


def _differences(stored: dict[str, Any], wanted: Study) -> Iterator[tuple[str, object, object]]:
    old, new = stored["study"], wanted.resolved()
    if old["model"] != new["model"]:
        yield "model", old["model"], new["model"]
        return
    if stored["model_version"] != wanted.model_type.version:
        yield "model version", stored["model_version"], wanted.model_type.version
    yield from ((name, old[name], new[name]) for name in ("seed", "metrics") if old[name] != new[name])
    yield from ((name, old[name], new[name]) for name in ("replicates", "generations") if old[name] > new[name])
    for name in old["code"].keys() & new["code"].keys():
        if old["code"][name] != new["code"][name]:
            yield f"the code of {name}", old["code"][name], new["code"][name]
    # A setting that the stored study lacks is newer than it, and so was at its default.
    before = {name: [setting.default] for name, setting in wanted.model_type.declared().items()} | values_in_use(old)
    for name, now in values_in_use(new).items():
        if not set(before.get(name, now)) <= set(now):
            yield name, ", ".join(map(spell, before[name])), ", ".join(map(spell, now))


def values_in_use(study: dict[str, Any]) -> dict[str, list[Any]]:
    """Every value that each setting takes in a resolved study."""
    return {name: [value] for name, value in study["settings"].items()} | study["sweep"]
