"""Slots: the fields of a model that hold parts.

A slot called `selection` has the setting `selection.kind`, which chooses among its built-in parts or names a user's
code. To add a built-in part, subclass the slot's base, give it a `kind`, and list it in the call of `slot`.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeAlias, final

import equinox as eqx

from evojax_lab.errors import InputError
from evojax_lab.settings.declarations import Setting, Status
from evojax_lab.settings.part import Part
from evojax_lab.settings.user_part import UserPart
from evojax_lab.usercode.naming import Code

# What chooses a part: its name, a user's code, or None in a slot that has no default and has not been set.
Kind: TypeAlias = str | Code | None


@final
@dataclasses.dataclass(frozen=True)
class Slot:
    """A field of a model, and the kinds of part that fit it.

    Attributes:
        name: The field's name, such as "selection".
        setting: The declaration of the setting that chooses the kind.
        kinds: The built-in parts by kind. The first is the default.
        adapter: The class that fits a user's code into the slot, or None if the slot takes none.
    """

    name: str
    setting: Setting
    kinds: Mapping[str, type[Part]]
    adapter: type[UserPart] | None

    @property
    def default_kind(self) -> str | None:
        """The kind that the slot holds unless it is set, or None if it must be set."""
        default = self.setting.default
        assert default is None or isinstance(default, str)
        return default

    def declared(self, kind: Kind) -> dict[str, Setting]:
        """Return the declarations of the settings that a part of this kind has, by dotted name."""
        if isinstance(kind, Code):
            return self._adapter_for(kind).declared_around(kind)
        if kind is not None and kind in self.kinds:
            return self.kinds[kind].declared()
        # Stored results have only the name of a user's code. It is not imported, so its parameters are unknown.
        return self.adapter.declared() if self.adapter else {}

    def build(self, kind: Kind, values: Mapping[str, object]) -> Part | None:
        """Build a part of this kind from settings by dotted name. Returns None if there is no kind."""
        if isinstance(kind, Code):
            return self._adapter_for(kind).around(kind, values)
        return None if kind is None else self.kinds[kind].from_settings(values)

    def built_in(self, given: Any) -> Part | None:
        """Return the `Part` that was given as an object or as a class, or None if `given` is neither.

        Raises:
            InputError: If it is a part that does not fit this slot, or a user's subclass of one.
        """
        cls = given if isinstance(given, type) else type(given)
        if not issubclass(cls, Part):
            return None
        self._refuse_subclass(cls)
        if not isinstance(given, UserPart) and getattr(cls, "kind", None) not in self.kinds:
            raise InputError(f"{self.name}.kind = {cls.__name__}: must be {self.setting.allowed}")
        return given() if given is cls else given

    def filled(self, given: Any) -> Part | None:
        """Turn what a model's constructor was given for this slot into a part.

        That may be a part or its class, a kind's name, a "module:Name", or a user's function, class or object.
        """
        if given is None:
            raise InputError(f"{self.name}.kind must be set, to {self.setting.allowed}")
        if isinstance(given, str):
            kind = self.setting.check(f"{self.name}.kind", given)
            return self.build(Code.named(kind) if ":" in kind else kind, {})
        return self.built_in(given) or self.build(Code.of(given), {})

    def _adapter_for(self, code: Code) -> type[UserPart]:
        """Return the slot's adapter, or the subclass of it that the code names as its `adapter`, as `GivenNK` does."""
        if self.adapter is None:
            raise InputError(f'"{code.name}" cannot go there: its kind must be {self.setting.allowed}')
        unwrapped = getattr(code.target, "func", code.target)  # if it is a `functools.partial`
        if isinstance(unwrapped, type):
            self._refuse_subclass(unwrapped)
        tailored = getattr(code.target, "adapter", None)
        return tailored if isinstance(tailored, type) and issubclass(tailored, self.adapter) else self.adapter

    def _refuse_subclass(self, cls: type) -> None:
        """Raise an `InputError` for a user's subclass of a part.

        A study knows a built-in part by its kind alone, and would run the parent class in the subclass's place.
        """
        if issubclass(cls, Part) and not cls.__module__.startswith("evojax_lab."):
            raise InputError(
                f"{self.name}.kind = {cls.__name__}: a built-in part cannot be subclassed. "
                "Write a function, or a class of your own, which may call the built-in part"
            )


def slot(
    *kinds: type[Part], adapter: type[UserPart] | None = None, status: Status, meaning: str, before: str | None = None
) -> Any:
    """Declare a field of a model that holds a part. The field's name must be the parts' prefix, without its dot.

    Args:
        kinds: The built-in parts, of which the first is the default. With none, a user's code must be given.
        adapter: The class that fits a user's code into the slot, if it takes any.
        status: Where the default kind comes from. See `Status`.
        meaning: What the choice decides, for docs/settings.md and `show`.
        before: For a slot that is added to a released model, the kind that behaves as the model did without it.

    Returns:
        An Equinox field. It is typed as `Any`, so that the model can annotate it with the parts' base class.
    """
    by_kind = {part.kind: part for part in kinds}
    setting = Setting(
        str,
        next(iter(by_kind), None),
        status,
        meaning,
        choices=tuple(by_kind),
        user_spellings=adapter.spellings if adapter else (),
        before=before,
    )
    prefix = next(part.prefix for part in (*kinds, adapter) if part)
    made = Slot(prefix.rstrip("."), setting, by_kind, adapter)
    make_default = kinds[0] if kinds else type(None)
    # Equinox converts only after `__post_init__`, which needs the part and so fills the slot itself. The converter is
    # here to give the argument of `__init__` its type.
    return eqx.field(default_factory=make_default, converter=made.filled, kw_only=True, metadata={"slot": made})
