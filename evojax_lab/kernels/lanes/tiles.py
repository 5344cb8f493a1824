"""Lanes on a CPU: equal tiles of whole vectors, each of which runs the whole program in the cache."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from evojax_lab.kernels.hints import as_one_cpu_kernel, behind_barrier
from evojax_lab.kernels.lanes.arrays import OnArrays
from evojax_lab.kernels.lanes.fusion import worth_storing
from evojax_lab.kernels.lanes.program import Program, Step, Value
from evojax_lab.kernels.lanes.trigonometry import sine

_WIDTHS = (64, 80, 96, 112)  # LLVM vectorises narrower loops badly, and wider tiles outgrow the first-level cache
_LANES_PER_TILE = 4  # what a further tile costs


class _OnTile(OnArrays):
    def __init__(self, lanes: int, stored: set[Value]) -> None:
        super().__init__(lanes)
        self._stored = stored

    def step(self, step: Step, inputs: list[Array]) -> Array:
        if step.name in ("sin", "cos") and step.output.dtype == jnp.float32:
            return sine(inputs[0], quarters_on=int(step.name == "cos"))
        result = super().step(step, inputs)
        return behind_barrier(result) if step.output in self._stored else result


def in_tiles(program: Program, arguments: Sequence[Array], agents: int) -> list[Array]:
    """The outputs, with a lane for each agent."""
    _, tiles, width = _tiling(agents)
    runner = _OnTile(width, worth_storing(program))

    def tiled(array: Array) -> Array:
        return jnp.moveaxis(padded(array, tiles * width).reshape(*array.shape[:-1], tiles, width), -2, 0)

    def untiled(array: Array) -> Array:
        return jnp.moveaxis(array, 0, -2).reshape(*array.shape[1:-1], tiles * width)[..., :agents]

    def run(shared: list[Array | None], own: list[Array | None]) -> list[Array]:
        def run_tile(tile: list[Array | None]) -> list[Array]:
            outputs = runner.run(program, eqx.combine(shared, tile))
            return [jnp.broadcast_to(array, (*array.shape[:-1], width)) for array in outputs]

        return jax.lax.map(run_tile, own)

    own, shared = eqx.partition(list(arguments), [value.varies for value in program.inputs])
    # One kernel for all tiles, since a kernel may copy its arguments, and what they share may be a long table.
    return list(map(untiled, as_one_cpu_kernel(run, shared, jax.tree.map(tiled, own))))


def populations_together(population: int, count: int) -> int:
    """How many of these populations to take at a time, so that they leave the fewest lanes empty."""
    filling = max(1, _WIDTHS[1] // population)
    choices = (filling, 4 * filling) if population < _WIDTHS[-1] else (1,)
    return min(choices, key=lambda together: -(-count // together) * _tiling(together * population)[0])


def _tiling(agents: int) -> tuple[int, int, int]:
    """The least cost, and the number and width of the tiles that have it."""
    return min(((tiles := -(-agents // width)) * (width + _LANES_PER_TILE), tiles, width) for width in _WIDTHS)


def padded(array: Array, lanes: int) -> Array:
    """Spare lanes repeat the last agent, since made-up state might never leave a loop."""
    spare = jnp.broadcast_to(array[..., -1:], (*array.shape[:-1], lanes - array.shape[-1]))
    return jnp.concatenate([array, spare], axis=-1)
