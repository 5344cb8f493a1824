"""The contracts of all that a user may write, as types that a type checker can verify.

Nothing needs to inherit from these. Annotate a name with one, and mypy or pyright compares your code with it:

>>> import jax
>>> import evojax_lab as lab
>>> def jitter(key: jax.Array, genome: jax.Array, sigma: float = 0.1) -> jax.Array:
...     return genome + sigma * jax.random.normal(key, genome.shape)
>>> mutation: lab.protocols.Mutation = jitter

The engine passes arguments by position, so their names are free, and further parameters with defaults are settings.
Where you give the engine a class, it is an instance that must match. A type checker sees neither shapes nor the
structure of a pytree, which `lab.check_part` and `lab.check_model` test by tracing the code.
"""

from collections.abc import Callable
from typing import Protocol

from jaxtyping import Array, ArrayLike, Float32, Int32, PRNGKeyArray, PyTree

from evojax_lab.evolution.protocols import Algorithm, Crossover, Metric, Model, Mutation, SearchFactory, Selection
from evojax_lab.task.protocols import GroupTask, Task, WithEnvironment, WithTeaching

__all__ = [
    "Algorithm",
    "Crossover",
    "DrawnLandscape",
    "GroupTask",
    "Landscape",
    "Learner",
    "Metric",
    "Model",
    "Mutation",
    "Network",
    "NetworkFactory",
    "Optimiser",
    "OptimiserFactory",
    "SearchFactory",
    "Selection",
    "Task",
    "WithEnvironment",
    "WithOptimum",
    "WithTeaching",
]


class Landscape(Protocol):
    """A fitness landscape, for `landscape.kind` in the model `bits`."""

    def __call__(self, key: PRNGKeyArray, string: Int32[Array, " n"], /) -> ArrayLike:
        """Score one string.

        Args:
            key: The same key for as long as a replicate's landscape lasts, so what is drawn from it is that landscape.
            string: `landscape.n` zeros and ones.

        Returns:
            One fitness to maximise, in float32 or less.
        """


class DrawnLandscape(Protocol):
    """A landscape for the model `bits` that is drawn once, and not again for every string."""

    def init(self, key: PRNGKeyArray, n: int, /) -> PyTree:
        """Draw a replicate's landscape.

        Args:
            key: A key that is paired across the cells of a sweep, and changes every `change.every` generations.
            n: The length of a string, which is static.

        Returns:
            Any pytree of arrays.
        """

    def __call__(self, drawn: PyTree, string: Int32[Array, " n"], /) -> ArrayLike:
        """Score one string.

        Args:
            drawn: What `init` returned.
            string: `landscape.n` zeros and ones.

        Returns:
            One fitness to maximise, in float32 or less.
        """


class WithOptimum(Protocol):
    """A landscape that knows a best string, as the metric `optimum_distance` needs."""

    def optimum(self, drawn: PyTree, /) -> ArrayLike:
        """Give a string with the greatest fitness.

        Args:
            drawn: What `init` returned, or the landscape's key if it has no `init`.

        Returns:
            `landscape.n` zeros and ones.
        """


class Learner(Protocol):
    """A rule of lifetime learning, for `learner.kind` in the model `bits`."""

    def __call__(
        self, key: PRNGKeyArray, genome: Int32[Array, " n"], fitness: Callable[[ArrayLike], Array], /
    ) -> tuple[ArrayLike, ArrayLike]:
        """Run the life of one agent.

        Args:
            key: The agent's key for this generation.
            genome: Its alleles, each 0, 1 or `lab.bits.PLASTIC`.
            fitness: Scores strings whose loci are on the last axis. A string with anything but 0 and 1 scores NaN.

        Returns:
            phenotype: The string of zeros and ones that the agent ends with. Its score is the agent's fitness.
            evaluations: How many strings the agent scored, for comparisons at an equal budget.
        """


class Network(Protocol):
    """An animat's brain in the model `forage`. It must be a pytree, whose floating-point arrays are the genes."""

    def __call__(self, inputs: Float32[Array, "4"], /) -> Array:
        """Respond to one stimulus.

        Args:
            inputs: The animat's four inputs.

        Returns:
            The net input of each output unit, to which the engine applies the logistic function. The two motors come
                first, and then the outputs of the learning task.
        """


class NetworkFactory(Protocol):
    """A maker of networks, for `network.kind` in the model `forage`. All of its settings are static."""

    def __call__(self, key: PRNGKeyArray, outputs: int, /) -> Network:
        """Draw the network of one animat of generation 0.

        Args:
            key: The animat's key.
            outputs: How many output units the network must have.

        Returns:
            The network, such as an `equinox.nn.MLP`.
        """


class Optimiser(Protocol):
    """A rule of gradient descent with the interface of optax's `GradientTransformation`."""

    def init(self, weights: PyTree, /) -> PyTree:
        """Begin to learn.

        Args:
            weights: One animat's inborn weights.

        Returns:
            The optimiser's state, which lasts as long as the learned weights do.
        """

    def update(self, gradients: PyTree, state: PyTree, weights: PyTree, /) -> tuple[PyTree, PyTree]:
        """Take one step.

        Args:
            gradients: The gradient of the error, in the form of the weights.
            state: What `init` or the last `update` returned.
            weights: The present weights.

        Returns:
            updates: What to add to the weights.
            state: The next state.
        """


class OptimiserFactory(Protocol):
    """A maker of optimisers such as `optax.adam`, for `learner.kind` in the model `forage`."""

    def __call__(self, rate: Float32[Array, ""], /) -> Optimiser:
        """Build the optimiser.

        Args:
            rate: The setting `learner.rate`, which is traced. The factory's other settings are static.

        Returns:
            The optimiser.
        """
