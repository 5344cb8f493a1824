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

from evojax_lab.analysis.extremes import View, readable_view
from evojax_lab.analysis.layout import MOST_FACETS, WIDE, facet_grid, legend_below, literal, palette, panel_title
from evojax_lab.analysis.samples import NotInResultsError, Sample, cells, in_order, spaced
from evojax_lab.analysis.statistics import mean_interval
from evojax_lab.errors import InputError

_MOST_IN_LEGEND = 12
_LABEL_LETTERS = 28  # in a line that fits beside a panel
_NOTE_LETTERS = 48  # in a line that fits below one
_NOTE_STYLE: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "va": "top", "size": 8, "style": "italic"}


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
    clips_extremes: bool = False  # whether wild means are left off the scale, with a note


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
        cut = [{label: v.isel(place, missing_dims="ignore") for label, v in lines.items()} for _, place in facets]
        view = _view_of(panel, cut) if chart.clips_extremes else None
        for (title, _), here, plot in zip(facets, cut, row, strict=True):
            _draw_panel(plot, chart, panel, here, view)
            if title:
                plot.set_title(panel_title(title), fontsize=9)
            if plot is not row[0] and not into:
                plot.sharey(row[0])
        if view:
            row[0].set_ylim(view.low, view.high)
            note = f"{view.note} Triangles mark them, and dotted lines are medians over replicates."
            row[0].annotate(textwrap.fill(note, _NOTE_LETTERS), (0.5, 0), (0, -3), row[0].xaxis.label, **_NOTE_STYLE)
        elif not into:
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


def _draw_panel(plot: Axes, chart: Chart, panel: Panel, lines: Mapping[str, xr.DataArray], view: View | None) -> None:
    x, named = next(iter(lines.values()))[panel.x].values, spaced(len(lines), _MOST_IN_LEGEND)
    for index, (label, values) in enumerate(lines.items()):
        runs, colour = values.transpose("replicate", panel.x).values, chart.colours[label]
        if chart.quantiles:
            centre, low, high = pd.DataFrame(runs).quantile([0.5, *chart.quantiles]).to_numpy()
        else:
            centre, low, high = mean_interval(runs)
        if view:
            _mark_off_scale(plot, view, x, runs, centre, colour)
            # A line that left the view, or a band taller than the view, would cover the others.
            is_shown = (view.low <= centre) & (centre <= view.high)
            has_band = is_shown & (high - low <= view.high - view.low)
            centre, low, high = np.where([is_shown, has_band, has_band], [centre, low, high], np.nan)
        if len(x) == 1:
            # A band would have no width, as in a retest. So the lines become points that stand side by side, with bars.
            here = x + (index + 0.5) / len(lines) - 0.5
            plot.plot(here, centre, "o", color=colour, label=literal(label) if index in named else None)
            plot.vlines(here, low, high, color=colour, linewidth=1.5)
            singles = runs[: chart.runs, 0]
            plot.scatter(
                np.repeat(here + 0.1 / len(lines), len(singles)), singles, s=8, color=colour, alpha=0.35, linewidths=0
            )
            continue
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
    plot.margins(x=0.02 if len(x) > 1 else 0.5 / len(lines))
    plot.xaxis.set_major_locator(
        FixedLocator(x.tolist()) if len(x) <= 8 else MaxNLocator(6, integer=True, steps=[1, 2, 5, 10])
    )


def _view_of(panel: Panel, facets: Sequence[Mapping[str, xr.DataArray]]) -> View | None:
    """Return the range that a row of panels should show, if it has wild means."""
    return readable_view([v.transpose("replicate", panel.x).values for lines in facets for v in lines.values()])


def _mark_off_scale(plot: Axes, view: View, x: np.ndarray, runs: np.ndarray, means: np.ndarray, colour: Any) -> None:
    """Put a triangle on the edge where a line's mean is beyond the view, and draw its median, which is not wild."""
    for is_beyond, edge, marker in ((means < view.low, view.low, "v"), (means > view.high, view.high, "^")):
        edges = np.full(is_beyond.sum(), edge)
        plot.plot(x[is_beyond], edges, marker, color=colour, markersize=4, clip_on=False, in_layout=False)
    if ((means < view.low) | (means > view.high)).any():
        plot.plot(x, pd.DataFrame(runs).median().to_numpy(), ":", color=colour, linewidth=1.5)
