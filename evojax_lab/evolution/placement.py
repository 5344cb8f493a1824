"""Which kernel a model's lives run on, and in which form. This is the one place where that is decided."""

import abc
import copy
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import numpy as np

from evojax_lab import lanes
from evojax_lab.errors import InputError
from evojax_lab.evolution.caching import ByStructure
from evojax_lab.evolution.model import Model
from evojax_lab.evolution.runnable import Footprint
from evojax_lab.lanes import trial
from evojax_lab.numerics.digest import hash_of
from evojax_lab.numerics.once import shared_between_threads
from evojax_lab.settings.declarations import Setting

KERNEL = Setting(str, "auto", "assumed", "Which kernel runs", choices=("auto", "portable", "fused", "vmap"))
_TRIAL_RATE = 0.1  # of every traced setting, so that a study's own cannot hide a fault or diverge


class Placed(NamedTuple):
    """A model as it runs on a device.

    Attributes:
        model: The model, with its form decided.
        kernel: "fused", "portable" or "vmap".
        form: That of its lives, or None if the model has only one way to run.
        reason: Why the lives are not fused on a GPU, where that is no fault.
        shortfall: Why they are slower than they might be, which calls for a warning.
    """

    model: Any
    kernel: str
    form: lanes.Form | None = None
    reason: str | None = None
    shortfall: str | None = None

    @property
    def facts(self) -> dict[str, str]:
        """What results record of it."""
        return {name: value for name, value in self._asdict().items() if name != "model" and value}


class FusableModel(Model):
    """A model whose lives may run on a GPU as one fused kernel, and have a portable form for every other case.

    Attributes:
        kernel: What a user asked for. "auto" is the fused kernel on a GPU that passes a trial of it, and otherwise
            "portable", which is the best of the other forms. "vmap" is plain `jax.vmap`.
        form: The form that a run has decided on. If it is None, `step` chooses as a run would.
    """

    kernel: str = eqx.field(default="auto", static=True, kw_only=True)
    form: lanes.Form | None = eqx.field(default=None, static=True, kw_only=True)

    def __check_init__(self) -> None:
        KERNEL.check("kernel", self.kernel)
        if self.kernel == "fused" and (reason := self.choice("gpu").fallback_reason):
            raise InputError(f'kernel = "fused": these settings have no fused kernel, since {reason}')

    @abc.abstractmethod
    def traced_life(self) -> lanes.TracedLife:
        """Trace one agent's life. Whatever may differ between replicates is among its arguments."""

    @abc.abstractmethod
    def trial(self, form: lanes.Form) -> Any:
        """Run short random lives that use every kernel of the model. Each leaf has a row for each agent."""

    @abc.abstractmethod
    def portable_form(self, platform: str, agents: int | None = None) -> lanes.Form:
        """Return the form that lives take on this platform unless they are fused, by default for one population."""

    @property
    def agents_per_lane(self) -> int:
        """How many agents one traced life is of."""
        return 1

    def choice(self, platform: str, agents: int | None = None) -> lanes.Choice:
        """Return the form that lanes expect to be fastest for so many agents, by default for one population."""
        lives = (agents or self.population) // self.agents_per_lane
        return _chosen(self._structure, platform, lives if platform == "cpu" else 0)

    def placed(self, device: Any, awaits_trial: bool = True) -> Placed:
        """Decide how lives run on a device. Raises an `InputError` if a fused kernel is forced that it cannot have.

        Unless it `awaits_trial`, this takes the trial as passed. That lets a program compile while its trial runs.
        """
        form = self.form or self.portable_form(device.platform)
        portable = Placed(self._running_as(self.kernel, form), "vmap" if self.kernel == "vmap" else "portable", form)
        if self.kernel != "fused" and device.platform == "cpu":
            return portable._replace(shortfall=self._shortfall_on_cpu(form))
        if self.kernel in ("portable", "vmap"):
            return portable
        if self.kernel == "auto" and (reason := self.choice("gpu").reason_not_fused):
            return portable._replace(reason=reason)
        failure = trial.unfit_gpu(device) or (_failure_of_trial(self._structure, device) if awaits_trial else None)
        if not failure:
            return Placed(self._running_as(self.kernel, "threads"), "fused", "threads")
        if self.kernel == "fused":
            raise InputError(f'kernel = "fused": the fused kernel cannot be used, since {failure}')
        return portable._replace(shortfall=f"the fused kernel is not used, since {failure}")

    def in_chosen_form(self, run: Callable[[lanes.Form], Any], agents: int) -> Any:
        """Return `run(form)`, in the form that a run would take for so many agents on JAX's default device."""
        if self.form:
            return run(self.form)

        def on_gpu() -> lanes.Form:
            may_fuse = self.kernel in ("auto", "fused")
            return self.placed(_default_gpu()).model.form if may_fuse else self.portable_form("gpu")

        return lanes.on_this_device(run, self.portable_form("cpu", agents), on_gpu)

    def footprint(self) -> Footprint:
        """Return what a replicate needs under `vmap`, so that it is the same for every form."""
        return Model.footprint(self._running_as("vmap", None))

    def _shortfall_on_cpu(self, form: lanes.Form) -> str | None:
        """Return why lives in this form are slower on a CPU than they might be, if they are."""
        return None

    @property
    def _structure(self) -> ByStructure:
        """The key under which facts about the lives are cached. Neither the kernel nor the form changes those.

        It holds a copy of the model whose traced settings have the values that a trial takes.
        """
        return ByStructure(jax.tree.map(_for_trial, self._running_as("auto", None)))

    def _running_as(self, kernel: str, form: lanes.Form | None) -> Self:
        """Return a copy with this kernel and form. Its settings are not checked again, which is slow for many cells."""
        changed = copy.copy(self)
        object.__setattr__(changed, "kernel", kernel)
        object.__setattr__(changed, "form", form)
        return changed


