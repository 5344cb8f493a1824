"""Models whose lives are one agent's function, and the choice of the form in which those lives run on a device."""

import abc
import copy
import dataclasses
import functools
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import numpy as np

from evojax_lab.errors import InputError
from evojax_lab.evolution.model import Model
from evojax_lab.evolution.runnable import Batching, Footprint
from evojax_lab.kernels import lanes
from evojax_lab.kernels.cost import cost_of, size_in_bytes
from evojax_lab.kernels.lanes import trial
from evojax_lab.parts.settings import Setting

KERNEL = Setting(str, "auto", "assumed", "Which kernel runs", choices=("auto", "portable", "fused", "vmap"))
_TRIAL_RATE = 0.1  # of every traced setting, so that a study's own cannot hide a fault or diverge
_LIFE_SLOTS = frozenset({"task", "network", "learner"})  # where a user's code is part of a life
# A GPU's fixed batch. So many bytes take about as long to go through as a launch takes, and stay in its cache.
_BATCH_BYTES, _MOST_AGENTS_IN_A_BATCH = 2**24, 2**16
_TRIAL_LOCKS: dict[object, Any] = {}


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


class LanedModel(Model):
    """A model whose lives can run in any of the forms of `kernels.lanes`.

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

    @property
    def agents_per_lane(self) -> int:
        """How many agents one traced life is of."""
        return 1

    def choice(self, platform: str, agents: int | None = None) -> lanes.Choice:
        """Return the form that lanes expect to be fastest for so many agents, by default for one population."""
        lives = (agents or self.population) // self.agents_per_lane
        return _chosen(self._structure, platform, lives if platform == "cpu" else 0)

    def portable_form(self, platform: str, agents: int | None = None) -> lanes.Form:
        """Return the form that lives take on this platform unless they are fused, by default for one population."""
        if self.kernel == "vmap":
            return lanes.plain_vmap(platform)
        if not self.has_user_life:  # the built-in rules are written for lanes, and round alike in any batch
            return "tiles" if platform == "cpu" else "arrays"
        if platform != "cpu":
            return lanes.plain_vmap(platform)
        return self.choice("cpu", agents).form

    def placed(self, device: Any) -> Placed:
        """Decide how lives run on a device. Raises an `InputError` if a fused kernel is forced that it cannot have."""
        form = self.form or self.portable_form(device.platform)
        kernel, reason, shortfall = "vmap" if self.kernel == "vmap" else "portable", None, None
        if self.kernel == "fused" or (self.kernel == "auto" and device.platform != "cpu"):
            if self.kernel == "auto" and (not_fused := self.choice("gpu").reason_not_fused):
                reason = not_fused
            elif not (failure := trial.unfit_gpu(device) or _failure_of_trial(self._structure, device)):
                kernel, form = "fused", "threads"
            elif self.kernel == "fused":
                raise InputError(f'kernel = "fused": the fused kernel cannot be used, since {failure}')
            else:
                shortfall = f"the fused kernel is not used, since {failure}"
        elif device.platform == "cpu" and kernel == "portable" and form != "tiles":
            unread = self.choice("cpu").fallback_reason
            shortfall = unread and f"lives run under vmap, not on lanes, since {unread}"
        return Placed(self._running_as(self.kernel, form), kernel, form, reason, shortfall)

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

    def replicates_together(self, replicates: int) -> int:
        lives = self.population // self.agents_per_lane
        return self.batching("cpu").fixed or lanes.populations_together(lives, replicates)

    def batching(self, platform: str) -> Batching:
        form = self.form or self.portable_form(platform)
        if platform == "cpu":
            if not self.probes():
                return Batching(fixed=None if form == "tiles" else 1)
            # Small populations share tiles only if all of the user's arithmetic in a generation is on those lanes.
            is_all_life = _LIFE_SLOTS.issuperset(self.probes()) and not (self.change.every and "task" in self.probes())
            if form == "tiles" and is_all_life and self.choice("cpu").joins_replicates:
                return Batching(fixed=None, always_vmapped=True)
            return Batching(fixed=1)
        is_on_lanes = form == "arrays" or (form == "threads" and self.choice("gpu").joins_replicates)
        if is_on_lanes and "search" not in self.probes():  # a strategy's sums round by the size of the batch
            return Batching(fixed=None)
        agents = min(
            _MOST_AGENTS_IN_A_BATCH, self.agents_per_lane * _BATCH_BYTES // _bytes_of_an_agent(self._structure)
        )
        return Batching(fixed=max(1, agents // self.population))

    @property
    def has_user_life(self) -> bool:
        """Whether a life runs any of a user's code."""
        return not _LIFE_SLOTS.isdisjoint(self.probes())

    @property
    def _structure(self) -> Any:
        """The key under which facts about the lives are cached. Neither the kernel nor the form changes those."""
        return jax.tree.structure(self._running_as("auto", None))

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
    if isinstance(model, LanedModel):
        if kernel == "fused":
            return dataclasses.replace(model, kernel=kernel, form=form)  # which refuses settings that cannot fuse
        return model._running_as(kernel, form)
    if kernel == "fused":
        raise InputError('kernel = "fused": this model has no fused kernel')
    if kernel == "vmap" and hasattr(getattr(model, "learner", None), "is_plain"):  # a user's learner in `bits`
        return dataclasses.replace(model, learner=dataclasses.replace(model.learner, is_plain=True))
    return model


def placed(model: Any, device: Any) -> Placed:
    """Return any model as it runs on this device."""
    return model.placed(device) if isinstance(model, LanedModel) else Placed(model, "portable")


def _default_gpu() -> Any:
    """Return the default device, or the first GPU if that is a CPU."""
    chosen = jax.config.jax_default_device
    return chosen if getattr(chosen, "platform", "cpu") != "cpu" else jax.local_devices()[0]


def _for_trial(structure: Any) -> LanedModel:
    def leaf(path: Any, rate: float) -> np.ndarray:
        return np.asarray(rate, np.int32 if jax.tree_util.GetAttrKey("traced") in path else np.float32)

    return jax.tree.map_with_path(leaf, jax.tree.unflatten(structure, [_TRIAL_RATE] * structure.num_leaves))


@functools.lru_cache(64)
def _traced(structure: Any) -> lanes.TracedLife:
    found: list[lanes.TracedLife] = []
    with jax.core.eval_context():
        jax.eval_shape(lambda model: found.append(model.traced_life()), _for_trial(structure))
    return found[0]


@functools.lru_cache(256)
def _chosen(structure: Any, platform: str, agents: int) -> lanes.Choice:
    with jax.core.eval_context():
        return lanes.choose(functools.partial(_traced, structure), platform, agents)


@functools.lru_cache(256)
def _bytes_of_an_agent(structure: Any) -> int:
    life = _traced(structure)
    own = [aval for aval, varies in zip(life.jaxpr.in_avals, life.varying, strict=True) if varies]
    with jax.core.eval_context():
        return size_in_bytes(own) + cost_of(life.of_one_agent, *life.jaxpr.in_avals).working_bytes


def _failure_of_trial(structure: Any, device: Any) -> str | None:
    with _TRIAL_LOCKS.setdefault((structure, device), threading.RLock()):  # so that threads share one trial
        return _tried(structure, device)


@functools.lru_cache(256)
def _tried(structure: Any, device: Any) -> str | None:
    return trial.failure(_for_trial(structure).trial, device)
