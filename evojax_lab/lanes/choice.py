"""Choosing the form of a life. The choice follows from its program, the population and the kind of device.

Nothing is timed, so the same study gets the same form, and the same numbers, on a busy machine as on an idle one.
Where the estimates are close, the choice is plain `vmap`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from evojax_lab.lanes.forms import BLOCK_SIZES, Form, plain_vmap
from evojax_lab.lanes.primitives import CALLS, CONTROL_FLOW
from evojax_lab.lanes.program import NotOnLanesError
from evojax_lab.lanes.tiles import WIDEST_TILE, populations_together, tiling
from evojax_lab.lanes.traced_life import TracedLife
from evojax_lab.lanes.workload import Workload, workload_of

_CACHE = 2**18  # float32 numbers that a core's second-level cache holds
_LEAST_GAIN = 1.1  # that tiles must be expected to bring
_MOST_STEPS_ON_TILES = 6000  # of a program, beyond which compiling it takes much longer than under `vmap`
_MOST_LOST_BY_JOINING = 1.2  # which a run of one replicate pays without gaining anything
_LARGE_STATE = 4096  # numbers, from which one agent gives a core enough to do
_LEAST_SHARE_IN_LOOPS = 0.8  # of a life's work, for kernels to be worth their layout


class Choice(NamedTuple):
    """The form of a life on one kind of device.

    Attributes:
        form: The form that is expected to be fastest.
        joins_replicates: Whether any number of replicates may run as one batch. Lanes then do all of the arithmetic,
            in an order of their own, so that an agent's numbers do not depend on the agents beside it.
        fallback_reason: Why lanes could not even be considered, if they could not.
    """

    form: Form
    joins_replicates: bool = False
    fallback_reason: str | None = None

    @property
    def reason_not_fused(self) -> str | None:
        """Why a GPU's choice is not the fused kernel, or None if it is."""
        if self.form == "threads":
            return None
        return self.fallback_reason or "little of its work is in loops"


def choose(trace: Callable[[], TracedLife], platform: str, agents: int) -> Choice:
    """Choose the form for so many agents of the life that `trace` gives. If anything raises, it is plain `vmap`."""
    try:
        return _for_a_cpu(trace(), agents) if platform == "cpu" else _for_a_gpu(trace())
    except Exception as error:  # a mistake in the user's code raises again under `vmap`, in JAX's own words
        is_ours = isinstance(error, NotOnLanesError)
        reason = str(error) if is_ours else f"reading it raised {type(error).__name__}: {str(error)[:200]}"
        return Choice(plain_vmap(platform), fallback_reason=reason)


def _for_a_gpu(life: TracedLife) -> Choice:
    """Choose between the fused kernel, which must still pass its trial on each GPU, and `vmap`."""
    program = life.among_replicates("threads").program("threads")
    work = workload_of(program)
    if work.in_loops < _LEAST_SHARE_IN_LOOPS * (work.in_loops + work.outside_loops):
        return Choice("float32 vmap")
    return Choice("threads", joins_replicates=not program.opaque_steps())


def _for_a_cpu(life: TracedLife, agents: int) -> Choice:
    """Choose among tiles, blocks of agents, one agent at a time and `vmap`."""
    program = life.program("tiles")
    work, opaque = workload_of(program), [step.name for step in program.opaque_steps()]
    in_blocks, gain_of_blocks = _best_blocks(work, agents)
    if sum(1 for _ in program.every_step()) <= _MOST_STEPS_ON_TILES:
        joins = not opaque and _may_share_tiles(life, work, agents)
        together = populations_together(agents, 1) if joins else 1
        if gain_of_tiles(work, together * agents) >= max(_LEAST_GAIN, gain_of_blocks):
            return Choice("tiles", joins_replicates=joins)
    unread = [name for name in opaque if name in CALLS or name in CONTROL_FLOW]
    return Choice(in_blocks, fallback_reason=f"lanes cannot read its {unread[0]}" if unread else None)


def _may_share_tiles(life: TracedLife, work: Workload, agents: int) -> bool:
    """Return whether populations leave lanes empty, and lose little if each agent copies what its own shares."""
    if agents >= WIDEST_TILE or life.shares_much([True] * len(life.varying), agents):
        return False
    if all(life.varying):
        return True
    joined = life.among_replicates("tiles").program("tiles")
    affordable = min(tiling(agents)[2] / agents, _MOST_LOST_BY_JOINING) * work.on_lanes
    return not joined.opaque_steps() and workload_of(joined).on_lanes <= affordable


def gain_of_tiles(work: Workload, agents: int) -> float:
    """Estimate the speed of tiles over that of `vmap`."""
    _, tiles, width = tiling(agents)
    on_tiles = tiles * (width * work.on_lanes * _slowdown(width * work.state) + 1.4 * work.shared)
    return (agents * work.under_vmap * _slowdown(agents * work.state) + work.shared) / on_tiles


def _best_blocks(work: Workload, agents: int) -> tuple[Form, float]:
    """Return the best of the forms that apply `vmap`, and an estimate of its speed over that of `vmap`.

    Blocks gain by keeping in the cache what a whole population would not. They lose where arrays are narrow, since
    XLA then vectorises over the agents, and where much work is shared, since each block repeats it.
    """
    numbers = work.state + work.tables // 4  # an iteration touches little of a table
    is_wide = work.wide > work.on_lanes / 2
    form: Form
    is_of_columns = work.columns > work.on_lanes / 3 and work.shared < work.under_vmap / 10
    if is_of_columns and work.state >= _LARGE_STATE // 2:
        # XLA is slow at a batch of such products whatever the cache holds, and tiles of them outgrow it.
        return "one at a time", math.inf
    if is_wide and work.state >= _LARGE_STATE:
        form, least = "one at a time", 1.8 * _CACHE
    elif numbers > _LARGE_STATE // 4:
        form, least = "small blocks", 1.8 * _CACHE
    else:
        form, least = "large blocks", 4 * _CACHE
    size = BLOCK_SIZES[form]
    waste = (-agents % size) / agents + work.shared / (size * work.under_vmap)
    if agents * numbers < least or waste > 0.1 or not (is_wide or work.tables > work.state):
        return "vmap", 1.0
    return form, _slowdown(agents * work.state)


def _slowdown(numbers: int) -> float:
    """Estimate how many times slower a loop runs for going through so many numbers, as they outgrow the cache."""
    return min(max(1.0, numbers / _CACHE) ** 0.3, 2.0)
