"""Elementwise primitives in a Mosaic GPU kernel, which lacks some, and gives others no meaning at their edges."""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, final

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike

from evojax_lab.lanes import random_keys
from evojax_lab.lanes.program import Step
from evojax_lab.lanes.vector_math import left_over
from evojax_lab.numerics.polynomials import horner

DTYPES: frozenset[np.dtype] = frozenset(map(np.dtype, (bool, np.int32, np.uint32, np.float32)))
# Primitives that a kernel cannot run. A life that has one in a loop is not fused.
LACKING = frozenset({"erfc", "cbrt", "nextafter", "population_count", "clz", "iota", "put"})
# The GPU's own instructions for these are far from float32. Those for roots and powers of two are within two units.
# A kernel takes the precise ones if it has a step of these names, so list any primitive whose formula calls one.
ROUGH_IN_HARDWARE = frozenset({"exp", "expm1", "log", "log2", "log1p", "pow", "tanh", "sin", "cos", "tan", "erf_inv"})
# Functions for which a GPU has one instruction, by its name in PTX. Each is within a unit in the last place, and takes
# subnormal numbers as 0, as JAX does on a CPU. Mosaic's own spend up to six more instructions on those.
SPECIAL_FUNCTIONS: dict[str, Callable[[Array], Array]] = {"rcp": lambda x: 1 / x, "sqrt": lax.sqrt}
_ERF_INV_CENTRE = (
    *(2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087),
    *(-0.00125372503, -0.00417768164, 0.246640727, 1.50140941),
)
_ERF_INV_TAIL = (
    *(-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773),
    *(-0.0076224613, 0.00943887047, 1.00167406, 2.83297682),
)


@final
class Arithmetic:
    """Applies elementwise steps to single elements, in one body of a kernel.

    `spread` makes a vector of a scalar, and `special` applies one of the `SPECIAL_FUNCTIONS` to a vector.
    """

    def __init__(self, spread: Callable[[ArrayLike], Array], special: Callable[[str, Array], Array]) -> None:
        self._spread, self._special = spread, special
        self._constants: dict[Hashable, Array] = {}
        self._ciphers: dict[Hashable, tuple[Sequence[Array], Sequence[Array]]] = {}

    def apply(self, step: Step, operands: Sequence[Any]) -> Any:
        """Return one element of the step's output. It is a vector if any operand is one, and else a scalar."""
        if step.name == "select_n" and isinstance(operands[0], np.generic):
            return operands[1 + np.clip(int(operands[0]), 0, len(operands) - 2)]
        # Mosaic takes the signedness of a choice between a scalar and a vector from the condition, so they never mix.
        like = self._vector if any(operand.ndim for operand in operands) else lambda scalar: scalar
        if step.primitive is random_keys.THREEFRY:
            *inputs, word = operands
            identity = tuple(x if isinstance(x, np.generic) else id(x) for x in inputs)
            if identity not in self._ciphers:  # which keeps the inputs, so that their ids are not used again
                self._ciphers[identity] = inputs, random_keys.cipher_words(*(x if x.ndim else like(x) for x in inputs))
            return self._ciphers[identity][1][word]
        known = int(operands[-1]) if isinstance(operands[-1], np.integer) else None
        return _Formulas(like, self._special).apply(step, known, *(x if x.ndim else like(x) for x in operands))

    def _vector(self, scalar: ArrayLike) -> Array:
        if not isinstance(scalar, np.generic):
            return self._spread(scalar)
        identity = scalar.dtype, scalar.tobytes()
        if identity not in self._constants:
            self._constants[identity] = self._spread(scalar)
        return self._constants[identity]


