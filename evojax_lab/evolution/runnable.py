"""All that the runner asks of a model."""

import abc
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from evojax_lab.evolution.metrics import Metric, Metrics
from evojax_lab.numerics.paths import Arrays
from evojax_lab.settings.part import Part
from evojax_lab.usercode.naming import Code
from evojax_lab.usercode.probes import Probe, fixed_keys


class Footprint(NamedTuple):
    """What one replicate needs, roughly, for planning."""

    stored_bytes: int
    working_bytes: int  # at the peak of a generation
    operations: int  # arithmetic operations in a generation
    threads: int  # of a card, that it keeps busy


class Batching(NamedTuple):
    """How a model's replicates may be batched, if their numbers are not to depend on the batch.

    Attributes:
        fixed: How many replicates the compiler must always see at once, or None if any number gives the same results.
        always_vmapped: Whether even a single replicate must be compiled as a batch.
    """

    fixed: int | None
    always_vmapped: bool = False


class Runnable(Part):
    """A pytree whose leaves are its rates, so that models which differ only in those share a compilation.

    A replicate is in two halves: what is `fixed` once it has begun, and what is `carried` between generations.
    """

    prefix: ClassVar[str] = ""
    version: ClassVar[int]  # changes whenever the same settings and seed would give other results
    known_metrics: ClassVar[Mapping[str, Metric]]
    metrics: eqx.AbstractVar[Sequence[Any]]

    @abc.abstractmethod
    def begin(self, key: PRNGKeyArray, generation: ArrayLike) -> tuple[Any, Any]:
        """Fixed and carried. Whatever is not `stored` must be as it is in this generation."""

    @abc.abstractmethod
    def advance(
        self, key: PRNGKeyArray, fixed: Any, carried: Any, generation: Array, measuring: Array | None
    ) -> tuple[Any, Metrics]:
        """One generation. Where `measuring` is false, of the metrics only `evaluations` need be right.

        That metric may have any form that `total_evaluations` reads.
        """

    def total_evaluations(self, recorded: np.ndarray) -> np.ndarray:
        """Convert what `advance` gave as `evaluations`, for any leading axes, into float64 on the host."""
        return recorded.astype(np.float64)

    @abc.abstractmethod
    def stored(self, carried: Any) -> Arrays:
        """What a folder keeps of it."""

    @abc.abstractmethod
    def restored(self, carried: Any, arrays: Arrays) -> Any:
        """With these stored arrays, or some of them, in place of its own."""

    @abc.abstractmethod
    def footprint(self) -> Footprint: ...

    @abc.abstractmethod
    def probes(self) -> dict[str, Probe]:
        """One for each place that holds a user's code."""

    @classmethod
    def choose_metrics(cls, asked: Sequence[str | Code]) -> tuple[str | Code, ...]:
        """What is recorded when these are asked for, as far as the class can tell."""
        return tuple(asked)

    def measured(self) -> tuple[dict[str, Metric], dict[str, Sequence[float]]]:
        """Each recorded metric, and the labels of each dimension that one adds."""
        metrics, labels = {}, dict[str, Sequence[float]]()
        for name, value in self.metric_shapes().items():
            dims = [f"{name}_{axis}" for axis in range(value.ndim)]
            metrics[name] = Metric(name, tuple(dims))
            labels |= {dim: range(size) for dim, size in zip(dims, value.shape, strict=True)}
        return metrics, labels

    def generic(self, platform: str) -> Self:
        """The same model, in a structure that it shares with as many others as can share a compilation."""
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
        """How many of its replicates a core should take at a time, so that its vectors are full."""
        return 1

    def check_start(self, path: str, rows: np.ndarray) -> None:
        """Raise an `InputError` if replicates cannot start from these values of a stored array."""

    def first_generation(self) -> tuple[Any, Metrics]:
        """Begin a replicate and run its first generation, with fixed keys. Returns what `advance` does."""
        birth, life = fixed_keys(2)
        return self.advance(life, *self.begin(birth, 0), jnp.int32(0), None)

    def breeding_problems(self) -> list[str]:
        """Describe what is wrong with the values that a user's selection, crossover or mutation gives, if anything."""
        return []

    def stored_shapes(self) -> Arrays:
        return jax.eval_shape(lambda model: model.stored(model.begin(fixed_keys(1)[0], 0)[1]), self)

    def metric_shapes(self) -> Arrays:
        return jax.eval_shape(type(self).first_generation, self)[1]
