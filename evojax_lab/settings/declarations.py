"""Declaring a setting: its type, default, range and meaning, and the check of a value against them.

`count`, `traced_float`, `flag` and `choice` declare the fields of a part, and `settings.part` shows how to use them.
Their arguments are the fields of `Setting`. Like `dataclasses.field`, each is typed as returning `Any`, so that the
field can be annotated with the type of its value.
"""

import dataclasses
import difflib
import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, TypeAlias, TypeGuard, final

import equinox as eqx
import jax
import numpy as np
import pydantic
from jaxtyping import ArrayLike

from evojax_lab.errors import InputError

Scalar: TypeAlias = bool | int | float | str
SettingValue: TypeAlias = Scalar | tuple[Scalar, ...] | None
# Where a default comes from. The model's paper states it, or it is inferred from the paper's results, or assumed.
# "our control" is a setting that the paper does not try, and "your own" is a parameter of a user's code.
Status: TypeAlias = Literal["stated", "inferred", "assumed", "our control", "your own"]
# Given as a number and kept as a float32 array leaf, so that a new value does not recompile.
TracedFloat: TypeAlias = ArrayLike

LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_LARGEST_INT32 = 2**31 - 1


@final
@dataclasses.dataclass(frozen=True)
class Setting:
    """The declaration of one setting.

    Attributes:
        type: One of bool, int, float and str.
        default: The value unless one is given. None means that it is derived from others, or must be given.
        status: Where the default comes from.
        meaning: What the setting does, in a phrase for docs/settings.md and `show`.
        low: The least value of a number.
        high: The greatest value of a number.
        choices: The values that text may have, in lower case. It is empty for free text.
        traced: Whether it is a float that a part holds as a pytree leaf.
        user_spellings: How a user's code is named, such as "module:Name", if the setting is a kind that takes any.
        before: The value with which the model computes what it did before the setting existed, or None if it always
            has. A setting that is added to a released model needs one. At that value the setting is left out of a
            cell's name, so stored folders still extend. Unlike the default, it must never change.
        is_tuple: Whether the value is a tuple of any length. `type`, `low` and `high` then apply to its elements.
    """

    type: type
    default: SettingValue
    status: Status
    meaning: str
    low: float = 0
    high: float = LARGEST_FLOAT32
    choices: tuple[str, ...] = ()
    traced: bool = False
    user_spellings: tuple[str, ...] = ()
    before: SettingValue = None
    is_tuple: bool = False

    def is_as_before(self, value: object) -> bool:
        """Return whether this value gives the results that the model gave before the setting existed."""
        return self.before is not None and value == (as_it_runs(self.before) if self.traced else self.before)

    @property
    def allowed(self) -> str:
        """The valid values, in words that can follow "must be"."""
        if self.is_tuple:
            return f"a list, of which each item is {self._of_element.allowed}"
        if self.type is bool:
            return "true or false"
        if self.type is str:
            return " or ".join(map(spell, (*self.choices, *self.user_spellings))) or "text"
        return _range_in_words("number" if self.type is float else "whole number", self.low, self.high)

    def check(self, name: str, value: object) -> Any:
        """Return `value` as this setting's type, or raise an `InputError` that calls the setting `name`.

        Harmless spellings are accepted: an array of no dimensions, 1e3 for a count, and a choice in any letter case.
        A traced float is rounded by `as_it_runs`.
        """
        if value is None and self.default is None:
            return None
        if self.is_tuple:
            if not is_list(value):
                raise _refusal(name, value, self.allowed)
            return tuple(self._of_element.check(f"{name}[{index}]", item) for index, item in enumerate(value))
        if self.user_spellings and isinstance(value, str) and ":" in value:
            return value.strip()
        if self.user_spellings and not self.choices:
            raise _refusal(name, value, self.allowed)
        plain = _as_int_if_whole(value) if self.type is int else as_scalar(value)
        if self.choices and isinstance(plain, str):
            plain = plain.lower()
        try:
            checked = _validator(self).validate_python(plain, strict=True)
        except pydantic.ValidationError:
            raise _refusal(name, value, self.allowed + _nearest_choice(plain, self.choices)) from None
        return as_it_runs(checked) if self.traced else checked

    def as_field(self, name: str, value: object) -> SettingValue | TracedFloat:
        """Check a value, and return it as a part's field holds it. A traced float that is a tracer is not checked."""
        if not self.traced:
            return self.check(name, value)
        if isinstance(value, jax.core.Tracer):
            return value
        # A NumPy leaf keeps building a model free of any device or compilation.
        return np.asarray(self.check(name, value), np.float32)

    @property
    def _of_element(self) -> "Setting":
        """The declaration that each element of a tuple is checked against."""
        return Setting(self.type, self.type(), self.status, self.meaning, self.low, self.high)


def count(default: int | None, status: Status, meaning: str, *, low: int, high: int, before: int | None = None) -> Any:
    """Declare a field that holds a whole number. It is static, unless its part lists it in `traceable`."""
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
    """Declare a field that holds a float32 pytree leaf, so that a new value does not recompile."""
    return _field(Setting(float, default, status, meaning, low, high, traced=True, before=before))


