"""Reductions whose result depends on neither the order of addition nor the batch around them.

A float sum changes with its order, which XLA picks by device and batch size. So sums here are made in integers, and a
replicate's numbers do not depend on which others run beside it.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Float32, Int, Int32, Real, UInt32

from evojax_lab.numerics.division import EXPONENT_BIAS, FRACTION_BITS, ratio

MOST_TERMS = 2**20  # in one sum
DIGIT_BITS = 10  # so that MOST_TERMS digits sum without overflow
_LONGEST_UNROLLED = 32  # terms of a reduction that is written out as elementwise operations
_MOST_TAKEN_IN_TURN = 32  # minima that a CPU finds one after another, in less time than a sort takes
_FIXED_POINT_BITS = 3 * DIGIT_BITS


def in_one_pass(arrays: Sequence[Array], ways: Sequence[Callable[..., Array]] = ()) -> Sequence[Array]:
    """Reduce several integer arrays of one shape over their last axis, and return a result for each.

    `ways` has a binary operation for each array, which starts from 0. By default all are summed. For a CPU, XLA makes
    one vectorised loop of this, and three slow ones of each lone reduction.
    """

    def combine(left: Sequence[Array], right: Sequence[Array]) -> tuple[Array, ...]:
        return tuple(way(*pair) for way, *pair in zip(ways or [jax.lax.add] * len(arrays), left, right, strict=True))

    zeros = tuple(np.zeros((), array.dtype) for array in arrays)
    return jax.lax.reduce(tuple(arrays), zeros, combine, [arrays[0].ndim - 1])


class FixedPointSum(NamedTuple):
    """A sum in three digits of base 2^`DIGIT_BITS`. Each digit was summed apart, so it may exceed the base.

    Attributes:
        high: The sum of the terms' highest digits, which carry their signs.
        middle: The sum of their middle digits.
        low: The sum of their lowest digits.
        exponent: The lowest digit counts units of 2^`exponent`.
        terms: How many terms were finite, and so are in the sum.
    """

    high: Int32[Array, "*columns"]
    middle: Int32[Array, "*columns"]
    low: Int32[Array, "*columns"]
    exponent: Int32[Array, "*columns"]
    terms: Int32[Array, "*columns"]

    @property
    def units(self) -> Float32[Array, "*columns"]:
        """The sum, in units of 2^`exponent`."""
        high, middle, low = (digit.astype(jnp.float32) for digit in self[:3])
        return (high * 2.0**DIGIT_BITS + middle) * 2.0**DIGIT_BITS + low

    @property
    def value(self) -> Float32[Array, "*columns"]:
        """The sum, rounded to float32."""
        return self.units * _power_of_two(self.exponent)


def fixed_point_sum(values: Real[Array, "terms *columns"]) -> FixedPointSum:
    """Add up the finite values of each column as integers, so that the order of addition does not matter.

    A 32-bit integer is taken as it is. Any other value becomes a 30-bit fixed-point number, scaled to the largest of
    its column. There may be up to `MOST_TERMS` rows.
    """
    if values.dtype in (jnp.int32, jnp.uint32):
        fixed = values
        exponent = jnp.full(values.shape[1:], 0, jnp.int32)
        count = jnp.full(values.shape[1:], len(values), jnp.int32)
    else:
        values = values.astype(jnp.float64 if values.dtype.itemsize == 8 else jnp.float32)
        finite = jnp.isfinite(values)
        values = jnp.where(finite, values, 0)
        magnitudes = _magnitudes(values.astype(jnp.float32))
        peak, count = _over_rows((magnitudes, finite.astype(jnp.int32)), (jax.lax.max, jax.lax.add))
        exponent = _exponent_above(peak) - _FIXED_POINT_BITS
        fixed = jnp.round(values * _power_of_two(-exponent).astype(values.dtype)[None]).astype(jnp.int32)
    digit = 2**DIGIT_BITS - 1
    digits = fixed >> 2 * DIGIT_BITS, fixed >> DIGIT_BITS & digit, fixed & digit
    high, middle, low = _over_rows([column.astype(jnp.int32) for column in digits], [jax.lax.add] * 3)
    return FixedPointSum(high, middle, low, exponent, count)


def _over_rows(arrays: Sequence[Array], ways: Sequence[Callable[..., Array]]) -> Sequence[Array]:
    """Combine the rows of each integer array, from 0. XLA vectorises across columns only in lone reductions."""
    if arrays[0].ndim == 1 and 0 < len(arrays[0]) <= _LONGEST_UNROLLED:
        # Written out, a short reduction joins the work around it, and costs a GPU no launch.
        return jax.lax.platform_dependent(
            cpu=lambda: list(in_one_pass(arrays, ways)),
            default=lambda: [
                functools.reduce(way, jnp.unstack(array)) for array, way in zip(arrays, ways, strict=True)
            ],
        )
    if arrays[0].ndim == 1:
        return in_one_pass(arrays, ways)
    return [jax.lax.reduce(array, np.int32(0), way, [0]) for array, way in zip(arrays, ways, strict=True)]


@jax.custom_jvp
def finite_mean(values: Float32[Array, "terms *columns"]) -> Float32[Array, "*columns"]:
    """Return the mean of each column's finite values, or NaN if it has none.

    The result is the same in any order and on any device.
    """
    total = fixed_point_sum(values)
    return ratio(total.units, total.terms) * _power_of_two(total.exponent)


@finite_mean.defjvp
def _slope_of_mean(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """Differentiate `finite_mean` as an ordinary mean, since its integers have no derivative."""
    (values,), (slopes,) = primals, tangents
    finite = jnp.isfinite(values)
    mean = finite_mean(values)
    return mean, jnp.where(finite, slopes, 0).sum(0) / jnp.maximum(finite.sum(0, dtype=jnp.float32), 1)


def mean_without_nan(values: Float32[Array, " terms"]) -> Float32[Array, ""]:
    """Return the mean of the values that are not NaN. Unlike `finite_mean`, it does not leave out infinities."""
    infinite = jnp.isinf(values)
    return jnp.where(infinite.any(), jnp.where(infinite, values, 0).sum(), finite_mean(values))


def finite_mean_as_float32(values: Real[Array, " terms"]) -> Float32[Array, ""]:
    """Return `finite_mean` for values of any real type. A finite float64 beyond float32's range makes it infinite."""
    if values.dtype != jnp.float64:
        return finite_mean(values.astype(jnp.float32))
    return mean_without_nan(jnp.where(jnp.isfinite(values), values, jnp.nan).astype(jnp.float32))


