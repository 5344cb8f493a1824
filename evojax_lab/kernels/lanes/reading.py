"""From a jaxpr of one agent to a `Program`. A primitive that no table names is refused."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from evojax_lab.kernels.lanes.program import (
    ELEMENTWISE,
    EXTREMES,
    REARRANGING,
    Loop,
    NotOnLanesError,
    Program,
    Step,
    Value,
)
from evojax_lab.kernels.lanes.random_keys import KEY_REWRITES, is_key, wordwise
from evojax_lab.kernels.lanes.rewrites import PICK, REWRITES, select_row

_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "custom_vmap_call", "remat2", "checkpoint")
_IDENTITIES = ("copy", "name", "optimization_barrier", "stop_gradient", "random_wrap", "random_unwrap", "random_clone")
_IDLE_IF_ALIKE = ("broadcast_in_dim", "convert_element_type", "slice")
_MOVING_KEYS = ("dynamic_slice", "select_n", "split", "stack", "unstack")
LONGEST_SEARCHED = 64
_MOST_STEPS = 10_000  # beyond which compiling takes minutes


def read(jaxpr: Any, varying: Sequence[bool], platform: str) -> Program:
    """The program on this platform. `varying` says which arguments differ between agents."""
    reader = _Reader(platform)
    inputs = [_value(aval, varies) for aval, varies in zip(jaxpr.in_avals, varying, strict=True)]
    outputs = reader.call(jaxpr, inputs)
    return Program.needing(inputs, reader.scopes[0], outputs)


class _Reader:
    """Inlines calls, makes equal steps once, and leaves outside a loop what does not change in it."""

    def __init__(self, platform: str) -> None:
        self.platform = platform
        self.scopes: list[list[Step | Loop]] = [[]]
        self.known: list[dict[Any, Value]] = [{}]
        self.count = 0

    def call(self, jaxpr: Any, arguments: Sequence[Value]) -> list[Value]:
        inner, constants = getattr(jaxpr, "jaxpr", jaxpr), getattr(jaxpr, "consts", ())
        values = dict(zip(inner.invars, arguments, strict=True))
        values |= {var: self.constant(array, var.aval) for var, array in zip(inner.constvars, constants, strict=True)}

        def value(atom: Any) -> Value:
            return self.constant(atom.val, atom.aval) if isinstance(atom, core.Literal) else values[atom]

        for equation in inner.eqns:
            values.update(zip(equation.outvars, self.apply(equation, list(map(value, equation.invars))), strict=True))
        return list(map(value, inner.outvars))

    def traced(self, function: Callable[..., Any], arguments: Sequence[Value], **params: Any) -> list[Value]:
        shapes = (jax.ShapeDtypeStruct(value.shape, value.dtype) for value in arguments)
        return self.call(_trace(function, *shapes, **params), arguments)

    def constant(self, array: Any, aval: Any) -> Value:
        value = _value(aval, varies=False)
        value.constant = np.asarray(jax.random.key_data(array) if is_key(aval) else array, value.dtype)
        return self.known[0].setdefault((value.dtype, value.shape, value.constant.tobytes()), value)

    def apply(self, equation: Any, inputs: list[Value]) -> list[Value]:
        name, params, outputs = equation.primitive.name, equation.params, [var.aval for var in equation.outvars]
        if name == "jit" and params["name"] == PICK:
            return self.pick(*inputs, *outputs)
        if name in _CALLS:
            return self.call(_called(equation), inputs)
        if name in _IDENTITIES:
            _value(outputs[0], False)  # refuses a key of another generator
            return inputs
        keys = tuple(is_key(atom.aval) for atom in equation.invars)
        if name in KEY_REWRITES:
            return self.traced(KEY_REWRITES[name], inputs, **params)
        if any(keys) and (name in REARRANGING or name in _MOVING_KEYS):
            return self.traced(wordwise, inputs, primitive=equation.primitive, keys=keys, params=tuple(params.items()))
        if any(keys) and name not in ("cond", "scan", "while"):
            raise NotOnLanesError(f"it gives random keys to {name}")
        if name == "bitcast_convert_type" and inputs[0].shape != outputs[0].shape:
            raise NotOnLanesError("it takes bits as numbers of another width")
        # An extreme is the same in any order, and a CPU has a quicker loop for a long one than can be written out.
        whole = self.platform == "cpu" and name in EXTREMES and inputs[0].size > LONGEST_SEARCHED * outputs[0].size
        if whole or name in ELEMENTWISE or name in REARRANGING or name == "iota":
            return [self.step(name, equation.primitive, params, inputs, *outputs)]
        if name in REWRITES:
            if any(not value.size for value in inputs):
                raise NotOnLanesError(f"it gives {name} an empty array")
            return self.traced(REWRITES[name], inputs, **params)
        if name == "platform_index":
            suits = [platforms is None or self.platform in platforms for platforms in params["platforms"]]
            return [self.constant(suits.index(True), *outputs)]
        if name == "cond":
            return self.cond(params["branches"], *inputs)
        if name == "scan":
            return self.scan(params, inputs)
        if name == "while":
            return self.repeat(params, inputs)
        raise NotOnLanesError(f"it uses {name}, which lanes do not know")

    def step(self, name: str, primitive: Any, params: dict[str, Any], inputs: Sequence[Value], aval: Any) -> Value:
        if name in _IDLE_IF_ALIKE and (inputs[0].shape, inputs[0].dtype) == (aval.shape, aval.dtype):
            return inputs[0]
        # A rearrangement is free where it is used, and a copy anywhere else.
        depth = len(self.scopes) - 1 if name in REARRANGING else max((value.depth for value in inputs), default=0)
        key = (name, repr(params), *inputs)
        if key not in self.known[depth]:
            self.known[depth][key] = output = _value(aval, any(value.varies for value in inputs), depth)
            self.scopes[depth].append(Step(name, primitive, params, tuple(inputs), output))
            self.count += 1
            if self.count > _MOST_STEPS:
                raise NotOnLanesError(f"it takes more than {_MOST_STEPS:,} steps to write out")
        return self.known[depth][key]

    def pick(self, rows: Value, index: Value, aval: Any) -> list[Value]:
        """Only a long table that all agents share is looked up lane by lane."""
        if index.varies and (rows.varies or rows.shape[0] <= LONGEST_SEARCHED):
            return self.traced(select_row, [rows, index])
        return [self.step("pick", None, {}, [rows, index], aval)]

    def cond(self, branches: Sequence[Any], index: Value, *operands: Value) -> list[Value]:
        if index.constant is not None:
            return self.call(branches[int(index.constant)], operands)
        alternatives = zip(*(self.call(branch, operands) for branch in branches), strict=True)
        return [self.traced(jax.lax.select_n, [index, *cases])[0] for cases in alternatives]

    def scan(self, params: dict[str, Any], inputs: list[Value]) -> list[Value]:
        jaxpr = params["jaxpr"]
        fixed, carried = (
            map(len, params["ft_in"].unpack()[:2]) if "ft_in" in params else (params["num_consts"], params["num_carry"])
        )
        if not params["length"]:
            raise NotOnLanesError("it has a loop of no turns")
        carry, moving = inputs[fixed : fixed + carried], _changing(jaxpr, fixed, carried)
        counts = [
            not carry[i].varies and _only_counts(jaxpr.jaxpr, jaxpr.jaxpr.invars[fixed + i], jaxpr.jaxpr.outvars[i])
            for i in moving
        ]

        def turn(arguments: list[Value]) -> list[Value]:
            results = self.call(jaxpr, [*inputs[:fixed], *_put(carry, moving, arguments)])
            return [results[i] for i in moving] + results[carried:]

        loop = self.loop(turn, [carry[i] for i in moving], counts, inputs[fixed + carried :], params["length"])
        self.scopes[-1].append(loop._replace(reverse=params["reverse"], unroll=params["unroll"]))
        return _put(carry, moving, loop.outputs)

    def repeat(self, params: dict[str, Any], inputs: list[Value]) -> list[Value]:
        """A while loop, in which an agent that has finished waits for the others."""
        tests, fixed = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        first = inputs[fixed:]
        moving = _changing(params["body_jaxpr"], params["body_nconsts"], len(first))

        def with_test(carry: list[Value]) -> list[Value]:
            return [*self.call(params["cond_jaxpr"], [*inputs[:tests], *_put(first, moving, carry)]), *carry]

        def turn(arguments: list[Value]) -> list[Value]:
            active, *old = arguments
            results = self.call(params["body_jaxpr"], [*inputs[tests:fixed], *_put(first, moving, old)])
            pairs = zip((results[i] for i in moving), old, strict=True)
            return with_test([self.traced(jnp.where, [active, *pair])[0] for pair in pairs])

        carry = with_test([first[i] for i in moving])
        self.scopes[-1].append(loop := self.loop(turn, carry, [False] * len(carry), [], None))
        return _put(first, moving, loop.outputs[1:])

    def loop(
        self,
        turn: Callable[[list[Value]], list[Value]],
        carry: Sequence[Value],
        counts: Sequence[bool],
        scanned: Sequence[Value],
        length: int | None,
    ) -> Loop:
        depth = len(self.scopes)
        carried = [Value(v.shape, v.dtype, not counter, depth) for v, counter in zip(carry, counts, strict=True)]
        rows = {Value(whole.shape[1:], whole.dtype, whole.varies, depth): whole for whole in scanned}
        self.scopes.append([])
        self.known.append({})
        results = turn([*carried, *rows])
        self.known.pop()
        body = Program.needing([], self.scopes.pop(), results)
        used = body.used()
        rows = {row: whole for row, whole in rows.items() if row in used}
        outputs = [Value(v.shape, v.dtype, v.varies, depth - 1) for v in carried]
        outputs += [Value((length or 0, *v.shape), v.dtype, True, depth - 1) for v in results[len(carry) :]]
        captured = tuple(value for value in used if value.depth < depth)
        body = body._replace(inputs=[*carried, *rows])
        return Loop(body, tuple(carry), tuple(rows.values()), captured, tuple(outputs), length)


def _called(equation: Any) -> Any:
    return next(equation.params[key] for key in ("jaxpr", "call_jaxpr", "call") if key in equation.params)


def _changing(body: Any, fixed: int, carried: int) -> list[int]:
    """The places in a carry that a turn does not just hand on. The rest stays outside, so what is shared stays so."""
    return [place for place, source in enumerate(_sources(body)[:carried]) if source != fixed + place]


def _sources(jaxpr: Any) -> list[int | None]:
    """For each output, the place of the argument that it is, if any. JAX's own loops do not look inside calls."""
    inner = getattr(jaxpr, "jaxpr", jaxpr)
    places: dict[int, int | None] = {id(var): place for place, var in enumerate(inner.invars)}
    for equation in inner.eqns:
        if equation.primitive.name in _CALLS:
            for var, source in zip(equation.outvars, _sources(_called(equation)), strict=True):
                places[id(var)] = None if source is None else places.get(id(equation.invars[source]))
    return [places.get(id(atom)) for atom in inner.outvars]


