"""What a generation offers to metrics, and how they are declared and chosen."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, DTypeLike, Float32, Int32, PRNGKeyArray, PyTree, Real

from evojax_lab.errors import InputError, unknown
from evojax_lab.numerics.draws import is_key
from evojax_lab.usercode.naming import Code, short_name
from evojax_lab.usercode.values import shaped

Metrics: TypeAlias = dict[str, Real[Array, "..."]]  # float32, but for the evaluations that `advance` gives


class Metric(NamedTuple):
    """The declaration of something that a model can measure in each generation.

    Attributes:
        meaning: One line for the manual and for results.
        dims: The dimensions of one generation's value, whose labels `Model.coordinates` gives.
        default: Whether it is recorded when a study does not list its metrics.
    """

    meaning: str
    dims: tuple[str, ...] = ()
    default: bool = True


COMMON_METRICS = {
    "fitness_mean": Metric("Mean fitness"),
    "fitness_best": Metric("Best fitness"),
    "diverged": Metric("Agents with NaN or infinite fitness; always recorded"),
    "evaluations": Metric("Fitness evaluations spent in the generation; always recorded"),
    "fitness_median": Metric("Median fitness, which one wild agent does not move", default=False),
    "best_genome": Metric("The genes of the fittest agent, flattened", ("gene",), default=False),
}
_ALWAYS_RECORDED = ("diverged", "evaluations")
# A dataset cannot have a variable with the name of a dimension.
_RUN_DIMENSIONS = ("arm", "replicate", "generation")
_DIMENSIONS = (*_RUN_DIMENSIONS, "life", "angle", "gene", "locus")


class Generation(NamedTuple):
    """A generation that has lived, and from which parents have been chosen. Metrics are functions of this.

    Under an evolution strategy no child has parents of its own, so `parents` and `mates` are -1, and `selected` lists
    every agent.

    Attributes:
        number: Which generation it is, from 0.
        key: The key from which its lives were drawn.
        genomes: The genes that the agents were born with, with a leading population axis.
        environment: What the agents shared.
        lives: What came of their lives, as the model's `evaluate` gives it.
        selected: The parents as the selection rule chose them, before mating and before the elite took their places.
        parents: For each child of the next generation, the agent from which it descends.
        mates: For each child, its other parent. It equals `parents` where a child was not crossed, as the elite are
            not.
        model: For a user's metric, the model of the cell that is being measured, with that cell's settings.
    """

    number: Int32[Array, ""]
    key: PRNGKeyArray
    genomes: PyTree
    environment: PyTree
    lives: PyTree
    selected: Int32[Array, " parents"]
    parents: Int32[Array, " population"] | None = None
    mates: Int32[Array, " population"] | None = None
    model: Any = None

    @property
    def fitness(self) -> Real[Array, " population"]:
        """The fitness of each agent, which may be NaN or infinite."""
        return self.lives.fitness


def finite_median(values: Real[Array, " terms"]) -> Float32[Array, ""]:
    """Return the median of the finite values, or NaN if there are none. It is the same on any device."""
    is_finite = jnp.isfinite(values)
    count = is_finite.sum(dtype=jnp.int32)
    # Rounding to float32 keeps the order, and the values that do not count sort to the end.
    ordered = jnp.sort(jnp.where(is_finite, values.astype(jnp.float32), jnp.inf), stable=False)
    lower, upper = ordered[(count - 1) // 2], ordered[count // 2]
    # Halving is exact, so it does not matter whether a device fuses it with the sum. Nor can the sum overflow.
    return jnp.where(count > 0, 0.5 * lower + 0.5 * upper, jnp.nan)


def choose_metrics(asked: Sequence[str | Code], known: Mapping[str, Metric]) -> tuple[str | Code, ...]:
    """Return the metrics that are recorded when these are asked for, or the defaults if none are.

    The known ones come first, in the model's order, and then a user's by name. Raises an `InputError` for a name that
    is unknown, or a user's metric whose name is taken.
    """
    by_name = {metric.name: metric for metric in asked if isinstance(metric, Code)}
    user_metrics = [by_name[name] for name in sorted(by_name)]
    taken = {*known, "population", *_DIMENSIONS}
    for code in user_metrics:
        if short_name(code.name) in taken:
            raise InputError(f'the metric "{code.name}" needs another name: {short_name(code.name)} is taken')
        taken.add(short_name(code.name))
    for name in asked:
        if isinstance(name, str) and name not in known:
            raise unknown("metric", name, known)
    asked = asked or [name for name, metric in known.items() if metric.default]
    return (*(name for name in known if name in asked or name in _ALWAYS_RECORDED), *user_metrics)


def as_metric(code: Code, name: object, value: ArrayLike, dtype: DTypeLike = jnp.float32) -> Array:
    """Return what a user's code gave as a metric, in this dtype.

    Raises an `InputError` unless the value is a real number or array, and the name is one that a dataset can store.
    """
    if not isinstance(name, str) or not name or "/" in name or name in _RUN_DIMENSIONS:
        raise InputError(f'"{code.name}" gives a metric {name!r}, which cannot be its name; rename it')
    if not eqx.is_array_like(value) or is_key(value) or jnp.iscomplexobj(value):
        raise InputError(f'"{code.name}" must give a number or an array as {name}, but gave {type(value).__name__}')
    return shaped(code, value, jnp.shape(value), dtype, name)
