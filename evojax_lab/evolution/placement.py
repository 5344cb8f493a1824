"""Which kernel a model's lives run on, and in which form. This is the one place where that is decided."""

import abc
import copy
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Generic, NamedTuple, Self, TypeVar

import equinox as eqx
import jax
import numpy as np
from jaxtyping import ArrayLike, PyTree

from evojax_lab import lanes
from evojax_lab.errors import InputError
from evojax_lab.evolution.caching import ByStructure
from evojax_lab.evolution.model import Model
from evojax_lab.evolution.runnable import Footprint, Runnable
from evojax_lab.lanes import trial
from evojax_lab.numerics.digest import hash_of
from evojax_lab.numerics.once import shared_between_threads
from evojax_lab.settings.declarations import Setting

KERNEL = Setting(str, "auto", "assumed", "Which kernel runs", choices=("auto", "portable", "fused", "vmap"))
# The value of every traced float in a trial, so that a study's values can neither hide a fault nor diverge.
_TRIAL_FLOAT = 0.1

_Model = TypeVar("_Model", bound=Runnable)
_Model_co = TypeVar("_Model_co", bound=Runnable, covariant=True)
_Result = TypeVar("_Result")


class Placed(NamedTuple, Generic[_Model_co]):
    """A model as it runs on a device. Results store the other fields under these names.

    Attributes:
        model: The model, with its form decided.
        kernel: "fused", "portable" or "vmap".
        form: The form of its lives, or None if the model has only one way to run.
        reason: Why the lives are not fused on a GPU, where that is expected and calls for no warning.
        shortfall: The reason for a fallback to a slower form, which calls for a warning.
    """

    model: _Model_co
    kernel: str
    form: lanes.Form | None = None
    reason: str | None = None
    shortfall: str | None = None

    @property
    def facts(self) -> dict[str, str]:
        """The fields that results record, by name: all that are set, apart from the model."""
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
        """Trace the life of one agent, or of one group, so that lanes can choose its form.

        Returns:
            The life as a jaxpr. Whatever may differ between replicates must be among its arguments.
        """

    @abc.abstractmethod
    def trial(self, form: lanes.Form) -> PyTree:
        """Run short random lives that use every kernel of the model, to test a GPU before it is trusted with them.

        Args:
            form: The form to run them in. A trial compares the results of several forms, so nothing else may vary.

        Returns:
            A pytree of results, in which each leaf has a row for each agent.
        """

    @abc.abstractmethod
    def portable_form(self, platform: str, agents: int | None = None) -> lanes.Form:
        """Choose the form that lives take unless they are fused.

        Args:
            platform: JAX's name for the kind of device, such as "cpu" or "gpu".
            agents: How many agents live at once. None means one population.

        Returns:
            A form that needs no trial. It must be plain `vmap` if `kernel` is "vmap".
        """

    @property
    def agents_per_lane(self) -> int:
        """The number of agents in one traced life, which is more than 1 only if they live in groups."""
        return 1

    def choice(self, platform: str, agents: int | None = None) -> lanes.Choice:
        """Return the form that lanes expect to be fastest for so many agents, by default for one population."""
        lives = (agents or self.population) // self.agents_per_lane
        return _chosen(self._structure, platform, lives if platform == "cpu" else 0)

    def placed(self, device: jax.Device, awaits_trial: bool = True) -> Placed[Self]:
        """Decide how lives run on a device. Raises an `InputError` if a fused kernel is forced that it cannot have.

        Unless it `awaits_trial`, this takes the trial as passed. That lets a program compile while its trial runs.
        """
        form = self.form or self.portable_form(device.platform)
        portable_kernel = "vmap" if self.kernel == "vmap" else "portable"
        portable = Placed(self._running_as(self.kernel, form), portable_kernel, form)
        if self.kernel != "fused" and device.platform == "cpu":
            return portable._replace(shortfall=self._fallback_reason_on_cpu(form))
        if self.kernel in ("portable", "vmap"):
            return portable
        if self.kernel == "auto" and (reason := self.choice("gpu").reason_not_fused):
            return portable._replace(reason=reason)
        fallback_reason = trial.unfit_gpu(device)
        if not fallback_reason and awaits_trial:
            fallback_reason = _failure_of_trial(self._structure, device)
        if not fallback_reason:
            return Placed(self._running_as(self.kernel, "threads"), "fused", "threads")
        if self.kernel == "fused":
            raise InputError(f'kernel = "fused": the fused kernel cannot be used, since {fallback_reason}')
        return portable._replace(shortfall=f"the fused kernel is not used, since {fallback_reason}")

    def in_chosen_form(self, run: Callable[[lanes.Form], _Result], agents: int) -> _Result:
        """Return `run(form)`, in the form that a run would take for so many agents on JAX's default device."""
        if self.form:
            return run(self.form)

        def on_gpu() -> lanes.Form:
            if self.kernel not in ("auto", "fused"):
                return self.portable_form("gpu")
            form = self.placed(_default_gpu()).model.form
            assert form is not None
            return form

        return lanes.on_this_device(run, self.portable_form("cpu", agents), on_gpu)

    def footprint(self) -> Footprint:
        """Return what a replicate needs under `vmap`, so that it is the same for every form."""
        return Model.footprint(self._running_as("vmap", None))

    def _fallback_reason_on_cpu(self, form: lanes.Form) -> str | None:
        """Return why lives in this form are slower on a CPU than they might be, if they are."""
        return None

    @property
    def _structure(self) -> ByStructure[Self]:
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
    words = f"{facts['kernel']} kernel"
    if "form" in facts and facts["kernel"] == "portable":
        words += f" ({facts['form']})"
    if facts.get("shortfall"):
        return f"{words}, {facts['shortfall']}"
    if "reason" in facts:
        return f"{words}, not fused since {facts['reason']}"
    return words


