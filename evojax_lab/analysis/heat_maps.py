"""Figures that are coloured grids: of a number over two swept settings, and of verdicts on claims."""

import itertools

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.figure import Figure

from evojax_lab.analysis.layout import MOST_FACETS, NARROW, WIDE, NotebookFigure, facet_grid, literal, panel_title
from evojax_lab.analysis.samples import plain, spaced
from evojax_lab.errors import unknown

_MOST_TICKS = 7  # an axis with no more values than this has a tick at each
_TICKS_OF_MANY = 5  # on a longer axis
_VERDICT_COLOURS = {"holds": "#b5e3c9", "fails": "#f5bdb5", "unresolved": "#fcf0c8"}


def heat_map(values: xr.DataArray, y: str, x: str, *, dots: xr.DataArray | None = None, across: int = WIDE) -> Figure:
    """Return a figure of values over two of their dimensions, with a panel for each combination of the others.

    Args:
        values: The numbers. If they have both signs, the scale is centred on 0.
        y, x: The dimensions that go up and across.
        dots: Cells where this is true are marked.
        across: The most panels in a row.

    >>> effect = xr.DataArray([[-1, 3], [0, 2]], {"k": [0, 5], "cost": [0.1, 0.2]}, name="effect")
    >>> heat_map(effect, "k", "cost", dots=effect > 1).axes[0].images[0].get_clim()
    (-3.0, 3.0)
    """
    for name in (y, x):
        if name not in values.dims:
            raise unknown("dimension", name, map(str, values.dims))
    others = [str(dim) for dim in values.dims if dim not in (x, y)]
    places = [
        dict(zip(others, p, strict=True))
        for p in itertools.islice(np.ndindex(*(values.sizes[d] for d in others)), MOST_FACETS)
    ]
    low, high = float(values.min()), float(values.max())
    has_both_signs = low < 0 < high
    norm = CenteredNorm(halfrange=max(-low, high)) if has_both_signs else Normalize(low, high)
    colours = "RdBu_r" if has_both_signs else "viridis"
    figure, [plots] = facet_grid(1, len(places), across)
    for plot, place in zip(plots, places, strict=True):
        plane = values.isel(place).sortby([y, x]).transpose(y, x)
        image = plot.imshow(plane.values, cmap=colours, norm=norm, origin="lower", aspect="auto")
        if dots is not None:
            rows, columns = np.nonzero(dots.isel(place).sortby([y, x]).transpose(y, x).values)
            plot.scatter(columns, rows, s=14, color="black", edgecolors="white", linewidths=0.6)
        for axis, name in ((plot.xaxis, x), (plot.yaxis, y)):
            size = plane.sizes[name]
            ticks = spaced(size, _MOST_TICKS if size <= _MOST_TICKS else _TICKS_OF_MANY)
            axis.set_ticks(ticks, [_tick(plane[name].values[tick]) for tick in ticks], fontsize=9)
            axis.set_label_text(literal(name))
        plot.set_title(panel_title(", ".join(f"{d} = {plain(plane[d].item())}" for d in others)), fontsize=9)
    beside = plots[0] if across == NARROW else plots
    figure.colorbar(
        image, ax=beside, label=literal(str(values.name or "")), location="top" if across == NARROW else "right"
    )
    return figure


def verdict_map(verdicts: pd.DataFrame) -> Figure:
    """Return a figure of a table of verdicts in colour, with a row for each claim and a column for each reading.

    Args:
        verdicts: Each entry is "holds", "fails", "unresolved" or missing.

    >>> table = pd.DataFrame({"open edges": ["holds"], "walls": ["fails"]}, index=["Learning helps"])
    >>> [text.get_text() for text in verdict_map(table).axes[0].texts]
    ['holds', 'fails']
    """
    rows, columns = verdicts.shape
    figure = NotebookFigure(figsize=(4.6 + 1.25 * columns, 0.9 + 0.34 * rows), layout="constrained")
    plot = figure.add_subplot(xlim=(-0.5, columns - 0.5), ylim=(max(rows, 1) - 0.5, -0.5), frame_on=False)
    for (row, column), verdict in np.ndenumerate(verdicts.fillna("").to_numpy()):
        plot.bar(column, 0.9, 0.95, row - 0.45, color=_VERDICT_COLOURS.get(verdict, "white"))
        plot.text(column, row, verdict, ha="center", va="center", fontsize=9)
    plot.set_xticks(range(columns), [literal(str(name)).replace("=", "\n") for name in verdicts.columns], fontsize=9)
    plot.set_yticks(range(rows), [literal(str(name)) for name in verdicts.index], fontsize=9)
    plot.tick_params(length=0, labeltop=True, labelbottom=False)
    return figure


def _tick(value: object) -> str:
    return f"{value:g}" if isinstance(value, float | np.floating) else literal(str(value))
