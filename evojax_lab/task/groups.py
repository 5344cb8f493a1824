"""Agents that meet: dealing a population into groups, round after round."""

from collections.abc import Callable
from typing import ClassVar, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int32, PRNGKeyArray, PyTree

from evojax_lab.evolution.structure import Structure
from evojax_lab.numerics import draws
from evojax_lab.numerics.division import ratio
from evojax_lab.numerics.draws import substream, substreams
from evojax_lab.numerics.hints import computed_once
from evojax_lab.numerics.reductions import MOST_TERMS
from evojax_lab.settings.declarations import count
from evojax_lab.settings.part import Part
from evojax_lab.task.agent import Outcome
from evojax_lab.usercode.dtypes import counts_as_floats

# Lets every group live once. It takes a key, the genes and the teachers as [groups, members, ...], and whether this is
# the first round. Its outcome has the same two leading axes.
LiveInGroups = Callable[[PRNGKeyArray, PyTree, PyTree, Array | bool], Outcome]


@final
class Groups(Part):
    """In each round, the population is dealt at random into groups, whose members live together."""

    kind: ClassVar[str] = "random"
    prefix: ClassVar[str] = "group."
    size: int = count(2, "assumed", "Agents that live together", low=1, high=MOST_TERMS, before=2)
    rounds: int = count(1, "assumed", "Groups that an agent joins in turn", low=1, high=10**6, before=1)

    def deal(self, key: PRNGKeyArray, structure: Structure, population: int) -> Int32[Array, "groups members"]:
        """Return the places of each group's members, in a random order. Every agent is in exactly one group."""
        places = structure.meeting_places(substream(key, 0), self.size, population)
        _, shuffled = jax.lax.sort((draws.stored_words(substream(key, 1), places.shape), places), num_keys=1)
        return shuffled.reshape(-1, self.size)

    def play_rounds(
        self,
        key: PRNGKeyArray,
        structure: Structure,
        live: LiveInGroups,
        genes: PyTree,
        teachers: PyTree,
        like: Outcome,
    ) -> Outcome:
        """Let a population live through all of the rounds.

        Args:
            key: From which the groups and their lives are drawn.
            structure: Says who can meet.
            live: Lets the groups of one round live.
            genes, teachers: Each array has a row for each agent. `teachers` may be None.
            like: The shapes and dtypes of one agent's outcome in one round.

        Returns:
            For each agent, its mean fitness and measures, its total evaluations, and what it had learned by the end.
        """
        population = len(jax.tree.leaves(genes)[0])

        def play(number: Array | int, genes: PyTree) -> Outcome:
            dealing_key, life_key = substreams(substream(key, jnp.uint32(number)), 2)
            members = self.deal(dealing_key, structure, population)
            their_genes, their_teachers = computed_once(jax.tree.map(lambda rows: rows[members], (genes, teachers)))
            outcome = live(life_key, their_genes, their_teachers, number == 0)
            agents = jnp.arange(population, dtype=jnp.int32)
            positions = agents.at[members.ravel()].set(agents, unique_indices=True)  # of each agent among the groups
            return jax.tree.map(lambda rows: jax.lax.collapse(rows, 0, 2)[positions], outcome)

        if self.rounds == 1:
            return play(0, genes)

        def play_and_add(total: Outcome, number: Array) -> tuple[Outcome, None]:
            outcome = play(number, total.learned)
            sums = jax.tree.map(jnp.add, _summands(total), _summands(outcome))
            return sums._replace(learned=_with_dtypes_of(genes, outcome.learned)), None

        zeros = jax.tree.map(lambda one: jnp.zeros((population, *one.shape), one.dtype), like._replace(learned=None))
        start = _summands(zeros)._replace(learned=genes)
        total, _ = jax.lax.scan(play_and_add, start, jnp.arange(self.rounds, dtype=jnp.int32))
        fitness, measures = jax.tree.map(self._mean, (total.fitness, total.measures))
        return Outcome(fitness, _with_dtypes_of(like.learned, total.learned), total.evaluations, measures)

    def _mean(self, total: Array) -> Array:
        """Divide a total by the number of rounds."""
        return total / self.rounds if total.dtype == jnp.float64 else ratio(total, self.rounds)


def _summands(outcome: Outcome) -> Outcome:
    """Return the parts of an outcome that are added up over the rounds. Fitness is a float, since its mean is."""
    return outcome._replace(fitness=counts_as_floats(outcome.fitness), learned=None)


def _with_dtypes_of(like: PyTree, arrays: PyTree) -> PyTree:
    """Cast each array to the dtype of the same leaf of `like`."""
    return jax.tree.map(lambda old, new: new.astype(old.dtype), like, arrays)
