"""Users' own code: found by name, with its keyword defaults as settings."""

import dataclasses
import functools
import inspect
import pkgutil
import uuid
from typing import Any

import numpy as np

from evojax_lab.errors import InputError
from evojax_lab.usercode.defaults import compound_defaults
from evojax_lab.usercode.evosax_names import EVOSAX_PREFIX, evosax_algorithm


@dataclasses.dataclass(frozen=True)
class Code:
    """A user's function, class or object. Equal ones share a compilation, and none is equal until it has a digest."""

    name: str  # "module:Name"
    target: Any = dataclasses.field(compare=False, repr=False)
    imported: bool = dataclasses.field(default=False, compare=False)  # by its name, and not given as an object
    identity: uuid.UUID | str = dataclasses.field(default_factory=uuid.uuid4)  # or a digest of what it computes

    @staticmethod
    def named(name: str) -> "Code":
        """Import the code with this "module:Name", or the algorithm with this "evosax:NAME"."""
        if name.startswith(EVOSAX_PREFIX):
            return Code(name, evosax_algorithm(name), imported=True)
        try:
            return Code(name, pkgutil.resolve_name(name), imported=True)
        except Exception as error:  # whatever the user's module raises
            raise InputError(f'"{name}" cannot be imported: {type(error).__name__}: {error}') from error

    @staticmethod
    def of(target: Any) -> "Code":
        return target if isinstance(target, Code) else Code(name_of(target), target)

    def afresh(self) -> "Code":
        """As it stands now."""
        return Code.named(self.name) if self.imported else Code(self.name, self.target)

    @property
    def is_class(self) -> bool:
        return inspect.isclass(_unwrapped(self.target))

    @functools.cached_property
    def defaults(self) -> dict[str, bool | int | float | str]:
        """The parameters whose default is a number, a switch or text."""
        try:
            parameters = inspect.signature(self.target).parameters.values()
        except (TypeError, ValueError):  # an object that is not called, or one of Python's own
            return {}
        plain = {p.name: p.default.item() if isinstance(p.default, np.generic) else p.default for p in parameters}
        return {name: default for name, default in plain.items() if type(default) in (bool, int, float, str)}

    @functools.cached_property
    def compound_defaults(self) -> dict[str, Any]:
        """The parameters whose default is a tuple, or has fields as a dataclass does."""
        return compound_defaults(self.target)


def name_of(target: Any) -> str:
    """The "module:Name" under which results know a function, a class, or an object of a class."""
    target = _unwrapped(target)
    named = target if hasattr(target, "__qualname__") else type(target)
    return f"{named.__module__}:{named.__qualname__.rpartition('<locals>.')[2].replace('<lambda>', 'lambda')}"


def _unwrapped(target: Any) -> Any:
    return _unwrapped(target.func) if isinstance(target, functools.partial) else target


def short_name(name: str) -> str:
    """What results call a metric: "module:entropy" is `entropy`."""
    return name.rpartition(":")[2].rpartition(".")[2]
