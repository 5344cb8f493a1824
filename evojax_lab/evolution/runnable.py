"""The interface through which the runner drives any model, built in or a user's."""

import abc
from collections.abc import Hashable, Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray, PyTree

from evojax_lab.evolution.metrics import Metric, Metrics
from evojax_lab.numerics.paths import Arrays
from evojax_lab.settings.part import Part
from evojax_lab.usercode.naming import Code
from evojax_lab.usercode.probes import Probe, fixed_keys


class Footprint(NamedTuple):
    """A rough estimate of what one replicate needs, from which a run plans its batches.

    Attributes:
        stored_bytes: The size of its checkpoint.
        working_bytes: Its memory at the peak of a generation.
        operations: The arithmetic operations in a generation.
        threads: How many threads of a GPU it keeps busy.
    """

    stored_bytes: int
    working_bytes: int
    operations: int
    threads: int


class Batching(NamedTuple):
    """How a model's replicates may be batched, if their numbers are not to depend on the batch.

    Attributes:
        fixed: How many replicates the compiler must always see at once, or None if any number gives the same results.
        always_vmapped: Whether even a single replicate must be compiled as a batch.
    """

    fixed: int | None
    always_vmapped: bool = False


class Runnable(Part):
    """A model as the runner sees it.

    It is a pytree whose leaves are its traced floats, so models that differ only in those share a compilation. A
    replicate has two halves: `fixed` is constant once it has begun, and `carried` is the carry of the loop over
    generations. The methods handle one replicate, and the runner batches them.

    Attributes:
        version: Changes whenever the same settings and seed would give other results.
        known_metrics: The built-in metrics that can be asked for, by name.
        metrics: The metrics that this model records.
    """

    prefix: ClassVar[str] = ""
    version: ClassVar[int]
    known_metrics: ClassVar[Mapping[str, Metric]]
    metrics: eqx.AbstractVar[Sequence[str | Code]]

    @abc.abstractmethod
    def begin(self, key: PRNGKeyArray, generation: ArrayLike) -> tuple[PyTree, PyTree]:
        """Initialise a replicate.

        On resuming, `restored` then overwrites the checkpointed arrays, so all else must be built for `generation`.

        Args:
            key: The replicate's key, from `init_key`.
            generation: The first generation that will be run. It may be traced.

        Returns:
            fixed: What every call of `advance` is given unchanged.
            carried: The first state of the loop.
        """

    @abc.abstractmethod
    def advance(
        self, key: PRNGKeyArray, fixed: PyTree, carried: PyTree, generation: Array, measuring: Array | None
    ) -> tuple[PyTree, Metrics]:
        """Run one generation.

        Args:
            key: The generation's key, from `step_key`.
            fixed: What `begin` returned as fixed.
            carried: The state from `begin`, or from the last generation.
            generation: The number of this generation.
            measuring: A traced boolean. Where it is false, no metric but `evaluations` need be right. None means true.

        Returns:
            carried: The next state, with the same shapes and dtypes.
            metrics: The recorded values by name. `evaluations` may have any form that `total_evaluations` reads.
        """

    def total_evaluations(self, recorded: np.ndarray) -> np.ndarray:
        """Convert what `advance` gave as `evaluations`, for any leading axes, into float64 on the host."""
        return recorded.astype(np.float64)

    @abc.abstractmethod
    def stored(self, carried: PyTree) -> Arrays:
        """Extract a checkpoint.

        Args:
            carried: A state of the loop.

        Returns:
            The arrays that a folder keeps, by dotted path, in dtypes that NumPy can store.
        """

    @abc.abstractmethod
    def restored(self, carried: PyTree, arrays: Arrays) -> PyTree:
        """Load a checkpoint or a starting population.

        Args:
            carried: The state that `begin` returned.
            arrays: Some or all of the arrays that `stored` gives.

        Returns:
            The state, with those arrays in place.
        """

    @abc.abstractmethod
    def footprint(self) -> Footprint:
        """Estimate the memory and the work of one replicate."""

    @abc.abstractmethod
    def probes(self) -> dict[str, Probe]:
        """Return a probe, which identifies and exercises the code, for each place that holds a user's code."""

    @classmethod
    def choose_metrics(cls, asked: Sequence[str | Code]) -> tuple[str | Code, ...]:
        """Return the metrics that are recorded when these are asked for, as far as the class alone can tell."""
        return tuple(asked)

    def measured(self) -> tuple[dict[str, Metric], dict[str, Sequence[float]]]:
        """Return each recorded metric by name, and the labels of each dimension that a metric adds."""
        metrics = {}
        labels: dict[str, Sequence[float]] = {}
        for name, value in self.metric_shapes().items():
            dims = [f"{name}_{axis}" for axis in range(value.ndim)]
            metrics[name] = Metric(name, tuple(dims))
            labels |= {dim: range(size) for dim, size in zip(dims, value.shape, strict=True)}
        return metrics, labels

    def generic(self, platform: str) -> Self:
        """Return a copy whose `traceable` settings are traced, so that it shares a compilation with more models."""
        return self.with_traced(self.traceable(platform))

    def batching(self, platform: str) -> Batching:
        """Return how replicates may be batched on this platform. By default a CPU takes them one at a time."""
        return Batching(fixed=1 if platform == "cpu" else None)

    def costly_environment(self) -> Hashable | None:
        """Identify what `begin` gives as fixed, if that is slow to make, and otherwise return None.

        Models with equal answers must give the same for the same key. A run then makes it once for all of them.
        """
        return None

    def replicates_together(self, replicates: int) -> int:
        """Return how many of so many replicates a CPU core should take at a time to fill its vectors."""
        return 1

    def check_start(self, path: str, rows: np.ndarray) -> None:
        """Raise an `InputError` if replicates cannot start from these values of a stored array."""

    def first_generation(self) -> tuple[PyTree, Metrics]:
        """Begin a replicate and run its first generation, with fixed keys. Returns what `advance` does."""
        init_key, step_key = fixed_keys(2)
        return self.advance(step_key, *self.begin(init_key, 0), jnp.int32(0), None)

    def breeding_problems(self) -> list[str]:
        """Describe what is wrong with the values that a user's selection, crossover or mutation gives, if anything."""
        return []

    def stored_shapes(self) -> Arrays:
        """Return the shape and dtype of each array of a checkpoint, by path, without computing any."""
        return jax.eval_shape(lambda model: model.stored(model.begin(fixed_keys(1)[0], 0)[1]), self)

    def metric_shapes(self) -> Arrays:
        """Return the shape and dtype of each metric that `advance` gives, by name, without computing any."""
        return jax.eval_shape(type(self).first_generation, self)[1]
