"""Lanes: a function of one agent, compiled for many. See docs/architecture.md."""

from evojax_lab.kernels.lanes.mapping import Form, obstacle, on_lanes, on_this_device
from evojax_lab.kernels.lanes.tiles import WIDEST_TILE

__all__ = ["WIDEST_TILE", "Form", "obstacle", "on_lanes", "on_this_device"]
