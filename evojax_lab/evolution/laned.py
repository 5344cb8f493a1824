"""Models whose lives run on lanes, and the choice between their portable and fused kernels."""

import abc
import dataclasses
import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from evojax_lab.errors import InputError
from evojax_lab.evolution.model import Model
from evojax_lab.kernels import lanes
from evojax_lab.kernels.lanes import trial
from evojax_lab.parts.settings import Setting

KERNEL = Setting(str, "auto", "assumed", "Which kernel runs", choices=("auto", "portable", "fused"))
_TRIAL_RATE = 0.1  # of every traced setting, so that a study's own cannot hide a fault or diverge
_TURNS: dict[object, Any] = {}


class Placed(NamedTuple):
    """A model as it runs on a device."""

    model: Any
    kernel: str
    shortfall: str | None = None  # why it is slower than it might be there


class LanedModel(Model):
    """Its `kernel` is "portable", "fused", or "auto": fused on a card that passes a trial of it."""

    kernel: str = eqx.field(default="auto", static=True, kw_only=True)

    def __check_init__(self) -> None:
        if self.kernel != "interpreted":  # the fused kernel on a CPU, for tests
            KERNEL.check("kernel", self.kernel)
        if self.kernel in ("fused", "interpreted") and (obstacle := _obstacle(jax.tree.structure(self), "threads")):
            raise InputError(f'kernel = "fused": these settings have no fused kernel, since {obstacle}')

    def placed(self, device: Any) -> Placed:
        """Raises an `InputError` if the fused kernel is forced on a device that cannot have it."""
        structure, on_cpu = jax.tree.structure(self), device.platform == "cpu"
        if self.kernel == "interpreted":
            return Placed(self, self.kernel)
        fault = None
        if self.kernel == "fused" or (self.kernel == "auto" and not on_cpu):
            if not (fault := trial.unfit_card(device) or _fault(structure, device)):
                return Placed(dataclasses.replace(self, kernel="fused"), "fused")
            if self.kernel == "fused":
                raise InputError(f'kernel = "fused": the fused kernel cannot be used, since {fault}')
        if obstacle := _obstacle(structure, "tiles" if on_cpu else "arrays"):
            shortfall: str | None = f"lives run under vmap, not on lanes, since {obstacle}"
        else:
            shortfall = fault and f"the fused kernel is not used, since {fault}"
        return Placed(dataclasses.replace(self, kernel="portable"), "portable", shortfall)

    def replicates_together(self, replicates: int) -> int:
        return lanes.populations_together(self.population, replicates)

    def in_chosen_form(self, run: Callable[[lanes.Form], Any]) -> Any:
        """`run(form)`, in the form that a run would take on JAX's default device."""
        if self.kernel in ("fused", "interpreted"):
            return run("threads" if self.kernel == "fused" else "interpreted")
        fuses = self.kernel == "auto" and jax.default_backend() != "cpu"
        fuses = fuses and not (trial.unfit_card(card := _default_card()) or _fault(jax.tree.structure(self), card))
        return lanes.on_this_device(run, on_card="threads" if fuses else "arrays")

    @abc.abstractmethod
    def obstacle(self, form: lanes.Form) -> str | None:
        """Why the model's lives cannot take this form, or None if they can."""

    @abc.abstractmethod
    def trial(self, form: lanes.Form) -> Any:
        """Short random lives that use every kernel of the model. Each leaf has a row for each agent."""


def with_kernel(model: Any, kernel: str) -> Any:
    """The model with this kernel forced, or left to choose."""
    if isinstance(model, LanedModel):
        return model if kernel == model.kernel else dataclasses.replace(model, kernel=kernel)
    if kernel == "fused":
        raise InputError('kernel = "fused": this model has no fused kernel')
    return model


def placed(model: Any, device: Any) -> Placed:
    """Any model as it runs on this device."""
    return model.placed(device) if isinstance(model, LanedModel) else Placed(model, "portable")


def _default_card() -> Any:
    chosen = jax.config.jax_default_device
    return chosen if hasattr(chosen, "device_kind") else jax.local_devices(backend=chosen)[0]


def _for_trial(structure: Any) -> LanedModel:
    def leaf(path: Any, rate: float) -> np.ndarray:
        return np.asarray(rate, np.int32 if jax.tree_util.GetAttrKey("traced") in path else np.float32)

    return jax.tree.map_with_path(leaf, jax.tree.unflatten(structure, [_TRIAL_RATE] * structure.num_leaves))


@functools.lru_cache(256)
def _obstacle(structure: Any, form: lanes.Form) -> str | None:
    with jax.core.eval_context():
        return _for_trial(structure).obstacle(form)


def _fault(structure: Any, device: Any) -> str | None:
    with _TURNS.setdefault((structure, device), threading.RLock()):  # so that threads share one trial
        return _tried(structure, device)


@functools.lru_cache(256)
def _tried(structure: Any, device: Any) -> str | None:
    return _obstacle(structure, "threads") or trial.failure(_for_trial(structure).trial, device)
