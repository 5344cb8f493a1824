"""Running a program with XLA, on arrays whose last axis has a lane for each agent, or one lane for all."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from evojax_lab.kernels.lanes.program import ELEMENTWISE, EXTREMES, Loop, Program, Step, Value, rearranged


class OnArrays:
    """A subclass may take a step or a loop off XLA's hands."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes

    def run(self, program: Program, arguments: Sequence[Array], outer: dict[Value, Array] | None = None) -> list[Array]:
        arrays = (outer or {}) | dict(zip(program.inputs, arguments, strict=True))

        def array(value: Value) -> Array:
            return arrays[value] if value.constant is None else jnp.asarray(value.constant[..., None])

        for step in program.steps:
            inputs = list(map(array, step.inputs))
            if isinstance(step, Step):
                arrays[step.output] = self.step(step, inputs)
            else:
                arrays.update(zip(step.outputs, self.loop(step, inputs), strict=True))
        return list(map(array, program.outputs))

    def loop(self, loop: Loop, inputs: list[Array]) -> list[Array]:
        arrays, carried = dict(zip(loop.inputs, inputs, strict=True)), len(loop.carry)

        def as_outputs(results: Sequence[Array]) -> list[Array]:
            widths = (self.lanes if value.varies else 1 for value in loop.outputs)
            return [jnp.broadcast_to(a, (*a.shape[:-1], width)) for a, width in zip(results, widths, strict=False)]

        def turn(carry: list[Array], rows: Sequence[Array] = ()) -> tuple[list[Array], list[Array]]:
            results = as_outputs(self.run(loop.body, [*carry, *rows], arrays))
            return results[:carried], results[carried:]

        first = as_outputs(inputs[:carried])
        if loop.length is None:
            return jax.lax.while_loop(lambda carry: carry[0].any(), lambda carry: turn(carry)[0], first)
        scanned: Any = [arrays[value] for value in loop.scanned]
        last, stacked = jax.lax.scan(turn, first, scanned, loop.length, loop.reverse, loop.unroll)
        return [*last, *stacked]

    def step(self, step: Step, inputs: list[Array]) -> Array:
        shape = step.output.shape
        if step.name in ELEMENTWISE:
            full = (*shape, max(array.shape[-1] for array in inputs))
            result = step.primitive.bind(*(jnp.broadcast_to(array, full) for array in inputs), **step.params)
            return jax.lax.convert_element_type(result, step.output.dtype)  # never weakly typed
        if step.name in EXTREMES:
            return step.primitive.bind(*inputs, **step.params)
        if step.name == "iota":
            return jax.lax.broadcasted_iota(step.output.dtype, (*shape, 1), step.params["dimension"])
        if step.name == "pick" and step.inputs[1].varies:
            return jnp.moveaxis(inputs[0][..., 0].at[inputs[1]].get(mode="promise_in_bounds"), 0, -1)
        if step.name == "pick":
            return jax.lax.dynamic_index_in_dim(inputs[0], inputs[1][0], keepdims=False, allow_negative_indices=False)
        return rearranged(jnp, step, inputs)
