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
from evojax_lab.settings.declarations import LARGEST_FLOAT32, Setting, spell
from evojax_lab.usercode.defaults import fields_of

_SCALARS = (bool, int, float, str)
_LARGEST_INT32 = 2**31 - 1


class TupleSetting(Setting):
    """A setting whose value is a tuple of any length. Its `type` and its range are those of the elements."""

    @property
    def allowed(self) -> str:
        return f"a list, of which each item is {self._of_element.allowed}"

    def check(self, name: str, value: object) -> Any:
        if value is None and self.default is None:
            return None
        if not (isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1):
            raise InputError(f"{name} = {spell(value)}: must be {self.allowed}")
        items: Any = value
        return tuple(self._of_element.check(f"{name}[{index}]", item) for index, item in enumerate(items))

    @property
    def _of_element(self) -> Setting:
        return Setting(self.type, self.type(), self.status, self.meaning, self.low, self.high)


def compound_settings(defaults: Mapping[str, Any], meaning: str) -> dict[str, Setting]:
    """Return a setting for each tuple and each field within `compound_defaults`, by its path, such as "params.gravity".

    A value that no setting can hold, such as an array or an infinity, is left out, and keeps its default. So are names
    that differ only in letter case. Each setting's `before` is its default, so it enters the name of a cell only if it
    is changed. An edit of the default shows in the code's fingerprint instead, since the value is compiled in.
    """
    found = {}
    for name, default in defaults.items():
        for path, value, kind in _leaves(name, default, None):
            limit = LARGEST_FLOAT32 if kind is float else _LARGEST_INT32
            setting = (TupleSetting if isinstance(value, tuple) else Setting)(
                kind, value, "your own", meaning, -limit, limit, before=value
            )
            try:
                setting.check(path, value)
            except InputError:
                continue
            found[path] = setting
    spellings = collections.Counter(path.lower() for path in found)
    return {path: setting for path, setting in found.items() if spellings[path.lower()] == 1}


def as_keywords(defaults: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Turn settings by path into the keyword arguments of a user's code.

    Args:
        defaults: As `compound_defaults` gives them.
        values: The value of each setting. Those that lie within a compound default replace its fields.

    Returns:
        The plain settings as they are, and each compound argument that differs from its default.
    """
    keywords = {path: value for path, value in values.items() if path.partition(".")[0] not in defaults}
    for name, default in defaults.items():
        if (changed := _changed(name, default, values)) is not default:
            keywords[name] = changed
    return keywords


def _changed(path: str, default: Any, values: Mapping[str, Any]) -> Any:
    """Return a copy of the default with the values at or below this path, or the default itself if it has them."""
    if path in values:
        return default if values[path] == _plain(default) else values[path]
    fields = {name: (old, _changed(f"{path}.{name}", old, values)) for name, (old, _) in fields_of(default).items()}
    if not (changes := {name: new for name, (old, new) in fields.items() if new is not old}):
        return default
    return default._replace(**changes) if hasattr(default, "_asdict") else dataclasses.replace(default, **changes)


def _leaves(path: str, value: Any, annotation: object) -> Iterator[tuple[str, Any, type]]:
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
    if len(kinds) <= 1 and (kind := next(iter(kinds), int)) in _SCALARS:
        yield path, value, kind


def _plain(value: Any) -> Any:
    """Return a value with Python's numbers in place of NumPy's."""
    if type(value) is tuple:
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value
