"""A user's metrics: calling them, and probing them on a fixed generation to identify and check their code."""

import functools
from typing import TYPE_CHECKING, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from evojax_lab.evolution import protocols
from evojax_lab.evolution.caching import ByStructure
from evojax_lab.evolution.metrics import Generation, as_metric
from evojax_lab.usercode.naming import Code, short_name
from evojax_lab.usercode.probes import scrambled

if TYPE_CHECKING:
    from evojax_lab.evolution.model import Model


def name_or_code(metric: object) -> str | Code:
    """Return a built-in metric's name as it is, and a user's function, class or "module:Name" as a `Code`."""
    if not isinstance(metric, str):
        return Code.of(metric)
    return Code.named(metric) if ":" in metric else metric


def measure(code: Code, generation: Generation) -> Array:
    """Call a user's metric, and return its value as float32. Raises an `InputError` if that is no real number."""
    metric = cast(protocols.Metric, code.target() if code.is_class else code.target)
    return as_metric(code, short_name(code.name), metric(generation))


def probe(code: Code, model: "Model") -> Array:
    """Return what a user's metric gives for a fixed generation of this model, which identifies its code."""
    return measure(code, _example_generation(model)._replace(model=model))


@functools.lru_cache(256)
def any_reads_model(key: "ByStructure[Model]") -> bool:
    """Return whether any of a user's metrics needs `generation.model`, which shows in its failing without one."""

    def measure_without_model(model: "Model") -> list[Array]:
        example = _example_generation(model)
        return [measure(code, example) for code in model.user_metric_codes]

    try:
        jax.eval_shape(measure_without_model, key.model)
    except Exception:  # if the cause is another, it is explained where the code is checked
        return True
    return False


def _example_generation(model: "Model") -> Generation:
    """Return a generation of fixed, patternless numbers in the shapes of this model's, with `model` left as None."""
    rest = []  # what is no number, such as a genome's activation function, and so cannot be a result of the trace

    def first_generation(model: "Model") -> Generation:
        generation = model.first_generation_for_users()
        rest.append(eqx.filter(generation, eqx.is_array_like, inverse=True))
        return eqx.filter(generation, eqx.is_array_like)

    shapes = jax.eval_shape(first_generation, model)
    example = scrambled(shapes)._replace(selected=scrambled(shapes.selected, model.population))
    # As constants, these enter the digest of only those metrics that read them.
    places = np.arange(model.population, dtype=np.int32)
    with jax.ensure_compile_time_eval():
        parents = jnp.asarray(places[::-1] // 2)
        mates = jnp.asarray(places // 3)
    return eqx.combine(example, rest[0])._replace(parents=parents, mates=mates)
