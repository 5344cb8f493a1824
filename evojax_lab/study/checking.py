"""The conformance check, for authors of parts."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from evojax_lab.errors import InputError
from evojax_lab.evolution.conformance import problems
from evojax_lab.parts.own import Code, short_name
from evojax_lab.study.files import Source, load
from evojax_lab.study.study import Named, flattened


def check_part(study: Source, slot: str, part: str | Callable[..., Any], settings: Named = ()) -> list[str]:
    """What is wrong with `part` as the study's landscape, learner, network, selection, mutation or metric.

    The list is empty if nothing is. Beyond what `run` checks, this evolves one generation.
    """
    placed = {"metrics": [part]} if slot == "metric" else {f"{slot}.kind": part}
    try:
        model = load(study).model(flattened(settings) | placed)
    except InputError as error:
        return [str(error)]
    if found := problems(model):
        return found
    _, metrics = model.step(jax.random.key(1), model.init(jax.random.key(0)))
    if diverged := int(metrics["diverged"]):
        return [
            f"{diverged} of {model.population} agents got a NaN or infinite fitness, or a phenotype not all 0 and 1"
        ]
    own = (short_name(metric.name) for metric in model.metrics if isinstance(metric, Code))
    return [f"{name} is {metrics[name]}" for name in own if not jnp.isfinite(metrics[name])]
