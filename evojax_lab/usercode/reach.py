"""Everything that a user's code can reach in Python: the functions that it calls and the values that it closes over.

Folders store a hash of this walk. A change to its order or to its labels makes them take unchanged code for edited.
"""

import contextlib
import dataclasses
import dis
import functools
import importlib
import importlib.util
import inspect
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, final

import jax
import numpy as np

from evojax_lab.usercode.naming import name_of

_PLAIN = (types.NoneType, bool, int, float, complex, str, bytes)
_COPY_PROTOCOL = 4  # the version of `__reduce_ex__` by which the module `copy` learns an object's state


def reachable(target: object) -> Iterator[object]:
    """Walk a function, a class or an object, in an order that is the same in every process.

    The walk follows the user's globals, closures, defaults and attributes. It stops at a library's functions,
    classes and modules, and at anything whose state Python cannot copy, such as an open file.

    Yields:
        The code object of each of the user's functions, each array, and a line of text for everything else.
    """
    walk = _Walk(home=name_of(target).partition(":")[0])
    waiting = [target]
    # By id, each object's number in the walk, and the object. Keeping it alive stops Python from reusing its id.
    seen: dict[int, tuple[int, object]] = {}
    while waiting:
        thing = waiting.pop()
        if type(thing) in _PLAIN:
            yield repr(thing)
        elif isinstance(thing, types.CodeType) or _is_numeric_array(thing):
            yield thing
        elif id(thing) in seen:
            yield f"the same as object {seen[id(thing)][0]}"
        else:
            if type(thing) is not tuple:  # Python shares equal tuples as it pleases
                seen[id(thing)] = len(seen), thing
            label, contents = walk.opened(thing)
            yield f"{label} of {len(contents)}"
            waiting += reversed(contents)


def is_library_file(file: str) -> bool:
    """Return whether a file belongs to Python, to an installed package or to this one, and so is not the user's."""
    path = Path(file)
    if {"site-packages", "dist-packages"} & set(path.parts):
        return True
    return path.is_relative_to(sysconfig.get_path("stdlib")) or path.is_relative_to(Path(__file__).parents[1])


def code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield a function's code object, and that of every function and class that is defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