def with_kernel(model: _Model, kernel: str, form: lanes.Form | None = None) -> _Model:
    """Return the model with this kernel asked for, and with the portable form that a folder has recorded, if any."""
    if isinstance(model, FusableModel):
        if kernel == "fused":
            return dataclasses.replace(model, kernel=kernel, form=form)  # which refuses settings that cannot fuse
        return model._running_as(kernel, form)
    if kernel == "fused":
        raise InputError('kernel = "fused": this model has no fused kernel')
    return model


def placed(model: _Model, device: jax.Device, awaits_trial: bool = True) -> Placed[_Model]:
    """Return any model as it runs on this device. See `FusableModel.placed`."""
    return model.placed(device, awaits_trial) if isinstance(model, FusableModel) else Placed(model, "portable")


@shared_between_threads
def life_of(structure: ByStructure[FusableModel]) -> lanes.TracedLife:
    """Trace the life of the models that have this `_structure`."""
    found: list[lanes.TracedLife] = []
    with jax.core.eval_context():
        jax.eval_shape(lambda model: found.append(model.traced_life()), structure.model)
    return found[0]


def _default_gpu() -> jax.Device:
    """Return the default device, or the first GPU if that is a CPU."""
    chosen = jax.config.jax_default_device
    return chosen if getattr(chosen, "platform", "cpu") != "cpu" else jax.local_devices()[0]


def _for_trial(leaf: ArrayLike) -> np.ndarray:
    """Return the value that a traced setting takes in a trial: `_TRIAL_FLOAT` for a float, and otherwise zero."""
    dtype = jax.dtypes.result_type(leaf)
    return np.asarray(_TRIAL_FLOAT, np.float32) if dtype.kind == "f" else np.zeros((), dtype)


@shared_between_threads
def _chosen(structure: ByStructure[FusableModel], platform: str, agents: int) -> lanes.Choice:
    """Return the form that lanes choose for so many lives of the models with this structure."""
    with jax.core.eval_context():
        return lanes.choose(functools.partial(life_of, structure), platform, agents)


@shared_between_threads
def _failure_of_trial(structure: ByStructure[FusableModel], device: jax.Device) -> str | None:
    """Try the fused kernel of the models with this structure on a GPU. Returns why it failed, or None if it passed."""
    model = structure.model
    # A metric may have a kernel of its own, in which the life runs with learning off.
    identity = hash_of([life_of(structure).jaxpr, list(model.recorded)])
    return trial.failure(model.trial, device, identity=identity)
