"""What a generation offers to metrics, and how they are declared and chosen."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float32, Int32, PRNGKeyArray, Real

from evojax_lab.errors import InputError, unknown
from evojax_lab.numerics.draws import is_key
from evojax_lab.usercode.naming import Code, short_name
from evojax_lab.usercode.values import shaped

Metrics: TypeAlias = dict[str, Real[Array, "..."]]  # float32, but for the evaluations that `advance` gives


class Metric(NamedTuple):
    """What a model can measure in each generation."""

    meaning: str
    dims: tuple[str, ...] = ()  # of one generation's value; `Model.coordinates` gives their labels
    default: bool = True  # recorded unless a study lists its own metrics


COMMON_METRICS = {
    "fitness_mean": Metric("Mean fitness"),
    "fitness_best": Metric("Best fitness"),
    "diverged": Metric("Agents with NaN or infinite fitness; always recorded"),
    "evaluations": Metric("Fitness evaluations spent in the generation; always recorded"),
    "fitness_median": Metric("Median fitness, which one wild agent does not move", default=False),
    "best_genome": Metric("The genes of the fittest agent, flattened", ("gene",), default=False),
}
_DIMENSIONS = ("arm", "replicate", "generation", "life", "angle", "gene", "locus")


class Generation(NamedTuple):
    """A generation that has lived, and from which parents have been chosen.

    Child i of the next generation descends from agent `parents[i]`, and where it was crossed also from `mates[i]`.
    For a child that was not crossed, such as one of the elite, the two are the same. Under an evolution strategy no
    child has a parent of its own, so both are -1, and `selected` lists every agent.

    A user's metric also gets `model`: the model of the cell that is being measured, with that cell's settings.
    """

    number: Int32[Array, ""]
    key: PRNGKeyArray  # from which its lives were drawn
    genomes: Any
    environment: Any
    lives: Any  # as the model's `evaluate` gives them
    selected: Int32[Array, " parents"]  # as the selection rule chose them, before mating and the elite
    parents: Int32[Array, " population"] | None = None
    mates: Int32[Array, " population"] | None = None
    model: Any = None

    @property
    def fitness(self) -> Real[Array, " population"]:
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
    """The metrics recorded when these are asked for: the model's in its own order, then a user's."""
    own = sorted({m.name: m for m in asked if isinstance(m, Code)}.values(), key=lambda code: code.name)
    taken = {*known, "population", *_DIMENSIONS}
    for code in own:
        if short_name(code.name) in taken:
            raise InputError(f'the metric "{code.name}" needs another name: {short_name(code.name)} is taken')
        taken.add(short_name(code.name))
    for name in asked:
        if isinstance(name, str) and name not in known:
            raise unknown("metric", name, known)
    asked = asked or [name for name, metric in known.items() if metric.default]
    return (*(name for name in known if name in asked or name in ("diverged", "evaluations")), *own)


def as_metric(code: Code, name: object, value: Any, dtype: Any = jnp.float32) -> Array:
    """What a user's code gave as a metric, in this dtype."""
    if not isinstance(name, str) or not name or "/" in name or name in _DIMENSIONS[:3]:
        raise InputError(f'"{code.name}" gives a metric {name!r}, which cannot be its name; rename it')
    if not eqx.is_array_like(value) or is_key(value) or jnp.iscomplexobj(value):
        raise InputError(f'"{code.name}" must give a number or an array as {name}, but gave {type(value).__name__}')
    return shaped(code, value, jnp.shape(value), dtype, name)
