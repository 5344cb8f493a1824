"""Drawing a `Chart`: curves with their spread over replicates, in a grid of panels."""

import contextlib
import itertools
import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, MaxNLocator
from matplotlib.typing import ColorType

from evojax_lab.analysis.extremes import View, readable_view
from evojax_lab.analysis.layout import MOST_FACETS, WIDE, facet_grid, legend_below, literal, palette, panel_title
from evojax_lab.analysis.samples import NotInResultsError, Sample, cells, in_order, spaced
from evojax_lab.analysis.statistics import mean_interval
from evojax_lab.errors import InputError

_MOST_IN_LEGEND = 12
_LABEL_LETTERS = 28  # in a line that fits beside a panel
_NOTE_LETTERS = 48  # in a line that fits below one
_MOST_POINTS_WITH_MARKERS = 16
_MOST_POINTS_WITH_TICKS = 8  # a longer line has ticks at round numbers instead


class Panel(NamedTuple):
    """Lines that share one pair of axes.

    The panel is drawn once for each *facet*, which is a combination of the swept settings that the lines leave open.

    Attributes:
        y_label: The label of the vertical axis.
        lines: The sample behind each line, by its label in the legend.
        marks: The height of each horizontal reference line, by its label.
        x: The dimension along the horizontal axis.
        x_label: The label of that axis. By default it is the dimension's name.
    """

    y_label: str
    lines: Mapping[str, Sample]
    marks: Mapping[str, float] = {}
    x: str = "generation"
    x_label: str = ""


class Chart(NamedTuple):
    """A description of a figure, which `draw` fills from any results that have its lines.

    Attributes:
        name: The stem of the figure's files.
        caption: The text that goes with the figure.
        panels: The figure's panels, in order.
        colours: The colour of each line, by its label. By default each label gets one, and keeps it in every panel.
        runs: How many replicates are drawn as thin lines, in place of the band of the mean's interval.
        quantiles: If given, each line is the median, and its band lies between these two quantiles of the replicates.
        clips_extremes: Whether means that are far beyond the rest are left off the scale, with a note.
    """

    name: str
    caption: str
    panels: Sequence[Panel]
    colours: Mapping[str, ColorType] = {}
    runs: int = 0
    quantiles: tuple[float, float] | None = None
    clips_extremes: bool = False


def draw(chart: Chart, results: xr.Dataset, across: int = WIDE, into: Sequence[Axes] = ()) -> Figure:
    """Draw a chart, with a row for each panel and a column for each facet, and return the figure.

    Lines that the results lack are left out. Raises `NotInResultsError` if they lack every line.

    Args:
        chart: What to draw.
        results: The dataset from which the lines' samples are taken.
        across: The most plots in a row of a new figure.
        into: Existing axes to draw in, one for each facet, for a chart with one panel.
    """
    available = [(panel, _available(panel, results)) for panel in chart.panels]
    rows = [(panel, lines) for panel, lines in available if lines]
    if not rows:
        raise NotInResultsError(chart.name)
    dims = {dim for panel, lines in rows for values in lines.values() for dim in values.dims if dim != panel.x}
    axes = in_order(results, dims)
    facets = list(itertools.islice(cells(results, axes), MOST_FACETS))
    if into and len(into) != len(facets):
        cure = f", one for each value of {' and '.join(axes)}; give as many, or select one value" if axes else ""
        raise InputError(f"ax has {len(into)} axes, but the plot needs {len(facets)}{cure}")
    if into:
        figure = _root(into[0])
        grid = [list(into)]
    else:
        figure, grid = facet_grid(len(rows), len(facets), across)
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
            _note_below(row[0], f"{view.note} Triangles mark them, and dotted lines are medians over replicates.")
        elif not into:
            row[0].autoscale(axis="y")
    every = _legend_entries([row[0] for row in grid])
    if every and into:
        into[0].legend(every.values(), every, fontsize=8, edgecolor="none", handlelength=1.2)
    elif every:
        legend_below(figure, every)
    return figure