@final
@dataclasses.dataclass(frozen=True)
class _Walk:
    """Opens objects on behalf of code that is defined in the module `home`."""

    home: str

    def opened(self, thing: Any) -> tuple[str, list[object]]:
        """Return a label for an object, and the things inside it that the walk goes on to."""
        if type(thing) in (list, tuple):
            return type(thing).__name__, list(thing)
        if type(thing) in (dict, types.MappingProxyType):
            return "dict", list(thing.items())
        if isinstance(thing, set | frozenset):
            return "set", sorted(thing, key=repr)
        if isinstance(thing, types.ModuleType):
            if self._is_users(thing.__name__):
                return "module", [item for item in vars(thing).items() if not item[0].startswith("__")]
            return thing.__name__, []
        if isinstance(thing, type):
            return ("class", _of_class(thing)) if self._is_users(thing.__module__) else (_library_name(thing), [])
        if self._is_users_function(thing):
            return "function", self._of_function(thing)
        return self._opened_object(thing)

    def _opened_object(self, thing: Any) -> tuple[str, list[object]]:
        """Open what is neither a plain container, a module, a class, nor a function of the user's."""
        if isinstance(thing, types.MethodType):
            return "method", [thing.__func__, thing.__self__]
        if isinstance(thing, property):
            return "property", [thing.fget]
        if isinstance(thing, functools.cached_property):
            return "property", [thing.func]
        if isinstance(thing, functools.partial):
            return "partial", [thing.func, thing.args, thing.keywords]
        is_library_object = not self._is_users(type(thing).__module__)
        if is_library_object and callable(thing) and hasattr(thing, "__wrapped__"):
            # `jax.jit` gives such a wrapper. That of `custom_jvp` also holds the user's rule as an attribute.
            others = (value for value in getattr(thing, "__dict__", {}).values() if self._is_users_function(value))
            return "wrapper", [thing.__wrapped__, *(rule for rule in others if rule is not thing.__wrapped__)]
        if isinstance(thing, staticmethod | classmethod):
            return "wrapper", [thing.__func__]
        if isinstance(thing, types.FunctionType):
            # What a library's factory returns, such as a schedule, holds the user's arguments in its closure.
            return _library_name(thing), list(_closure(thing).values()) if "<locals>" in thing.__qualname__ else []
        try:
            recipe = thing.__reduce_ex__(_COPY_PROTOCOL)
        except Exception:  # each library refuses in its own way
            return "object", [type(thing), getattr(thing, "__dict__", None)]
        if isinstance(recipe, str):
            return recipe, []
        return "object", [type(thing), *(list(part) if isinstance(part, Iterator) else part for part in recipe[1:])]

    def _of_function(self, function: types.FunctionType) -> list[object]:
        """Return a function's code and defaults, and the closure cells, globals and modules that it uses."""
        codes = list(code_objects(function.__code__))
        instructions = [instruction for code in codes for instruction in dis.get_instructions(code)]
        names = [i.argval for i in instructions if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
        texts = [i.argval for i in instructions if isinstance(i.argval, str)]
        if "globals" in names:  # with which it may look up any name that it spells
            names += texts
        used = {name: function.__globals__[name] for name in sorted(set(names)) if name in function.__globals__}
        imported = (self._imported(i.argval, function) for i in instructions if i.opname == "IMPORT_NAME")
        values = [*_closure(function).values(), *used.values(), *imported]
        narrowed = [self._narrowed(value, sorted(set(texts))) for value in values]
        return [function.__code__, function.__defaults__, function.__kwdefaults__, *narrowed]

    def _narrowed(self, value: object, names: list[str]) -> object:
        """Reduce a user's module to the attributes that a function names, so that other edits there do not count."""
        if isinstance(value, types.ModuleType) and self._is_users(value.__name__):
            return {name: vars(value)[name] for name in names if name in vars(value)} or value
        return value

    def _imported(self, name: str, function: types.FunctionType) -> types.ModuleType | None:
        """Import the module that a function imports in its body, or return None if that is not the user's.

        The function may not have run yet, as a callback has not, so the module need not be in `sys.modules`.
        """
        for candidate in (name, f"{function.__globals__.get('__package__')}.{name}".rstrip(".")):
            top = candidate.partition(".")[0]
            with contextlib.suppress(ImportError, ValueError):
                found = importlib.util.find_spec(top)
                if found and (self._is_home(top) or not is_library_file(found.origin or "")):
                    return importlib.import_module(candidate)
        return None

    def _is_home(self, module: str) -> bool:
        """Return whether a module is the code's or in its package, which count as the user's even if installed."""
        package = module.partition(".")[0]
        return module == self.home or (package == self.home.partition(".")[0] and package != "evojax_lab")

    def _is_users_function(self, thing: object) -> bool:
        return isinstance(thing, types.FunctionType) and self._is_users(thing.__globals__.get("__name__", ""))

    def _is_users(self, module: str) -> bool:
        """Return whether the module with this name is the user's, and so is walked into."""
        if module.partition(".")[0] in sys.stdlib_module_names:
            return False
        files = (getattr(sys.modules.get(name), "__file__", None) for name in (module, module.partition(".")[0]))
        return self._is_home(module) or not any(file and is_library_file(file) for file in files)


def _of_class(cls: type) -> list[object]:
    """Return a class's bases and what its body defines. What Python adds is left out, as it varies by version."""

    def is_written(name: str, value: object) -> bool:
        code = getattr(inspect.unwrap(value), "__code__", None) if callable(value) else None
        is_method = code is not None and code.co_qualname.endswith(f"{cls.__name__}.{name}")
        is_added = name.startswith(("__", "_abc_")) or (issubclass(cls, tuple) and name.startswith("_"))
        return is_method or name in ("__call__", "_field_defaults") or not is_added

    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    factories = [field.default_factory for field in fields if field.default_factory is not dataclasses.MISSING]
    return [*cls.__bases__, *factories, *(item for item in sorted(vars(cls).items()) if is_written(*item))]


def _closure(function: types.FunctionType) -> dict[str, object]:
    """Return the values that a function closes over, by name. A cell that has no value yet is left out."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            values[name] = cell.cell_contents
    return values


def _library_name(thing: type | types.FunctionType) -> str:
    """Name a library's class or function without its inner modules, among which a later version may move it."""
    return f"{str(thing.__module__).partition('.')[0].lstrip('_')}.{thing.__name__}"


def _is_numeric_array(thing: object) -> bool:
    return isinstance(thing, jax.Array) or (isinstance(thing, np.ndarray | np.generic) and not thing.dtype.hasobject)
