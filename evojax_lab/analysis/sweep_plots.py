"""Figures for any sweep."""

import math
from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from evojax_lab.analysis.curves import MOST_FACETS, Chart, Panel, draw
from evojax_lab.analysis.heat_maps import heat_map
from evojax_lab.analysis.samples import at, axes_of, history_of, in_slabs, part, plain, settings_of, study_of
from evojax_lab.analysis.statistics import mean_and_margin
from evojax_lab.errors import unknown
from evojax_lab.study.record import ARM

_MOST_LINES = 64


def plot(results: xr.Dataset, metric: str = "fitness_mean", *, lines: str | None = None) -> Figure:
    """A metric's mean over replicates, with its 95% band.

    Args:
        results: Any dataset with the dimensions `replicate` and `generation`.
        metric: The variable to draw.
        lines: The dimension with a line for each value; by default the first. The others get a panel for
            each combination.
    """
    ordered = history_of(results, metric).to_dataset().assign_attrs(results.attrs)
    return draw(_chart(ordered, metric, lines), ordered)


def sweep_figures(results: xr.Dataset) -> Iterator[tuple[str, str, Figure]]:
    """The name, caption and figure of every metric that has something to show."""
    generation = int(results["generation"][-1])
    for metric in (str(name) for name in results.data_vars if name != "evaluations"):
        history = history_of(results, metric)
        shown = (lambda values: values > 0) if metric == "diverged" else np.isfinite
        if len(own := _own_dims(results, metric)) > 1:
            continue
        if not in_slabs(history, lambda values, shown=shown: shown(values).any(axis=-1)).any():  # type: ignore[misc]
            continue
        chart = _chart(results, metric, None)
        yield chart.name, chart.caption, draw(chart, results)
        numeric = [a for a in axes_of(history) if a != ARM and results[a].dtype.kind in "if" and results.sizes[a] > 1]
        if len(plane := sorted(numeric, key=lambda axis: -results.sizes[axis])[:2]) == 2 and not own:
            last = history.isel(generation=-1)
            means = last.isel(replicate=0, drop=True).copy(data=mean_and_margin(np.moveaxis(last.values, -1, 0))[0])
            caption = f"{metric} at generation {generation}, as the mean over replicates."
            yield f"{metric}-map", caption, heat_map(means, *plane[::-1])


def _own_dims(results: xr.Dataset, metric: str) -> list[str]:
    """Those that a metric adds, such as `life`, which a run names in an attribute. Format 1 had only two."""
    added = results.attrs.get("metric_dims", "life angle" if study_of(results) else "").split()
    return [str(dim) for dim in results[metric].dims if dim in added]


def _chart(results: xr.Dataset, metric: str, lines: str | None) -> Chart:
    x = next(iter(_own_dims(results, metric)), "generation")
    axes = [axis for axis in axes_of(results[metric]) if axis != x]
    if lines is not None and lines not in axes:
        raise unknown("swept setting", lines, axes)
    lines = lines or next(iter(axes), None)
    meaning = results[metric].attrs.get("long_name", metric)
    caption = f"{metric}: {meaning}."
    place = {} if x == "generation" else {"generation": -1}
    if place:
        caption += f" At generation {int(results['generation'][-1])}."
    samples = {metric: part(at(metric), **place)}
    if lines is not None:
        values = settings_of(results)[lines]
        shown = range(0, len(values), math.ceil(len(values) / _MOST_LINES))
        samples = {f"{lines} = {plain(values[n])}": part(at(metric), **place, **{lines: n}) for n in shown}
        if len(shown) < len(values):
            caption += f" {len(shown)} of the {len(values):,} values of {lines} are drawn."
    if (facets := math.prod(results.sizes[axis] for axis in axes if axis != lines)) > MOST_FACETS:
        caption += f" The first {MOST_FACETS} of {facets:,} panels are drawn."
    return Chart(metric, caption, [Panel(meaning, samples, x=x)])
