"""A hash of a user's code, which changes when the code or anything of the user's that it refers to does."""

import contextlib
import dis
import functools
import hashlib
import importlib
import inspect
import site
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, np.dtype, type(...))


def fingerprint(target: object) -> str:
    """Of the code as it was compiled, so that it describes what runs even if the file was edited since.

    Libraries count by name only, except the one that holds the target itself.
    """
    home = str(getattr(target, "__module__", "")).partition(".")[0]
    seen: dict[tuple[int, tuple[str, ...]], Any] = {}

    # `names` are those that the referring code uses, and so all that it can want of a module.
    def describe(value: Any, names: tuple[str, ...]) -> Iterator[str]:
        if isinstance(value, _PLAIN):
            yield repr(value)
        elif isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            yield from describe(jax.random.key_data(value), names)
        elif isinstance(value, np.ndarray) and value.dtype.hasobject:
            yield from describe(value.tolist(), names)
        elif isinstance(value, jax.Array | np.ndarray | np.generic):
            yield f"{value.dtype}{value.shape}{hashlib.sha256(np.asarray(value).tobytes()).hexdigest()}"
        elif (visit := (id(value), names if inspect.ismodule(value) else ())) not in seen:
            seen[visit] = value  # kept alive, so that its id is not used again
            if inspect.isfunction(value):
                names = tuple(name for code in _nested(value.__code__) for name in code.co_names)
            for piece in _pieces(value, names, home):
                yield from describe(piece, names)

    return hashlib.sha256("\0".join(describe(target, ())).encode()).hexdigest()[:16]


def _pieces(value: Any, names: tuple[str, ...], home: str) -> list[Any]:
    def is_opaque(module: str | None) -> bool:
        return in_library(module) and (home == "evojax_lab" or str(module).partition(".")[0] != home)

    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, Mapping | list | tuple):
        return [len(value), *(value.items() if isinstance(value, Mapping) else value)]
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, property | functools.cached_property):
        return [value.fget if isinstance(value, property) else value.func]
    if inspect.ismodule(value):
        return [value.__name__] if is_opaque(value.__name__) else [vars(value).get(name) for name in names]
    if inspect.isfunction(value):
        # Its globals say where it was written. A decorator's wrapper borrows __module__.
        if is_opaque(value.__globals__.get("__name__")):
            return [value.__module__, value.__qualname__, getattr(value, "__wrapped__", None)]
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, list(_globals_used(value))]
    if inspect.isclass(value):
        if is_opaque(value.__module__):
            return [value.__module__, value.__qualname__]
        return [value.__bases__, {name: member for name, member in vars(value).items() if _is_written(name)}]
    if wrapped := [getattr(value, link) for link in ("__func__", "__wrapped__") if hasattr(value, link)]:
        return [wrapped[0], getattr(value, "__self__", None)]
    try:
        # What copying it would carry over, which covers slots and the state of compiled types.
        recipe = value.__reduce_ex__(4)
    except TypeError:
        return [type(value), getattr(value, "__dict__", None)]
    return [recipe] if isinstance(recipe, str) else [list(p) if isinstance(p, Iterator) else p for p in recipe]


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _globals_used(function: types.FunctionType) -> Iterator[Any]:
    """The globals that a function reads, and the modules that it imports for itself."""
    for step in (step for code in _nested(function.__code__) for step in dis.get_instructions(code)):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield function.__globals__.get(step.argval)
        elif step.opname == "IMPORT_NAME":
            with contextlib.suppress(ImportError, ValueError):
                yield importlib.import_module(step.argval)


def _is_written(member: str) -> bool:
    """Not one that Python, dataclasses or abc keep for themselves."""
    return member in ("__call__", "__init__", "__post_init__") or not member.startswith(("__", "_abc"))


@functools.cache
def in_library(module: str | None) -> bool:
    if (module or "builtins").partition(".")[0] in (*sys.stdlib_module_names, "evojax_lab"):
        return True
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    libraries = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"), site.getusersitepackages())
    return file is not None and any(Path(file).is_relative_to(library) for library in libraries)
