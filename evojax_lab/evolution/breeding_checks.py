"""Trying a user's selection, crossover and mutation on real values, for faults that a trace cannot show."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import jax
import numpy as np

from evojax_lab.errors import InputError
from evojax_lab.evolution.crossover import UserCrossover
from evojax_lab.evolution.mutation import UserMutation
from evojax_lab.evolution.selection import UserSelection
from evojax_lab.numerics import draws
from evojax_lab.numerics.draws import substreams
from evojax_lab.numerics.paths import by_path

if TYPE_CHECKING:
    from evojax_lab.evolution.model import Model

_TRIALS = 8
BREEDING_SLOTS = {"selection", "crossover", "mutation"}


def bad_values(model: "Model") -> Iterator[str]:
    keys, population = substreams(jax.random.key(0), _TRIALS), model.population
    if isinstance(model.selection, UserSelection):
        size = model.structure.pool_size(population)
        chosen = np.asarray(
            jax.vmap(lambda key: model.selection(key, draws.unit(draws.words(key, (size,))), size))(keys)
        )
        if chosen.min() < 0 or chosen.max() >= size:
            yield f"its indices run from {chosen.min()} to {chosen.max()}, in a population of {size}"
    for name in ("mutation", "crossover"):
        if isinstance(vary := getattr(model, name, None), UserMutation | UserCrossover):
            count = min(256, population - population % 2)
            parents = jax.tree.map(lambda genes, count=count: genes[:count], model.init(keys[0]).genomes)
            children = jax.vmap(lambda key, vary=vary, parents=parents: vary(key, parents, model.genome_rest))(keys)
            try:
                for path, genes in by_path(children, "genomes").items():
                    model.check_start(path, np.asarray(genes))
            except InputError as error:
                yield f"its {name} makes genes that the model's genomes cannot hold: {error}"
