"""Users' own code: found by name, with its keyword defaults as settings."""

import dataclasses
import functools
import inspect
import itertools
import math
import pkgutil
import uuid
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from evojax_lab.errors import InputError
from evojax_lab.kernels.draws import as_key, unit
from evojax_lab.parts.compound import compound_defaults
from evojax_lab.parts.dtypes import is_key
from evojax_lab.parts.evosax_names import EVOSAX_PREFIX, evosax_algorithm


@dataclasses.dataclass(frozen=True)
class Code:
    """A user's function, class or object. Equal ones share a compilation, and none is equal until it has a digest."""

    name: str  # "module:Name"
    target: Any = dataclasses.field(compare=False, repr=False)
    imported: bool = dataclasses.field(default=False, compare=False)  # by its name, and not given as an object
    identity: uuid.UUID | str = dataclasses.field(default_factory=uuid.uuid4)  # or a digest of what it computes

    @staticmethod
    def named(name: str) -> "Code":
        """Import the code with this "module:Name", or the algorithm with this "evosax:NAME"."""
        if name.startswith(EVOSAX_PREFIX):
            return Code(name, evosax_algorithm(name), imported=True)
        try:
            return Code(name, pkgutil.resolve_name(name), imported=True)
        except Exception as error:  # whatever the user's module raises
            raise InputError(f'"{name}" cannot be imported: {type(error).__name__}: {error}') from error

    @staticmethod
    def of(target: Any) -> "Code":
        return target if isinstance(target, Code) else Code(name_of(target), target)

    def afresh(self) -> "Code":
        """As it stands now."""
        return Code.named(self.name) if self.imported else Code(self.name, self.target)

    @property
    def is_class(self) -> bool:
        return inspect.isclass(_unwrapped(self.target))

    @functools.cached_property
    def defaults(self) -> dict[str, bool | int | float | str]:
        """The parameters whose default is a number, a switch or text."""
        try:
            parameters = inspect.signature(self.target).parameters.values()
        except (TypeError, ValueError):  # an object that is not called, or one of Python's own
            return {}
        plain = {p.name: p.default.item() if isinstance(p.default, np.generic) else p.default for p in parameters}
        return {name: default for name, default in plain.items() if type(default) in (bool, int, float, str)}

    @functools.cached_property
    def compound_defaults(self) -> dict[str, Any]:
        """The parameters whose default is a tuple, or has fields as a dataclass does."""
        return compound_defaults(self.target)


def name_of(target: Any) -> str:
    """The "module:Name" under which results know a function, a class, or an object of a class."""
    target = _unwrapped(target)
    named = target if hasattr(target, "__qualname__") else type(target)
    return f"{named.__module__}:{named.__qualname__.rpartition('<locals>.')[2].replace('<lambda>', 'lambda')}"


def _unwrapped(target: Any) -> Any:
    return _unwrapped(target.func) if isinstance(target, functools.partial) else target


def short_name(name: str) -> str:
    """What results call a metric: "module:entropy" is `entropy`."""
    return name.rpartition(":")[2].rpartition(".")[2]


def widened(genes: jax.Array) -> jax.Array:
    """Alleles as a user's code gets them: in int32, so that its sums and products do not overflow."""
    return genes.astype(jnp.int32) if genes.dtype == jnp.int8 else genes


def for_users(genome: Any, rest: Any) -> Any:
    """A genome's arrays, widened, with the rest of it put back."""
    genome = jax.tree.map(widened, genome)
    return genome if rest is None else eqx.combine(genome, rest)


def shaped(code: Code, value: Any, shape: tuple[int, ...], dtype: Any, what: str) -> jax.Array:
    """What a user's code returned, as this dtype, if it has this shape."""
    if not eqx.is_array_like(value) or jnp.shape(value) != shape:
        found = f"shape {jnp.shape(value)}" if hasattr(value, "shape") else type(value).__name__
        raise InputError(f'"{code.name}" must return {what}, of shape {shape}, but returned {found}')
    if jnp.iscomplexobj(value) and not jnp.issubdtype(dtype, jnp.complexfloating):
        raise InputError(f'"{code.name}" must return {what}, in real numbers, but returned complex ones')
    if isinstance(value, int) and abs(value) >= 2**31:  # which JAX would refuse as an int32
        value = float(value)
    return jnp.asarray(value).astype(dtype)


def check_not_truncated(code: Code, new: Any, old: Any, what: str) -> None:
    """Refuse floats that a user's code gave in place of whole numbers or booleans, since a cast would truncate them."""
    dtype = new.dtype if hasattr(new, "dtype") else jnp.result_type(new)
    if jnp.issubdtype(dtype, jnp.inexact) and not jnp.issubdtype(old.dtype, jnp.inexact):
        raise InputError(
            f'"{code.name}" gives {dtype} for {what}, which must be {old.dtype}. '
            f"Round it yourself, as with jnp.round(x).astype(jnp.{old.dtype})"
        )


def shaped_like(code: Code, value: Any, genome: Any, what: str) -> Any:
    """What a user's code returned as a genome, with the shapes and dtypes of this one's arrays."""
    value = value if eqx.is_array(genome) else eqx.filter(value, eqx.is_array)
    wanted: Any = jax.tree.structure(genome)
    if wanted.num_nodes > 1 and wanted != (found := jax.tree.structure(value)):
        raise InputError(f'"{code.name}" must return {what}, of the form {wanted}, but returned {found}')

    def fitted(path: Any, old: Any, new: Any) -> jax.Array:
        genes = shaped(code, new, old.shape, old.dtype, what)
        check_not_truncated(code, new, old, genome_path(path))
        return genes

    return jax.tree.map_with_path(fitted, genome, value)


def genome_path(path: Any) -> str:
    """What messages call the leaf of a genome at this path of JAX's."""
    return f"genome.{jax.tree_util.keystr(path, simple=True, separator='.')}".rstrip(".")


def scrambled(like: Any, below: int = 2) -> Any:
    """Fixed, patternless arrays of these shapes, to try code on: floats between 0 and 1, others `below` this."""

    def filled(number: int, leaf: Any) -> jax.Array:
        if is_key(leaf):
            return as_key(filled(number, jax.ShapeDtypeStruct((*leaf.shape, 2), jnp.uint32)))
        words = jnp.arange(1, math.prod(leaf.shape) + 1, dtype=jnp.uint32).reshape(leaf.shape) + 7919 * number
        for _ in range(2):
            words = (words ^ words >> 15) * 0x2C1B3C6D
        return (unit(words) if jnp.issubdtype(leaf.dtype, jnp.floating) else (words >> 16) % below).astype(leaf.dtype)

    leaves, structure = jax.tree.flatten(like)
    return jax.tree.unflatten(structure, itertools.starmap(filled, enumerate(leaves)))


def fixed_keys(count: int) -> jax.Array:
    """To try code on."""
    return as_key(scrambled(jax.ShapeDtypeStruct((count, 2), jnp.uint32), 2**16))
