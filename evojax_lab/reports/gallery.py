"""The few figures that a report shows of any sweep."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from evojax_lab.analysis.curves import Chart, draw
from evojax_lab.analysis.extremes import View, readable_view
from evojax_lab.analysis.heat_maps import heat_map
from evojax_lab.analysis.layout import WIDE
from evojax_lab.analysis.samples import axes_of, history_of, in_slabs, labels_of, own_dims, plain, spaced
from evojax_lab.analysis.statistics import mean_interval
from evojax_lab.analysis.sweep_plots import metric_chart
from evojax_lab.study.record import ARM
from evojax_lab.study.stopping import STOPPED_AT

_MOST_LINES, _MOST_FACETS, _MOST_PANELS = 7, 6, 12


class Drawing(NamedTuple):
    name: str  # of its files
    caption: str
    draw: Callable[..., Figure]  # takes `across`, the most panels in a row


def of_chart(chart: Chart, results: xr.Dataset) -> Drawing:
    return Drawing(chart.name, chart.caption, functools.partial(draw, chart._replace(clips_extremes=True), results))


def worth_showing(results: xr.Dataset) -> Iterator[str]:
    """The metrics that apply in some cell, and have at most one dimension of their own."""
    for metric in (str(name) for name in results.data_vars if name not in ("evaluations", STOPPED_AT)):
        applies = (lambda values: values > 0) if metric == "diverged" else np.isfinite
        history = history_of(results, metric)
        if (
            len(own_dims(results, metric)) < 2
            and in_slabs(history, lambda values, applies=applies: applies(values).any(axis=-1)).any()  # type: ignore[misc]
        ):
            yield metric


def drawings(
    results: xr.Dataset, featured: Sequence[str], others: Sequence[str], control: Mapping[str, int]
) -> Iterator[Drawing]:
    """Curves and a heat map for each featured metric, and then the others together in one figure.

    `control` has an index along each axis. The first axis has the lines.
    """
    lines, facets = next(iter(control), None), list(control)[1:]
    few_lines, of_lines = _thinned(results, list(control)[:1], _MOST_LINES)
    few, of_facets = _thinned(few_lines, facets, _MOST_FACETS)
    for metric in featured:
        caption = f"{metric}: {results[metric].attrs.get('long_name', metric)}.{of_lines}{of_facets}"
        curves = of_chart(metric_chart(few, metric, lines)._replace(caption=caption), few)
        maps = list(_map(results, metric))
        yield from [*maps, curves] if of_lines or of_facets else [curves, *maps]  # first, the one that shows more
    if others:
        pinned = few_lines.isel({axis: control[axis] for axis in facets})
        charts = [metric_chart(pinned, metric, lines) for metric in others[:_MOST_PANELS]]
        where = "".join(f", {axis} = {plain(pinned[axis].item())}" for axis in facets).replace(",", " where", 1)
        caption = f"The other metrics{where}: {', '.join(others[:_MOST_PANELS])}.{of_lines}"
        caption += f" Not drawn: {', '.join(others[_MOST_PANELS:])}." * (len(others) > _MOST_PANELS)
        panels = [chart.panels[0] for chart in charts]
        if lines is None:  # one colour and no legend, since each panel names its metric
            panels = [panel._replace(lines={"": sample}) for panel in panels for sample in panel.lines.values()]
        yield of_chart(Chart("other-metrics", caption, panels, charts[0].colours), pinned)


def _thinned(results: xr.Dataset, axes: Sequence[str], most: int) -> tuple[xr.Dataset, str]:
    """At most so many combinations of these axes, evenly spaced along each, and a note of what is left."""
    kept = {axis: min(results.sizes[axis], most) for axis in axes}
    while math.prod(kept.values()) > most:
        kept[max(reversed(kept), key=kept.__getitem__)] -= 1
    cut = {axis: spaced(results.sizes[axis], count) for axis, count in kept.items() if count < results.sizes[axis]}
    shares = " and ".join(f"{kept[axis]} of the {results.sizes[axis]:,} values of {axis}" for axis in cut)
    return results.isel(cut), f" It shows {shares}." * bool(cut)


def _map(results: xr.Dataset, metric: str) -> Iterator[Drawing]:
    """Over the two longest numeric axes, if there are two."""
    axes = labels_of(results[metric])
    numeric = [axis for axis in axes if axis != ARM and results[axis].dtype.kind in "if" and len(axes[axis]) > 1]
    plane = sorted(numeric, key=lambda axis: -len(axes[axis]))[:2]
    if len(plane) == 2 and not own_dims(results, metric):
        few, note = _thinned(results, [axis for axis in axes_of(results[metric]) if axis not in plane], _MOST_FACETS)
        last = history_of(few, metric).isel(generation=-1)
        means = last.isel(replicate=0, drop=True).copy(data=mean_interval(last).estimate)
        caption = f"{metric} at generation {int(last['generation'])}, as the mean over replicates.{note}"
        view = readable_view([last.transpose("replicate", ...).values.reshape(last.sizes["replicate"], -1)])
        yield Drawing(f"{metric}-map", caption, functools.partial(_map_within, view, means, plane[1], plane[0]))


def _map_within(view: View | None, means: xr.DataArray, y: str, x: str, across: int = WIDE) -> Figure:
    """Draw a heat map whose colours span the view. A cell beyond it takes the last colour, and gets a dot."""
    if view is None:
        return heat_map(means, y, x, across=across)
    clipped = means.clip(view.low, view.high)
    figure = heat_map(clipped, y, x, dots=(clipped != means) & means.notnull(), across=across)
    figure.supxlabel(f"{view.note} Their cells have dots.", fontsize=8, style="italic", wrap=True)
    return figure
