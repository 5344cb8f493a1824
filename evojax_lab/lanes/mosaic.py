"""A loop as one Pallas Mosaic GPU kernel."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, final

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike

from evojax_lab.lanes import thread_arithmetic
from evojax_lab.lanes.arrays import OnArrays
from evojax_lab.lanes.fusion import operations
from evojax_lab.lanes.program import Branch, Instruction, Loop, NotOnLanesError, Opaque, Program, Step, Value
from evojax_lab.lanes.threads import BLOCK, Memory, Span, ThreadBlock, kept_in_registers
from evojax_lab.lanes.tiles import padded

OLDEST_JAX = (0, 11)
# A thread has 255 registers, and the assembler spills the rest to the cache. On an H200, lives of 330 and 520 numbers
# ran at 4.8 and 3.1 times the speed of `vmap`, and one of 1,544 at 0.86.
MOST_STATE = 600
_MOST_OPERATIONS = 20_000  # in one kernel, which then takes about a minute to lower
_LARGEST_PACKED = 4  # elements of an input that shares its buffer
_BLOCKS_TO_FILL_A_GPU = 8192  # enough waves of them that the last, which is partly empty, costs little


def check(program: Program) -> None:
    """Raise `NotOnLanesError` unless each of the program's outermost loops can be a kernel."""
    if jax.__version_info__ < OLDEST_JAX:
        raise NotOnLanesError(f"it needs JAX 0.11 or later, and so Python 3.12, not JAX {jax.__version__}")
    for step in program.steps:
        if isinstance(step, Branch):
            for body in step.bodies:
                check(body)
        elif isinstance(step, Loop):
            _check_loop(step)


def _check_loop(loop: Loop) -> None:
    steps: list[Instruction] = [loop, *loop.body.every_step()]
    for step in steps:
        if isinstance(step, Opaque) or (isinstance(step, Step) and step.name in thread_arithmetic.LACKING):
            what = "writes to a large array" if step.name == "put" else f"uses {step.name}"
            raise NotOnLanesError(f"it {what} in a loop, which a kernel cannot")
        if unknown := {value.dtype for value in (*step.inputs, *step.outputs)} - thread_arithmetic.DTYPES:
            raise NotOnLanesError(
                f"it computes in {unknown.pop()}, and a kernel takes only 32-bit numbers and booleans"
            )
        if isinstance(step, Step) and step.name == "pick":
            array, start = step.inputs
            if array not in loop.captured or (array.varies and start.varies):
                raise NotOnLanesError("each agent indexes a large array of its own")
    if (state := _state(loop, outermost=True)) > MOST_STATE:
        raise NotOnLanesError(f"an agent's state is {state:,} numbers, and a kernel holds {MOST_STATE}")
    count = sum(_written_out(step) for step in steps if isinstance(step, Step))
    if count > _MOST_OPERATIONS:
        raise NotOnLanesError(f"it has {count:,} operations, and a kernel may have {_MOST_OPERATIONS:,}")


def _written_out(step: Step) -> int:
    """Count the operations that a step adds to a kernel."""
    if step.name == "lanes_threefry":
        return step.output.size * operations(step)
    return step.output.size if step.is_elementwise or step.name == "pick" else 0


def _state(loop: Loop, outermost: bool = False) -> int:
    """Count the most numbers that last from one iteration to the next. An inner loop mostly carries the same ones."""
    carried = loop.outputs[: len(loop.carry)] if outermost else loop.outputs
    own = sum(value.size for value in (*carried, *kept_in_registers(loop)) if value.constant is None)
    return max([own, *(_state(step) for step in loop.body.every_step() if isinstance(step, Loop))])


@final
class InKernels(OnArrays):
    """Runs each outermost loop as a kernel, and leaves what lies outside the loops to XLA."""

    def __init__(self, lanes: int, interpret: bool) -> None:
        super().__init__(lanes)
        self._interpret = interpret

    def loop(self, loop: Loop, inputs: list[Array]) -> list[Array]:
        return launch(loop, inputs, self.lanes, self._interpret)


