"""Lanes on a CPU: equal tiles of agents, each of which runs the whole program in vectors, within the cache."""

import collections
from collections.abc import Sequence
from typing import final

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from evojax_lab.lanes.arrays import OnArrays, updated
from evojax_lab.lanes.fusion import worth_storing
from evojax_lab.lanes.program import Instruction, Loop, Program, Step, Value
from evojax_lab.lanes.vector_math import logistic, remainder, sine
from evojax_lab.numerics.hints import as_one_cpu_kernel, behind_barrier

_WIDTHS = (64, 80, 96, 112)  # LLVM vectorises narrower loops badly, and wider tiles outgrow the first-level cache
WIDEST_TILE = _WIDTHS[-1]
_LANES_PER_TILE = 4  # what a further tile costs


@final
class _OnTile(OnArrays):
    """Runs a program on one tile. Unless it is already inside a native call, it makes one of each loop that it can."""

    def __init__(self, lanes: int, stored: set[Value], in_native_call: bool) -> None:
        super().__init__(lanes)
        self._stored, self._in_native_call = stored, in_native_call
        self._picked: dict[Value, list[Array]] = collections.defaultdict(list)  # from each array, in this body

    def run(self, program: Program, arguments: Sequence[Array], outer: dict[Value, Array] | None = None) -> list[Array]:
        body = _OnTile(self.lanes, self._stored, self._in_native_call)
        return OnArrays.run(body, program._replace(steps=_with_puts_last(program.steps)), arguments, outer)

    def loop(self, loop: Loop, inputs: list[Array]) -> list[Array]:
        if self._in_native_call or loop.body.opaque_steps() or not inputs:
            return super().loop(loop, inputs)
        inside = _OnTile(self.lanes, self._stored, in_native_call=True)
        return as_one_cpu_kernel(lambda arrays: inside.loop(loop, arrays), inputs)

    def step(self, step: Step, inputs: list[Array]) -> Array:
        if step.name in ("sin", "cos") and step.output.dtype == jnp.float32:
            return sine(inputs[0], quarters_on=int(step.name == "cos"))
        if step.name == "rem" and step.output.dtype == jnp.float32:
            return remainder(*jnp.broadcast_arrays(*inputs))
        if step.name == "put":
            inputs = [*inputs[:-1], _after(self._picked[step.inputs[0]], inputs[-1])]
        is_logistic = step.name == "logistic" and step.output.dtype == jnp.float32
        result = logistic(inputs[0]) if is_logistic else super().step(step, inputs)
        if step.name == "pick":
            self._picked[step.inputs[0]].append(result)
        return behind_barrier(result) if step.output in self._stored else result

    def put_in_each_lane(self, array: Array, update: Array, starts: list[Array]) -> Array:
        """Update the array in place, lane by lane. A native call cannot hold a scatter."""

        def put(lane: Array, array: Array) -> Array:
            window, *own = (
                lax.dynamic_slice_in_dim(operand, lane, 1, axis=-1, allow_negative_indices=False)
                for operand in (update, *starts)
            )
            return updated(array, window, [*(start[0] for start in own), lane])

        return lax.fori_loop(jnp.int32(0), jnp.int32(self.lanes), put, array)


def _with_puts_last(steps: Sequence[Instruction]) -> list[Instruction]:
    """Delay each put until its result is needed, so that it follows the picks from the array that it overwrites."""
    ordered: list[Instruction] = []
    waiting: dict[Value, Step] = {}
    for step in steps:
        ordered += [waiting.pop(value) for value in dict.fromkeys(step.inputs) if value in waiting]
        if isinstance(step, Step) and step.name == "put":
            waiting[step.output] = step
        else:
            ordered.append(step)
    return [*ordered, *waiting.values()]


def _after(earlier: Sequence[Array], start: Array) -> Array:
    """Return a start, which is never negative, as it is but depending on the earlier arrays.

    XLA updates an array in place only if it can tell that all reads of it come first. Otherwise it copies it.
    """
    for array in earlier:
        start = lax.max(start, jnp.broadcast_to(-array.ravel()[0].astype(bool).astype(jnp.int32), start.shape))
    return start


def in_tiles(program: Program, arguments: Sequence[Array], agents: int) -> list[Array]:
    """Run a program on arguments that have a last axis of lanes, and return its outputs with a lane for each agent."""
    _, tiles, width = tiling(agents)
    is_native = not program.opaque_steps()  # XLA cannot compile every primitive into a native call
    runner = _OnTile(width, worth_storing(program), is_native)

    def tiled(array: Array) -> Array:
        return jnp.moveaxis(padded(array, tiles * width).reshape(*array.shape[:-1], tiles, width), -2, 0)

    def untiled(array: Array) -> Array:
        return jnp.moveaxis(array, 0, -2).reshape(*array.shape[1:-1], tiles * width)[..., :agents]

    def run(shared: list[Array | None], own: list[Array | None]) -> list[Array]:
        def run_tile(tile: list[Array | None]) -> list[Array]:
            outputs = runner.run(program, eqx.combine(shared, tile))
            return [jnp.broadcast_to(array, (*array.shape[:-1], width)) for array in outputs]

        return lax.map(run_tile, own)

    own, shared = eqx.partition(list(arguments), [value.varies for value in program.inputs])
    own = jax.tree.map(tiled, own)
    # One call for all tiles, since a call may copy its arguments, and what they share may be a long table.
    has_loop = tiles > 1 or any(isinstance(step, Loop) for step in program.every_step())
    # JAX 0.10 miscompiles some such calls that have no loop, and those have the least to gain.
    in_one_call = is_native and (has_loop or jax.__version_info__ >= (0, 11))
    return list(map(untiled, as_one_cpu_kernel(run, shared, own) if in_one_call else run(shared, own)))


def populations_together(population: int, count: int) -> int:
    """Return how many of `count` populations should share tiles, so that they leave the fewest lanes empty."""
    filling = max(1, _WIDTHS[1] // population)
    choices = (filling, 4 * filling) if population < WIDEST_TILE else (1,)
    return min(choices, key=lambda together: -(-count // together) * tiling(together * population)[0])


def tiling(agents: int) -> tuple[int, int, int]:
    """Return the least cost of tiling so many agents, in lanes, and the number and width of the tiles that have it."""
    return min(((tiles := -(-agents // width)) * (width + _LANES_PER_TILE), tiles, width) for width in _WIDTHS)


def padded(array: Array, lanes: int) -> Array:
    """Widen the last axis. Spare lanes repeat the last agent, since made-up state might never leave a loop."""
    spare = jnp.broadcast_to(array[..., -1:], (*array.shape[:-1], lanes - array.shape[-1]))
    return jnp.concatenate([array, spare], axis=-1)
