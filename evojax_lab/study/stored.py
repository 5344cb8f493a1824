"""The study that made a results folder, built again from the folder's record of it."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import Any

from evojax_lab.errors import InputError
from evojax_lab.models import MODELS
from evojax_lab.settings.compound import compound_settings
from evojax_lab.settings.declarations import as_before
from evojax_lab.study.record import StudyRecord
from evojax_lab.study.stopping import STOP
from evojax_lab.study.study import RUN_SETTINGS, Study
from evojax_lab.usercode.naming import Code, already_imported, name_of

FORMAT_VERSION = 3  # of the results folders that this version writes
FILE_NAME = "study.json"  # a folder's manifest


@contextlib.contextmanager
def manifest_data(folder: Path) -> Iterator[dict[str, Any]]:
    """Give the contents of a folder's `study.json`, for the block to validate.

    Raises:
        InputError: If the file is missing or of a later format, or if the block finds it damaged.
    """
    path = folder / FILE_NAME
    try:
        data = json.loads(path.read_text(encoding="utf-8-sig"))
        check_format(path, data["format_version"])
        yield data
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{folder} holds no run: it has no {FILE_NAME}") from None
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged ({str(error).splitlines()[0]}); restore it, or use another folder"
        ) from None


def check_format(path: Path, version: int) -> None:
    """Refuse a file that a later version of this package wrote."""
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, and this evojax-lab reads up to {FORMAT_VERSION}; upgrade it")


def study_in(folder: Path) -> Study:
    """Return the study that made a folder. This imports the user's code that the study names."""
    with manifest_data(folder) as data:
        record = StudyRecord.model_validate(data["study"])
        kernel, objects = data["kernel"], data.get("objects")
    if objects:
        raise InputError(
            f'{folder}: the run was given "{objects[0]}" as an object, whose values the folder does not '
            "hold. Load the study as it was loaded for the run"
        )
    try:
        study = study_of_record(record, {})
    except InputError as error:
        raise InputError(f"{folder}: {error}") from None
    # Formats 1 and 2 do not list their objects. One is recorded under the name of its class, but without settings.
    unrecorded = _unrecorded(study, record)
    for name, setting in study.declared.items():
        if name in unrecorded and setting.status == "your own" and setting.before is None:
            raise InputError(
                f"{folder}: your code has a setting {name} that the run did not have. Either the run was given an "
                "object and not its class, or the code has been edited. Load the study as it was loaded for the run"
            )
    return dataclasses.replace(study, kernel=kernel if kernel in ("portable", "vmap") else "auto")


def names_of_objects(study: Study) -> list[str]:
    """Return the names of the user's code that holds values which neither its name nor its settings bring back."""

    def holds_values(target: object, settings: Set[str]) -> bool:
        if isinstance(target, functools.partial):
            return bool(target.args or target.keywords.keys() - settings) or holds_values(target.func, settings)
        if not hasattr(target, "__qualname__"):  # so it is an object
            return getattr(target, "__dict__", None) != {}
        # A method or a wrapper has the name of another function. A name that finds nothing is refused later.
        return already_imported(name_of(target)) not in (target, None)

    def settings_of(code: Code) -> Set[str]:
        if code.name in study.metrics:
            return set()
        return code.defaults.keys() | compound_settings(code.compound_defaults, "").keys()

    given = (code for code in study.code.values() if not code.imported)
    return sorted(code.name for code in given if holds_values(code.target, settings_of(code)))


def study_of_record(record: StudyRecord, code: Mapping[str, Code]) -> Study:
    """Build the study that a record describes.

    Args:
        record: As a folder or its results hold it.
        code: What some of the record's "module:Name" stand for. Any others are imported.
    """
    settings = {name: value for name, value in record.settings.items() if value is not None}
    of_whole_study: dict[str, object] = {name: getattr(record, name) for name in RUN_SETTINGS}
    of_whole_study["start_from"] = record.start_from
    if record.stop:
        of_whole_study[STOP] = record.stop.model_dump(exclude_none=True)
    if record.metrics:
        of_whole_study["metrics"] = record.metrics
    if record.model not in {*MODELS, *code}:
        code = {**code, record.model: Code.named(record.model)}
    study = Study(record.name, record.model, code=code).changed(
        settings | of_whole_study, record.sweep, dict(record.arms) or None
    )
    unrecorded = _unrecorded(study, record)
    study = study.changed({name: value for name, value in as_before(study.declared).items() if name in unrecorded})
    # A record lists the defaults too. Kept as given values, they would override those of a part that is chosen later.
    given = {name: value for name, value in study.settings.items() if value != study.declared[name].default}
    # The run accepted these axes, so none is refused now for having no effect.
    return dataclasses.replace(study, settings=given, inherited=frozenset(study.sweep))


def _unrecorded(study: Study, record: StudyRecord) -> set[str]:
    """Return the names of the study's settings that its record does not mention."""
    return study.declared.keys() - record.grid.in_use().keys()
