"""The ways in which one agent's life can be mapped over a population."""

from typing import Literal, TypeAlias

Form: TypeAlias = Literal[
    "tiles",  # lanes on a CPU, a few vectors of agents at a time
    "arrays",  # lanes on any device, with all agents at once
    "threads",  # lanes on an NVIDIA GPU, with each outermost loop as one Mosaic GPU kernel
    "interpreted",  # "threads" under Pallas's interpreter, for tests on a CPU
    "nudged",  # "arrays" with larger rounding errors, by which a trial tells chaos from a fault
    "one at a time",
    "small blocks",
    "large blocks",
    "vmap",
    "float32 vmap",  # "vmap" for an accelerator, whose matrix products would otherwise be in TF32
]

# The forms that apply `jax.vmap` to one block of agents after another, and the agents in a block.
BLOCK_SIZES: dict[Form, int] = {"one at a time": 1, "small blocks": 8, "large blocks": 32}
IN_KERNELS: tuple[Form, ...] = ("threads", "interpreted")
FOR_A_CPU: tuple[Form, ...] = ("tiles", *BLOCK_SIZES, "vmap")


def plain_vmap(platform: str) -> Form:
    """Return the form that is `jax.vmap` with none of our rewriting."""
    return "vmap" if platform == "cpu" else "float32 vmap"
