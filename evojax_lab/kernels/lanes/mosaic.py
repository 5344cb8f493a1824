"""A loop as one Pallas Mosaic GPU kernel."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from evojax_lab.kernels.lanes import thread_arithmetic
from evojax_lab.kernels.lanes.arrays import OnArrays
from evojax_lab.kernels.lanes.program import ELEMENTWISE, Loop, NotOnLanesError, Program, Step
from evojax_lab.kernels.lanes.threads import BLOCK, Block, kept_in_registers
from evojax_lab.kernels.lanes.tiles import padded

OLDEST_JAX = (0, 11)
MOST_STATE = 180  # numbers, which leaves room to compute in a thread's 255 registers
_MOST_OPERATIONS = 20_000  # in one kernel, which then takes about a minute to lower


def check(program: Program) -> None:
    """Raise `NotOnLanesError` unless each of the program's loops can be a kernel."""
    if jax.__version_info__ < OLDEST_JAX:
        raise NotOnLanesError(f"it needs JAX 0.11 or later, and so Python 3.12, not JAX {jax.__version__}")
    for loop in (step for step in program.steps if isinstance(step, Loop)):
        steps = [loop, *loop.body.every_step()]
        for dtype in {
            value.dtype for step in steps for value in (*step.inputs, *step.outputs)
        } - thread_arithmetic.DTYPES:
            raise NotOnLanesError(f"it computes in {dtype}, and a kernel takes only 32-bit numbers and booleans")
        if any(isinstance(step, Step) and step.name == "pick" and step.inputs[1].varies for step in steps):
            raise NotOnLanesError("each agent looks up its own row of a long table")
        arithmetic = [step for step in steps if isinstance(step, Step) and step.name in ELEMENTWISE]
        for step in arithmetic:
            if not thread_arithmetic.is_lowered(step):
                raise NotOnLanesError(f"it uses {step.name} on {step.output.dtype}, which a kernel lacks")
        if (state := _state(loop, outermost=True)) > MOST_STATE:
            raise NotOnLanesError(f"an agent's state is {state:,} numbers, and the registers hold {MOST_STATE}")
        if (operations := sum(step.output.size for step in arithmetic)) > _MOST_OPERATIONS:
            raise NotOnLanesError(f"it has {operations:,} operations, and a kernel may have {_MOST_OPERATIONS:,}")


def _state(loop: Loop, outermost: bool = False) -> int:
    """The most numbers that last from turn to turn. What a loop carries, those inside it mostly carry on."""
    carried = loop.outputs[: len(loop.carry)] if outermost else loop.outputs
    own = sum(value.size for value in (*carried, *kept_in_registers(loop)) if value.constant is None)
    return max([own, *(_state(step) for step in loop.body.steps if isinstance(step, Loop))])


class InKernels(OnArrays):
    """XLA runs what lies outside the loops."""

    def __init__(self, lanes: int, interpret: bool) -> None:
        super().__init__(lanes)
        self._interpret = interpret

    def loop(self, loop: Loop, inputs: list[Array]) -> list[Array]:
        return launch(loop, inputs, self.lanes, self._interpret)


def launch(loop: Loop, inputs: list[Array], lanes: int, interpret: bool) -> list[Array]:
    """The loop's outputs. With `interpret`, Pallas's interpreter runs the kernel on the CPU."""
    from jax.experimental.pallas import mosaic_gpu as plgpu

    blocks, names = -(-lanes // BLOCK), {step.name for step in loop.body.every_step() if isinstance(step, Step)}

    def in_memory(array: Array, varies: bool) -> Array:
        rows = array.reshape(-1, array.shape[-1]).astype(_stored_as(array.dtype))
        return padded(rows, blocks * BLOCK) if varies else rows[:, 0]

    def kernel(*references: Any) -> None:
        _MosaicBlock().run(loop, references[: len(inputs)], references[len(inputs) :])

    launcher: Any = plgpu.kernel
    outputs = launcher(
        kernel,
        out_type=[
            jax.ShapeDtypeStruct((value.size, blocks * BLOCK), _stored_as(value.dtype)) for value in loop.outputs
        ],
        grid=(blocks,),
        grid_names=("block",),
        # Lane semantics lower in a tenth of the time of the default ones, to the same instructions.
        compiler_params=plgpu.CompilerParams(
            lowering_semantics=plgpu.LoweringSemantics.Lane, approx_math=not names & thread_arithmetic.ROUGH_IN_HARDWARE
        ),
        interpret=plgpu.InterpretGPUParams() if interpret else None,
    )(*(in_memory(array, value.varies) for array, value in zip(inputs, loop.inputs, strict=True)))
    return [
        rows[:, : lanes if value.varies else 1].reshape(*value.shape, -1).astype(value.dtype)
        for rows, value in zip(outputs, loop.outputs, strict=True)
    ]


class _MosaicBlock(Block):
    def __init__(self) -> None:
        from jax.experimental import pallas as pl
        from jax.experimental.pallas import mosaic_gpu as plgpu

        layout = plgpu.Layout.WG_STRIDED((BLOCK,), vec_size=1)
        self._lanes = pl.ds(jax.lax.axis_index("block") * BLOCK, BLOCK)
        self._load = functools.partial(plgpu.load, layout=layout, optimized=False)
        self._laid_out = functools.partial(plgpu.layout_cast, new_layout=layout)

    def load(self, reference: Any, row: Any, dtype: np.dtype) -> Any:
        loaded = reference[row] if reference.ndim == 1 else self._load(reference.at[row, self._lanes])
        return loaded != 0 if dtype.kind == "b" else loaded

    def store(self, reference: Any, row: Any, vector: Any) -> None:
        reference[row, self._lanes] = vector.astype(reference.dtype)

    def spread(self, scalar: Any) -> Any:
        return self._laid_out(jax.lax.broadcast(scalar, (BLOCK,)))


def _stored_as(dtype: np.dtype) -> Any:
    return jnp.int32 if dtype.kind == "b" else dtype