def launch(loop: Loop, inputs: list[Array], lanes: int, interpret: bool) -> list[Array]:
    """Run a loop as a kernel, and return its outputs. With `interpret`, Pallas's interpreter runs it on the CPU."""
    from jax.experimental.pallas import mosaic_gpu as plgpu

    blocks, names = -(-lanes // BLOCK), {step.name for step in loop.body.every_step() if isinstance(step, Step)}
    buffers, places = _in_buffers(loop.inputs, inputs, blocks * BLOCK)
    # Where the agents alone would leave the GPU partly idle, independent iterations get threads of their own.
    length = (loop.length or 1) if loop.has_independent_iterations else 1
    per_span = math.ceil(length / math.ceil(_BLOCKS_TO_FILL_A_GPU / blocks))
    spans = math.ceil(length / per_span)

    def kernel(*references: jax.Ref) -> None:
        block = _InterpretedBlock() if interpret else _CompiledBlock(f"lanes_{len(inputs)}_{len(loop.body.steps)}")
        start = jax.lax.axis_index("span") * per_span
        span = Span(start, jnp.minimum(start + per_span, length)) if spans > 1 else None
        block.run(loop, [Memory(references[number], row) for number, row in places], references[len(buffers) :], span)

    launcher: Any = plgpu.kernel
    outputs = launcher(
        kernel,
        out_type=[
            jax.ShapeDtypeStruct((value.size, blocks * BLOCK), _stored_as(value.dtype)) for value in loop.outputs
        ],
        grid=(spans, blocks),
        grid_names=("span", "block"),
        # Lane semantics lower in a tenth of the time of the default ones, to the same instructions.
        compiler_params=plgpu.CompilerParams(
            lowering_semantics=plgpu.LoweringSemantics.Lane, approx_math=not names & thread_arithmetic.ROUGH_IN_HARDWARE
        ),
        interpret=plgpu.InterpretGPUParams() if interpret else None,
    )(*buffers)
    return [
        rows[:, : lanes if value.varies else 1].reshape(*value.shape, -1).astype(value.dtype)
        for rows, value in zip(outputs, loop.outputs, strict=True)
    ]


def _in_buffers(
    values: Sequence[Value], arrays: Sequence[Array], lanes: int
) -> tuple[list[Array], list[tuple[int, int]]]:
    """Lay out a kernel's inputs, with a row for each element and, if they vary, a column for each of so many lanes.

    Returns the buffers, and for each input the number of its buffer and its first row there. The small inputs that
    vary share the last buffer, as words, since making each buffer takes a launch.
    """
    buffers, small, places = list[Array](), list[Array](), list[tuple[int, int]]()
    count = sum(not _is_small(value) for value in values)
    for value, array in zip(values, arrays, strict=True):
        rows = array.reshape(-1, array.shape[-1]).astype(_stored_as(array.dtype))
        if _is_small(value):
            places.append((count, sum(len(earlier) for earlier in small)))
            small.append(padded(rows, lanes).view(jnp.uint32))
        else:
            places.append((len(buffers), 0))
            buffers.append(padded(rows, lanes) if value.varies else rows[:, 0])
    return [*buffers, jnp.concatenate(small)] if small else buffers, places


def _is_small(value: Value) -> bool:
    return value.varies and value.size <= _LARGEST_PACKED


class _InterpretedBlock(ThreadBlock):
    """A block in terms of Pallas alone. Its gather works only under the interpreter."""

    def __init__(self) -> None:
        from jax.experimental import pallas as pl
        from jax.experimental.pallas import mosaic_gpu as plgpu

        self._layout = plgpu.Layout.WG_STRIDED((BLOCK,), vec_size=1)
        self._lanes = pl.ds(jax.lax.axis_index("block") * BLOCK, BLOCK)
        self._load = functools.partial(plgpu.load, layout=self._layout, optimized=False)
        self._laid_out = functools.partial(plgpu.layout_cast, new_layout=self._layout)

    def load(self, reference: jax.Ref, row: jax.Array | int, dtype: np.dtype) -> jax.Array:
        if np.ndim(row):
            loaded = self.gather(reference, row)
        else:
            loaded = reference[row] if reference.ndim == 1 else self._load(reference.at[row, self._lanes])
        if dtype.kind == "b":
            return loaded != 0
        return loaded if loaded.dtype == dtype else jax.lax.bitcast_convert_type(loaded, dtype)

    def gather(self, table: jax.Ref, rows: ArrayLike) -> jax.Array:
        """Load each thread's own element of a shared table."""
        return table[...][rows]

    def store(self, reference: jax.Ref, row: jax.Array | int, vector: jax.Array) -> None:
        reference[row, self._lanes] = vector.astype(reference.dtype)

    def spread(self, scalar: ArrayLike) -> jax.Array:
        return self._laid_out(jax.lax.broadcast(scalar, (BLOCK,)))


@final
class _CompiledBlock(_InterpretedBlock):
    """A block for a real GPU. What Pallas cannot lower, or lowers slowly, is written in MLIR."""

    def __init__(self, name: str) -> None:
        """Begin a kernel, whose dumps will have this name.

        Before JAX 0.12 a kernel that has no such name is numbered by how many the process has lowered. The number
        enters the program's text, so that the same program would seldom be found in the compilation cache.
        """
        from jax.experimental.pallas import mosaic_gpu as plgpu
        from jaxlib.mlir import ir

        super().__init__()

        @plgpu.inline_mgpu()
        def name_the_kernel(context: Any) -> None:
            context.module.operation.attributes["mosaic_gpu.dump_basename"] = ir.StringAttr.get(name)

        name_the_kernel()

    def gather(self, table: jax.Ref, rows: ArrayLike) -> jax.Array:
        from jaxlib.mlir import ir
        from jaxlib.mlir.dialects import arith, memref

        def load(row: Any, table: Any) -> Any:
            return memref.load(table, [arith.index_cast(ir.IndexType.get(), row)])

        return self._in_each_thread(load, table.dtype, rows, table)

    def special(self, name: str, vector: jax.Array) -> jax.Array:
        from jaxlib.mlir.dialects import llvm

        def instruction(x: Any) -> Any:
            return llvm.inline_asm(x.type, [x], f"{name}.approx.ftz.f32 $0, $1;", "=f,f")

        return self._in_each_thread(instruction, vector.dtype, vector)

    def _in_each_thread(self, function: Callable[..., Any], dtype: np.dtype, operand: Any, *tables: Any) -> Any:
        """Return a vector of this dtype. `function` builds a thread's element from its own of `operand`, in MLIR."""
        from jax.experimental.mosaic import gpu as mgpu
        from jax.experimental.pallas import mosaic_gpu as plgpu
        from jaxlib.mlir import ir
        from jaxlib.mlir.dialects import vector

        # From JAX 0.12 a reference counts as written unless it says otherwise, and a kernel may not write its inputs.
        read_only = plgpu.RefType(write=False) if hasattr(plgpu.RefType, "write") else plgpu.RefType()
        result = plgpu.ShapeDtypeStruct((BLOCK,), dtype, layout=self._layout)

        @plgpu.inline_mgpu(arg_types=(self._layout, *[read_only] * len(tables)), return_type=result)
        def apply(_: Any, operand: Any, *tables: Any) -> Any:
            [register] = operand.registers.flat
            element = function(vector.extract(register, [], [0]), *tables)
            register = vector.broadcast(ir.VectorType.get((1,), element.type), element)
            registers = np.full(operand.registers.shape, register)
            is_signed = {"i": True, "u": False}.get(np.dtype(dtype).kind)
            return mgpu.FragmentedArray(_registers=registers, _layout=operand.layout, _is_signed=is_signed)

        return apply(operand, *tables)


def _stored_as(dtype: np.dtype) -> DTypeLike:
    return jnp.int32 if dtype.kind == "b" else dtype
