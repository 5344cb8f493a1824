"""A hash of what a function computes: its traced program and the constants in it."""

import functools
import hashlib
import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jaxtyping import PyTree

# Labels, and Python objects that hold nothing which the program lacks or which could be read from them.
_LEFT_OUT = frozenset(
    {"name", "debug_info", "callback", "jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "out_trees", "rule"}
)
# Parameters that hold a Python function whose work is in the program too, or changes no result.
_TRACED_FUNCTIONS = _LEFT_OUT - {"callback"} | {"computation", "policy"}
CALLS_BACK = "+callback"  # ends the digest of a program with work that the digest cannot see
_HEX_DIGITS = 16


def digest(function: Callable[..., PyTree], *arguments: PyTree) -> str:
    """Return a hash of the program that `function` traces to, for arguments with these shapes and dtypes.

    It covers the operations, the constants and the paths of the result's leaves. Comments, the names of functions and
    the version of Python do not enter into it. It ends in `CALLS_BACK` if the program runs code that a trace cannot
    see.
    """
    # JAX keeps traces by function, and the function may have changed what it reads since.
    traced, result = jax.make_jaxpr(functools.partial(function), return_shape=True)(*arguments)
    words = [*_words(traced), *(jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(result))]
    return _hashed(words) + (CALLS_BACK if _hides_work(traced) else "")


def hash_of(data: object) -> str:
    """Return a hash of nested lists of arrays and plain values, which is the same in every process."""
    return _hashed(_words(data))


def _hashed(words: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(words).encode()).hexdigest()[:_HEX_DIGITS]


def _hides_work(jaxpr: core.Jaxpr | core.ClosedJaxpr) -> bool:
    """Return whether any equation runs Python or foreign code. Any that holds an unknown function is taken to."""
    for equation in jaxpr.eqns:
        if re.search("callback|ffi|custom_call", equation.primitive.name) or "callback" in equation.params:
            return True
        for name, value in equation.params.items():
            if name not in _TRACED_FUNCTIONS and (inspect.isroutine(value) or isinstance(value, functools.partial)):
                return True
            inner = value if isinstance(value, list | tuple) else [value]
            if any(_hides_work(program) for program in inner if hasattr(program, "eqns")):
                return True
    return False


def _words(thing: Any) -> Iterator[str]:
    """Spell out a jaxpr, a container, an array or any other value as strings that hold no memory address."""
    if hasattr(thing, "eqns"):
        yield from _words(list(getattr(thing, "consts", ())))
        yield from _program_words(getattr(thing, "jaxpr", thing))
    elif isinstance(thing, Mapping):
        yield from _words(sorted((str(name), value) for name, value in thing.items() if name not in _LEFT_OUT))
    elif isinstance(thing, list | tuple):
        yield str(len(thing))
        for item in thing:
            yield from _words(item)
    elif isinstance(thing, jax.core.Tracer) and isinstance(thing.aval, jax.ref.AbstractRef):  # a kernel's memory
        yield str(thing.aval)
    elif hasattr(thing, "__array__") and not isinstance(thing, type):
        is_key = jax.dtypes.issubdtype(thing.dtype, jax.dtypes.prng_key)
        array = np.asarray(jax.random.key_data(thing) if is_key else thing)
        yield f"{array.dtype}{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"
    else:
        yield re.sub(r" at 0x\w+", "", repr(sorted(map(repr, thing)) if isinstance(thing, set | frozenset) else thing))


def _program_words(jaxpr: core.Jaxpr) -> Iterator[str]:
    """Spell out a jaxpr's equations, with its variables numbered in the order in which they appear."""
    numbers: dict[core.Var, int] = {}

    def identity(atom: core.Var | core.Literal) -> np.ndarray | int:
        if isinstance(atom, core.Literal):
            return np.asarray(atom.val)
        return numbers.setdefault(atom, len(numbers))

    def atoms(*atoms: core.Var | core.Literal) -> list[tuple[str, np.ndarray | int]]:
        return [(str(atom.aval), identity(atom)) for atom in atoms]

    yield from _words(atoms(*jaxpr.constvars, *jaxpr.invars))
    for equation in jaxpr.eqns:
        yield from _words([equation.primitive.name, equation.params, atoms(*equation.invars, *equation.outvars)])
    yield from _words(atoms(*jaxpr.outvars))
