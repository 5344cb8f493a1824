"""Self-selection of stimuli: which food angles an animat meets, and how well it answers each."""

import jax.numpy as jnp
from jaxtyping import Array, Bool

from evojax_lab.evolution.metrics import Metrics
from evojax_lab.forage.recording import Trace
from evojax_lab.forage.world import ADVANCE, LEFT, RIGHT
from evojax_lab.numerics.division import ratio

SECTORS = tuple(range(0, 360, 45))  # their centres, in degrees clockwise. No cell lies on an edge.


def is_appropriate(angle: Array, action: Array) -> Bool[Array, "..."]:
    """Return whether each action suits the angle of the sensed food, which is a share of a full turn clockwise.

    An advance does if the food is less than a quarter turn off the heading, so that it comes nearer. A turn does if it
    leaves the food less far off the heading.
    """
    return (
        (action == ADVANCE) & (jnp.minimum(angle, 1 - angle) < 0.25)
        | (action == RIGHT) & (angle > 0.125) & (angle < 0.625)
        | (action == LEFT) & (angle > 0.375) & (angle < 0.875)
    )


def stimulus_metrics(trace: Trace, suffix: str = "") -> Metrics:
    """Return the metrics `angles_met` and `appropriate` of a trace, with `suffix` added to their names.

    Each has a value for each of `SECTORS`. Only the moves that had food to sense count.
    """
    sector = jnp.round(trace.angle.ravel() * len(SECTORS)).astype(jnp.int32) % len(SECTORS)
    met = (sector[None] == jnp.arange(len(SECTORS), dtype=jnp.int32)[:, None]) & (trace.distance.ravel() > 0)[None]
    counts = met.sum(axis=1, dtype=jnp.int32)
    answered = (met & is_appropriate(trace.angle, trace.action).ravel()[None]).sum(axis=1, dtype=jnp.int32)
    return {
        f"angles_met{suffix}": ratio(counts, counts.sum(dtype=jnp.int32)),
        f"appropriate{suffix}": ratio(answered, counts),
    }