@final
class _Formulas:
    """Primitives written with those that Mosaic has. `like` makes a constant a vector if the operands are vectors."""

    def __init__(self, like: Callable[[ArrayLike], Array], special: Callable[[str, Array], Array]) -> None:
        self.like, self._special = like, special

    def special(self, name: str, x: Array) -> Array:
        return self._special(name, x) if x.ndim else SPECIAL_FUNCTIONS[name](x)

    def where(self, condition: Array, *cases: Any) -> Array:
        dtype = next(case.dtype for case in cases if hasattr(case, "dtype"))
        return lax.select(condition, *(c if hasattr(c, "dtype") else self.like(dtype.type(c)) for c in cases))

    def apply(self, step: Step, known: int | None, x: Array, *others: Array) -> Array:
        """Apply a step to operands of one form. `known` is the last operand, if that is an integer constant."""
        plain, where = functools.partial(step.primitive.bind, **step.params), self.where
        match step.name:
            case "convert_element_type" if step.output.dtype == bool:
                return x != 0
            case "select_n" if x.dtype != bool:
                return functools.reduce(
                    lambda old, new: where(x == new[0], new[1], old), enumerate(others[1:], 1), others[0]
                )
            case "min" | "max" if x.dtype == bool:
                return x & others[0] if step.name == "min" else x | others[0]
            case "shift_left" | "shift_right_logical" | "shift_right_arithmetic" if known not in range(32):
                beyond = plain(x, self.like(x.dtype.type(31))) if step.name == "shift_right_arithmetic" else 0
                return where((others[0] >= 0) & (others[0] < 32), plain(x, others[0] & 31), beyond)
            case "div" | "rem" if x.dtype.kind != "f" and not known:
                by_zero = x | ~x if step.name == "div" else x
                return where(others[0] == 0, by_zero, plain(x, where(others[0] == 0, 1, others[0])))
            case "rem" if x.dtype.kind == "f":
                return self.remainder(x, others[0])
            case "integer_pow" if step.params["y"] < 2:
                power = abs(step.params["y"])
                magnitude = lax.integer_pow(x, power) if power > 1 else x if power else self.like(x.dtype.type(1))
                return self.special("rcp", magnitude) if step.params["y"] < 0 else magnitude
            case "logistic":  # the product's rounding moves it by less than 1e-7, and saves half of an exponential
                return self.special("rcp", 1 + lax.exp2(x * -math.log2(math.e)))
            case "sqrt":
                return self.special("sqrt", x)
            case "erf_inv":
                return self.inverse_error_function(x)
            case "pow":
                return self.power(x, others[0].astype(x.dtype))
            case "sign" if x.dtype.kind == "f":
                return where(x > 0, self.like(np.float32(1)), where(x < 0, -1, x))
            case "floor":
                return where((near := _nearest(x)) > x, near - 1, near)
            case "ceil":
                return -where((near := _nearest(-x)) > -x, near - 1, near)
            case "tan":
                return lax.sin(x) / lax.cos(x)
            case "atan":
                return lax.atan2(x, self.like(np.float32(1)))
            case "asin":
                return lax.atan2(x, lax.sqrt((1 - x) * (1 + x)))
            case "acos":
                return lax.atan2(lax.sqrt((1 - x) * (1 + x)), x)
            case "log2":
                return lax.log(x) * math.log2(math.e)
            case "is_finite":
                return lax.abs(x) < np.inf
            case "log1p":  # Kahan's: the quotient undoes the rounding of 1 + x
                return where((rounded := 1 + x) == 1, x, lax.log(rounded) * where(x < 1, x / (rounded - 1), 1))
            case "expm1":
                undone = ((grown := lax.exp(x)) - 1) * where(lax.abs(x) < 1, x / lax.log(grown), 1)
                return where(grown == 1, x, undone)
        return plain(x, *others)

    def inverse_error_function(self, x: Array) -> Array:
        """Return `erf_inv` by the polynomials of Giles (2011), as XLA does."""
        spread = -lax.log((1 - x) * (1 + x))
        centre, tail = horner(_ERF_INV_CENTRE, spread - 2.5), horner(_ERF_INV_TAIL, lax.sqrt(spread) - 3)
        return self.where(lax.abs(x) == 1, np.inf, self.where(spread < 5, centre, tail)) * x

    def power(self, base: Array, exponent: Array) -> Array:
        """Return C's `powf`, with its signs at zeros and infinities."""
        size = self.where((exponent == 0) | (lax.abs(base) == 1), 1, lax.exp(exponent * lax.log(lax.abs(base))))
        is_whole = _nearest(exponent) == exponent
        is_odd = is_whole & (_nearest(exponent / 2) * 2 != exponent)
        signed = self.where(is_odd & (_bits(base) < 0), -size, size)
        return self.where((base < 0) & (base > -np.inf) & ~is_whole, jnp.nan, signed)

    def remainder(self, dividend: Array, divisor: Array) -> Array:
        """Return C's `fmodf`, by a long division that takes ten bits of the quotient at a time."""
        x, y = lax.abs(dividend), lax.abs(divisor)
        is_defined = (x < np.inf) & (y >= np.finfo(np.float32).tiny)

        def reduced(x: Array) -> Array:
            gap = (_bits(x) >> 23) - (_bits(y) >> 23)  # between their exponents
            near = lax.min(gap, self.like(np.int32(10)))
            scaled = _float(_bits(y) + (gap - near) * 2**23)
            # The quotient is of the two significands, since an approximate division gives 0 for a huge divisor.
            times = _nearest(_with_exponent(x, near) / _with_exponent(y, 0))
            rest = left_over(x, scaled, times)
            return self.where(x >= y, self.where(rest < 0, rest + scaled, rest), x)

        rest = lax.while_loop(lambda x: in_any_thread(is_defined & (x >= y)), reduced, reduced(x))
        return self.where(is_defined, _float(_bits(lax.abs(rest)) | _bits(dividend) & -(2**31)), np.nan)


def in_any_thread(flags: Array) -> Array:
    """Return whether a boolean is true in any thread of the block."""
    return jnp.max(flags.astype(jnp.float32)) > 0 if flags.ndim else flags


def _bits(x: Array) -> Array:
    return lax.bitcast_convert_type(x, jnp.int32)


def _float(bits: Array) -> Array:
    return lax.bitcast_convert_type(bits, jnp.float32)


def _with_exponent(x: Array, exponent: Array | int) -> Array:
    """Return the significand of a positive float, times two to this power."""
    return _float((_bits(x) & (2**23 - 1)) + (127 + exponent) * 2**23)


def _nearest(x: Array) -> Array:
    return lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN)
