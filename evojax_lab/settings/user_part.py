"""The adapter that makes a user's function, class or object into a part, with its keyword defaults as settings."""

import abc
import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import equinox as eqx
from jaxtyping import PyTree

from evojax_lab.errors import InputError
from evojax_lab.settings.compound import as_keywords, compound_settings
from evojax_lab.settings.declarations import Setting, SettingValue, TracedFloat, field_value, user_setting
from evojax_lab.settings.part import Part
from evojax_lab.usercode.naming import Code


class UserPart(Part):
    """The abstract base of the adapters that fit a user's code into a slot.

    In the selection slot, `def rule(key, fitness, parents, power=2.0, rounds=3)` has the settings `selection.power`,
    which is traced, and `selection.rounds`, which is static. An adapter inherits from this class and from its slot's
    base. It implements the base's methods by calling `function` or `instance` and checking what that returns.

    Attributes:
        traces_floats: Whether parameters with float defaults are traced. If not, the code gets Python floats.
        spellings: How a study names such code, for messages.
        code: The user's code.
        static_values: The name and the value of each static parameter. A field within a compound default has its path.
        traced_values: The traced floats, by the name of their parameter.
    """

    traces_floats: ClassVar[bool] = True
    spellings: ClassVar[tuple[str, ...]] = ("module:Name",)
    code: Code = eqx.field(static=True, kw_only=True)
    static_values: tuple[tuple[str, SettingValue], ...] = eqx.field(static=True, kw_only=True)
    traced_values: dict[str, TracedFloat] = eqx.field(kw_only=True)

    @property
    def kind(self) -> Code:  # type: ignore[override]
        """The code itself, which chooses this part as a name chooses a built-in one."""
        return self.code

    @classmethod
    def parameters(cls, code: Code) -> dict[str, tuple[str, Setting]]:
        """Find the settings that a user's code has in this adapter.

        Returns:
            By dotted name, which is in lower case, the parameter's name as the code spells it, and its declaration.

        Raises:
            InputError: If a parameter with a scalar default has the name of one of the adapter's settings.
        """
        taken = (*cls._field_settings(), "kind")
        meaning = f"A parameter of {code.name}"
        parameters = {}
        for name, default in code.defaults.items():
            if name.lower() in taken:
                raise InputError(f'"{code.name}" has a parameter {name}, but {cls.prefix}{name} is taken; rename it')
            traced = cls.traces_floats and isinstance(default, float)
            parameters[cls.prefix + name.lower()] = name, user_setting(type(default), default, meaning, traced=traced)
        for path, setting in compound_settings(code.compound_defaults, meaning).items():
            if path.lower() not in taken:
                parameters.setdefault(cls.prefix + path.lower(), (path, setting))
        return parameters

    @classmethod
    def declared_around(cls, code: Code) -> dict[str, Setting]:
        """Return the declarations of the adapter's settings and of this code's, by dotted name."""
        return cls.declared() | {name: setting for name, (_, setting) in cls.parameters(code).items()}

    @classmethod
    def around(cls, code: Code, values: Mapping[str, object], **fields: object) -> Self:
        """Build the adapter for a user's code. `values` and `fields` are as `from_settings` takes them."""
        static, traced = {}, {}
        for dotted, (name, setting) in cls.parameters(code).items():
            field = setting.as_field(dotted, values.get(dotted, setting.default))
            if setting.traced:
                traced[name] = field
            else:
                static[name] = field
        return cls.from_settings(values, code=code, static_values=tuple(static.items()), traced_values=traced, **fields)

    def settings(self) -> dict[str, Any]:
        fields = dict(self.static_values) | self.traced_values
        return super().settings() | {self.prefix + name.lower(): field_value(field) for name, field in fields.items()}

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments that pass the settings to the code."""
        return as_keywords(self.code.compound_defaults, dict(self.static_values) | self.traced_values)

    @property
    def instance(self) -> Any:
        """The object whose methods the engine calls. A class is instantiated at each use, with the settings."""
        return self.code.target(**self.arguments) if self.code.is_class else self.code.target

    @property
    def function(self) -> Callable[..., Any]:
        """The code as a callable with its settings applied: a class's instance, or a partial of anything else."""
        return self.instance if self.code.is_class else functools.partial(self.code.target, **self.arguments)

    @abc.abstractmethod
    def probe(self, model: Any) -> PyTree:
        """Call the code, in every way that a run does, on a few fixed inputs.

        The traced program and the outputs identify the code, in the jit cache and in results folders. A probe should
        therefore avoid other parts' code, and a change to it makes stored folders take the code for edited.

        Args:
            model: The model that holds the part, which gives the inputs' shapes. An override may annotate it as the
                one class that has its slot.

        Returns:
            A pytree of all the arrays that the code gave.
        """
