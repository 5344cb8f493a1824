"""Models whose lives are one agent's function, which may be a user's, and so can take any form of lanes."""

import functools

import jax

from evojax_lab import lanes
from evojax_lab.evolution.caching import ByStructure
from evojax_lab.evolution.placement import FusableModel, life_of
from evojax_lab.evolution.runnable import Batching
from evojax_lab.numerics.cost import cost_of, size_in_bytes

_LIFE_SLOTS = frozenset({"task", "network", "learner"})  # where a user's code is part of a life
# A GPU's fixed batch. So many bytes take about as long to go through as a launch takes, and stay in its cache.
_BATCH_BYTES = 2**24
_MOST_AGENTS_IN_A_BATCH = 2**16


class LanedModel(FusableModel):
    """A model whose lives can run in any of the forms of `lanes`."""

    def portable_form(self, platform: str, agents: int | None = None) -> lanes.Form:
        """Return the form that lives take on this platform unless they are fused, by default for one population."""
        if self.kernel == "vmap":
            return lanes.plain_vmap(platform)
        if not self.has_user_life:  # the built-in rules are written for lanes, and round alike in any batch
            return "tiles" if platform == "cpu" else "arrays"
        if platform != "cpu":
            return lanes.plain_vmap(platform)
        return self.choice("cpu", agents).form

    def replicates_together(self, replicates: int) -> int:
        """Return the fixed batch if there is one, and otherwise as many replicates as fill a CPU's tiles."""
        lives = self.population // self.agents_per_lane
        return self.batching("cpu").fixed or lanes.populations_together(lives, replicates)

    def batching(self, platform: str) -> Batching:
        """Return how replicates may be batched without changing their numbers.

        Lanes do an agent's arithmetic in one order, whatever is beside it. XLA may reorder any other arithmetic to suit
        the size of the batch, so where a user's code runs outside lanes that size must be fixed.
        """
        form = self.form or self.portable_form(platform)
        return self._batching_on_cpu(form) if platform == "cpu" else self._batching_on_gpu(form)

    @property
    def has_user_life(self) -> bool:
        """Whether a life runs any of a user's code."""
        return not _LIFE_SLOTS.isdisjoint(self.probes())

    def _batching_on_cpu(self, form: lanes.Form) -> Batching:
        """Let small populations share tiles where that is safe, and otherwise run one replicate at a time."""
        if form != "tiles":
            return Batching(fixed=1)
        if not self.probes():
            return Batching(fixed=None)
        if self._user_code_runs_only_in_lives() and self.choice("cpu").joins_replicates:
            return Batching(fixed=None, always_vmapped=True)
        return Batching(fixed=1)

    def _user_code_runs_only_in_lives(self) -> bool:
        """Return whether all of a user's arithmetic in a generation is part of a life, and so runs on lanes."""
        user_slots = self.probes()
        redraws_environment = self.change.ever_happens and "task" in user_slots
        return _LIFE_SLOTS.issuperset(user_slots) and not redraws_environment

    def _batching_on_gpu(self, form: lanes.Form) -> Batching:
        """Allow any batch where lanes do the arithmetic, and otherwise fix one that is large enough for a launch."""
        is_on_lanes = form == "arrays" or (form == "threads" and self.choice("gpu").joins_replicates)
        if is_on_lanes and "search" not in self.probes():  # a strategy's sums round by the size of the batch
            return Batching(fixed=None)
        agents_in_cache = self.agents_per_lane * _BATCH_BYTES // _bytes_of_a_lane(self._structure)
        agents = min(agents_in_cache, _MOST_AGENTS_IN_A_BATCH)
        return Batching(fixed=max(1, agents // self.population))

    def _fallback_reason_on_cpu(self, form: lanes.Form) -> str | None:
        if self.kernel == "vmap" or form == "tiles":
            return None
        reason = self.choice("cpu").fallback_reason
        return f"lives run under vmap, not on lanes, since {reason}" if reason else None


@functools.lru_cache(256)
def _bytes_of_a_lane(structure: ByStructure[FusableModel]) -> int:
    """Estimate the memory of one traced life: the inputs that it does not share, and its working arrays."""
    life = life_of(structure)
    inputs = [aval for aval, varies in zip(life.jaxpr.in_avals, life.varying, strict=True) if varies]
    with jax.core.eval_context():
        return size_in_bytes(inputs) + cost_of(life.of_one_agent, *life.jaxpr.in_avals).working_bytes
