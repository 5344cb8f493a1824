"""The genetic search: selection within the population's structure, crossover, mutation and the elite."""

import functools
from typing import ClassVar, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int32, PRNGKeyArray, PyTree

from evojax_lab.evolution.crossover import NoCrossover, UserCrossover
from evojax_lab.evolution.mutation import UserMutation
from evojax_lab.evolution.search import Evaluated, Offspring, Search, Searched
from evojax_lab.evolution.structure import NOBODY, Parents
from evojax_lab.numerics.draws import substreams
from evojax_lab.numerics.hints import computed_once

GENETIC_SLOTS = ("structure", "selection", "crossover", "mutation")  # which no other search uses


@final
class GeneticSearch(Search):
    """Children are bred from selected parents, by the model's `selection`, `structure`, `crossover` and `mutation`."""

    kind: ClassVar[str] = "genetic"

    def choose_parents(
        self, model: Searched, keys: tuple[PRNGKeyArray, PRNGKeyArray], fitness: Array, may_diverge: bool
    ) -> Parents:
        """Apply the model's selection rule within its structure, in couples unless there is no crossover."""
        in_couples = not isinstance(model.crossover, NoCrossover)
        return model.structure.choose_parents(keys, model.selection, fitness, in_couples, may_diverge)

    def offspring(
        self, model: Searched, key: PRNGKeyArray, evaluated: Evaluated, chosen: Parents, state: PyTree
    ) -> Offspring:
        """Cross and mutate what the chosen parents pass on, and then put the elite in their places.

        The elite are neither crossed nor mutated, but under Lamarckian inheritance they too pass on what they learned.
        """
        children = jax.tree.map(lambda genes: genes[chosen.breeders], evaluated.heritable)
        parents = mates = chosen.breeders
        mutation_key = key
        if not isinstance(model.crossover, NoCrossover):
            crossover_key, mutation_key = substreams(key, 2)
            pairs = len(parents) // 2
            is_crossed = jnp.tile(model.crossover.is_crossed(crossover_key, pairs), 2)
            mates = jnp.where(is_crossed, jnp.roll(parents, pairs), parents)
            crossed = _crossed(model, crossover_key, children), parents, mates
            children, parents, mates = model.structure.in_places(model.selection.mating, crossed, model.population)
        bred = Offspring(_mutated(model, mutation_key, children), parents, mates)
        if chosen.elite is None:
            return bred
        places = jnp.arange(model.population, dtype=jnp.int32)
        unchanged = Offspring(evaluated.heritable, places, places)
        return jax.tree.map(functools.partial(_with_elite, chosen.elite), unchanged, bred)


def _crossed(model: Searched, key: PRNGKeyArray, couples: PyTree) -> PyTree:
    """Cross the first half of some packed genomes with the second. A user's crossover is given them unpacked."""
    if isinstance(model.crossover, UserCrossover):
        return model.pack(model.crossover(key, model.unpack(computed_once(couples)), model.genome_rest))
    return model.cross_packed(key, couples)


def _mutated(model: Searched, key: PRNGKeyArray, children: PyTree) -> PyTree:
    """Mutate a population of packed genomes. A user's mutation is given them unpacked."""
    if isinstance(model.mutation, UserMutation):
        return model.pack(model.mutation(key, model.unpack(children), model.genome_rest))
    return model.mutate_packed(key, children)


def _with_elite(elite: Int32[Array, " population"], old: Array, new: Array) -> Array:
    """Return the children's rows, but with an old row in each place that one of the elite takes."""
    is_elite = (elite != NOBODY).reshape(-1, *[1] * (new.ndim - 1))
    return jnp.where(is_elite, old[jnp.maximum(elite, 0)], new)
