"""Conformance checks, for authors of parts, tasks and models."""

import dataclasses

import jax
import numpy as np

from evojax_lab.errors import InputError
from evojax_lab.evolution.runnable import Runnable
from evojax_lab.study.files import Source, load
from evojax_lab.study.given import Named, flattened
from evojax_lab.study.study import Study
from evojax_lab.usercode.conformance import problems
from evojax_lab.usercode.naming import Code, short_name


def check_part(study: Source, slot: str, part: object, settings: Named = ()) -> list[str]:
    """List what is wrong with a part of your own, if anything. Beyond what `run` checks, this evolves one generation.

    Args:
        study: As `load` takes it. The part is tried in its last cell.
        slot: "landscape", "learner", "network", "selection", "crossover", "mutation", "task" or "metric".
        part: A function, class or object, or its "module:Name".
        settings: Further changes to the study.

    >>> check_part("bits", "landscape", lambda key, string: string)  # doctest: +ELLIPSIS
    ['... must return one fitness, of shape (), but returned shape (20,)']
    """
    placed = {"metrics": [part]} if slot == "metric" else {f"{slot}.kind": part}
    return check_model(study, flattened(settings) | placed)


def check_model(model: Source, settings: Named = ()) -> list[str]:
    """List what is wrong with a model of your own, if anything. Beyond what `run` checks, this evolves a generation.

    Args:
        model: A class or object with `init` and `step`, or anything else that `load` takes.
        settings: Values for its settings.

    >>> check_model(int)
    ['"builtins:int" is no model: it needs init(key) and step(key, state), and lacks init']
    """
    try:
        # An axis that the part leaves inactive is no fault of the part.
        base = dataclasses.replace(model, inherited=frozenset(model.sweep)) if isinstance(model, Study) else model
        study = load(base, settings=settings)
        last_cell = tuple(length - 1 for length in study.shape)
        built = study.build(study.grid.values(last_cell))
    except InputError as error:
        return [str(error)]
    return problems(built) or _bad_numbers(built)


def _bad_numbers(model: Runnable) -> list[str]:
    """Run one generation, and describe the faults that only its numbers show, such as a NaN fitness or metric."""
    found = [fault for name in model.slots() for fault in getattr(model, name).faults_in_use(model)]
    metrics = jax.device_get(jax.jit(type(model).first_generation)(model)[1])
    if diverged := int(metrics.get("diverged", 0)):
        found.append(f"{diverged} agents got a NaN or infinite fitness, or a phenotype not all 0 and 1")
    if found:
        return found
    if model.known_metrics:
        user_metrics = [short_name(metric.name) for metric in model.metrics if isinstance(metric, Code)]
    else:  # the whole model is the user's
        user_metrics = list(metrics)
    return [f"{name} is {metrics[name]}" for name in user_metrics if not np.isfinite(metrics[name]).all()]
