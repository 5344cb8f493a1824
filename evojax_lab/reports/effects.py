"""A report's tables of a sweep: what each swept setting does to each metric, and each cell's means."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from evojax_lab.analysis.measures import measured
from evojax_lab.analysis.samples import along_arms, labels_of, plain, spaced
from evojax_lab.analysis.statistics import CONFIDENCE, Interval, holm, mean_interval, p_value
from evojax_lab.reports.page import Estimate, Table
from evojax_lab.study.given import Named, flattened
from evojax_lab.study.record import place_of

_MOST_ROWS = 12  # of one axis's effects, beyond which they are averaged over the other axes
_MOST_VALUES = 5  # of one axis, whose averaged effects are shown
_MOST_CELLS = 48  # in a table of means
_METRICS_IN_A_TABLE = 4
_OFF = (0, "none", "control")  # false equals 0


class _Row(NamedTuple):
    """One row of a table: the text of its leading columns, and its numbers with shape [metric, replicate]."""

    labels: Sequence[str]
    values: np.ndarray


def controls(results: xr.Dataset, axes: Mapping[str, Sequence[object]], against: Named) -> dict[str, int]:
    """Return the index of the control along each axis: as `against` says, or else a value that means off, or else 0.

    Order matters, since the first axis gets a figure's lines. The axes that `against` names come first, and those with
    one value last.
    """
    chosen = place_of(axes, flattened(against), along_arms(results))
    for axis, values in sorted(axes.items(), key=lambda item: len(item[1]) == 1):
        off = (n for n, value in enumerate(values) if (value.lower() if isinstance(value, str) else value) in _OFF)
        chosen.setdefault(axis, next(off, 0))
    return chosen


def sweep_tables(results: xr.Dataset, metrics: Sequence[str], control: Mapping[str, int]) -> list[Table]:
    """Return the tables of effects and then those of means, at the last generation. Each has a few of the metrics.

    `control` gives the index of the control along each axis. A study that sweeps nothing has no effects.
    """
    if not metrics:
        return []
    last = np.stack([measured(results, metric).values for metric in metrics], axis=-2)  # [*axes, metric, replicate]
    axes = labels_of(results[metrics[0]])
    when = f"at generation {int(results['generation'][-1])}"
    changes = [row for axis in control for row in _changes(last, axes, axis, control[axis])]
    cell_count = math.prod(last.shape[:-2])
    shown = spaced(cell_count, _MOST_CELLS)
    places = (np.unravel_index(number, last.shape[:-2]) for number in shown)
    cells = [_Row([_label(axes, place)] if axes else [], last[place]) for place in places]
    of_effects = (
        "Each is the mean of paired differences, with its 95% interval. Bold ones stay significant at 5% after "
        "Holm's correction over their column. “Same” means no difference in any replicate."
    )
    if len({change.labels[0] for change in changes}) < sum(len(values) - 1 for values in axes.values()):
        of_effects += " Of a long axis, only a few evenly spaced values are shown; compare gives them all."
    of_means = "Each is the mean over replicates, with its 95% interval."
    if len(shown) < cell_count:
        of_means += f" These are {len(shown)} of the {cell_count:,} cells."
    tables: list[Table] = []
    if changes:
        header = ["Change", "Where"] if len(axes) > 1 else ["Change"]
        tables += _tables(f"Effects {when}", of_effects, header, changes, metrics, tested=True)
    tables += _tables(f"Means {when}", of_means, ["Cell"] if axes else [], cells, metrics, tested=False)
    return tables


def _changes(last: np.ndarray, axes: Mapping[str, Sequence[object]], axis: str, control: int) -> Iterator[_Row]:
    """Yield rows of the paired differences between each value of an axis and the one at the index `control`.

    `last` has shape [*axes, metric, replicate]. If there would be few rows, each cell gets one. Otherwise a few values
    of the axis get one each, averaged over the other axes.
    """
    values = np.moveaxis(last, list(axes).index(axis), 0)
    others = {name: labels for name, labels in axes.items() if name != axis}
    changed = [index for index in range(len(values)) if index != control]
    elsewhere = math.prod(map(len, others.values()))
    are_few = len(changed) * elsewhere <= _MOST_ROWS
    if not are_few:
        changed = [changed[n] for n in spaced(len(changed), _MOST_VALUES)]
    for index in changed:
        change = f"{axis}: {plain(axes[axis][control])} → {plain(axes[axis][index])}"
        differences = values[index] - values[control]
        if not others:
            yield _Row([change], differences)
        elif are_few:
            places = np.ndindex(differences.shape[:-2])
            yield from (_Row([change, _label(others, place)], differences[place]) for place in places)
        else:
            # The average is taken within each replicate, so that replicates stay the independent unit.
            averaged = differences.reshape(elsewhere, *last.shape[-2:]).mean(axis=0)
            yield _Row([change, f"averaged over {', '.join(others)}"], averaged)


def _label(axes: Mapping[str, Sequence[object]], place: Sequence[int | np.integer]) -> str:
    return ", ".join(f"{axis} = {plain(values[int(n)])}" for (axis, values), n in zip(axes.items(), place, strict=True))


def _tables(
    caption: str, note: str, header: Sequence[str], rows: Sequence[_Row], metrics: Sequence[str], tested: bool
) -> Iterator[Table]:
    """Yield tables of these rows, with a few metrics in each. `tested` is true for differences, which are tested."""
    values = np.stack([row.values for row in rows], axis=-1)  # [metric, replicate, row]
    for first in range(0, len(metrics), _METRICS_IN_A_TABLE):
        some = slice(first, first + _METRICS_IN_A_TABLE)
        columns = [_estimates(of_metric, tested) for of_metric in values[some]]
        body = [[*row.labels, *estimates] for row, *estimates in zip(rows, *columns, strict=True)]
        yield Table(f"{caption}: {', '.join(metrics[some])}", [*header, *metrics[some]], body, note)


def _estimates(values: np.ndarray, tested: bool) -> list[Estimate]:
    """Return a table entry for each column of `values`, whose shape is [replicate, row].

    If `tested`, a column of zeros reads "same", and the others are tested against 0 with Holm's correction.
    """
    same = tested & (np.nan_to_num(values) == 0).all(axis=0)
    significant = tested & (holm(np.where(same, np.nan, p_value(values))) < 1 - CONFIDENCE)
    intervals = (Interval(*bounds) for bounds in zip(*mean_interval(values), strict=True))
    estimates = []
    for interval, is_same, stands_out in zip(intervals, same, significant, strict=True):
        if np.isnan(interval.estimate):
            text = "n/a"
        elif is_same:
            text = "same"
        else:
            text = str(interval)
        estimates.append(Estimate(text, bool(stands_out)))
    return estimates
