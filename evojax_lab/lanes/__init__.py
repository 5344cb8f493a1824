"""Lanes and their alternatives: a function of one agent, compiled for many. See docs/architecture.md."""

from evojax_lab.lanes.choice import Choice, choose
from evojax_lab.lanes.forms import FOR_A_CPU, IN_KERNELS, Form, plain_vmap
from evojax_lab.lanes.mapping import mapped, on_this_device
from evojax_lab.lanes.tiles import populations_together
from evojax_lab.lanes.traced_life import TracedLife, trace_life

__all__ = [
    "FOR_A_CPU",
    "IN_KERNELS",
    "Choice",
    "Form",
    "TracedLife",
    "choose",
    "mapped",
    "on_this_device",
    "plain_vmap",
    "populations_together",
    "trace_life",
]
