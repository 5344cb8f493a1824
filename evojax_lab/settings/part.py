"""Parts: the frozen Equinox modules of which a model is made, and whose fields are its settings.

A model is a part. Its *slots* (see `settings.slots`) hold further parts, such as its selection rule, and each is either
built in or a user's code in an adapter (see `settings.user_part`). A setting's dotted name is its part's `prefix` and
its field's name. Study files, the command line, validation and docs/settings.md all follow from the field:

>>> from evojax_lab.settings.declarations import TracedFloat, count, traced_float
>>> class Noise(Part):
...     prefix: ClassVar[str] = "noise."
...     scale: TracedFloat = traced_float(0.5, "assumed", "Standard deviation of the noise")
...     draws: int = count(1, "our control", "Draws that are averaged", low=1, high=100, before=1)
...
...     def inactive_settings(self) -> dict[str, str]:
...         return self._inactive_unless(self.scale, "scale", "draws")
>>> Noise.from_settings({"noise.draws": 3}).settings()
{'noise.scale': 0.5, 'noise.draws': 3}
>>> Noise(scale=0).inactive_settings()
{'noise.draws': 'noise.scale'}

CONTRIBUTING.md lists the steps of adding a setting.
"""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import equinox as eqx

from evojax_lab.settings.declarations import Setting, SettingValue, field_value
from evojax_lab.settings.tracing import Domain, as_leaf, as_plain, with_fields

if TYPE_CHECKING:
    from evojax_lab.settings.slots import Kind, Slot


class Part(eqx.Module):
    """The abstract base of a model and of each piece of one. Its settings are checked when it is built.

    Attributes:
        kind: The name by which a study chooses this class for its slot, as in `selection.kind = "ranking"`.
        prefix: What the dotted names of its settings start with, such as "selection.". A model's is empty.
        domains: The counts, flags and choices that are traced in this copy of the part, by field name, each with the
            values that it may have. Only `with_traced` fills it.
    """

    kind: ClassVar[str]
    prefix: ClassVar[str]
    domains: tuple[tuple[str, Domain], ...] = eqx.field(default=(), static=True, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        """Check each setting, and turn whatever each slot was given into a part. An override calls this first."""
        for name, setting in self._field_settings().items():
            if not self.is_traced(name):
                object.__setattr__(self, name, setting.as_field(self.prefix + name, getattr(self, name)))
        for name, slot in self.slots().items():
            object.__setattr__(self, name, slot.filled(getattr(self, name)))

    @classmethod
    @functools.cache
    def _field_settings(cls) -> dict[str, Setting]:
        """Return the settings that are fields of this class itself, by field name."""
        return {f.name: f.metadata["setting"] for f in dataclasses.fields(cls) if "setting" in f.metadata}

    @classmethod
    @functools.cache
    def slots(cls) -> dict[str, "Slot"]:
        """Return the fields that hold other parts, by field name."""
        return {f.name: f.metadata["slot"] for f in dataclasses.fields(cls) if "slot" in f.metadata}

    @classmethod
    def declared(cls, in_use: "Mapping[str, Sequence[Kind]] | None" = None) -> dict[str, Setting]:
        """Return the declaration of each setting of this class and of the parts that fit its slots, by dotted name.

        Args:
            in_use: The kinds of part to include, by names such as "selection.kind". A slot that it does not mention
                counts with its default kind. With None, every built-in kind is included.
        """
        settings = {cls.prefix + name: setting for name, setting in cls._field_settings().items()}
        for name, slot in cls.slots().items():
            settings[f"{name}.kind"] = slot.setting
            kinds = slot.kinds if in_use is None else in_use.get(f"{name}.kind", [slot.default_kind])
            for kind in kinds:
                settings |= slot.declared(kind)
        return settings

    @classmethod
    def from_settings(cls, values: Mapping[str, Any], **fields: object) -> Self:
        """Build the part, and those in its slots.

        Args:
            values: Settings by dotted name. A missing one takes its default, and one that belongs to another kind of
                part is ignored. A slot's kind is a built-in name, or the `Code` of a user's part.
            fields: Arguments of the constructor that are no settings.
        """
        fields |= {name: values[cls.prefix + name] for name in cls._field_settings() if cls.prefix + name in values}
        for name, slot in cls.slots().items():
            fields[name] = slot.build(values.get(f"{name}.kind", slot.default_kind), values)
        return cls(**fields)  # type: ignore[arg-type]

    def settings(self) -> dict[str, Any]:
        """Return every setting's Python value by dotted name, as `from_settings` takes them. Use it outside a trace."""
        values: dict[str, SettingValue] = {}
        for name in self._field_settings():
            field = getattr(self, name)
            values[self.prefix + name] = as_plain(field) if self.is_traced(name) else field_value(field)
        for name, part in self._parts_in_slots().items():
            values[f"{name}.kind"] = part.kind
            values |= part.settings()
        return values

    def inactive_settings(self) -> dict[str, str]:
        """Find the settings that cannot change a result, given the values of the others.

        They are left out of a cell's name, so cells that differ only in them are computed once. An override may ask
        of a traced float only whether it is 0, since one answer serves all the cells in which it is not.

        Returns:
            For the dotted name of each inactive setting, that of the setting which makes it so.
        """
        return {
            name: cause for part in self._parts_in_slots().values() for name, cause in part.inactive_settings().items()
        }

    def traceable(self, platform: str) -> dict[str, Domain]:
        """Find the counts, flags and choices that need not be compiled in. See `settings.tracing`.

        Args:
            platform: JAX's name for the kind of device that will run the program, such as "cpu".

        Returns:
            By dotted name, the values that one program can serve, which must include the setting's present value.
        """
        return {
            name: domain
            for part in self._parts_in_slots().values()
            for name, domain in part.traceable(platform).items()
        }

    def with_traced(self, traceable: Mapping[str, Domain]) -> Self:
        """Return a copy in which these settings, of the part or of those in its slots, are pytree leaves."""
        fields = {name: part.with_traced(traceable) for name, part in self._parts_in_slots().items()}
        names = [
            name for name in self._field_settings() if self.prefix + name in traceable and not self.is_traced(name)
        ]
        if not fields and not names:
            return self
        domains = tuple((name, traceable[self.prefix + name]) for name in names)
        leaves = {name: as_leaf(getattr(self, name), domain) for name, domain in domains}
        return with_fields(self, frozenset(names), domains=self.domains + domains, **fields, **leaves)

    def is_traced(self, name: str) -> bool:
        """Return whether the field of a count, a flag or a choice holds an array in this copy of the part."""
        return name in dict(self.domains)

    def greatest(self, name: str) -> int:
        """Return the greatest value that a count may have in this copy of the part. Unlike the count, it is static."""
        return int(dict(self.domains)[name][-1]) if self.is_traced(name) else getattr(self, name)

    def faults_in_use(self, model: Any) -> list[str]:
        """Run the part to find faults that tracing cannot show. `check_part` and `check_model` call this.

        Args:
            model: The model that holds the part. An override may annotate it as the one class that has its slot.

        Returns:
            A message for each fault.
        """
        return []

    def _parts_in_slots(self) -> dict[str, "Part"]:
        """Return the part in each slot, by field name."""
        return {name: getattr(self, name) for name in self.slots()}

    def _inactive_unless(self, active: object, cause: str, *names: str) -> dict[str, str]:
        """Build a result for `inactive_settings`: unless `active` is true, the field `cause` makes `names` inactive."""
        if active:
            return {}
        return {self.prefix + name: self.prefix + cause for name in names}