def flag(default: bool, status: Status, meaning: str, *, before: bool | None = None) -> Any:
    """Declare a field that holds a boolean. It is static, unless its part lists it in `traceable`."""
    return _field(Setting(bool, default, status, meaning, before=before))


def choice(choices: tuple[str, ...], status: Status, meaning: str, *, before: str | None = None) -> Any:
    """Declare a field that holds one of these names, by default the first. It is static, unless it is `traceable`."""
    return _field(Setting(str, choices[0], status, meaning, choices=choices, before=before))


def user_setting(
    kind: type, default: SettingValue, meaning: str, *, traced: bool = False, before: SettingValue = None
) -> Setting:
    """Declare a parameter of a user's code, whose value or elements have the type `kind`. Numbers must fit 32 bits."""
    limit = LARGEST_FLOAT32 if kind is float else _LARGEST_INT32
    is_tuple = isinstance(default, tuple)
    return Setting(kind, default, "your own", meaning, -limit, limit, traced=traced, before=before, is_tuple=is_tuple)


def as_before(declared: Mapping[str, Setting]) -> dict[str, SettingValue]:
    """Return the `before` of each setting that has one, which is what a stored study means by not mentioning it."""
    return {name: setting.before for name, setting in declared.items() if setting.before is not None}


def whole_number(name: str, value: object, low: int, high: int, required: bool = False) -> Any:
    """Return an argument as an int from `low` to `high`, or raise an `InputError`. None passes unless it is `required`.

    >>> whole_number("chunk", 1e3, 1, 2**20)
    1000
    """
    if value is None and not required:
        return None
    number = _as_int_if_whole(value)
    if isinstance(number, bool) or not isinstance(number, int) or not low <= number <= high:
        raise _refusal(name, value, _range_in_words("whole number", low, high))
    return int(number)


def one_of(name: str, value: object, choices: Iterable[str]) -> str:
    """Return the lower-case choice that an argument spells in any letter case, or raise an `InputError`."""
    choices = tuple(choices)
    plain = as_scalar(value)
    if isinstance(plain, str):
        plain = plain.lower()
        if plain in choices:
            return plain
    raise _refusal(name, value, " or ".join(map(spell, choices)) + _nearest_choice(plain, choices))


def as_it_runs(number: Any) -> float:
    """Round a number to float32, and return the shortest decimal for that. So 0.30000000000000004 becomes 0.3."""
    return float(str(np.float32(number))) + 0.0  # adding 0 turns -0 into 0


def field_value(field: Any) -> SettingValue:
    """Return the Python value of a static field or of a traced float. This undoes `Setting.as_field`."""
    return as_it_runs(field) if eqx.is_array(field) else field


def as_scalar(value: Any) -> object:
    """Return the Python value in a NumPy scalar or in an array of no dimensions, and anything else as it is."""
    return value.item() if getattr(value, "shape", None) == () else value


def is_list(values: object) -> TypeGuard[Sequence[Any]]:
    """Return whether something can stand for a list of values: a list, a tuple, a range or an array of one axis."""
    return isinstance(values, list | tuple | range) or getattr(values, "ndim", 0) == 1


def spell(value: object) -> str:
    """Write a value as a study file would, for such a file or for a message."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(spell, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, bool | str) else str(value)


def _field(setting: Setting) -> Any:
    return eqx.field(default=setting.default, static=not setting.traced, kw_only=True, metadata={"setting": setting})


@functools.cache
def _validator(setting: Setting) -> pydantic.TypeAdapter:
    """Build the check of a scalar's type and range."""
    literal: Any = Literal  # since a type checker refuses types that are made at run time
    annotated: Any = Annotated
    if setting.type not in (bool, str):
        in_range = pydantic.Field(ge=setting.low, le=setting.high)
        return pydantic.TypeAdapter(annotated[setting.type, in_range])
    return pydantic.TypeAdapter(literal[setting.choices] if setting.choices else setting.type)


def _as_int_if_whole(value: object) -> object:
    """Return a whole number as an int even if it is written as 1e3 or held in an array."""
    plain = as_scalar(value)
    return int(plain) if isinstance(plain, float) and plain.is_integer() else plain


def _range_in_words(noun: str, low: float, high: float) -> str:
    if high != LARGEST_FLOAT32:
        return f"a {noun} from {low:,} to {high:,}"
    if low > -LARGEST_FLOAT32:
        return f"a finite {noun}, {low:g} or more"
    return f"a finite {noun}"


def _nearest_choice(value: object, choices: Sequence[str]) -> str:
    """Return the end of a message that offers the choice nearest to a mistyped one, or "" if none is near."""
    nearest = difflib.get_close_matches(str(value), choices, n=1)
    return f"; did you mean {spell(nearest[0])}?" if nearest else ""


def _refusal(name: str, value: object, allowed: str) -> InputError:
    return InputError(f"{name} = {spell(value)}: must be {allowed}")
