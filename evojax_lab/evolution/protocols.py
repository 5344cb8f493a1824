"""The contracts of a user's model, selection rule, crossover, mutation, metric and search.

The adapters in this package call a user's code through these types. `evojax_lab.protocols` makes them public.
"""

from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, PyTree

from evojax_lab.evolution.metrics import Generation

AlgorithmParams: TypeAlias = Any  # a dataclass, whose class is the algorithm's to choose


class Model(Protocol):
    """A whole simulation, which the engine sweeps, replicates, checkpoints and resumes. Both methods must be pure."""

    def init(self, key: PRNGKeyArray, /) -> PyTree:
        """Draw the first state of one replicate.

        Args:
            key: The replicate's key, which is `lab.init_key(seed, replicate)`.

        Returns:
            Any pytree of arrays, typed keys included. It may also hold text and functions, which must never change.
        """

    def step(self, key: PRNGKeyArray, state: PyTree, /) -> tuple[PyTree, Mapping[str, ArrayLike]]:
        """Run one generation of one replicate.

        Args:
            key: The generation's key, which is `lab.step_key(seed, replicate, generation)`.
            state: What `init` or the last `step` returned.

        Returns:
            state: The next state, with the same structure, shapes and dtypes.
            metrics: At least one number or array, by name. One named `evaluations` serves the `budget` of
                `lab.compare`.
        """


class Selection(Protocol):
    """A selection rule, for `selection.kind`."""

    def __call__(self, key: PRNGKeyArray, fitness: Float[Array, " candidates"], parents: int, /) -> ArrayLike:
        """Choose the parents of a population, an island or a neighbourhood.

        Args:
            key: The source of the rule's random draws.
            fitness: The fitness of each candidate. It is always finite, and greater is better.
            parents: How many indices to return. It is static, and may differ from the number of candidates.

        Returns:
            Integer indices into `fitness`, of shape `(parents,)`. Entry i is the first parent of the child in place i,
                and entries 2k and 2k + 1 are crossed with each other.
        """


class Crossover(Protocol):
    """A crossover, for `crossover.kind` in the models `bits` and `task`. Every couple is crossed."""

    def __call__(self, key: PRNGKeyArray, first: PyTree, second: PyTree, /) -> PyTree:
        """Cross one couple.

        Args:
            key: The couple's key.
            first: One parent's genome, without a population axis.
            second: The other parent's genome.

        Returns:
            A tuple of two children, or one child, in the form of a genome. A crossover that returns one child is called
                again for the second, with the parents swapped and another key.
        """


class Mutation(Protocol):
    """A mutation, for `mutation.kind`."""

    def __call__(self, key: PRNGKeyArray, genome: PyTree, /) -> PyTree:
        """Mutate one child.

        Args:
            key: The child's key.
            genome: Its genome, without a population axis. That is an int32 array of 0, 1 and `lab.bits.PLASTIC` for
                alleles in `bits`, a flat float32 array in `forage`, and the task's pytree in `task`.

        Returns:
            A genome with the same structure and shapes. Floats in place of whole-number genes are refused.
        """


class Metric(Protocol):
    """An entry of a study's `metrics`, which is recorded under the name of the function or class."""

    def __call__(self, generation: Generation, /) -> ArrayLike:
        """Measure one generation of one replicate.

        Args:
            generation: Its genomes, environment, lives, fitness and ancestry, and the model of its cell.

        Returns:
            A real number or array, which is stored as float32. An array gets the dimensions `NAME_0`, `NAME_1` and so
                on.
        """


class Algorithm(Protocol):
    """An ask-and-tell optimiser with the interface of evosax. It minimises, so the engine negates fitness for it."""

    @property
    def default_params(self) -> AlgorithmParams:
        """The algorithm's parameters, as a dataclass. Each field that holds a single number becomes a setting."""

    def init(self, key: PRNGKeyArray, /, *args: Any, **kwargs: Any) -> PyTree:
        """Begin the search, once generation 0 has been evaluated.

        Args:
            key: The source of any random draws.
            *args: `(population, fitness, params)`, as in `tell`, if this method has a parameter named `fitness`.
                Otherwise `(mean, params)`, where `mean` is the genes of the fittest agent.
            **kwargs: Never given. Declaring them lets a type checker accept both of those signatures.

        Returns:
            The first state, as a pytree of arrays.
        """

    def ask(self, key: PRNGKeyArray, state: PyTree, params: AlgorithmParams, /) -> tuple[PyTree, PyTree]:
        """Propose the next generation.

        Args:
            key: The source of any random draws.
            state: What `init` or `tell` returned.
            params: `default_params`, with the study's settings in place.

        Returns:
            population: The genes to evaluate, with a leading population axis on each array.
            state: The next state.
        """

    def tell(
        self, key: PRNGKeyArray, population: PyTree, fitness: Array, state: PyTree, params: AlgorithmParams, /
    ) -> tuple[PyTree, object]:
        """Learn from a generation that has been evaluated.

        Args:
            key: The source of any random draws.
            population: The genes that `ask` proposed, or under Lamarckian inheritance what the agents learned.
            fitness: The loss of each agent, which is its negated fitness. It is always finite.
            state: What `ask` returned.
            params: `default_params`, with the study's settings in place.

        Returns:
            state: The next state.
            metrics: Anything. The engine ignores it.
        """


class SearchFactory(Protocol):
    """A maker of evolution strategies, for `search.kind`. Most of evosax's classes are one as they stand."""

    def __call__(self, population: int, genome: PyTree, /) -> Algorithm:
        """Build the algorithm for one model.

        Args:
            population: The number of agents in a generation.
            genome: Zeros in the form of one agent's genes.

        Returns:
            An algorithm whose `ask` proposes that many genomes of that form.
        """