def finite_deviation(values: Float[Array, "terms *columns"]) -> Float32[Array, "*columns"]:
    """Return the standard deviation of each column's finite values, with their number as the divisor."""
    if values.dtype == jnp.float64:  # whose spread may lie in digits that float32 lacks
        values = (values - finite_or_lowest(values).max(axis=0, keepdims=True)).astype(jnp.float32)
    return jnp.sqrt(finite_mean((values - finite_mean(values)[None]) ** 2))


def lowest(dtype: np.dtype) -> np.ndarray:
    """Return the least value of a type: minus infinity for a float, and the minimum for an integer."""
    return np.asarray(-np.inf if jnp.issubdtype(dtype, jnp.floating) else np.iinfo(dtype).min, dtype)


def finite_or_lowest(values: Real[Array, "*shape"]) -> Real[Array, "*shape"]:
    """Replace each NaN or infinity by the `lowest` value, so that it never wins a comparison."""
    return jnp.where(jnp.isfinite(values), values, lowest(values.dtype))


def fittest(values: Real[Array, " terms"]) -> Int32[Array, ""]:
    """Return the index of the greatest finite value, and on a tie the first."""
    return jax.lax.argmax(finite_or_lowest(values), 0, jnp.int32)


def smallest_first(words: UInt32[Array, "rows words"], count: int) -> Int32[Array, "rows count"]:
    """Return the indices of the `count` smallest words in each row, as the beginning of a stable `argsort` has them."""
    indices = jax.lax.broadcasted_iota(jnp.uint32, words.shape, 1)

    def take_smallest(is_left: Array, _: None) -> tuple[Array, Array]:
        index = _least_where(is_left & (words == _least_where(is_left, words)[:, None]), indices)
        return is_left & (indices != index[:, None]), index.astype(jnp.int32)

    def in_turn() -> Array:
        return jax.lax.scan(take_smallest, jnp.ones(words.shape, bool), length=count)[1].T

    def by_sorting() -> Array:
        return jnp.argsort(words, axis=1)[:, :count].astype(jnp.int32)

    if count > _MOST_TAKEN_IN_TURN:
        return by_sorting()
    return jax.lax.platform_dependent(cpu=in_turn, default=by_sorting)


