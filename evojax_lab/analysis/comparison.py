"""Tables of a sweep's cells: their means, and paired comparisons between them."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from evojax_lab.analysis import statistics
from evojax_lab.analysis.claims import Verdict, verdict_on
from evojax_lab.analysis.measures import MEASURES, finite_number, measured
from evojax_lab.analysis.samples import SLAB, along_arms, axes_of, history_of, labels_of, plain
from evojax_lab.errors import InputError
from evojax_lab.study.given import Named, flattened
from evojax_lab.study.record import ARM, place_of

_LARGEST_EXACT_COUNT = 2**53  # in a float64
# A swept setting with one of these names gets a suffix, so that its column does not clash.
_RESULT_COLUMNS = (
    *("replicates", "pairs", "mean", "control", "difference", "low", "high", "p", "p_holm", "replicates_needed"),
    *("equivalent", "reached", "control_reached", "same_run", "metric"),
)
_EQUIVALENCE = {Verdict.HOLDS: "yes", Verdict.FAILS: "no", Verdict.UNRESOLVED: "unresolved"}


def summary(
    results: xr.Dataset, metric: str | Sequence[str] = "fitness_mean", *, text: bool = False, **measure: Any
) -> pd.DataFrame:
    r"""Return a table with a row for each cell, which gives a metric's mean over replicates and its 95% interval.

    Args:
        results: Any dataset with the dimensions `replicate` and `generation`.
        metric: The variable to summarise. A list gives the rows of each in turn, with a column `metric`.
        text: Give a table to print: a column "mean [low, high]" for each metric, rounded to suit the interval.
        measure: One of `compare`'s `generation`, `window`, `budget`, `above` and `below`.

    >>> made = xr.Dataset({"height": (("replicate", "generation"), [[0, 1], [0, 2], [0, 3]])})
    >>> summary(made, "height").round(2).to_dict("records")
    [{'replicates': 3, 'mean': 2.0, 'low': -0.48, 'high': 4.48}]
    >>> summary(made, "height", text=True).to_latex(index=False, escape=True).splitlines()[2:5]
    ['height \\\\', '\\midrule', '2.0 [-0.5, 4.5] \\\\']
    """
    unexpected = [name for name in measure if name not in MEASURES]
    if unexpected:
        raise TypeError(f"summary() got an unexpected keyword argument {unexpected[0]!r}")
    names = [metric] if isinstance(metric, str) else metric
    tables = {name: _means(results, name, measure) for name in names}
    if len({tuple(table.columns) for table in tables.values()}) != 1:
        raise InputError(f"metric = {list(names)}: must be one or more metrics that have the same dimensions")
    if text:
        bounds = {name: table[["mean", "low", "high"]].to_numpy() for name, table in tables.items()}
        whole = _cells(history_of(results, names[0])).astype(object).map(plain)
        whole = whole.assign(
            **{name: [str(statistics.Interval(*row)) for row in rows] for name, rows in bounds.items()}
        )
    elif isinstance(metric, str):
        whole = tables[metric]
    else:
        whole = pd.concat(tables, names=["metric"]).reset_index("metric").reset_index(drop=True)
    whole.attrs["measure"] = "; ".join(table.attrs["measure"] for table in tables.values())
    return whole


def compare(
    results: xr.Dataset,
    metric: str,
    against: Named,
    *,
    generation: int | None = None,
    window: tuple[int, int] | None = None,
    budget: float | None = None,
    above: float | None = None,
    below: float | None = None,
    margin: float | None = None,
    effect: float | None = None,
) -> pd.DataFrame:
    """Return a table that compares each cell with its control, which differs from it only by the settings in `against`.

    Each replicate gives one number: by default, the metric at the last generation. Or choose one of
    `generation`, `window`, `budget`, `above` and `below`. A cell that is the same run as its control gets no test.

    Args:
        results: Any dataset with the dimensions `replicate` and `generation`.
        metric: The variable to compare.
        against: The control's value along one or more of its dimensions.
        generation: The metric at this generation.
        window: Its mean from the first of these generations to the second, both included.
        budget: Its value at the last generation by which a replicate has spent no more evaluations than this.
        above: The first generation at which it is this or more. A replicate that never gets there counts as
            the length of the run, so the means are restricted means.
        below: Likewise, for this or less.
        margin: Also say whether the interval lies within this distance of 0.
        effect: The effect for which `replicates_needed` is computed, in place of the observed one.

    >>> heights = [[[1.0], [2.0], [3.0]], [[2.0], [4.0], [6.0]]]
    >>> made = xr.Dataset({"height": (("dose", "replicate", "generation"), heights)}, {"dose": [0, 5]})
    >>> compare(made, "height", {"dose": 0})[["dose", "difference", "low", "high", "replicates_needed"]].round(2)
       dose  difference   low  high  replicates_needed
    0     5         2.0 -0.48  4.48                  5
    """
    ways = {"generation": generation, "window": window, "budget": budget, "above": above, "below": below}
    description, values, reached = measured(results, metric, **ways)
    margin = None if margin is None else finite_number("margin", margin, signed=False)
    effect = None if effect is None else finite_number("effect", effect, signed=False)
    history = history_of(results, metric)
    axes = labels_of(history)
    control = place_of(axes, flattened(against), along_arms(history))
    cells, controls = _cells_and_controls(list(axes), values.shape[:-1], control)
    if not len(cells):
        raise InputError("there is nothing to compare: against must name a swept setting that has other values too")

    values = _by_replicate(values)
    with np.errstate(invalid="ignore"):  # two infinities have no difference, and are left out as NaN is
        differences = values[:, cells] - values[:, controls]
    paired = ~np.isnan(differences)
    interval = statistics.mean_interval(differences)
    same = ~np.where(paired, differences, 0).any(axis=0) & paired.any(axis=0)
    same[same] = _are_same_runs(results, list(axes), cells[same], controls[same])
    tested = np.where(same, np.nan, differences)
    needed = statistics.replicates_needed(tested, effect)
    p_values = statistics.p_value(tested)
    table = _cells(history).iloc[cells].reset_index(drop=True)
    table = table.assign(
        pairs=paired.sum(axis=0),
        mean=statistics.mean_interval(np.where(paired, values[:, cells], np.nan)).estimate,
        control=statistics.mean_interval(np.where(paired, values[:, controls], np.nan)).estimate,
        difference=interval.estimate,
        low=np.where(same, np.nan, interval.low),
        high=np.where(same, np.nan, interval.high),
        p=p_values,
        p_holm=statistics.holm(p_values),
        replicates_needed=pd.array(np.where(needed < _LARGEST_EXACT_COUNT, needed, np.nan), "Int64"),
    )
    if margin is not None:
        verdicts = (verdict_on(statistics.Interval(*row), -margin, margin) for row in zip(*interval, strict=True))
        table["equivalent"] = np.where(same, "same run", [_EQUIVALENCE[verdict] for verdict in verdicts])
    if reached is not None:
        share = statistics.mean_interval(_by_replicate(reached)).estimate
        table = table.assign(reached=share[cells], control_reached=share[controls])
    if same.any():
        table["same_run"] = same
    table.attrs["measure"] = _described(results, description)
    return table


def _cells_and_controls(
    axes: Sequence[str], shape: tuple[int, ...], control: Mapping[str, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat index of each cell that is not a control, and that of its control.

    `control` gives the control's index along some of the axes. Along the others it has the cell's own.
    """
    cells = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    only_controls = tuple(slice(control[axis], control[axis] + 1) if axis in control else slice(None) for axis in axes)
    controls = np.broadcast_to(cells[only_controls], shape)
    is_compared = cells != controls
    return cells[is_compared], controls[is_compared]


