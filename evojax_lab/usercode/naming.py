"""A user's code and its name, "module:Name", by which studies and results refer to it."""

import dataclasses
import functools
import inspect
import pkgutil
import sys
import uuid
from typing import Any, final

from evojax_lab.errors import InputError
from evojax_lab.usercode.defaults import compound_defaults, scalar_defaults
from evojax_lab.usercode.evosax_names import EVOSAX_PREFIX, evosax_algorithm


@final
@dataclasses.dataclass(frozen=True)
class Code:
    """A user's function, class or object, in a form that can be a static field of a part.

    Two are equal, and so share a compilation, if their names and identities are.

    Attributes:
        name: Its "module:Name".
        target: The function, class or object itself.
        imported: Whether it was found by its name, and not given as an object.
        identity: At first a random value that equals no other. A model that is built with the code puts a digest of
            what it computes here: see `probes.identified`.
    """

    name: str
    target: Any = dataclasses.field(compare=False, repr=False)
    imported: bool = dataclasses.field(default=False, compare=False)
    identity: uuid.UUID | str = dataclasses.field(default_factory=uuid.uuid4)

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
    def of(target: object) -> "Code":
        """Wrap a function, a class or an object. One that is a `Code` already is returned as it is."""
        return target if isinstance(target, Code) else Code(name_of(target), target)

    def afresh(self) -> "Code":
        """Return a `Code` with a new identity and no cached defaults. A name is looked up again, to see a reload."""
        return Code.named(self.name) if self.imported else Code(self.name, self.target)

    @property
    def is_class(self) -> bool:
        """Whether the target is a class or a partial of one, which must be instantiated before it is used."""
        return inspect.isclass(_unwrapped(self.target))

    @functools.cached_property
    def defaults(self) -> dict[str, bool | int | float | str]:
        """The defaults that are numbers, booleans or text, by the name of their parameter."""
        return scalar_defaults(self.target)

    @functools.cached_property
    def compound_defaults(self) -> dict[str, object]:
        """The defaults that are tuples or have fields as a dataclass does, by the name of their parameter."""
        return compound_defaults(self.target)


def name_of(target: object) -> str:
    """Return the "module:Name" under which results know a function, a class, or an object of a class.

    A partial has the name of what it wraps. A local function or a lambda gets a name too, which cannot be imported.
    """
    target = _unwrapped(target)
    named = target if hasattr(target, "__qualname__") else type(target)
    name = named.__qualname__.rpartition("<locals>.")[2].replace("<lambda>", "lambda")
    return f"{named.__module__}:{name}"


def already_imported(name: str) -> object:
    """Return what a "module:Name" stands for in this process, or None if it would have to be imported or is missing."""
    module, _, path = name.partition(":")
    found = sys.modules.get(module)
    for attribute in path.split("."):
        found = getattr(found, attribute, None)
    return found


def _unwrapped(target: object) -> Any:
    return _unwrapped(target.func) if isinstance(target, functools.partial) else target


def short_name(name: str) -> str:
    """Return the last word of a "module:Name". Results call the metric "module:entropy" by the name `entropy`."""
    return name.rpartition(":")[2].rpartition(".")[2]
