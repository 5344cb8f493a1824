"""The parts of a user's state that are no arrays, such as text and functions. A compiled loop cannot change them."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import equinox as eqx
import jax
from jaxtyping import PyTree

from evojax_lab.usercode.reach import reachable


def constants_by_path(state: PyTree, path: str = "") -> Iterator[tuple[str, object]]:
    """Yield the dotted path and the value of each leaf that is no array or number, and of each static field.

    `path` is that of `state` itself. A constant that is the whole state has the path "state".
    """
    structure: Any  # JAX's stubs lack `node_data`
    children, structure = jax.tree.flatten_with_path(state, is_leaf=lambda node: node is not state)  # one level only
    node = structure.node_data()
    if node is None:  # the state is a leaf
        if not eqx.is_array_like(state) and not isinstance(state, jax.ShapeDtypeStruct):
            yield path or "state", state
        return
    _, static_data = node
    inner = {jax.tree_util.keystr(key, simple=True): child for key, child in children}
    fields = [field.name for field in dataclasses.fields(state)] if dataclasses.is_dataclass(state) else []
    if fields and inner.keys() <= set(fields):
        yield from ((_joined(path, name), getattr(state, name, None)) for name in fields if name not in inner)
    elif static_data is not None and not isinstance(state, Mapping | tuple):  # whose static data are only their keys
        yield path or "state", static_data
    for name, child in inner.items():
        yield from constants_by_path(child, _joined(path, name))


def first_change(before: PyTree, after: PyTree) -> tuple[str, Any, Any] | None:
    """Return the path, old value and new value of the first constant that differs between two states, or None."""
    old, new = dict(constants_by_path(before)), dict(constants_by_path(after))
    for path in old | new:
        if old.get(path) is not new.get(path) and not eqx.tree_equal(old.get(path), new.get(path)):
            return path, old.get(path), new.get(path)
    return None


def closed_over_tracers(state: PyTree) -> dict[str, list[jax.core.Tracer]]:
    """Return the traced arrays that a state's constants close over, by the path of each constant that has any."""
    found = {}
    for path, constant in constants_by_path(state):
        if tracers := [thing for thing in reachable([constant]) if isinstance(thing, jax.core.Tracer)]:
            found[path] = tracers
    return found


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