def line_count(chart: Chart, results: xr.Dataset) -> int:
    """Count the lines of a chart that the results have, or return 0 if any panel would be left with too few.

    A panel that compares several lines needs at least two of them, and any other needs its one.
    """
    counts = [len(_available(panel, results)) for panel in chart.panels]
    if any(count < min(2, len(panel.lines)) for count, panel in zip(counts, chart.panels, strict=True)):
        return 0
    return sum(counts)


def _legend_entries(plots: Sequence[Axes]) -> dict[str, Artist]:
    """Return the lines of these plots by label. A plot with one label needs no legend, and adds nothing."""
    entries: dict[str, Artist] = {}
    for plot in plots:
        handles, labels = plot.get_legend_handles_labels()
        if len(set(labels)) > 1:
            entries.update(zip(labels, handles, strict=True))
    return entries


def _note_below(plot: Axes, note: str) -> None:
    """Write a note under the label of a plot's horizontal axis."""
    plot.annotate(
        textwrap.fill(note, _NOTE_LETTERS),
        xy=(0.5, 0),
        xytext=(0, -3),
        xycoords=plot.xaxis.label,
        textcoords="offset points",
        ha="center",
        va="top",
        size=8,
        style="italic",
    )


def _root(plot: Axes) -> Figure:
    """Return the whole figure that holds these axes, though they may be in a subfigure."""
    return plot.figure.figure


def _available(panel: Panel, results: xr.Dataset) -> dict[str, xr.DataArray]:
    """Return the values of those of a panel's lines that the results have, by label."""
    lines = {}
    for label, sample in panel.lines.items():
        with contextlib.suppress(NotInResultsError):
            lines[label] = sample(results)
    return lines


def _draw_panel(plot: Axes, chart: Chart, panel: Panel, lines: Mapping[str, xr.DataArray], view: View | None) -> None:
    """Draw one facet of a panel, within `view` if there is one. Each line is over `replicate` and `panel.x`."""
    x = next(iter(lines.values()))[panel.x].values
    in_legend = spaced(len(lines), _MOST_IN_LEGEND)
    for index, (label, values) in enumerate(lines.items()):
        runs = values.transpose("replicate", panel.x).values
        colour = chart.colours[label]
        legend_label = literal(label) if index in in_legend else None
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
            plot.plot(here, centre, "o", color=colour, label=legend_label)
            plot.vlines(here, low, high, color=colour, linewidth=1.5)
            singles = runs[: chart.runs, 0]
            plot.scatter(
                np.repeat(here + 0.1 / len(lines), len(singles)), singles, s=8, color=colour, alpha=0.35, linewidths=0
            )
            continue
        marker = "o" if len(x) <= _MOST_POINTS_WITH_MARKERS else None
        plot.plot(x, centre, linewidth=1.5, label=legend_label, color=colour, marker=marker, markersize=3)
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
    if len(x) <= _MOST_POINTS_WITH_TICKS:
        plot.xaxis.set_major_locator(FixedLocator(x.tolist()))
    else:
        plot.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))


def _view_of(panel: Panel, facets: Sequence[Mapping[str, xr.DataArray]]) -> View | None:
    """Return the range that a row of panels should show, if it has wild means."""
    return readable_view([v.transpose("replicate", panel.x).values for lines in facets for v in lines.values()])


def _mark_off_scale(
    plot: Axes, view: View, x: np.ndarray, runs: np.ndarray, means: np.ndarray, colour: ColorType
) -> None:
    """Put a triangle on the edge where a line's mean is beyond the view, and draw its median, which is not wild."""
    for is_beyond, edge, marker in ((means < view.low, view.low, "v"), (means > view.high, view.high, "^")):
        edges = np.full(is_beyond.sum(), edge)
        plot.plot(x[is_beyond], edges, marker, color=colour, markersize=4, clip_on=False, in_layout=False)
    if ((means < view.low) | (means > view.high)).any():
        plot.plot(x, pd.DataFrame(runs).median().to_numpy(), ":", color=colour, linewidth=1.5)
