"""The parameters of a user's code whose defaults are tuples, or have fields as a dataclass does."""

import contextlib
import dataclasses
import inspect
from typing import Any

import jax


def compound_defaults(target: Any) -> dict[str, Any]:
    """Return, by name, the parameters of a function or a class whose default is a tuple or has fields."""
    try:
        defaults = {name: parameter.default for name, parameter in inspect.signature(target).parameters.items()}
    except (TypeError, ValueError):  # an object that is not called, or one of Python's own
        return {}
    kind, given = getattr(target, "func", target), getattr(target, "keywords", {})
    for field in dataclasses.fields(kind) if isinstance(kind, type) and dataclasses.is_dataclass(kind) else ():
        # A signature shows only a placeholder for a default that a factory makes.
        if field.default_factory is not dataclasses.MISSING and field.name in defaults and field.name not in given:
            # Any arrays in it must outlast the present trace, and any fault is explained where the code is checked.
            with jax.core.eval_context(), contextlib.suppress(Exception):
                defaults[field.name] = field.default_factory()
    return {name: default for name, default in defaults.items() if isinstance(default, tuple) or fields_of(default)}


def fields_of(value: Any) -> dict[str, tuple[Any, object]]:
    """Return the value and the annotation of each field, if a copy can be made with others. Otherwise return none."""
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        annotations = inspect.get_annotations(type(value))
        return {name: (inner, annotations.get(name)) for name, inner in value._asdict().items()}
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return {}
    fields = {field.name: field for field in dataclasses.fields(value) if field.init}
    if fields.keys() != inspect.signature(type(value).__init__).parameters.keys() - {"self"}:
        return {}
    return {name: (getattr(value, name), field.type) for name, field in fields.items() if not name.startswith("_")}
