"""One life of a replay, as a drawn path and a GIF."""

import math
import os
import textwrap
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.animation import PillowWriter
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from evojax_lab.analysis.layout import literal
from evojax_lab.settings.declarations import whole_number

_MOST_FRAMES = 200
_ARROWS = "^>v<"  # Matplotlib's markers, by heading
_GRID_COLOUR = "#eef1f4"
_PATH_COLOUR = "#0072B2"
_FOOD_COLOUR = "#009E73"
_ANIMAT_COLOUR = "#D55E00"


def draw_life(replay: xr.Dataset, stem: str | os.PathLike[str], life: int = 0) -> tuple[Path, Path]:
    """Write one life's path as `stem`.png and its moves as `stem`.gif. Returns the two paths.

    Args:
        replay: What `replay` or `replay_policy` gave.
        stem: The files' path, without an ending.
        life: Which of its lives, from 0.

    >>> draw_life(replay("runs/forage-learning"), "best", life=3)  # doctest: +SKIP
    """
    life = whole_number("life", life, 0, replay.sizes["life"] - 1, required=True)
    png, gif = Path(f"{stem}.png"), Path(f"{stem}.gif")
    png.parent.mkdir(parents=True, exist_ok=True)
    figure = Figure(figsize=(5.6, 6.2))
    plot = figure.add_axes((0.09, 0.06, 0.87, 0.76))
    figure.suptitle(
        literal(f"{replay.attrs['title']}, life {life}\n{textwrap.fill(replay.attrs['cell'], 70)}"), fontsize=10
    )
    moves = replay.sizes["move"]
    writer = PillowWriter(fps=6)
    with writer.saving(figure, gif, dpi=80):
        for done in (*range(0, moves, math.ceil(moves / _MOST_FRAMES)), moves):
            _draw_moment(plot, replay.isel(life=life), done)
            writer.grab_frame()
    figure.savefig(png, dpi=140)
    return png, gif


def _draw_moment(plot: Axes, life: xr.Dataset, done: int) -> None:
    """Clear the plot, and draw one life as it stands after `done` moves."""
    x, y, heading = (np.append(life[f"start_{name}"], life[name]) for name in ("x", "y", "heading"))
    eaten = life["eaten"].values[done - 1] == 1 if done else np.zeros(life.sizes["food"], bool)
    side = life.attrs["side"]
    food_x, food_y = life["food_x"].values, life["food_y"].values
    plot.clear()
    plot.add_patch(Rectangle((-0.5, -0.5), side, side, color=_GRID_COLOUR, zorder=0))
    steps = np.stack([np.c_[x[:done], y[:done]], np.c_[x[1 : done + 1], y[1 : done + 1]]], axis=1)
    walked = np.abs(steps[:, 1] - steps[:, 0]).sum(axis=1) == 1  # a step round a torus is not drawn across it
    plot.add_collection(
        LineCollection(list(steps[walked]), colors=_PATH_COLOUR, linewidths=2.5, alpha=0.6, capstyle="round")
    )
    plot.scatter(food_x[~eaten], food_y[~eaten], s=90, color=_FOOD_COLOUR, label="Food", zorder=3)
    plot.scatter(food_x[eaten], food_y[eaten], s=90, color="white", edgecolors=_FOOD_COLOUR, label="Eaten", zorder=3)
    plot.scatter(x[0], y[0], s=50, marker="s", color=_PATH_COLOUR, label="Start", zorder=3)
    plot.scatter(x[done], y[done], s=150, marker=_ARROWS[heading[done]], color=_ANIMAT_COLOUR, label="Animat", zorder=4)
    plot.set(
        xlim=(min(0, x.min()) - 1, max(side - 1, x.max()) + 1), ylim=(min(0, y.min()) - 1, max(side - 1, y.max()) + 1)
    )
    plot.set_aspect("equal")
    for axis in (plot.xaxis, plot.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    caption = f"Move {done} of {life.sizes['move']}: {eaten.sum()} of {len(eaten)} eaten"
    plot.legend(
        title=caption,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=4,
        frameon=False,
        fontsize=8,
        markerscale=0.7,
    )
