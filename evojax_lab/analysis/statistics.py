"""Confidence intervals, tests and power. Each treats the replicate as the independent unit, and intervals are 95%."""

from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import scipy.special  # and not scipy.stats, which takes a second to import
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    import xarray as xr

CONFIDENCE = 0.95
POWER = 0.8
_LARGEST_IN_FULL = 1e9  # beyond which a number is printed with an exponent
_LARGEST_EFFECT = 1e3  # in standard deviations. It stands for any larger one, such as that of pairs with no spread.
_MOST_PAIRS_REFINED = 1e6  # beyond which the normal approximation is the answer
_REFINEMENTS = 6


class Interval(NamedTuple):
    """An estimate, with the `low` and `high` ends of its 95% interval, which are NaN if there are too few replicates.

    All three are floats, or arrays of one shape. Floats print as "2.0 [-0.5, 4.5]", rounded to suit the interval.
    """

    # A union of float and array would make every caller narrow what it already knows.
    estimate: Any
    low: Any
    high: Any

    def __str__(self) -> str:
        if np.ndim(self.estimate):
            return repr(self)
        if not np.isfinite(self.high - self.low):
            return f"{self.estimate:.4g} [no interval]"
        # Enough digits to show two of the interval's half width, and never 0 for what is not.
        half = (self.high - self.low) / 2
        size = max(abs(self.low), abs(self.high))
        decimals = int(1 - np.floor(np.log10(max(half, size * 1e-6)))) if size else 3
        form = "#.4g" if size and (not half or decimals > 6) else f".{max(decimals, 0)}f"
        if size >= _LARGEST_IN_FULL:
            form = f".{max(int(np.log10(size)) + decimals, 1)}e"
        return f"{self.estimate:{form}} [{self.low:{form}}, {self.high:{form}}]"


def mean_interval(values: ArrayLike, axis: int | str | None = None) -> Interval:
    """Return the mean of some values with Student's 95% t interval, leaving out NaN.

    Args:
        values: Numbers, or an array.
        axis: The axis to average over, or the name of a dimension. By default `replicate`, or else the first.

    >>> print(mean_interval([1.0, 2.0, 3.0]))
    2.0 [-0.5, 4.5]
    >>> mean_interval([[1.0, 2.0], [5.0, 7.0]], axis=1).estimate.tolist()
    [1.5, 6.0]
    """
    if axis is None:
        axis = "replicate" if "replicate" in getattr(values, "dims", ()) else 0
    number = cast("xr.DataArray", values).get_axis_num(axis) if isinstance(axis, str) else axis
    mean, deviation, count = _moments(np.moveaxis(np.asarray(values), number, 0))
    margin = _t_quantile(count) * deviation / np.sqrt(np.maximum(count, 1))
    return Interval(*(bound if bound.ndim else float(bound) for bound in (mean, mean - margin, mean + margin)))


def share_interval(outcomes: ArrayLike) -> Interval:
    """Return the share of ones among zeros and ones, with its exact (Clopper-Pearson) interval, leaving out NaN."""
    outcomes = np.asarray(outcomes, np.float64)
    trials = int(np.isfinite(outcomes).sum())
    if not trials:
        return Interval(np.nan, np.nan, np.nan)
    ones, tail = int(np.nansum(outcomes)), (1 - CONFIDENCE) / 2
    low = scipy.special.betaincinv(ones, trials - ones + 1, tail) if ones else 0
    high = scipy.special.betaincinv(ones + 1, trials - ones, 1 - tail) if ones < trials else 1
    return Interval(ones / trials, float(low), float(high))


def p_value(differences: ArrayLike) -> np.ndarray:
    """Return the p-value of the two-sided t test that paired differences have mean 0.

    The pairs lie along the first axis, which the result lacks. NaN is left out.
    """
    mean, deviation, count = _moments(differences)
    with np.errstate(invalid="ignore", divide="ignore"):
        return 2 * scipy.special.stdtr(count - 1.0, np.where(mean == 0, 0, -abs(mean) / deviation * np.sqrt(count)))


def holm(p_values: ArrayLike) -> np.ndarray:
    """Adjust a vector of p-values by Holm's method, which bounds the chance of any false finding among them.

    A NaN stays NaN, and does not count as a test.
    """
    p_values = np.asarray(p_values, np.float64)
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    adjusted = np.full_like(p_values, np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)))
    return adjusted


def replicates_needed(differences: ArrayLike, effect: float | None = None) -> np.ndarray:
    """Return how many pairs would give an interval clear of 0 with the chance `POWER`.

    The pairs lie along the first axis of `differences`, whose spread is taken as the true one. The true mean is taken
    to be `effect`, or by default the observed one. The result is NaN for fewer than two pairs, and infinite for no
    effect.
    """
    mean, deviation, count = _moments(differences)
    with np.errstate(invalid="ignore", divide="ignore"):
        size = np.abs(mean if effect is None else effect) / deviation
        size = np.nan_to_num(size, posinf=_LARGEST_EFFECT).clip(max=_LARGEST_EFFECT)
        pairs = np.maximum(2, np.floor((scipy.special.ndtri([(1 + CONFIDENCE) / 2, POWER]).sum() / size) ** 2))
        # The normal approximation falls short of the answer by a few pairs at most.
        for _ in range(_REFINEMENTS):
            tried = np.minimum(pairs, _MOST_PAIRS_REFINED)
            power = 1 - scipy.special.nctdtr(tried - 1, size * np.sqrt(tried), _t_quantile(tried))
            pairs = pairs + ((power < POWER) & (pairs < _MOST_PAIRS_REFINED))
    return np.where(count < 2, np.nan, pairs)


def in_round_figures(count: int) -> int:
    """Round a number of replicates up to two significant figures, which is all that such an estimate deserves."""
    unit = 10 ** max(len(str(count)) - 2, 0)
    return -(-count // unit) * unit


def _t_quantile(count: np.ndarray) -> np.ndarray:
    """Return the half width of the interval for a mean of `count` values, in standard errors."""
    return scipy.special.stdtrit(count - 1.0, (1 + CONFIDENCE) / 2)


def _moments(values: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, the sample standard deviation and the count along the first axis, leaving out NaN."""
    values = np.asarray(values, np.float64)
    known = ~np.isnan(values)
    count = known.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.where(known, values, 0).sum(axis=0) / count
        squares = np.where(known, (values - mean) ** 2, 0).sum(axis=0)
        deviation = np.sqrt(squares / np.where(count > 1, count - 1, np.nan))
    return mean, deviation, count
