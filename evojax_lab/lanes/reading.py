"""From the jaxpr of one agent's life to a `Program`. An equation that lanes cannot take becomes an opaque step."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, final

import jax
import numpy as np
from jax.extend import core

from evojax_lab.lanes import control_flow, indexing, primitives, random_keys, windows
from evojax_lab.lanes.builder import Builder
from evojax_lab.lanes.dataflow import work_of
from evojax_lab.lanes.primitives import ELEMENTWISE, EXTREMES, REARRANGING, Params, is_threefry_key
from evojax_lab.lanes.program import NotOnLanesError, Program, TooLongError, Value
from evojax_lab.lanes.rewrites import REWRITES
from evojax_lab.numerics.draws import as_key

_LONGEST_WRITTEN_EXTREME = 64  # on a CPU, which has a quicker loop for a longer minimum or maximum
_LARGEST_SHARED_PRODUCT = 4096  # multiplications. With a shared factor, a larger product is one matrix product.
_READERS: dict[str, Callable[..., list[Value]]] = {
    "cond": control_flow.read_cond,
    "scan": control_flow.read_scan,
    "while": control_flow.read_while,
    indexing.READ.name: windows.read_window,
    indexing.WRITE.name: windows.write_window,
    indexing.PUT.name: windows.put_window,
}


def read(jaxpr: core.ClosedJaxpr, varying: Sequence[bool], platform: str) -> Program:
    """Read a jaxpr as a program for a platform, "cpu" or "cuda". `varying` says which inputs differ between agents.

    Raises `NotOnLanesError` if the life as a whole cannot run on lanes.
    """
    if jaxpr.effects:  # which would happen for the spare lanes too, and in another order
        raise NotOnLanesError("it has side effects, such as printing")
    reader = Reader(platform)
    inputs = [value_like(aval, varies) for aval, varies in zip(jaxpr.in_avals, varying, strict=True)]
    outputs = reader.call(jaxpr, inputs)
    return Program.needing(inputs, reader.builder.steps, outputs)


@final
class Reader:
    """Reads equations into a `Builder`, inlining calls and applying rewrites.

    Attributes:
        platform: "cpu" or "cuda".
        builder: Holds the steps so far.
        taking: Whether an agent takes the branches and iterations that enclose the equation being read, or None if
            all agents do. A while loop does not wait for the others, for whom it might never end.
        split_from: For each row of keys that `jax.random.split` made, the key that it split.
    """

    def __init__(self, platform: str) -> None:
        self.platform = platform
        self.builder = Builder()
        self.taking: Value | None = None
        self.split_from: dict[Value, Value] = {}

    def call(self, jaxpr: core.ClosedJaxpr, arguments: Sequence[Value]) -> list[Value]:
        """Read a jaxpr's equations with these values as its inputs, and return its outputs."""
        inner, constants = getattr(jaxpr, "jaxpr", jaxpr), getattr(jaxpr, "consts", ())
        values = dict(zip(inner.invars, arguments, strict=True))
        values |= {var: self._constant(array, var.aval) for var, array in zip(inner.constvars, constants, strict=True)}

        def value(atom: core.Var | core.Literal) -> Value:
            if isinstance(atom, core.Literal):
                return self._constant(atom.val, atom.aval)
            found = values[atom]
            # No step ever reads or makes an empty array, which a kernel could not hold.
            return found if found.size else self.builder.constant(np.zeros(found.shape, found.dtype))

        for equation in inner.eqns:
            values.update(zip(equation.outvars, self.apply(equation, list(map(value, equation.invars))), strict=True))
        return list(map(value, inner.outvars))

    def traced(self, function: Callable[..., Any], arguments: Sequence[Value], **params: Any) -> list[Value]:
        """Read `function(*arguments, **params)`, a JAX function of one agent's arrays, and return its outputs."""
        shapes = (jax.ShapeDtypeStruct(value.shape, value.dtype) for value in arguments)
        return self.call(_trace(function, *shapes, **params), arguments)

    def apply(self, equation: core.JaxprEqn, inputs: list[Value]) -> list[Value]:
        """Read one equation. If anything at all goes wrong in rewriting it, it is left to JAX."""
        like = [value_like(var.aval, varies=False) for var in equation.outvars]
        if not any(value.size for value in like):
            return like
        try:
            outputs = self._rewritten(equation, inputs, like)
            if [(value.shape, value.dtype) for value in outputs] == [(value.shape, value.dtype) for value in like]:
                return outputs
        except TooLongError:
            raise
        except Exception:
            if equation.primitive.name.startswith("lanes_"):  # JAX cannot run it, so the rewrite that made it fails
                raise
        return self.builder.opaque(equation.primitive.name, _as_function(equation), work_of(equation), inputs, like)

    def _rewritten(self, equation: core.JaxprEqn, inputs: list[Value], like: list[Value]) -> list[Value]:
        name, understood = equation.primitive.name, primitives.is_understood(equation)
        params = primitives.effective_parameters(equation)
        if understood and name in primitives.CALLS:
            return self.call(primitives.called_jaxpr(equation), inputs)
        if understood and name in primitives.IDENTITIES:
            return inputs
        if name in _READERS and (understood or name not in primitives.CONTROL_FLOW):
            return _READERS[name](self, inputs, params)
        if unknown := {value.dtype for value in (*inputs, *like)} - primitives.DTYPES:
            raise NotOnLanesError(f"it computes in {unknown.pop()}")
        if name == "concatenate":
            inputs = [value for value in inputs if value.size]
        if not all(value.size for value in inputs):
            raise NotOnLanesError(f"it gives {name} an empty array")
        if name in random_keys.KEY_REWRITES or any(is_threefry_key(atom.aval) for atom in equation.invars):
            return self._on_keys(equation, inputs, params)
        if understood and name == "platform_index":
            suits = [platforms is None or self.platform in platforms for platforms in params["platforms"]]
            return [self.builder.constant(np.asarray(suits.index(True), like[0].dtype))]
        if understood and self._is_one_step(name, params, inputs, like[0]):
            return [self.builder.step(name, equation.primitive, equation.params, inputs, like[0])]
        is_shared_product = name == "dot_general" and not all(value.varies for value in inputs)
        if is_shared_product and work_of(equation) > _LARGEST_SHARED_PRODUCT:
            raise NotOnLanesError("a matrix product is quicker")
        return self.traced(REWRITES[name], inputs, **params)

    def _is_one_step(self, name: str, params: Params, inputs: list[Value], output: Value) -> bool:
        if name in EXTREMES:  # which are the same in any order
            return self.platform == "cpu" and inputs[0].size > _LONGEST_WRITTEN_EXTREME * output.size
        if name == "bitcast_convert_type":
            return inputs[0].shape == output.shape
        if name == "broadcast_in_dim":  # which may transpose as well
            return list(params["broadcast_dimensions"]) == sorted(params["broadcast_dimensions"])
        return name in ELEMENTWISE or name in REARRANGING or name == "iota"

    def _on_keys(self, equation: core.JaxprEqn, inputs: list[Value], params: Params) -> list[Value]:
        name = equation.primitive.name
        if name in REARRANGING or name in random_keys.MOVING_KEYS:
            keys, primitive = tuple(is_threefry_key(atom.aval) for atom in equation.invars), equation.primitive
            whole = tuple(equation.params.items())
            return self.traced(random_keys.wordwise, inputs, primitive=primitive, keys=keys, params=whole)
        random_keys.check_partitionable()
        outputs = self.traced(random_keys.KEY_REWRITES[name], inputs, **params)
        if name == "random_split" and (len(inputs[0].shape), len(outputs[0].shape)) == (1, 2):
            self.split_from[outputs[0]] = inputs[0]
        return outputs

    def _constant(self, array: Any, aval: Any) -> Value:
        dtype = value_like(aval, varies=False).dtype
        return self.builder.constant(np.asarray(jax.random.key_data(array) if is_threefry_key(aval) else array, dtype))


