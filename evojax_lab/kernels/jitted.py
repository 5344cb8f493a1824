"""Methods that a caller can hand straight to `jax.jit`, `jax.vmap` or `jax.lax.scan`."""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import jax

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class jitted(Generic[Arguments, Result]):  # noqa: N801
    """Decorate a module's pure method: it is jitted, with the module as its first argument.

    A bound method of a module that holds arrays is unhashable, and JAX's transformations refuse it.
    This binds as a `Partial`, which they take.
    """

    def __init__(self, method: Callable[Concatenate[Any, Arguments], Result]) -> None:
        self._jitted = jax.jit(method)
        functools.update_wrapper(self, method)  # type: ignore[arg-type]

    def __get__(self, module: object, owner: type | None = None) -> Callable[Arguments, Result]:
        if module is None:
            return self  # type: ignore[return-value]
        bound = jax.tree_util.Partial(self._jitted, module)
        bound.__doc__ = self.__doc__
        return bound