def shares_of_total(values: Float32[Array, " terms"]) -> Int32[Array, " terms"]:
    """Scale finite values, none of them negative, to whole numbers in the same proportions.

    Unless all are 0, the results add up to between 2^29 and 2^31, so their running sums are exact in int32.
    """
    # Scaled to about 1 first, so that the total cannot overflow. No normal float32 is below 2^-126.
    scaled = values * _power_of_two(-jnp.minimum(_exponent(values), EXPONENT_BIAS - 1))
    total = finite_mean(scaled)[None] * len(values)
    return jnp.round(scaled * _power_of_two(_FIXED_POINT_BITS - _exponent(total))).astype(jnp.int32)


def correlation(x: Float32[Array, " terms"], y: Float32[Array, " terms"]) -> Float32[Array, ""]:
    """Return Pearson's correlation over the pairs in which both are finite, or NaN if either does not vary."""
    paired = jnp.isfinite(x) & jnp.isfinite(y)
    x, y = (values - finite_mean(jnp.where(paired, values, jnp.nan)) for values in (x, y))
    return ratio(finite_mean(x * y), jnp.sqrt(_mean_square(x, paired) * _mean_square(y, paired)))


def finite_max(values: Real[Array, " terms"]) -> Float32[Array, ""]:
    """Return the greatest finite value as a float32, or NaN if none is finite."""
    greatest = finite_or_lowest(values).max()
    return jnp.where(jnp.isfinite(greatest), greatest.astype(jnp.float32), jnp.nan)


def first_where(
    chosen: Bool[Array, "rows *lanes"], rows: Int[Array, "rows *lanes"], otherwise: int
) -> Int[Array, "*lanes"]:
    """Return, for each lane, the value in the first row that is `chosen`.

    A lane with no chosen row gets `otherwise`, which no value may exceed. This takes only selects and minima, which
    vectorise, where an argmax and a gather would not.
    """
    if len(rows) > _LONGEST_UNROLLED:
        places = jax.lax.broadcasted_iota(jnp.int32, rows.shape, 0)
        return jnp.where(places == jnp.where(chosen, places, len(rows)).min(axis=0)[None], rows, otherwise).min(axis=0)
    value = jnp.full(rows.shape[1:], otherwise, rows.dtype)
    for is_chosen, row in reversed(list(zip(chosen, rows, strict=True))):
        value = jnp.where(is_chosen, row, value)
    return value


def _least_where(counts: Bool[Array, "rows words"], words: UInt32[Array, "rows words"]) -> UInt32[Array, " rows"]:
    """Return the least word that counts in each row."""
    # `in_one_pass` starts from 0, so it takes the maximum of the complements. It is fast only for several arrays.
    complements, half = jnp.where(counts, ~words, 0), -(-words.shape[1] // 2)
    return ~jnp.maximum(*in_one_pass([complements[:, :half], complements[:, -half:]], [jax.lax.max] * 2))


def _mean_square(values: Array, counted: Array) -> Array:
    return finite_mean(jnp.where(counted, values * values, jnp.nan))


def _exponent(values: Array) -> Array:
    """Return the exponent of a power of two that is above the size of every value."""
    return _exponent_above(_magnitudes(values).max())


def _magnitudes(values: Array) -> Array:
    """Return the bits of the absolute values, which as integers are in the same order as those."""
    return jax.lax.bitcast_convert_type(jnp.abs(values), jnp.int32)


def _exponent_above(magnitude: Array) -> Array:
    """Return the exponent of the next power of two above a float32, given its `_magnitudes`.

    It has a floor, so that a fixed-point unit and its reciprocal are both normal floats.
    """
    return jnp.maximum(magnitude >> FRACTION_BITS, _FIXED_POINT_BITS) - (EXPONENT_BIAS - 1)


def _power_of_two(exponent: Int32[Array, "*shape"]) -> Float32[Array, "*shape"]:
    """Return exactly 2^`exponent`, for exponents from -126 to 127, by writing its bits."""
    return jax.lax.bitcast_convert_type((exponent + EXPONENT_BIAS) << FRACTION_BITS, jnp.float32)
