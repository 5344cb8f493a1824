"""Curves with interval bands, in a grid of panels."""

import contextlib
import itertools
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, MaxNLocator

from evojax_lab.analysis.samples import NotInResultsError, Sample, cells, in_order
from evojax_lab.analysis.statistics import mean_and_margin

MOST_FACETS = 24
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")  # Okabe & Ito's
_MOST_IN_LEGEND = 12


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


def draw(chart: Chart, results: xr.Dataset) -> Figure:
    """A row for each panel and a column for each facet. Lines that the results lack are left out."""
    rows = [(panel, lines) for panel in chart.panels if (lines := _available(panel, results))]
    if not rows:
        raise NotInResultsError(chart.name)
    dims = {dim for panel, lines in rows for values in lines.values() for dim in values.dims if dim != panel.x}
    axes = in_order(results, dims)
    facets = list(itertools.islice(cells(results, axes), MOST_FACETS))
    figure, grid = facet_grid(len(rows), len(facets))
    for (panel, lines), row in zip(rows, grid, strict=True):
        for (title, place), plot in zip(facets, row, strict=True):
            _draw_panel(plot, panel, {k: v.isel(place, missing_dims="ignore") for k, v in lines.items()})
            plot.set_title(literal(title.replace(", ", "\n")), fontsize=9)
            if plot is not row[0]:
                plot.sharey(row[0])
        row[0].autoscale(axis="y")
    legends = [dict(zip(*row[0].get_legend_handles_labels()[::-1], strict=True)) for row in grid]
    handles = legends[0]
    if any(legend.keys() != handles.keys() for legend in legends):
        for row in (row for row, legend in zip(grid, legends, strict=True) if len(legend) > 1):
            row[0].legend(frameon=False, fontsize=8)
    elif len(handles) > 1:
        columns = max(1, min(len(handles), int(figure.get_figwidth() * 11 / (6 + max(map(len, handles))))))
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
    return figure


def line_count(chart: Chart, results: xr.Dataset) -> int:
    """How many of a chart's lines the results have. One line is no comparison, and counts as none."""
    found = [len(_available(panel, results)) for panel in chart.panels]
    return sum(found) if all(n >= min(2, len(p.lines)) for n, p in zip(found, chart.panels, strict=True)) else 0


def facet_grid(panels: int, facets: int) -> tuple[Figure, list[list[Axes]]]:
    """A figure, and its axes by panel and facet. Long rows wrap."""
    count = panels * facets
    columns = min(3, count) if facets == 1 else math.ceil(facets / math.ceil(facets / 4))
    stride = 1 if facets == 1 else math.ceil(facets / columns) * columns
    rows = math.ceil(panels * stride / columns)
    figure = Figure(figsize=(max(6.4, 1 + 3.5 * columns), 0.7 + 3.1 * rows), layout="constrained")
    grid = [[figure.add_subplot(rows, columns, 1 + p * stride + f) for f in range(facets)] for p in range(panels)]
    return figure, grid


def literal(text: str) -> str:
    """Text that matplotlib will not read as mathematics."""
    return text.replace("$", r"\$")


def _available(panel: Panel, results: xr.Dataset) -> dict[str, xr.DataArray]:
    lines = {}
    for label, sample in panel.lines.items():
        with contextlib.suppress(NotInResultsError):
            lines[label] = sample(results)
    return lines


def _draw_panel(plot: Axes, panel: Panel, lines: Mapping[str, xr.DataArray]) -> None:
    order, labelled = list(panel.lines), math.ceil(len(panel.lines) / _MOST_IN_LEGEND)
    colours: Any = (
        _COLOURS if len(order) <= len(_COLOURS) else mpl.colormaps["viridis"](np.linspace(0, 0.9, len(order)))
    )
    for label, values in lines.items():
        index, x = order.index(label), values[panel.x].values
        mean, margin = mean_and_margin(values.transpose("replicate", panel.x).values)
        style = {"color": colours[index], "marker": "o" if len(x) <= 16 else None, "markersize": 3}
        plot.plot(x, mean, linewidth=1.5, label=literal(label) if index % labelled == 0 else None, **style)
        plot.fill_between(x, mean - margin, mean + margin, color=colours[index], alpha=0.2, linewidth=0)
    for (label, level), dashes in zip(panel.marks.items(), itertools.cycle(("--", ":")), strict=False):
        plot.axhline(level, color="0.35", linestyle=dashes, linewidth=1, label=label)
    plot.set(xlabel=panel.x_label or panel.x.capitalize(), ylabel=literal(textwrap.fill(panel.y_label, 36)))
    plot.spines[["top", "right"]].set_visible(False)
    plot.grid(alpha=0.25, linewidth=0.5)
    plot.margins(x=0.01)
    ticks = next(iter(lines.values()))[panel.x].values.tolist()
    plot.xaxis.set_major_locator(
        FixedLocator(ticks) if len(ticks) <= 8 else MaxNLocator(6, integer=True, steps=[1, 2, 5, 10])
    )
