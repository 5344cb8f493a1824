"""Probes, which call a user's code on fixed inputs. What a probe computes identifies that code."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree

from evojax_lab.numerics.digest import CALLS_BACK, digest
from evojax_lab.numerics.draws import as_key, is_key, unit
from evojax_lab.usercode.naming import Code

# Folders store what probes give on scrambled inputs, so these numbers must not change.
_LEAF_OFFSET = 7919  # between the counters of one leaf and the next, so that leaves of one shape differ
_HASH_MULTIPLIER = 0x2C1B3C6D


def scrambled(like: PyTree, below: int = 2) -> PyTree:
    """Make fixed, patternless inputs to try code on. They come from a hash, and not from `jax.random`.

    Args:
        like: A pytree of arrays or of `jax.ShapeDtypeStruct`s, whose shapes and dtypes the result has.
        below: Integers, booleans and the words of keys are from 0 to below this. Floats are between 0 and 1.
    """

    def filled(number: int, leaf: jax.Array | jax.ShapeDtypeStruct) -> jax.Array:
        if is_key(leaf):
            return as_key(filled(number, jax.ShapeDtypeStruct((*leaf.shape, 2), jnp.uint32)))
        words = jnp.arange(1, math.prod(leaf.shape) + 1, dtype=jnp.uint32).reshape(leaf.shape) + _LEAF_OFFSET * number
        for _ in range(2):
            words = (words ^ words >> 15) * _HASH_MULTIPLIER
        if jnp.issubdtype(leaf.dtype, jnp.floating):
            return unit(words).astype(leaf.dtype)
        return ((words >> 16) % below).astype(leaf.dtype)

    leaves, structure = jax.tree.flatten(like)
    return jax.tree.unflatten(structure, itertools.starmap(filled, enumerate(leaves)))


def fixed_keys(count: int) -> PRNGKeyArray:
    """Return an array of `count` random keys that is always the same, to try code on."""
    return as_key(scrambled(jax.ShapeDtypeStruct((count, 2), jnp.uint32), 2**16))


class Probe(NamedTuple):
    """A user's code in a model, and the way to see what it computes.

    Attributes:
        code: The code.
        outputs: A function of the model that calls the code on fixed inputs, and returns all that it gave. The model
            is an argument so that its traced floats are inputs of the traced program, and not constants in it.
    """

    code: Code
    outputs: Callable[[Any], PyTree]


class Probed(Protocol):
    """A model, as far as the checks of a user's code in it need one. It must also be a pytree."""

    def probes(self) -> dict[str, Probe]:
        """Return a probe for each place that holds a user's code: a slot's name, a metric's name, or "model"."""

    def first_generation(self) -> tuple[PyTree, PyTree]:
        """Begin a replicate and run its first generation, with fixed keys. Returns its next state and its metrics."""

    def breeding_problems(self) -> list[str]:
        """Describe what is wrong with the values that a user's selection, crossover or mutation gives, if anything."""


def identified(model: Probed) -> dict[str, Code]:
    """Give each piece of a model's user code a digest of its probe's traced program as its identity.

    The identity is part of the jit cache key, so edited code recompiles and unchanged code does not.

    Returns:
        The code with its new identity, by place. It is empty if all of the model's code has been identified already.
    """
    if all(isinstance(probe.code.identity, str) for probe in model.probes().values()):
        return {}
    return _identified(jax.tree.structure(model))


@functools.lru_cache(256)
def _identified(structure: Any) -> dict[str, Code]:
    """Identify the code of every model with this pytree structure. The values of its leaves enter no digest."""
    model = jax.tree.unflatten(structure, [np.zeros((), np.float32)] * structure.num_leaves)
    found = {}
    for place, (code, outputs) in model.probes().items():
        try:
            identity = digest(outputs, model)
        except Exception:  # the user's fault is explained where the code is checked or run
            identity = CALLS_BACK
        if CALLS_BACK in identity:
            # A compiled program keeps the callback that it was traced with, so no later one may share it.
            identity = str(code.identity)
        found[place] = dataclasses.replace(code, identity=identity)
    return found
