"""Options for XLA, and a test of whether the installed version still has them."""

import functools
from collections.abc import Mapping

import jax

# Asks for 512-bit vectors. Without it, XLA uses half of each register of a processor with AVX-512.
WIDEST_VECTORS = {"xla_cpu_prefer_vector_width": 512}


def accepted(options: Mapping[str, int]) -> dict[str, int]:
    """Return those of the options that this version of XLA takes, since `jax.jit` fails on any other."""
    return {name: value for name, value in options.items() if _is_accepted(name, value)}


@functools.cache
def _is_accepted(name: str, value: int) -> bool:
    def option_probe() -> None:
        """Do nothing, which compiles in a few milliseconds."""

    try:
        jax.jit(option_probe, compiler_options={name: value}).lower().compile()
    except (jax.errors.JaxRuntimeError, TypeError, ValueError):
        return False
    return True
