"""Curves with their spread over replicates, in a grid of panels."""

import contextlib
import itertools
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, MaxNLocator

from evojax_lab.analysis.layout import MOST_FACETS, WIDE, facet_grid, legend_below, literal, palette, panel_title
from evojax_lab.analysis.samples import NotInResultsError, Sample, cells, in_order, spaced
from evojax_lab.analysis.statistics import mean_interval
from evojax_lab.errors import InputError

_MOST_IN_LEGEND = 12
_LABEL_LETTERS = 28  # in a line that fits beside a panel


class Panel(NamedTuple):
    """Lines on one pair of axes. It is repeated for each combination of the swept settings that they leave open."""

    y_label: str
    lines: Mapping[str, Sample]
    marks: Mapping[str, float] = {}  # labelled horizontal lines
    x: str = "generation"
    x_label: str = ""


class Chart(NamedTuple):
    name: str  # of its files
    caption: str
    panels: Sequence[Panel]
    colours: Mapping[str, Any] = {}  # by a line's label. By default each label has its own, in every panel.
    runs: int = 0  # how many replicates are also drawn singly
    quantiles: tuple[float, float] | None = None  # a band around the median, in place of the mean's interval


def draw(chart: Chart, results: xr.Dataset, across: int = WIDE, into: Sequence[Axes] = ()) -> Figure:
    """A row for each panel and a column for each facet, in a new figure or `into` these axes.

    Lines that the results lack are left out.
    """
    rows = [(panel, lines) for panel in chart.panels if (lines := _available(panel, results))]
    if not rows:
        raise NotInResultsError(chart.name)
    dims = {dim for panel, lines in rows for values in lines.values() for dim in values.dims if dim != panel.x}
    axes = in_order(results, dims)
    facets = list(itertools.islice(cells(results, axes), MOST_FACETS))
    if into and len(into) != len(facets):
        cure = f", one for each value of {' and '.join(axes)}; give as many, or select one value" * bool(axes)
        raise InputError(f"ax has {len(into)} axes, but the plot needs {len(facets)}{cure}")
    figure, grid = (_root(into[0]), [list(into)]) if into else facet_grid(len(rows), len(facets), across)
    labels = dict.fromkeys(label for panel in chart.panels for label in panel.lines)
    chart = chart._replace(colours=chart.colours or dict(zip(labels, palette(len(labels)), strict=False)))
    for (panel, lines), row in zip(rows, grid, strict=True):
        for (title, place), plot in zip(facets, row, strict=True):
            here = {label: values.isel(place, missing_dims="ignore") for label, values in lines.items()}
            _draw_panel(plot, chart, panel, here)
            if title:
                plot.set_title(panel_title(title), fontsize=9)
            if plot is not row[0] and not into:
                plot.sharey(row[0])
        if not into:
            row[0].autoscale(axis="y")
    legends = (dict(zip(*row[0].get_legend_handles_labels()[::-1], strict=True)) for row in grid)
    every = {label: handle for legend in legends if len(legend) > 1 for label, handle in legend.items()}
    if every and into:
        into[0].legend(every.values(), every, fontsize=8, edgecolor="none", handlelength=1.2)
    elif every:
        legend_below(figure, every)
    return figure


def line_count(chart: Chart, results: xr.Dataset) -> int:
    """How many of a chart's lines the results have. One line is no comparison, and counts as none."""
    found = [len(_available(panel, results)) for panel in chart.panels]
    return sum(found) if all(n >= min(2, len(p.lines)) for n, p in zip(found, chart.panels, strict=True)) else 0


def _root(plot: Axes) -> Any:
    """The whole figure, though the axes may be in a subfigure."""
    return plot.figure.figure


def _available(panel: Panel, results: xr.Dataset) -> dict[str, xr.DataArray]:
    lines = {}
    for label, sample in panel.lines.items():
        with contextlib.suppress(NotInResultsError):
            lines[label] = sample(results)
    return lines


def _draw_panel(plot: Axes, chart: Chart, panel: Panel, lines: Mapping[str, xr.DataArray]) -> None:
    x, named = next(iter(lines.values()))[panel.x].values, spaced(len(lines), _MOST_IN_LEGEND)
    for index, (label, values) in enumerate(lines.items()):
        runs, colour = values.transpose("replicate", panel.x).values, chart.colours[label]
        if chart.quantiles:
            centre, low, high = pd.DataFrame(runs).quantile([0.5, *chart.quantiles]).to_numpy()
        else:
            centre, low, high = mean_interval(runs)
        style = {"color": colour, "marker": "o" if len(x) <= 16 else None, "markersize": 3}
        plot.plot(x, centre, linewidth=1.5, label=literal(label) if index in named else None, **style)
        if chart.runs:
            paths = [np.column_stack([x, run]) for run in runs[: chart.runs]]
            plot.add_collection(LineCollection(paths, color=colour, linewidth=0.6, alpha=0.35))
        if chart.quantiles or not chart.runs:
            plot.fill_between(x, low, high, color=colour, alpha=min(0.2, 0.6 / len(lines)), linewidth=0)
    for (label, level), dashes in zip(panel.marks.items(), itertools.cycle(("--", ":")), strict=False):
        plot.axhline(level, color="0.35", linestyle=dashes, linewidth=1, label=literal(label))
    plot.set_xlabel(literal(textwrap.fill(panel.x_label or panel.x.capitalize(), _LABEL_LETTERS)))
    plot.set_ylabel(literal(textwrap.fill(panel.y_label, _LABEL_LETTERS)))
    plot.spines[["top", "right"]].set_visible(False)
    plot.grid(alpha=0.25, linewidth=0.5)
    plot.margins(x=0.02)
    plot.xaxis.set_major_locator(
        FixedLocator(x.tolist()) if len(x) <= 8 else MaxNLocator(6, integer=True, steps=[1, 2, 5, 10])
    )
