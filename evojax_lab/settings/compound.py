"""Settings that come from a user's compound defaults: tuples, and the fields of a dataclass or a named tuple.

With `hidden=(40, 40)` and `params=EnvParams()`, a task has the settings `task.hidden`, `task.params.gravity` and so on.
They are all static, floats included. Code therefore gets the Python numbers that it would get without the engine, and
may branch on them.
"""

import collections
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from evojax_lab.errors import InputError
from evojax_lab.settings.declarations import Setting, SettingValue, user_setting
from evojax_lab.usercode.defaults import fields_of

_SCALARS = (bool, int, float, str)


def compound_settings(defaults: Mapping[str, object], meaning: str) -> dict[str, Setting]:
    """Return a setting for each tuple and each field within a `Code.compound_defaults`, by a path like "params.mass".

    A value that no setting can hold, such as an array or an infinity, is left out, and keeps its default. So are names
    that differ only in letter case. Each setting's `before` is its default, since the cells of format 2 are named
    without these settings. A folder keeps to the first such default that it meets: see `study.cells.Templates`.
    """
    found = {}
    for name, default in defaults.items():
        for path, value, kind in _leaves(name, default, None):
            setting = user_setting(kind, value, meaning, before=value)
            try:
                setting.check(path, value)
            except InputError:
                continue
            found[path] = setting
    spellings = collections.Counter(path.lower() for path in found)
    return {path: setting for path, setting in found.items() if spellings[path.lower()] == 1}


def as_keywords(defaults: Mapping[str, object], values: Mapping[str, object]) -> dict[str, object]:
    """Turn settings by path into the keyword arguments of a user's code.

    Args:
        defaults: The code's `compound_defaults`.
        values: The value of each setting. Those that lie within a compound default replace its fields.

    Returns:
        The plain settings as they are, and each compound argument that differs from its default.
    """
    keywords = {path: value for path, value in values.items() if path.partition(".")[0] not in defaults}
    for name, default in defaults.items():
        changed = _changed(name, default, values)
        if changed is not default:
            keywords[name] = changed
    return keywords


def _changed(path: str, default: Any, values: Mapping[str, object]) -> object:
    """Return a copy of the default with the values at or below this path, or the default itself if it has them."""
    if path in values:
        return default if values[path] == _plain(default) else values[path]
    changes = {}
    for name, (old, _) in fields_of(default).items():
        new = _changed(f"{path}.{name}", old, values)
        if new is not old:
            changes[name] = new
    if not changes:
        return default
    return default._replace(**changes) if hasattr(default, "_asdict") else dataclasses.replace(default, **changes)


def _leaves(path: str, value: Any, annotation: object) -> Iterator[tuple[str, SettingValue, type]]:
    """Give the path, the value and the type of each scalar and each tuple of scalars within a default."""
    if fields := fields_of(value):
        for name, (inner, annotation) in fields.items():
            yield from _leaves(f"{path}.{name}", inner, annotation)
        return
    value = _plain(value)
    kinds = set(map(type, value if isinstance(value, tuple) else [value]))
    # A library may write `gravity: float = 10`, and its users cannot mend that.
    if kinds == {int, float} or (kinds == {int} and annotation in (float, "float")):
        kinds = {float}
    kind = next(iter(kinds), int)  # an empty tuple is taken to hold whole numbers
    if len(kinds) <= 1 and kind in _SCALARS:
        yield path, value, kind


def _plain(value: object) -> object:
    """Return a value with Python's numbers in place of NumPy's."""
    if type(value) is tuple:
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value
