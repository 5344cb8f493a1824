"""Users' own code: found by name, with its keyword defaults as settings."""

import dataclasses
import functools
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from evojax_lab.errors import InputError
from evojax_lab.parts.fingerprint import fingerprint


@dataclasses.dataclass(frozen=True)
class Code:
    """A user's function, class or callable object. Equal names and fingerprints share a compilation."""

    name: str  # "module:Name"
    fingerprint: str
    target: Callable[..., Any] = dataclasses.field(compare=False, repr=False)

    @staticmethod
    def named(name: str) -> "Code":
        """Import it."""
        try:
            target = pkgutil.resolve_name(name)
        except Exception as error:  # whatever the user's module raises
            raise InputError(f'"{name}" cannot be imported: {type(error).__name__}: {error}') from error
        if not callable(target):
            raise InputError(f'"{name}" is not a function, a class or a callable object')
        return Code(name, fingerprint(target), target)

    @functools.cached_property
    def defaults(self) -> dict[str, bool | int | float | str]:
        """The parameters whose default is a number, a switch or text."""
        parameters = inspect.signature(self.target).parameters.values()
        return {p.name: p.default for p in parameters if isinstance(p.default, bool | int | float | str)}


def name_of(target: Callable[..., Any]) -> str:
    """The "module:Name" of a function or class."""
    name = f"{getattr(target, '__module__', '')}:{getattr(target, '__qualname__', '<object>')}"
    if "<" in name:
        raise InputError(
            f'{target!r} cannot be stored by name: define it at the top level, or give it as "module:Name"'
        )
    return name


def short_name(name: str) -> str:
    """What results call a metric: "module:entropy" is `entropy`."""
    return name.rpartition(":")[2].rpartition(".")[2]


def widened(genes: jax.Array) -> jax.Array:
    """Alleles as a user's code gets them: in int32, so that its sums and products do not overflow."""
    return genes.astype(jnp.int32) if genes.dtype == jnp.int8 else genes


def shaped(code: Code, value: Any, shape: tuple[int, ...], dtype: Any, what: str) -> jax.Array:
    """What a user's code returned, as this dtype, if it has this shape."""
    if value is None or isinstance(value, tuple | list | dict) or jnp.shape(value) != shape:
        found = f"shape {jnp.shape(value)}" if hasattr(value, "shape") else type(value).__name__
        raise InputError(f'"{code.name}" must return {what}, of shape {shape}, but returned {found}')
    return jnp.asarray(value).astype(dtype)
