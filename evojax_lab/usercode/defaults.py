"""The defaults of the parameters of a user's code, from which its settings are made."""

import contextlib
import dataclasses
import inspect
from typing import Any

import jax
import numpy as np


def scalar_defaults(target: object) -> dict[str, Any]:
    """Return, by name, the defaults of a function's or a class's parameters that are numbers, booleans or text."""
    found = {}
    for name, default in _signature_defaults(target).items():
        plain = default.item() if isinstance(default, np.generic) else default
        if type(plain) in (bool, int, float, str):
            found[name] = plain
    return found


def compound_defaults(target: object) -> dict[str, object]:
    """Return, by name, the defaults of a function's or a class's parameters that are tuples or have fields."""
    defaults = _signature_defaults(target)
    cls = getattr(target, "func", target)  # if the target is a `functools.partial`
    bound = getattr(target, "keywords", {})
    if defaults and isinstance(cls, type) and dataclasses.is_dataclass(cls):
        for field in dataclasses.fields(cls):
            # A signature shows only a placeholder for a default that a factory makes.
            if field.default_factory is not dataclasses.MISSING and field.name in defaults and field.name not in bound:
                # Its arrays must outlast the present trace, and any fault is explained where the code is checked.
                with jax.core.eval_context(), contextlib.suppress(Exception):
                    defaults[field.name] = field.default_factory()
    return {name: default for name, default in defaults.items() if isinstance(default, tuple) or fields_of(default)}


def fields_of(value: object) -> dict[str, tuple[object, object]]:
    """Return the value and the annotation of each public field of a named tuple or a dataclass, by name.

    The result is empty for anything else, and for a dataclass that `dataclasses.replace` could not copy because its
    constructor takes other arguments than its fields.
    """
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        annotations = inspect.get_annotations(type(value))
        return {name: (inner, annotations.get(name)) for name, inner in value._asdict().items()}
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return {}
    fields = {field.name: field for field in dataclasses.fields(value) if field.init}
    if fields.keys() != inspect.signature(type(value).__init__).parameters.keys() - {"self"}:
        return {}
    return {name: (getattr(value, name), field.type) for name, field in fields.items() if not name.startswith("_")}


def _signature_defaults(target: Any) -> dict[str, object]:
    """Return each parameter's default by name, which is `inspect.Parameter.empty` for one that has none."""
    try:
        return {name: parameter.default for name, parameter in inspect.signature(target).parameters.items()}
    except (TypeError, ValueError):  # an object that is not callable, or a built-in function without a signature
        return {}
