"""Adding steps to a program, simplified as they come."""

import contextlib
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, final

import numpy as np
from jax import lax

from evojax_lab.lanes.primitives import REARRANGING, Params
from evojax_lab.lanes.program import Instruction, Opaque, Step, TooLongError, Value, rearranged

LARGEST_COPIED = 128  # elements of a window that is copied for each agent. A larger one is read where it lies.
_MOST_STEPS = 10_000  # beyond which compiling takes minutes
_LARGEST_FOLDED = 4096  # elements of a constant that is computed here, and not by XLA
_LARGEST_FOLLOWED = 256  # elements of an array whose parts are followed through rearrangements
_NO_OPS_IF_ALIKE = ("broadcast_in_dim", "convert_element_type", "slice")
# The arithmetic of indices, in which NumPy and XLA agree exactly.
_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "select_n": lambda which, *cases: np.choose(which.astype(int), cases, mode="clip"),
    "convert_element_type": np.asarray,
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
}


class View(NamedTuple):
    """Says that an array is `base.ravel()[start + offsets]`, so that its elements can be read from `base`."""

    base: Value
    start: Value | None
    offsets: np.ndarray


class _Scope(NamedTuple):
    """The steps so far of the whole program, of a loop's body or of a branch."""

    steps: list[Instruction]
    outputs: dict[Hashable, Value]  # of each step, by what it computes
    floor: int  # the least depth to which a step may be hoisted from here