def _means(results: xr.Dataset, metric: str, measure: Mapping[str, object]) -> pd.DataFrame:
    """Return a table with a row for each cell: its labels, its count of replicates, and its mean and interval."""
    description, values, _ = measured(results, metric, **measure)
    values = _by_replicate(values)
    interval = dict(zip(("mean", "low", "high"), statistics.mean_interval(values), strict=True))
    table = _cells(history_of(results, metric)).assign(replicates=(~np.isnan(values)).sum(axis=0), **interval)
    table.attrs["measure"] = _described(results, description)
    return table


def _by_replicate(values: np.ndarray) -> np.ndarray:
    """Rearrange an array of shape [*axes, replicate] as [replicate, cell], with the cells in row-major order."""
    return values.reshape(-1, values.shape[-1]).T


def _cells(history: xr.DataArray) -> pd.DataFrame:
    """Return a table with a row for each cell: its label along each axis, and its arm's settings."""
    axes = axes_of(history)
    indices = dict(zip(axes, np.indices(history.shape[:-2]), strict=True))
    columns: dict[str, np.ndarray] = {}
    for axis in axes:
        labels = {axis: history[axis].values}
        if axis == ARM:
            labels |= {name: np.asarray(values) for name, values in along_arms(history).items()}
        columns |= {
            f"{name} (setting)" if name in _RESULT_COLUMNS else name: values[indices[axis].ravel()]
            for name, values in labels.items()
        }
    return pd.DataFrame(columns, index=range(int(np.prod(history.shape[:-2]))))


def _are_same_runs(results: xr.Dataset, axes: list[str], cells: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """Return whether each of these cells agrees with its control in every number of every metric.

    That happens when the setting that tells them apart has no effect, and then there is nothing to test. `cells` and
    `controls` are flat indices into the grid that `axes` span.
    """
    same = np.ones(len(cells), bool)
    indices = np.unravel_index(np.stack([cells, controls]), [results.sizes[axis] for axis in axes])
    places: dict[Hashable, np.ndarray] = dict(zip(axes, indices, strict=True))  # each is [cell or control, pair]
    for metric in results.data_vars.values():
        if not same.any():
            break
        values = metric.variable
        # A read costs a millisecond, however small, so what fits is read at once.
        numbers = values.values if values.size <= SLAB else values
        for pair in np.flatnonzero(same):
            cell, control = (
                np.asarray(numbers[tuple(places[d][side, pair] if d in places else slice(None) for d in values.dims)])
                for side in (0, 1)
            )
            same[pair] = ((cell == control) | (pd.isna(cell) & pd.isna(control))).all()
    return same


def _described(results: xr.Dataset, description: str) -> str:
    """Return the description of a measure, with a warning added if the run is unfinished."""
    complete = results.attrs.get("complete", 1)
    if complete < 1:
        return f"{description}, from the {int(100 * complete)}% of the run that is there"
    return description
