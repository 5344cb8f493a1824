"""Coloured grids: of a number over two swept settings, and of verdicts."""

import itertools
import math

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.figure import Figure

from evojax_lab.analysis.curves import MOST_FACETS, facet_grid, literal
from evojax_lab.analysis.samples import plain

_MOST_TICKS = 8
_VERDICT_COLOURS = {"holds": "#b5e3c9", "fails": "#f5bdb5", "unresolved": "#fcf0c8"}


def heat_map(values: xr.DataArray, y: str, x: str, *, dots: xr.DataArray | None = None) -> Figure:
    """Values over two of their dimensions, with a panel for each combination of the others.

    Values of both signs get a scale centred on 0. Cells where `dots` is true are marked.
    """
    others = [str(dim) for dim in values.dims if dim not in (x, y)]
    places = [
        dict(zip(others, p, strict=True))
        for p in itertools.islice(np.ndindex(*(values.sizes[d] for d in others)), MOST_FACETS)
    ]
    low, high = float(values.min()), float(values.max())
    norm, colours = (
        (CenteredNorm(halfrange=max(-low, high)), "RdBu_r") if low < 0 < high else (Normalize(low, high), "viridis")
    )
    figure, [plots] = facet_grid(1, len(places))
    for plot, place in zip(plots, places, strict=True):
        plane = values.isel(place).sortby([y, x]).transpose(y, x)
        image = plot.imshow(plane.values, cmap=colours, norm=norm, origin="lower", aspect="auto")
        if dots is not None:
            rows, columns = np.nonzero(dots.isel(place).sortby([y, x]).transpose(y, x).values)
            plot.scatter(columns, rows, s=14, color="black", edgecolors="white", linewidths=0.6)
        for axis, name in ((plot.xaxis, x), (plot.yaxis, y)):
            ticks = range(0, plane.sizes[name], math.ceil(plane.sizes[name] / _MOST_TICKS))
            axis.set_ticks(ticks, [f"{plane[name].values[tick]:g}" for tick in ticks], fontsize=8)
            axis.set_label_text(literal(name))
        plot.set_title(literal("\n".join(f"{d} = {plain(plane[d].item())}" for d in others)), fontsize=9)
    figure.colorbar(image, ax=plots, label=literal(str(values.name)))
    return figure


def verdict_map(verdicts: pd.DataFrame) -> Figure:
    """A table of verdicts, with a row for each claim and a column for each reading, in colour."""
    rows, columns = verdicts.shape
    figure = Figure(figsize=(4.6 + 1.25 * columns, 0.9 + 0.34 * rows), layout="constrained")
    plot = figure.add_subplot(xlim=(-0.5, columns - 0.5), ylim=(max(rows, 1) - 0.5, -0.5), frame_on=False)
    for (row, column), verdict in np.ndenumerate(verdicts.fillna("").to_numpy()):
        plot.bar(column, 0.9, 0.95, row - 0.45, color=_VERDICT_COLOURS.get(verdict, "white"))
        plot.text(column, row, verdict, ha="center", va="center", fontsize=9)
    plot.set_xticks(range(columns), [literal(str(name)).replace("=", "\n") for name in verdicts.columns], fontsize=9)
    plot.set_yticks(range(rows), [literal(str(name)) for name in verdicts.index], fontsize=9)
    plot.tick_params(length=0, labeltop=True, labelbottom=False)
    return figure