@final
class Builder:
    """Collects steps. It makes equal steps once, folds constant indices, and hoists invariants out of loops."""

    def __init__(self) -> None:
        self._scopes = [_Scope([], {}, 0)]
        self._made_by: dict[Value, Step] = {}
        self._origins: dict[Value, tuple[list[Value], np.ndarray]] = {}

    @property
    def depth(self) -> int:
        """How many loops and branches enclose the next step."""
        return len(self._scopes) - 1

    @property
    def steps(self) -> list[Instruction]:
        """The steps so far of the innermost open scope."""
        return self._scopes[-1].steps

    @contextlib.contextmanager
    def scope(self, hoisting: bool) -> Iterator[list[Instruction]]:
        """Collect the steps of a loop's body or of a branch. Without `hoisting`, none is moved out of it."""
        self._scopes.append(_Scope([], {}, self._scopes[-1].floor if hoisting else self.depth + 1))
        try:
            yield self.steps
        finally:
            self._scopes.pop()

    def constant(self, array: Any) -> Value:
        array = np.asarray(array)
        value = Value(array.shape, array.dtype, varies=False, constant=array)
        return self._scopes[0].outputs.setdefault((array.dtype, array.shape, array.tobytes()), value)

    def step(self, name: str, primitive: Any, params: Params, inputs: Sequence[Value], like: Any) -> Value:
        """Return the output of a step, which has the shape and dtype of `like`. The step is added only if needed."""
        # A rearrangement is free where it is used, and a copy anywhere else.
        depth = self.depth if name in REARRANGING else self._hoisted_depth(inputs)
        output = Value(tuple(like.shape), like.dtype, any(value.varies for value in inputs), depth)
        step = Step(name, primitive, params, tuple(inputs), output)
        settings = (value.tobytes() if isinstance(value, np.ndarray) else repr(value) for value in params.values())
        scope, computed = self._scopes[depth], (name, output.shape, *settings, *inputs)
        if computed not in scope.outputs:
            scope.outputs[computed] = self._folded(step) or self._simplified(step) or self._added(step)
        return scope.outputs[computed]

    def opaque(self, name: str, function: Any, work: float, inputs: Sequence[Value], like: list[Value]) -> list[Value]:
        """Add an equation that JAX's own rule will batch, and return its outputs."""
        depth, varies = self._hoisted_depth(inputs), any(value.varies for value in inputs)
        outputs = [Value(value.shape, value.dtype, varies, depth) for value in like]
        self._scopes[depth].steps.append(Opaque(name, function, work, tuple(inputs), tuple(outputs)))
        return outputs

    def pick(self, view: View) -> Value:
        """Return the elements that a view names. A start that is an array gives a set of them for each element."""
        start = view.start or self.constant(np.int32(0))
        like = Value((*start.shape, *view.offsets.shape), view.base.dtype, varies=False)
        return self.step("pick", None, {"offsets": view.offsets.astype(np.int32)}, [view.base, start], like)

    def is_view(self, value: Value) -> bool:
        """Return whether an array's elements may lie in another, so that `view_of` could find more than itself."""
        return value in self._made_by and self._made_by[value].name in (*REARRANGING, "pick")

    def view_of(self, value: Value) -> View:
        """Find where an array's elements lie, looking through rearrangements and through the pick of a large window."""
        bases, places = self._origin(value)
        if len(bases) > 1:
            return View(value, None, np.arange(value.size).reshape(value.shape))
        step = self._made_by.get(bases[0])
        if step and step.name == "pick" and not step.inputs[1].shape and step.output.size > LARGEST_COPIED:
            base, start = step.inputs
            return View(base, start, step.params["offsets"].ravel()[places])
        return View(bases[0], None, places)

    def _hoisted_depth(self, inputs: Sequence[Value]) -> int:
        return max([self._scopes[-1].floor, *(value.depth for value in inputs)])

    def _added(self, step: Step) -> Value:
        if len(self._made_by) >= _MOST_STEPS:
            raise TooLongError(f"it takes more than {_MOST_STEPS:,} steps to write out")
        self._scopes[step.output.depth].steps.append(step)
        self._made_by[step.output] = step
        return step.output

    def _folded(self, step: Step) -> Value | None:
        """Return the step's output as a constant, if it can be computed here."""
        arrays = [value.constant for value in step.inputs if value.constant is not None]
        output = step.output
        if len(arrays) < len(step.inputs) or output.size > _LARGEST_FOLDED:
            return None
        if step.name == "iota":
            result = np.indices(output.shape)[step.params["dimension"]]
        elif step.name == "pick":
            result = arrays[0].ravel()[np.add.outer(arrays[1], step.params["offsets"])]
        elif step.name in REARRANGING and (output.dtype.kind != "f" or output.size <= arrays[0].size):
            result = rearranged(np, step, [array[..., None] for array in arrays])[..., 0]
        elif step.name in _ON_INTEGERS and all(value.dtype.kind in "biu" for value in (*step.inputs, output)):
            with np.errstate(over="ignore"):  # it wraps, as XLA's does
                result = _ON_INTEGERS[step.name](*arrays)
        else:
            return None
        return self.constant(np.broadcast_to(result, output.shape).astype(output.dtype))

    def _simplified(self, step: Step) -> Value | None:
        """Return a value that equals the step's output and takes less work, if there is one."""
        if not step.inputs:
            return None
        first, output = step.inputs[0], step.output
        if step.name in _NO_OPS_IF_ALIKE and (first.shape, first.dtype) == (output.shape, output.dtype):
            return first
        if step.name == "select_n" and first.constant is not None and len(choices := np.unique(first.constant)) == 1:
            return step.inputs[1 + np.clip(int(choices[0]), 0, len(step.inputs) - 2)]
        if step.name != "slice":
            return None
        if first.size <= _LARGEST_FOLLOWED and (whole := self._array_cut_out_by(step)):
            if whole.shape == output.shape:
                return whole
            return self.step("reshape", lax.reshape_p, {"dimensions": None}, [whole], output)
        if first.size > LARGEST_COPIED and self.is_view(first) and (view := self.view_of(first)).start:
            return self.pick(view._replace(offsets=rearranged(np, step, [view.offsets[..., None]])[..., 0]))
        return None

    def _array_cut_out_by(self, step: Step) -> Value | None:
        """Return the array that a slice takes back out of a concatenation, if that is all that it does."""
        bases, places = self._origin(step.inputs[0])
        taken, first = rearranged(np, step, [places[..., None]]).ravel(), 0
        for base in bases:
            if base.size == len(taken) and np.array_equal(taken, np.arange(first, first + base.size)):
                return base
            if base.constant is not None and ((first <= taken) & (taken < first + base.size)).all():
                return self.constant(base.constant.ravel()[taken - first].reshape(step.output.shape))
            first += base.size
        return None

    def _origin(self, value: Value) -> tuple[list[Value], np.ndarray]:
        """Return the arrays from which a value was rearranged, and each element's place in them, laid end to end."""
        step = self._made_by.get(value)
        if step is None or step.name not in REARRANGING:
            return [value], np.arange(value.size).reshape(value.shape)
        if value not in self._origins:
            bases: list[Value] = []
            places = []
            for of_input, within in map(self._origin, step.inputs):
                places.append(within[..., None] + sum(base.size for base in bases))
                bases += of_input
            self._origins[value] = bases, rearranged(np, step, places)[..., 0]
        return self._origins[value]
