"""Parts: frozen modules whose fields are settings, and the slots of a model that hold them."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import numpy as np

from evojax_lab.errors import InputError
from evojax_lab.settings.compound import as_keywords, compound_settings
from evojax_lab.settings.declarations import LARGEST_FLOAT32, Setting, SettingValue, Status, TracedFloat, as_it_runs
from evojax_lab.settings.tracing import Domain, as_leaf, as_plain, with_fields
from evojax_lab.usercode.naming import Code


class Part(eqx.Module):
    """A piece of a model. Its settings are checked when it is built, unless they are being traced."""

    kind: ClassVar[str]
    prefix: ClassVar[str]  # of its settings' dotted names
    # The counts, flags and choices that are traced in this copy of the part, each with the values that it may have.
    domains: tuple[tuple[str, Domain], ...] = eqx.field(default=(), static=True, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        for name, setting in self._field_settings().items():
            if not self.is_traced(name):
                object.__setattr__(self, name, _as_field(setting, self.prefix + name, getattr(self, name)))
        for name, slot in self.slots().items():
            object.__setattr__(self, name, slot.filled(getattr(self, name)))

    @classmethod
    @functools.cache
    def _field_settings(cls) -> dict[str, Setting]:
        return {f.name: f.metadata["setting"] for f in dataclasses.fields(cls) if "setting" in f.metadata}

    @classmethod
    @functools.cache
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

    def settings(self) -> dict[str, Any]:
        """Every value, by dotted name."""
        values = {
            self.prefix + name: (as_plain if self.is_traced(name) else _as_value)(getattr(self, name))
            for name in self._field_settings()
        }
        for name in self.slots():
            values |= {f"{name}.kind": getattr(self, name).kind, **getattr(self, name).settings()}
        return values

    def inactive_settings(self) -> dict[str, str]:
        """The settings that have no effect, each with the one that idles it. Of a rate, only being 0 may matter."""
        return {idle: by for name in self.slots() for idle, by in getattr(self, name).inactive_settings().items()}

    def traceable(self, platform: str) -> dict[str, Domain]:
        """Return the counts, flags and choices that need not be compiled in on this platform, by dotted name.

        Each has the values that one program can serve, which include its own. See `settings.tracing`.
        """
        return {n: domain for name in self.slots() for n, domain in getattr(self, name).traceable(platform).items()}

    def with_traced(self, traceable: Mapping[str, Domain]) -> Self:
        """Return a copy in which these settings, of the part or of those in its slots, are pytree leaves."""
        fields = {name: getattr(self, name).with_traced(traceable) for name in self.slots()}
        names = [
            name for name in self._field_settings() if self.prefix + name in traceable and not self.is_traced(name)
        ]
        domains = tuple((name, traceable[self.prefix + name]) for name in names)
        fields |= {name: as_leaf(getattr(self, name), domain) for name, domain in domains}
        return with_fields(self, frozenset(names), domains=self.domains + domains, **fields) if fields else self

    def is_traced(self, name: str) -> bool:
        """Return whether the field of a count, a flag or a choice holds an array in this copy of the part."""
        return name in dict(self.domains)

    def greatest(self, name: str) -> int:
        """Return the greatest value that a count may have in this copy of the part. Unlike the count, it is static."""
        return int(dict(self.domains)[name][-1]) if self.is_traced(name) else getattr(self, name)

    def faults_in_use(self, model: Any) -> list[str]:
        """What is wrong with it that only running it shows."""
        return []

    def _inactive_unless(self, active: object, cause: str, *names: str) -> dict[str, str]:
        return {} if active else dict.fromkeys((self.prefix + name for name in names), self.prefix + cause)


class UserPart(Part):
    """Fits a user's code into a slot. The code's keyword defaults are its settings, and floats are traced."""

    traces_floats: ClassVar[bool] = True
    spellings: ClassVar[tuple[str, ...]] = ("module:Name",)  # of its kind, for messages
    code: Code = eqx.field(static=True, kw_only=True)
    sizes: tuple[tuple[str, SettingValue], ...] = eqx.field(static=True, kw_only=True)
    rates: dict[str, TracedFloat] = eqx.field(kw_only=True)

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
        for path, setting in compound_settings(code.compound_defaults, f"A parameter of {code.name}").items():
            if path.lower() not in (*cls._field_settings(), "kind"):
                parameters.setdefault(cls.prefix + path.lower(), (path, setting))
        return parameters

    @classmethod
    def declared_around(cls, code: Code) -> dict[str, Setting]:
        return cls.declared() | {name: setting for name, (_, setting) in cls.parameters(code).items()}

    @classmethod
    def around(cls, code: Code, values: Mapping[str, Any], **fields: Any) -> Self:
        sizes: dict[str, Any] = {}
        rates: dict[str, Any] = {}
        for dotted, (name, setting) in cls.parameters(code).items():
            (rates if setting.traced else sizes)[name] = _as_field(setting, dotted, values.get(dotted, setting.default))
        return cls.from_settings(values, code=code, sizes=tuple(sizes.items()), rates=rates, **fields)

    def settings(self) -> dict[str, Any]:
        values = dict(self.sizes) | self.rates
        return super().settings() | {self.prefix + name.lower(): _as_value(value) for name, value in values.items()}

    @property
    def arguments(self) -> dict[str, Any]:
        """The keywords with which the code is called."""
        return as_keywords(self.code.compound_defaults, dict(self.sizes) | self.rates)

    @property
    def instance(self) -> Any:
        """The object whose methods the engine calls."""
        return self.code.target(**self.arguments) if self.code.is_class else self.code.target

    @property
    def function(self) -> Callable[..., Any]:
        """The code with its settings applied."""
        return self.instance if self.code.is_class else functools.partial(self.code.target, **self.arguments)

    @abc.abstractmethod
    def probe(self, model: Any) -> Any:
        """All that the code computes, as part of this model, on a few fixed inputs. This identifies it."""


@dataclasses.dataclass(frozen=True)
class Slot:
    """A field of a model, and the kinds of part that fit it."""

    name: str
    setting: Setting  # that chooses the kind
    kinds: Mapping[str, type[Part]]
    adapter: type[UserPart] | None

    def declared(self, kind: str | Code | None) -> dict[str, Setting]:
        if isinstance(kind, Code):
            return self._adapter_for(kind).declared_around(kind)
        if kind is not None and kind in self.kinds:
            return self.kinds[kind].declared()
        # Given a name alone, as stored results have it, the code is not imported.
        return self.adapter.declared() if self.adapter else {}

    def build(self, kind: str | Code | None, values: Mapping[str, Any]) -> Part | None:
        if isinstance(kind, Code):
            return self._adapter_for(kind).around(kind, values)
        return None if kind is None else self.kinds[kind].from_settings(values)

    def built_in(self, given: Any) -> Part | None:
        """The engine's own part that was given as an object or a class, or None if it is a user's."""
        kind = given if isinstance(given, type) else type(given)
        if not issubclass(kind, Part):
            return None
        self._refuse_subclass(kind)
        if not isinstance(given, UserPart) and getattr(kind, "kind", None) not in self.kinds:
            raise InputError(f"{self.name}.kind = {kind.__name__}: must be {self.setting.allowed}")
        return given() if given is kind else given

    def filled(self, given: Any) -> Part | None:
        """What a constructor was given, as a part."""
        if given is None:
            raise InputError(f"{self.name}.kind must be set, to {self.setting.allowed}")
        if isinstance(given, str):
            kind = self.setting.check(f"{self.name}.kind", given)
            return self.build(Code.named(kind) if ":" in kind else kind, {})
        return self.built_in(given) or self.build(Code.of(given), {})

    def _adapter_for(self, code: Code) -> type[UserPart]:
        if self.adapter is None:
            raise InputError(f'"{code.name}" cannot go there: its kind must be {self.setting.allowed}')
        if isinstance(kind := getattr(code.target, "func", code.target), type):
            self._refuse_subclass(kind)
        tailored = getattr(code.target, "adapter", None)  # as `GivenNK` has
        return tailored if isinstance(tailored, type) and issubclass(tailored, self.adapter) else self.adapter

    def _refuse_subclass(self, kind: type) -> None:
        """A study knows a built-in part by its kind alone, and would run the parent class in a subclass's place."""
        if issubclass(kind, Part) and not kind.__module__.startswith("evojax_lab."):
            raise InputError(
                f"{self.name}.kind = {kind.__name__}: a built-in part cannot be subclassed. "
                "Write a function, or a class of your own, which may call the built-in part"
            )


def slot(
    *kinds: type[Part], adapter: type[UserPart] | None = None, status: Status, meaning: str, before: str | None = None
) -> Any:
    """Declare a field that holds one of these parts, the first by default, or a user's code in `own`.

    A slot that is added to a released model needs `before`: the kind that behaves as the model did without the slot.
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
    default = kinds[0] if kinds else type(None)
    made = Slot(next(part.prefix for part in (*kinds, adapter) if part).rstrip("."), setting, by_kind, adapter)
    # Equinox converts only after `__post_init__`, which needs the part. The converter gives `__init__` its type.
    return eqx.field(default_factory=default, converter=made.filled, kw_only=True, metadata={"slot": made})


def _as_field(setting: Setting, name: str, value: Any) -> Any:
    if not setting.traced:
        return setting.check(name, value)
    # A NumPy leaf keeps building a model free of any device or compilation.
    return value if isinstance(value, jax.core.Tracer) else np.asarray(setting.check(name, value), np.float32)


def _as_value(field: Any) -> SettingValue:
    return as_it_runs(field) if eqx.is_array(field) else field
