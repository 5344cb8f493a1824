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
from jaxtyping import PyTree

from evojax_lab.numerics.digest import CALLS_BACK, digest
from evojax_lab.numerics.draws import as_key, is_key, unit
from evojax_lab.usercode.naming import Code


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


class Probe(NamedTuple):
    """A user's code in a model, and the function of that model which shows what the code computes."""

    code: Code
    outputs: Callable[[Any], Any]


class Probed(Protocol):
    """A model, as far as the checks of a user's code in it need one. It must also be a pytree."""

    def probes(self) -> dict[str, Probe]:
        """Return a probe for each place that holds a user's code."""

    def first_generation(self) -> tuple[PyTree, PyTree]:
        """Begin a replicate and run its first generation, with fixed keys."""

    def breeding_problems(self) -> list[str]:
        """Describe what is wrong with the values that a user's selection, crossover or mutation gives, if anything."""


def identified(model: Probed) -> dict[str, Code]:
    """By place, the model's code that has no digest yet, with one. An edit then compiles anew, and no edit does not."""
    if all(isinstance(probe.code.identity, str) for probe in model.probes().values()):
        return {}
    return _identified(jax.tree.structure(model))


@functools.lru_cache(256)
def _identified(structure: Any) -> dict[str, Code]:
    model, found = jax.tree.unflatten(structure, [np.zeros((), np.float32)] * structure.num_leaves), {}
    for place, (code, outputs) in model.probes().items():
        try:
            identity = digest(outputs, model)
        except Exception:  # the user's fault is explained where the code is checked or run
            identity = CALLS_BACK
        # A compiled program keeps the callback that it was traced with, so no later one may share it.
        found[place] = dataclasses.replace(code, identity=str(code.identity) if CALLS_BACK in identity else identity)
    return found
