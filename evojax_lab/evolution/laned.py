"""Models whose lives are one agent's function, which may be a user's, and so can take any form of lanes."""

import functools
from typing import Any

import jax

from evojax_lab import lanes
from evojax_lab.evolution.placement import FusableModel, life_of
from evojax_lab.evolution.runnable import Batching
from evojax_lab.numerics.cost import cost_of, size_in_bytes

_LIFE_SLOTS = frozenset({"task", "network", "learner"})  # where a user's code is part of a life
# A GPU's fixed batch. So many bytes take about as long to go through as a launch takes, and stay in its cache.
_BATCH_BYTES, _MOST_AGENTS_IN_A_BATCH = 2**24, 2**16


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
        lives = self.population // self.agents_per_lane
        return self.batching("cpu").fixed or lanes.populations_together(lives, replicates)

    def batching(self, platform: str) -> Batching:
        form = self.form or self.portable_form(platform)
        if platform == "cpu":
            if not self.probes():
                return Batching(fixed=None if form == "tiles" else 1)
            # Small populations share tiles only if all of the user's arithmetic in a generation is on those lanes.
            is_all_life = _LIFE_SLOTS.issuperset(self.probes()) and not (
                self.change.ever_happens and "task" in self.probes()
            )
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

    def _shortfall_on_cpu(self, form: lanes.Form) -> str | None:
        if self.kernel == "vmap" or form == "tiles" or not (unread := self.choice("cpu").fallback_reason):
            return None
        return f"lives run under vmap, not on lanes, since {unread}"


@functools.lru_cache(256)
def _bytes_of_an_agent(structure: Any) -> int:
    life = life_of(structure)
    own = [aval for aval, varies in zip(life.jaxpr.in_avals, life.varying, strict=True) if varies]
    with jax.core.eval_context():
        return size_in_bytes(own) + cost_of(life.of_one_agent, *life.jaxpr.in_avals).working_bytes