def kernel_in_words(facts: Mapping[str, str]) -> str:
    """Describe a kernel for people, from the `Placed.facts` that results record."""
    form = f" ({facts['form']})" if "form" in facts and facts["kernel"] == "portable" else ""
    why = facts.get("shortfall") or (f"not fused since {facts['reason']}" if "reason" in facts else None)
    return f"{facts['kernel']} kernel{form}" + (f", {why}" if why else "")


def with_kernel(model: Any, kernel: str, form: lanes.Form | None = None) -> Any:
    """Return the model with this kernel asked for, and with the portable form that a folder has recorded, if any."""
    if isinstance(model, FusableModel):
        if kernel == "fused":
            return dataclasses.replace(model, kernel=kernel, form=form)  # which refuses settings that cannot fuse
        return model._running_as(kernel, form)
    if kernel == "fused":
        raise InputError('kernel = "fused": this model has no fused kernel')
    return model


def placed(model: Any, device: Any, awaits_trial: bool = True) -> Placed:
    """Return any model as it runs on this device. See `FusableModel.placed`."""
    return model.placed(device, awaits_trial) if isinstance(model, FusableModel) else Placed(model, "portable")


@shared_between_threads
def life_of(structure: ByStructure) -> lanes.TracedLife:
    """Trace the life of the models that have this `_structure`."""
    found: list[lanes.TracedLife] = []
    with jax.core.eval_context():
        jax.eval_shape(lambda model: found.append(model.traced_life()), structure.model)
    return found[0]


def _default_gpu() -> Any:
    """Return the default device, or the first GPU if that is a CPU."""
    chosen = jax.config.jax_default_device
    return chosen if getattr(chosen, "platform", "cpu") != "cpu" else jax.local_devices()[0]


def _for_trial(leaf: Any) -> np.ndarray:
    dtype = jax.dtypes.result_type(leaf)
    return np.asarray(_TRIAL_RATE, np.float32) if dtype.kind == "f" else np.zeros((), dtype)


@shared_between_threads
def _chosen(structure: ByStructure, platform: str, agents: int) -> lanes.Choice:
    with jax.core.eval_context():
        return lanes.choose(functools.partial(life_of, structure), platform, agents)


@shared_between_threads
def _failure_of_trial(structure: ByStructure, device: Any) -> str | None:
    model = structure.model
    # A metric may have a kernel of its own, in which the life runs with learning off.
    identity = hash_of([life_of(structure).jaxpr, list(model.recorded)])
    return trial.failure(model.trial, device, identity=identity)
