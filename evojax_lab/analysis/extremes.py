"""Keeping a figure readable when a few numbers are many orders of magnitude beyond the rest.

One learner that nearly diverges is enough to take a population's mean to 1e34, and every other curve to a flat line.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_TIMES_THE_USUAL = 1e4  # from which a number counts as extreme
_MOST_DISAGREEMENT = 100  # the ratio between replicates beyond which their large numbers are accidents
_SPANS_KEPT = 2  # a mean that is not extreme stays in view this far beyond the range of the medians
_USUAL_QUANTILE = 0.25  # of all the numbers' sizes, which is taken as their usual size
_CENTRAL_QUANTILES = (0.05, 0.95)  # of the medians, which are taken as their range
_PADDING = 0.05  # on each side of the view, as a share of its height


class View(NamedTuple):
    """The range that a figure shows, from `low` to `high`, and the largest of the means in absolute size."""

    low: float
    high: float
    farthest: float

    @property
    def note(self) -> str:
        """A sentence that tells the figure's reader what lies off its scale."""
        return f"Means as far as {self.farthest:.2g} lie off the scale."


def readable_view(samples: Sequence[np.ndarray]) -> View | None:
    """Choose a range that leaves out extreme means, or return None if there are none.

    Args:
        samples: The numbers behind everything that shares one scale. Each array has the replicates first.
    """
    sizes = np.abs(np.concatenate([_finite(values) for values in samples]))
    if not len(sizes):
        return None
    # With a floor of 1, neither an error that decays to nothing nor a rare event makes ordinary numbers look extreme.
    limit = _TIMES_THE_USUAL * max(1.0, float(np.quantile(sizes, _USUAL_QUANTILE)))
    masked = [np.ma.masked_invalid(np.asarray(values, np.float64)) for values in samples]
    means = np.concatenate([np.ma.compressed(values.mean(axis=0)) for values in masked])
    if (np.abs(means) <= limit).all() or _rise_in_step(masked, limit):
        return None
    medians = np.concatenate([np.ma.compressed(np.ma.median(values, axis=0)) for values in masked])
    medians = medians[np.abs(medians) <= limit]
    if not len(medians):
        return None
    low, high = np.quantile(medians, _CENTRAL_QUANTILES)
    reach = _SPANS_KEPT * (high - low or abs(high) or 1.0)
    kept = np.concatenate([medians, means])
    kept = kept[(low - reach <= kept) & (kept <= high + reach)] if len(medians) > 2 else medians
    margin = _PADDING * (np.ptp(kept) or reach)
    return View(float(kept.min() - margin), float(kept.max() + margin), float(means[np.abs(means).argmax()]))


def _rise_in_step(samples: Sequence[np.ma.MaskedArray], limit: float) -> bool:
    """Return whether the replicates agree on the size of every large mean, as in steady growth. That is no accident."""
    for values in samples:
        sizes = np.abs(values)
        is_large = np.abs(values.mean(axis=0)) > limit
        if len(values) < 2 and np.ma.any(is_large):
            return False
        if np.ma.any(is_large & (sizes.max(axis=0) > _MOST_DISAGREEMENT * sizes.min(axis=0))):
            return False
    return True


def _finite(values: np.ndarray) -> np.ndarray:
    return np.asarray(values, np.float64)[np.isfinite(values)]
