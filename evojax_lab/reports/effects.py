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

_MOST_ROWS, _MOST_VALUES, _MOST_CELLS = 12, 5, 48  # the first two are for each axis
_METRICS_IN_A_TABLE = 4
_OFF = (0, "none", "control")  # false equals 0


class _Row(NamedTuple):
    labels: Sequence[str]
    values: np.ndarray  # [metric, replicate]


def controls(results: xr.Dataset, axes: Mapping[str, Sequence[object]], against: Named) -> dict[str, int]:
    """The index of each axis's control: as `against` says, or else a value that means off, or else the first.

    The axes that `against` names come first, and those with one value last.
    """
    chosen = place_of(axes, flattened(against), along_arms(results))
    for axis, values in sorted(axes.items(), key=lambda item: len(item[1]) == 1):
        off = (n for n, value in enumerate(values) if (value.lower() if isinstance(value, str) else value) in _OFF)
        chosen.setdefault(axis, next(off, 0))
    return chosen


def sweep_tables(results: xr.Dataset, metrics: Sequence[str], control: Mapping[str, int]) -> list[Table]:
    """Effects and then means, at the last generation, for a few of these metrics at a time."""
    if not metrics:
        return []
    last = np.stack([measured(results, metric).values for metric in metrics], axis=-2)  # [*axes, metric, replicate]
    axes, when = labels_of(results[metrics[0]]), f"at generation {int(results['generation'][-1])}"
    changes = [row for axis in control for row in _changes(last, axes, axis, control[axis])]
    shown = spaced(math.prod(last.shape[:-2]), _MOST_CELLS)
    places = (np.unravel_index(number, last.shape[:-2]) for number in shown)
    cells = [_Row([_label(axes, place)] * bool(axes), last[place]) for place in places]
    of_effects = (
        "Each is the mean of paired differences, with its 95% interval. Bold ones stay significant at 5% after "
        "Holm's correction over their column. “Same” means no difference in any replicate."
    )
    if len({change.labels[0] for change in changes}) < sum(len(values) - 1 for values in axes.values()):
        of_effects += " Of a long axis, only a few evenly spaced values are shown; compare gives them all."
    of_means = "Each is the mean over replicates, with its 95% interval."
    of_means += f" These are {len(shown)} of the {last[..., 0, 0].size:,} cells." * (len(shown) < last[..., 0, 0].size)
    header = ["Change", "Where"][: 1 + (len(axes) > 1)]
    return [
        *(_tables(f"Effects {when}", of_effects, header, changes, metrics, tested=True) if changes else ()),
        *_tables(f"Means {when}", of_means, ["Cell"] * bool(axes), cells, metrics, tested=False),
    ]


def _changes(last: np.ndarray, axes: Mapping[str, Sequence[object]], axis: str, control: int) -> Iterator[_Row]:
    """Each value of an axis minus its control: in each cell if they are few, or else averaged over the other axes."""
    values, others = np.moveaxis(last, list(axes).index(axis), 0), {a: v for a, v in axes.items() if a != axis}
    changed = [index for index in range(len(values)) if index != control]
    elsewhere = math.prod(map(len, others.values()))
    are_few = len(changed) * elsewhere <= _MOST_ROWS
    for index in changed if are_few else [changed[n] for n in spaced(len(changed), _MOST_VALUES)]:
        change = f"{axis}: {plain(axes[axis][control])} → {plain(axes[axis][index])}"
        differences = values[index] - values[control]
        if not others:
            yield _Row([change], differences)
        elif are_few:
            places = np.ndindex(differences.shape[:-2])
            yield from (_Row([change, _label(others, place)], differences[place]) for place in places)
        else:
            # Within each replicate, which thus stays the unit.
            averaged = differences.reshape(elsewhere, *last.shape[-2:]).mean(axis=0)
            yield _Row([change, f"averaged over {', '.join(others)}"], averaged)


def _label(axes: Mapping[str, Sequence[object]], place: Sequence[int | np.integer]) -> str:
    return ", ".join(f"{axis} = {plain(values[int(n)])}" for (axis, values), n in zip(axes.items(), place, strict=True))


def _tables(
    caption: str, note: str, header: Sequence[str], rows: Sequence[_Row], metrics: Sequence[str], tested: bool
) -> Iterator[Table]:
    values = np.stack([row.values for row in rows], axis=-1)  # [metric, replicate, row]
    for first in range(0, len(metrics), _METRICS_IN_A_TABLE):
        some = slice(first, first + _METRICS_IN_A_TABLE)
        columns = [_estimates(of_metric, tested) for of_metric in values[some]]
        body = [[*row.labels, *estimates] for row, *estimates in zip(rows, *columns, strict=True)]
        yield Table(f"{caption}: {', '.join(metrics[some])}", [*header, *metrics[some]], body, note)


def _estimates(values: np.ndarray, tested: bool) -> list[Estimate]:
    """For each column of [replicate, row]."""
    same = tested & (np.nan_to_num(values) == 0).all(axis=0)
    significant = tested & (holm(np.where(same, np.nan, p_value(values))) < 1 - CONFIDENCE)
    intervals = (Interval(*bounds) for bounds in zip(*mean_interval(values), strict=True))
    return [
        Estimate("n/a" if np.isnan(interval.estimate) else "same" if is_same else str(interval), bool(stands_out))
        for interval, is_same, stands_out in zip(intervals, same, significant, strict=True)
    ]
