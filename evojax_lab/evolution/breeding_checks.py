"""Checks of the code that a user gives for breeding: a strategy, a selection rule, a crossover or a mutation."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from evojax_lab.errors import InputError
from evojax_lab.evolution.caching import ByStructure
from evojax_lab.evolution.crossover import UserCrossover
from evojax_lab.evolution.mutation import UserMutation
from evojax_lab.evolution.selection import UserSelection
from evojax_lab.evolution.strategy import Strategy
from evojax_lab.numerics import draws
from evojax_lab.numerics.draws import substreams
from evojax_lab.numerics.paths import by_path
from evojax_lab.usercode.probes import fixed_keys

if TYPE_CHECKING:
    from evojax_lab.evolution.model import Model

_TRIALS = 8  # keys with which each part is run
_MOST_PARENTS = 256  # on which a crossover or a mutation is run
BREEDING_SLOTS = {"selection", "crossover", "mutation"}


@functools.lru_cache(256)
def check_strategy(key: "ByStructure[Model]") -> None:
    """Raise an `InputError` if a model's evolution strategy cannot take its population or its genomes."""

    def check(model: "Model") -> None:
        assert isinstance(model.search, Strategy)
        model.search.check_genomes(model._draw_genomes(fixed_keys(1)[0]))

    try:
        jax.eval_shape(check, key.model)
    except InputError as error:
        raise InputError(str(error)) from None  # without the frames of JAX's tracing
    except Exception:  # a fault in a user's code is explained where the code is checked
        return


def bad_values(model: "Model") -> Iterator[str]:
    """Run a user's selection, crossover and mutation, and yield a message for each that gives invalid values.

    A trace cannot show an index or an allele that is out of range, so this computes real ones.
    """
    keys = substreams(jax.random.key(0), _TRIALS)
    if isinstance(model.selection, UserSelection):
        yield from _bad_indices(keys, model.selection, model.structure.pool_size(model.population))
    if isinstance(model.mutation, UserMutation):
        yield from _bad_genes(keys, model, model.mutation, "mutation")
    if isinstance(model.crossover, UserCrossover):
        yield from _bad_genes(keys, model, model.crossover, "crossover")


def _bad_indices(keys: PRNGKeyArray, selection: UserSelection, size: int) -> Iterator[str]:
    """Yield a message if the rule, given random fitness, chooses anyone outside a pool of this size."""

    def select(key: PRNGKeyArray) -> Array:
        return selection(key, draws.unit(draws.words(key, (size,))), size)

    chosen = np.asarray(jax.vmap(select)(keys))
    if chosen.min() < 0 or chosen.max() >= size:
        yield f"its indices run from {chosen.min()} to {chosen.max()}, in a population of {size}"


def _bad_genes(keys: PRNGKeyArray, model: "Model", vary: UserMutation | UserCrossover, name: str) -> Iterator[str]:
    """Yield a message if varying a first generation gives genes that a run could not start from."""
    count = min(_MOST_PARENTS, model.population - model.population % 2)
    parents = jax.tree.map(lambda genes: genes[:count], model.init(keys[0]).genomes)
    children = jax.vmap(lambda key: vary(key, parents, model.genome_rest))(keys)
    try:
        for path, genes in by_path(children, "genomes").items():
            model.check_start(path, np.asarray(genes))
    except InputError as error:
        yield f"its {name} makes genes that the model's genomes cannot hold: {error}"
