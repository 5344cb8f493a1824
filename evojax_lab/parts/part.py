"""Parts: frozen modules whose fields are settings, and the slots of a model that hold them."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import numpy as np

from evojax_lab.errors import InputError
from evojax_lab.parts.own import Code
from evojax_lab.parts.settings import LARGEST_FLOAT32, Rate, Setting, Status, Value


class Part(eqx.Module):
    """A piece of a model. Its settings are checked when it is built, unless they are being traced."""

    kind: ClassVar[str]
    prefix: ClassVar[str]  # of its settings' dotted names

    def __post_init__(self) -> None:
        for name, setting in self._field_settings().items():
            object.__setattr__(self, name, _as_field(setting, self.prefix + name, getattr(self, name)))

    @classmethod
    def _field_settings(cls) -> dict[str, Setting]:
        return {f.name: f.metadata["setting"] for f in dataclasses.fields(cls) if "setting" in f.metadata}

    @classmethod
    def slots(cls) -> dict[str, "Slot"]:
        return {f.name: f.metadata["slot"] for f in dataclasses.fields(cls) if "slot" in f.metadata}

    @classmethod
    def declared(cls, in_use: Mapping[str, Sequence[Any]] | None = None) -> dict[str, Setting]:
        """Every setting by dotted name: of all built-in parts, or of the kinds that `in_use` lists by slot."""
        settings = {cls.prefix + name: setting for name, setting in cls._field_settings().items()}
        for name, slot in cls.slots().items():
            settings[f"{name}.kind"] = slot.setting
            for kind in slot.kinds if in_use is None else in_use.get(f"{name}.kind", [slot.setting.default]):
                settings |= slot.declared(kind)
        return settings

    @classmethod
    def from_settings(cls, values: Mapping[str, Any], **fields: Any) -> Self:
        """Build from dotted names. Settings that belong to another kind of part are left aside."""
        fields |= {name: values[cls.prefix + name] for name in cls._field_settings() if cls.prefix + name in values}
        for name, slot in cls.slots().items():
            fields[name] = slot.build(values.get(f"{name}.kind", slot.setting.default), values)
        return cls(**fields)

    def effective_settings(self) -> dict[str, Any]:
        """The values that can change a result, by dotted name."""
        names = [name for name in self._field_settings() if name not in self.idle_settings()]
        values = {self.prefix + name: _as_value(getattr(self, name)) for name in names}
        for name in self.slots():
            part = getattr(self, name)
            values |= {f"{name}.kind": part.kind, **part.effective_settings()}
        return values

    def idle_settings(self) -> tuple[str, ...]:
        """The fields that have no effect, given the static ones."""
        return ()


class OwnPart(Part):
    """Fits a user's code into a slot. The code's keyword defaults are its settings, and floats are traced."""

    traces_floats: ClassVar[bool] = True
    code: Code = eqx.field(static=True, kw_only=True)
    sizes: tuple[tuple[str, Value], ...] = eqx.field(static=True, kw_only=True)
    rates: dict[str, Rate] = eqx.field(kw_only=True)

    @property
    def kind(self) -> Code:  # type: ignore[override]
        return self.code

    @classmethod
    def parameters(cls, code: Code) -> dict[str, tuple[str, Setting]]:
        """By dotted name, each parameter of the code and its setting."""
        parameters = {}
        for name, default in code.defaults.items():
            if name.lower() in (*cls._field_settings(), "kind"):
                raise InputError(f'"{code.name}" has a parameter {name}, but {cls.prefix}{name} is taken; rename it')
            traced, meaning = cls.traces_floats and isinstance(default, float), f"A parameter of {code.name}"
            limit = LARGEST_FLOAT32 if isinstance(default, float) else 2**31 - 1
            setting = Setting(type(default), default, "your own", meaning, -limit, limit, traced=traced)
            parameters[cls.prefix + name.lower()] = name, setting
        return parameters

    @classmethod
    def around(cls, code: Code, values: Mapping[str, Any]) -> Self:
        sizes: dict[str, Any] = {}
        rates: dict[str, Any] = {}
        for dotted, (name, setting) in cls.parameters(code).items():
            (rates if setting.traced else sizes)[name] = _as_field(setting, dotted, values.get(dotted, setting.default))
        return cls.from_settings(values, code=code, sizes=tuple(sizes.items()), rates=rates)

    def effective_settings(self) -> dict[str, Any]:
        arguments = {self.prefix + name.lower(): _as_value(value) for name, value in self.arguments.items()}
        return super().effective_settings() | arguments

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.sizes) | self.rates

    @property
    def function(self) -> Callable[..., Any]:
        """The code with its settings applied: an instance of a class, or a partial function."""
        applied = functools.partial(self.code.target, **self.arguments)
        return applied() if inspect.isclass(self.code.target) else applied


@dataclasses.dataclass(frozen=True)
class Slot:
    """A field of a model, and the kinds of part that fit it."""

    setting: Setting  # that chooses the kind
    kinds: Mapping[str, type[Part]]
    adapter: type[OwnPart] | None

    def declared(self, kind: str | Code) -> dict[str, Setting]:
        if kind in self.kinds:
            return self.kinds[str(kind)].declared()
        if self.adapter is None:
            return {}
        # Given a name alone, as stored results have it, the code is not imported.
        parameters = self.adapter.parameters(kind) if isinstance(kind, Code) else {}
        return self.adapter.declared() | {name: setting for name, (_, setting) in parameters.items()}

    def build(self, kind: str | Code, values: Mapping[str, Any]) -> Part:
        if isinstance(kind, Code) and self.adapter is not None:
            return self.adapter.around(kind, values)
        return self.kinds[str(kind)].from_settings(values)


def slot(*kinds: type[Part], own: type[OwnPart] | None = None, status: Status, meaning: str) -> Any:
    """Declare a field that holds one of these parts, the first by default, or a user's code in `own`."""
    by_kind = {part.kind: part for part in kinds}
    setting = Setting(str, kinds[0].kind, status, meaning, choices=tuple(by_kind), takes_own=own is not None)
    return eqx.field(default_factory=kinds[0], kw_only=True, metadata={"slot": Slot(setting, by_kind, own)})


def _as_field(setting: Setting, name: str, value: Any) -> Any:
    if not setting.traced:
        return setting.check(name, value)
    # A NumPy leaf keeps building a model free of any device or compilation.
    return value if isinstance(value, jax.core.Tracer) else np.asarray(setting.check(name, value), np.float32)


def _as_value(field: Any) -> Value:
    # Through text, so that float32's 0.6 reads 0.6.
    return float(str(field)) if eqx.is_array(field) else field
