"""Choosing between a model's portable and fused kernels, once for a results folder."""

import dataclasses

from evojax_lab.errors import InputError
from evojax_lab.evolution import Model
from evojax_lab.parts.settings import Setting
from evojax_lab.sweep.plan import Plan
from evojax_lab.sweep.pools import Pool
from evojax_lab.sweep.progress import Reporter

KERNEL = Setting(str, "auto", "assumed", "Which kernel runs", choices=("auto", "portable", "fused"))


def choose_kernel(plan: Plan, pool: Pool, asked: str, begun: str | None, reporter: Reporter) -> str:
    """The run's kernel. A fused run is portable still in the cells that have no other."""
    if begun and asked not in ("auto", begun):
        raise InputError(
            f'kernel = "{asked}": this run began with the {begun} kernel, and keeps it; use another folder'
        )
    wanted = begun or asked
    if wanted == "portable" or (wanted == "auto" and pool.capacity().platform == "cpu"):
        return "portable"
    models = [plan.study.model_at(group.cells[0].positions[0]) for group in plan.groups]
    fusable = [model for model in models if model.can_fuse]
    if not fusable or (asked == "fused" and len(fusable) < len(models)):
        fault: str | None = "not every cell's settings have one on this version of JAX"
    else:
        fault = next(filter(None, (pool.call(type(model).fused_fault, model) for model in fusable)), None)
    if fault is None:
        return "fused"
    if wanted == "fused":
        raise InputError(f"{'this run began with' if begun else 'asked for'} the fused kernel, but {fault}")
    if fusable:
        reporter.note(f"The fused kernel is not used: {fault}")
    return "portable"


def with_kernel(model: Model, kernel: str) -> Model:
    return dataclasses.replace(model, kernel=kernel) if model.can_fuse and kernel != model.kernel else model
