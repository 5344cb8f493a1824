"""Lanes: a function of one agent, compiled for many. See docs/architecture.md."""

from evojax_lab.kernels.lanes.mapping import Form, obstacle, on_lanes, on_this_device
from evojax_lab.kernels.lanes.tiles import populations_together

__all__ = ["Form", "obstacle", "on_lanes", "on_this_device", "populations_together"]