def _put(carry: Sequence[Value], places: Sequence[int], values: Sequence[Value]) -> list[Value]:
    """The carry with the first of `values` in these places, and then the others."""
    new = dict(zip(places, values, strict=False))
    return [*(new.get(place, old) for place, old in enumerate(carry)), *values[len(places) :]]


def _only_counts(jaxpr: Any, before: Any, after: Any) -> bool:
    """Whether a turn only adds a literal to this part of the carry, as to `fori_loop`'s index."""
    return any(
        equation.primitive.name == "add"
        and equation.outvars[0] is after
        and equation.invars[0] is before
        and isinstance(equation.invars[1], core.Literal)
        for equation in jaxpr.eqns
    )


@functools.lru_cache(1024)
def _trace(function: Callable[..., Any], *shapes: jax.ShapeDtypeStruct, **params: Any) -> Any:
    return jax.make_jaxpr(functools.partial(function, **params))(*shapes)


def _value(aval: Any, varies: bool, depth: int = 0) -> Value:
    if is_key(aval):
        return Value((*aval.shape, 2), np.dtype(np.uint32), varies, depth)
    if not isinstance(dtype := getattr(aval, "dtype", None), np.dtype) or dtype.kind not in "biuf":
        raise NotOnLanesError(f"it holds a {aval}, which is no array of real numbers")
    return Value(aval.shape, dtype, varies, depth)
