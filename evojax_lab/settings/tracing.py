"""Counts, flags and choices as traced values, so that one compiled program serves a sweep over them.

In a model that a user builds, such a setting is a static field that holds a Python value. A run compiles a copy in
which the same field holds an array. Code that reads the field works for both, as long as it uses `jnp.where` or
`lax.cond`. A Python `if` on it, or a shape that is made from it, raises as it does for any traced value.
"""

import copy
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar, final

import equinox as eqx
import numpy as np
from jaxtyping import ArrayLike

# The values of a setting that one program serves: a range of counts, both flags, or some of a choice's names.
Domain: TypeAlias = range | tuple[bool, ...] | tuple[str, ...]
EITHER: Domain = (False, True)

_Module = TypeVar("_Module", bound=eqx.Module)


@final
class TracedChoice(eqx.Module):
    """One of several names, as the traced index of that name.

    Comparing it with one of those names gives a traced boolean. With any other name it gives Python's False, since the
    program will never meet that choice.
    """

    index: ArrayLike
    names: Sequence[str] = eqx.field(static=True)

    def __eq__(self, name: object) -> Any:
        return self.index == self.names.index(name) if name in self.names else False

    def __ne__(self, name: object) -> Any:
        return self.index != self.names.index(name) if name in self.names else True


def as_leaf(value: bool | int | str, domain: Domain) -> np.ndarray | TracedChoice:
    """Return a setting's Python value as its field holds it when it is traced."""
    if isinstance(value, str):
        return TracedChoice(np.asarray(domain.index(value), np.int32), tuple(map(str, domain)))  # type: ignore[arg-type]
    return np.asarray(value, bool if isinstance(value, bool) else np.int32)


def as_plain(field: ArrayLike | TracedChoice) -> bool | int | str:
    """Return the Python value of a traced count, flag or choice. This undoes `as_leaf`, outside any trace."""
    if isinstance(field, TracedChoice):
        return field.names[np.asarray(field.index).item()]
    return np.asarray(field).item()


def with_fields(module: _Module, traced: frozenset[str], **fields: object) -> _Module:
    """Return a copy of a module with these fields changed, and with those that are named in `traced` as pytree leaves.

    The copy is not validated again.
    """
    changed = copy.copy(module)
    object.__setattr__(changed, "__class__", _with_dynamic_fields(module.__class__, traced))
    for name, value in fields.items():
        object.__setattr__(changed, name, value)
    return changed


@functools.cache
def _with_dynamic_fields(cls: Any, names: frozenset[str]) -> type:
    """Return a subclass in which these settings are pytree leaves. Equinox fixes what is static for a whole class."""
    if not names:
        return cls
    settings = {field.name: field.metadata["setting"] for field in dataclasses.fields(cls) if field.name in names}
    fields = {name: eqx.field(kw_only=True, metadata={"setting": setting}) for name, setting in settings.items()}
    namespace = {"__annotations__": dict.fromkeys(fields, Any), "__module__": cls.__module__, "__doc__": cls.__doc__}
    return type(cls)(cls.__name__, (cls,), namespace | fields)