def value_like(aval: Any, varies: bool) -> Value:
    """Make a value for an array of this abstract type. Raises `NotOnLanesError` if it is no array that lanes hold."""
    if is_threefry_key(aval):
        return Value((*aval.shape, 2), np.dtype(np.uint32), varies)
    if not isinstance(aval, jax.core.ShapedArray) or not isinstance(aval.dtype, np.dtype):
        raise NotOnLanesError(f"it holds a {aval}, which is no array of numbers")
    return Value(aval.shape, aval.dtype, varies)


def _as_function(equation: core.JaxprEqn) -> Callable[..., list[jax.Array]]:
    """Make a function that runs an equation, on inputs and outputs in which each key is held as its words."""
    primitive = equation.primitive

    def run(*arrays: jax.Array) -> list[jax.Array]:
        inputs = (
            as_key(a) if is_threefry_key(atom.aval) else a for a, atom in zip(arrays, equation.invars, strict=True)
        )
        outputs = jax.tree.leaves(primitive.bind(*inputs, **primitive.get_bind_params(equation.params)))
        return [jax.random.key_data(array) if is_threefry_key(array) else array for array in outputs]

    return run


def _trace(function: Callable[..., Any], *shapes: jax.ShapeDtypeStruct, **params: Any) -> Any:
    return _cached_trace(function, jax.config.jax_enable_x64, *shapes, **params)


@functools.lru_cache(1024)
def _cached_trace(function: Callable[..., Any], x64: bool, *shapes: jax.ShapeDtypeStruct, **params: Any) -> Any:
    return jax.make_jaxpr(functools.partial(function, **params))(*shapes)
