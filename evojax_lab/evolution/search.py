"""What a model asks of a search, which makes each generation from the last, and what a search asks of a model."""

import abc
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

from jaxtyping import Array, Int32, PRNGKeyArray, PyTree, Real

from evojax_lab.evolution.crossover import AnyCrossover
from evojax_lab.evolution.selection import Selection
from evojax_lab.evolution.structure import Parents, Structure
from evojax_lab.settings.part import Part


@runtime_checkable
class Searched(Protocol):
    """The side of a `Model` that a search uses. `Model` describes each member."""

    @property
    def population(self) -> int: ...

    @property
    def selection(self) -> Selection: ...

    @property
    def structure(self) -> Structure: ...

    @property
    def crossover(self) -> AnyCrossover: ...

    @property
    def mutation(self) -> Part: ...

    @property
    def genome_rest(self) -> PyTree: ...

    def pack(self, genomes: PyTree) -> PyTree: ...

    def unpack(self, packed: PyTree) -> PyTree: ...

    def cross_packed(self, key: PRNGKeyArray, couples: PyTree) -> PyTree: ...

    def mutate_packed(self, key: PRNGKeyArray, children: PyTree) -> PyTree: ...


class Evaluated(NamedTuple):
    """A generation as a search sees it. Each array has a row for each agent.

    Attributes:
        genomes: The packed genomes that the agents were born with.
        heritable: What they pass on: the same, or under Lamarckian inheritance what they learned.
        fitness: What is to be maximised.
    """

    genomes: PyTree
    heritable: PyTree
    fitness: Real[Array, " population"]


class Offspring(NamedTuple):
    """The next generation.

    Attributes:
        genomes: Its packed genomes.
        parents, mates: The places of each child's two parents, as `Generation` has them.
        search: What the search carries to the next generation, if anything.
    """

    genomes: PyTree
    parents: Int32[Array, " population"]
    mates: Int32[Array, " population"]
    search: PyTree = None


class Search(Part):
    """A way to make the next generation from one that has been evaluated."""

    prefix: ClassVar[str] = "search."

    def initial_state(self, genomes: PyTree) -> PyTree:
        """Return the arrays that the search carries between generations, for a first population of these genomes."""
        return None

    @abc.abstractmethod
    def choose_parents(
        self, model: Searched, keys: tuple[PRNGKeyArray, PRNGKeyArray], fitness: Array, may_diverge: bool
    ) -> Parents:
        """Choose the agents from which the next generation is made.

        Args:
            model: The model, for its population size and its parts.
            keys: One for selection, and one for mating.
            fitness: That of each agent, which may be NaN or infinite.
            may_diverge: False if every fitness is known to be finite, which saves the check.

        Returns:
            The parents and the elite, which `offspring` is then given.
        """

    @abc.abstractmethod
    def offspring(
        self, model: Searched, key: PRNGKeyArray, evaluated: Evaluated, chosen: Parents, state: PyTree
    ) -> Offspring:
        """Make the next generation.

        Args:
            model: The model, for its population size and its parts.
            key: The source of all draws in breeding.
            evaluated: The generation that has just lived.
            chosen: What `choose_parents` returned.
            state: What `initial_state` returned, or the last generation's `Offspring.search`.

        Returns:
            The next packed genomes, their ancestry, and the state to carry on.
        """
