"""A setting's one declaration: its default, range, meaning and standing in the paper."""

import dataclasses
import difflib
import functools
import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeAlias

import equinox as eqx
import numpy as np
import pydantic
from jaxtyping import ArrayLike

from evojax_lab.errors import InputError

SettingValue: TypeAlias = bool | int | float | str | tuple[bool | int | float | str, ...] | None
Status: TypeAlias = Literal["stated", "inferred", "assumed", "our control", "your own"]
# Given as a number and kept as a float32 array leaf, so that a new value does not recompile.
TracedFloat: TypeAlias = ArrayLike

LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


@dataclasses.dataclass(frozen=True)
class Setting:
    """One setting. A default of None means that it is derived from others, or must be given.

    A setting that is added to a released model needs `before`: the value with which the model computes what it did
    before the setting existed. At that value the setting is left out of a cell's name, so stored folders still extend.
    Unlike the default, it must never change.
    """

    type: type
    default: SettingValue
    status: Status
    meaning: str
    low: float = 0
    high: float = LARGEST_FLOAT32
    choices: tuple[str, ...] = ()  # empty for free text
    traced: bool = False
    user_spellings: tuple[str, ...] = ()  # how a user's part is written, such as "module:Name", if it takes one
    before: SettingValue = None  # None for a setting that has always existed

    def is_as_before(self, value: object) -> bool:
        """Whether this value gives the results that the model gave before the setting existed."""
        return self.before is not None and value == (as_it_runs(self.before) if self.traced else self.before)

    @property
    def allowed(self) -> str:
        """The valid values, in words."""
        if self.type is bool:
            return "true or false"
        if self.type is str:
            return " or ".join(map(spell, (*self.choices, *self.user_spellings))) or "text"
        noun = "number" if self.type is float else "whole number"
        if self.high == LARGEST_FLOAT32:
            return f"a finite {noun}" + (f", {self.low:g} or more" if self.low > -self.high else "")
        return f"a {noun} from {self.low:,} to {self.high:,}"

    def check(self, name: str, value: object) -> Any:
        """`value` as this setting's type, or an `InputError` that names the setting."""
        if value is None and self.default is None:
            return None
        if self.user_spellings and isinstance(value, str) and ":" in value:
            return value.strip()
        plain = self._tidy(value)
        if self.user_spellings and not self.choices:
            raise InputError(f"{name} = {spell(value)}: must be {self.allowed}")
        try:
            checked = _validator(self).validate_python(plain, strict=True)
        except pydantic.ValidationError:
            nearest = difflib.get_close_matches(str(plain), self.choices, n=1)
            hint = f"; did you mean {spell(nearest[0])}?" if nearest else ""
            raise InputError(f"{name} = {spell(value)}: must be {self.allowed}{hint}") from None
        return as_it_runs(checked) if self.traced else checked

    def _tidy(self, value: Any) -> Any:
        """Accept the harmless spellings: NumPy scalars, 1e3 for a count, and any letter case."""
        if getattr(value, "shape", None) == ():
            value = value.item()
        if self.type is int and isinstance(value, float) and value.is_integer():
            return int(value)
        return value.lower() if isinstance(value, str) and self.choices else value


@functools.cache
def _validator(setting: Setting) -> pydantic.TypeAdapter:
    literal: Any = Literal
    annotated: Any = Annotated
    if setting.type in (bool, str):
        return pydantic.TypeAdapter(literal[setting.choices] if setting.choices else setting.type)
    return pydantic.TypeAdapter(annotated[setting.type, pydantic.Field(ge=setting.low, le=setting.high)])


def as_it_runs(number: Any) -> float:
    """The shortest decimal of the nearest float32, so that 0.30000000000000004 is 0.3."""
    return float(str(np.float32(number))) + 0.0  # which also makes -0 into 0


def whole_number(name: str, value: object, low: int, high: int) -> Any:
    """`value`, if it is a whole number in this range or None."""
    return Setting(int, None, "assumed", "", low, high).check(name, value)


def spell(value: object) -> str:
    """A value as a study file writes it."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(spell, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, bool | str) else str(value)


def _field(setting: Setting) -> Any:
    return eqx.field(default=setting.default, static=not setting.traced, kw_only=True, metadata={"setting": setting})


def count(default: int | None, status: Status, meaning: str, *, low: int, high: int, before: int | None = None) -> Any:
    """Declare a static whole number."""
    return _field(Setting(int, default, status, meaning, low, high, before=before))


def traced_float(
    default: float,
    status: Status,
    meaning: str,
    *,
    low: float = 0,
    high: float = LARGEST_FLOAT32,
    before: float | None = None,
) -> Any:
    """Declare a traced number."""
    return _field(Setting(float, default, status, meaning, low, high, traced=True, before=before))


def flag(default: bool, status: Status, meaning: str, *, before: bool | None = None) -> Any:
    """Declare a static switch."""
    return _field(Setting(bool, default, status, meaning, before=before))


def choice(choices: tuple[str, ...], status: Status, meaning: str, *, before: str | None = None) -> Any:
    """Declare a static choice among names. The first is the default."""
    return _field(Setting(str, choices[0], status, meaning, choices=choices, before=before))


def as_before(declared: Mapping[str, Setting]) -> dict[str, SettingValue]:
    """The value of each added setting that a stored study means by not mentioning it."""
    return {name: setting.before for name, setting in declared.items() if setting.before is not None}
