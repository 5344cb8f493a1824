"""Methods that a caller can hand straight to `jax.jit`, `jax.vmap` or `jax.lax.scan`."""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, final

import jax
from jax.extend import core

from evojax_lab.numerics.compiler_options import WIDEST_VECTORS, accepted

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@final
class jitted(Generic[Arguments, Result]):  # noqa: N801
    """Decorate a module's pure method: it is jitted, with the module as its first argument.

    A bound method of a module that holds arrays is unhashable, and JAX's transformations refuse it.
    This binds as a `Partial`, which they take.
    """

    def __init__(self, method: Callable[Concatenate[Any, Arguments], Result]) -> None:
        self._method, self._nested = method, jax.jit(method)
        functools.update_wrapper(self, method)  # type: ignore[arg-type]

    @functools.cached_property
    def _outermost(self) -> Callable[..., Result]:
        return jax.jit(self._method, compiler_options=accepted(WIDEST_VECTORS))

    def _call(self, *args: object, **kwargs: object) -> Result:
        """Call the method, with our compiler options unless it is inside a transformation, where JAX refuses them."""
        is_outermost = core.get_opaque_trace_state() == _outside_any_transformation()
        return (self._outermost if is_outermost else self._nested)(*args, **kwargs)

    def __get__(self, module: object, owner: type | None = None) -> Callable[Arguments, Result]:
        if module is None:
            return self  # type: ignore[return-value]
        bound = jax.tree_util.Partial(self._call, module)
        bound.__doc__ = self.__doc__
        return bound


@functools.cache
def _outside_any_transformation() -> object:
    """Return the trace state that JAX has when nothing is being traced."""
    with jax.core.eval_context():
        return core.get_opaque_trace_state()
