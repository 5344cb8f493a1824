"""Choosing the few figures that a report shows of any sweep, however large it is."""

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
from evojax_lab.analysis.samples import axes_of, history_of, in_slabs, labels_of, metric_dims, plain, spaced
from evojax_lab.analysis.statistics import mean_interval
from evojax_lab.analysis.sweep_plots import metric_chart
from evojax_lab.study.record import ARM
from evojax_lab.study.stopping import STOPPED_AT

_MOST_LINES = 7
_MOST_FACETS = 6
_MOST_PANELS = 12  # in the figure of the other metrics


class Drawing(NamedTuple):
    """A figure that is yet to be drawn, so that a report can draw it once for wide screens and once for phones.

    Attributes:
        name: The stem of its files.
        caption: The text below it.
        draw: Returns the figure. It takes the optional keyword `across`, which is the most plots in a row.
    """

    name: str
    caption: str
    draw: Callable[..., Figure]


def of_chart(chart: Chart, results: xr.Dataset) -> Drawing:
    """Return a drawing of a chart, filled from these results, which leaves any extreme means off its scale."""
    return Drawing(chart.name, chart.caption, functools.partial(draw, chart._replace(clips_extremes=True), results))


def worth_showing(results: xr.Dataset) -> Iterator[str]:
    """Yield the metrics that a report can draw: those that apply in some cell and add at most one dimension.

    A metric applies where it is finite, but `diverged` only where some agent did.
    """
    for metric in (str(name) for name in results.data_vars if name not in ("evaluations", STOPPED_AT)):
        history = history_of(results, metric)
        ever_applies = _ever_positive if metric == "diverged" else _ever_finite
        if len(metric_dims(results, metric)) < 2 and in_slabs(history, ever_applies).any():
            yield metric


def _ever_positive(values: np.ndarray) -> np.ndarray:
    return np.any(values > 0, axis=-1)


def _ever_finite(values: np.ndarray) -> np.ndarray:
    return np.any(np.isfinite(values), axis=-1)


def drawings(
    results: xr.Dataset, featured: Sequence[str], others: Sequence[str], control: Mapping[str, int]
) -> Iterator[Drawing]:
    """Yield curves and perhaps a heat map for each featured metric, and then one figure of all the others.

    `control` gives the control's index along each axis. Its first axis gets a line for each value, and the rest get
    facets. The figure of the other metrics has no facets, and shows those axes at their controls.
    """
    lines = next(iter(control), None)
    facets = list(control)[1:]
    few_lines, of_lines = _thinned(results, list(control)[:1], _MOST_LINES)
    few, of_facets = _thinned(few_lines, facets, _MOST_FACETS)
    for metric in featured:
        caption = f"{metric}: {results[metric].attrs.get('long_name', metric)}.{of_lines}{of_facets}"
        curves = of_chart(metric_chart(few, metric, lines)._replace(caption=caption), few)
        maps = list(_map(results, metric))
        # The first figure leads the page, so a map goes first if the curves leave cells out.
        yield from [*maps, curves] if of_lines or of_facets else [curves, *maps]
    if others:
        pinned = few_lines.isel({axis: control[axis] for axis in facets})
        charts = [metric_chart(pinned, metric, lines) for metric in others[:_MOST_PANELS]]
        pins = ", ".join(f"{axis} = {plain(pinned[axis].item())}" for axis in facets)
        where = f" where {pins}" if pins else ""
        caption = f"The other metrics{where}: {', '.join(others[:_MOST_PANELS])}.{of_lines}"
        if len(others) > _MOST_PANELS:
            caption += f" Not drawn: {', '.join(others[_MOST_PANELS:])}."
        panels = [chart.panels[0] for chart in charts]
        if lines is None:  # one colour and no legend, since each panel names its metric
            panels = [panel._replace(lines={"": sample}) for panel in panels for sample in panel.lines.values()]
        yield of_chart(Chart("other-metrics", caption, panels, charts[0].colours), pinned)


def _thinned(results: xr.Dataset, axes: Sequence[str], most: int) -> tuple[xr.Dataset, str]:
    """Select at most `most` combinations of these axes, evenly spaced along each.

    Returns the selection, and a sentence for a caption that says what it shows, which is empty if nothing was cut.
    """
    kept = {axis: min(results.sizes[axis], most) for axis in axes}
    while math.prod(kept.values()) > most:
        kept[max(reversed(kept), key=kept.__getitem__)] -= 1
    cut = {axis: spaced(results.sizes[axis], count) for axis, count in kept.items() if count < results.sizes[axis]}
    shares = " and ".join(f"{kept[axis]} of the {results.sizes[axis]:,} values of {axis}" for axis in cut)
    return results.isel(cut), f" It shows {shares}." if cut else ""


def _map(results: xr.Dataset, metric: str) -> Iterator[Drawing]:
    """Yield a heat map of a metric's last means over the two longest numeric axes, or nothing if there are not two."""
    axes = labels_of(results[metric])
    numeric = [axis for axis in axes if axis != ARM and results[axis].dtype.kind in "if" and len(axes[axis]) > 1]
    plane = sorted(numeric, key=lambda axis: -len(axes[axis]))[:2]
    if len(plane) == 2 and not metric_dims(results, metric):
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
