"""Elementwise primitives in a Mosaic GPU kernel, which lacks some, and gives others no meaning at their edges."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from evojax_lab.kernels.lanes.program import Step

DTYPES: frozenset[np.dtype] = frozenset(map(np.dtype, (bool, np.int32, np.uint32, np.float32)))
# The card's own instructions for these are far from float32. Those for roots and powers of two are within two units.
ROUGH_IN_HARDWARE = frozenset({"exp", "expm1", "log", "log1p", "pow", "tanh", "sin", "cos", "erf_inv"})
_ERF_INV_CENTRE = (
    *(2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087),
    *(-0.00125372503, -0.00417768164, 0.246640727, 1.50140941),
)
_ERF_INV_TAIL = (
    *(-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773),
    *(-0.0076224613, 0.00943887047, 1.00167406, 2.83297682),
)


def is_lowered(step: Step) -> bool:
    return step.name != "erfc" and not (step.name == "rem" and step.output.dtype.kind == "f")


def apply_elementwise(step: Step, operands: Sequence[Any], spread: Callable[[Any], Any]) -> Any:
    """On scalars, or on vectors if any operand is one. `spread` makes a vector of a scalar."""
    last = operands[-1]
    known = int(last) if isinstance(last, np.integer) else None
    # Mosaic takes the signedness of a choice between a scalar and a vector from the condition, so they never mix.
    like = spread if any(operand.ndim for operand in operands) else lambda scalar: scalar
    return _Arithmetic(like).apply(step, known, *(x if x.ndim else like(x) for x in operands))


class _Arithmetic:
    def __init__(self, like: Callable[[Any], Any]) -> None:
        self.like = like

    def where(self, condition: Any, *cases: Any) -> Any:
        dtype = next(case.dtype for case in cases if hasattr(case, "dtype"))
        return lax.select(condition, *(c if hasattr(c, "dtype") else self.like(dtype.type(c)) for c in cases))

    def apply(self, step: Step, known: int | None, x: Any, *others: Any) -> Any:
        """`known` is the last operand, if that is a whole constant."""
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
            case "integer_pow" if step.params["y"] < 2:
                power = abs(step.params["y"])
                magnitude = lax.integer_pow(x, power) if power > 1 else x if power else self.like(x.dtype.type(1))
                return 1 / magnitude if step.params["y"] < 0 else magnitude
            case "logistic":  # the product's rounding moves it by less than 1e-7, and saves half of an exponential
                return 1 / (1 + lax.exp2(x * -math.log2(math.e)))
            case "erf_inv":
                return self.inverse_error_function(x)
            case "pow":
                return self.power(x, others[0].astype(x.dtype))
            case "sign" if x.dtype.kind == "f":
                return where(x > 0, self.like(np.float32(1)), where(x < 0, -1, x))
            case "floor":
                return where((near := _nearest(x)) > x, near - 1, near)
            case "ceil":
                return where((near := _nearest(x)) < x, near + 1, near)
            case "is_finite":
                return lax.abs(x) < np.inf
            case "log1p":  # Kahan's: the quotient undoes the rounding of 1 + x
                return where((rounded := 1 + x) == 1, x, lax.log(rounded) * where(x < 1, x / (rounded - 1), 1))
            case "expm1":
                undone = ((grown := lax.exp(x)) - 1) * where(lax.abs(x) < 1, x / lax.log(grown), 1)
                return where(grown == 1, x, undone)
        return plain(x, *others)

    def inverse_error_function(self, x: Any) -> Any:
        """By the polynomials of Giles (2011), as XLA has it."""
        spread = -lax.log((1 - x) * (1 + x))
        centre, tail = _polynomial(_ERF_INV_CENTRE, spread - 2.5), _polynomial(_ERF_INV_TAIL, lax.sqrt(spread) - 3)
        return self.where(lax.abs(x) == 1, np.inf, self.where(spread < 5, centre, tail)) * x

    def power(self, base: Any, exponent: Any) -> Any:
        size = self.where((exponent == 0) | (lax.abs(base) == 1), 1, lax.exp(exponent * lax.log(lax.abs(base))))
        signed = self.where(_nearest(exponent / 2) * 2 == exponent, size, -size)
        return self.where(base < 0, self.where(_nearest(exponent) == exponent, signed, jnp.nan), size)


def _nearest(x: Any) -> Any:
    return lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN)


def _polynomial(terms: Sequence[Any], x: Any) -> Any:
    return functools.reduce(lambda total, term: total * x + term, terms)
