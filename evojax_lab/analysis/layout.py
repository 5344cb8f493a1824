"""What all figures share: their grid of panels, their colours, legends and text."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import final

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.typing import ColorType

WIDE = 4  # the most plots in a row, on paper or a laptop
NARROW = 1  # the same on a phone
MOST_FACETS = 24  # any further ones are not drawn
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")  # Okabe & Ito's
_LETTERS_PER_INCH = 14  # at 9 points
_KEY_LETTERS = 8  # the width of a legend's sample of a line, in letters
_TITLE_LETTERS = 40  # in one line of a panel's title


@final
class NotebookFigure(Figure):
    """A figure that a notebook shows as a picture. A plain one shows as text, until pyplot has drawn something."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def facet_grid(panels: int, facets: int, across: int = WIDE) -> tuple[Figure, list[list[Axes]]]:
    """Make an empty figure, and return it with its axes, indexed by panel and then by facet.

    Each panel starts a new row of its facets, unless there is only one facet, when the panels stand side by side. A row
    of more than `across` plots wraps, into rows of about equal length.
    """
    count = panels if facets == 1 else facets
    columns = math.ceil(count / math.ceil(count / across))
    stride = 1 if facets == 1 else math.ceil(facets / columns) * columns
    rows = math.ceil(panels * stride / columns)
    width = 4.2 if across == NARROW else max(6.0, 0.8 + 3.3 * columns)
    layout = ConstrainedLayoutEngine(wspace=0.05, hspace=0.05)
    figure = NotebookFigure(figsize=(width, 0.6 + 2.5 * rows), layout=layout)
    grid = [[figure.add_subplot(rows, columns, 1 + p * stride + f) for f in range(facets)] for p in range(panels)]
    return figure, grid


def palette(count: int) -> Sequence[ColorType]:
    """Return at least `count` colours: distinct ones for a few lines, and a gradient for many."""
    return _COLOURS if count <= len(_COLOURS) else list(mpl.colormaps["viridis"](np.linspace(0, 0.9, count)))


def legend_below(figure: Figure, handles: Mapping[str, Artist]) -> None:
    """Add one legend for all panels below a figure, from its lines by label, and make the figure taller to fit it.

    The legend has as many columns as fit the figure's width, and reads along its rows.
    """
    letters = int(figure.get_figwidth() * _LETTERS_PER_INCH)
    for count in range(len(handles), 0, -1):
        columns = [list(handles)[first::count] for first in range(count)]
        if sum(_KEY_LETTERS + max(map(len, column)) for column in columns) <= letters:
            break
    labels = [label for column in columns for label in column]  # matplotlib fills each column in turn
    figure.legend(
        [handles[label] for label in labels],
        [textwrap.fill(label, letters - _KEY_LETTERS) for label in labels],
        loc="outside lower center",
        ncols=len(columns),
        frameon=False,
        fontsize=9,
    )
    figure.set_figheight(figure.get_figheight() + 0.2 * (len(columns[0]) - 1))


def panel_title(label: str) -> str:
    """Turn a cell's label, such as "a = 1, b = 2", into a title with a line for each setting."""
    return literal("\n".join(textwrap.fill(setting, _TITLE_LETTERS) for setting in label.split(", ")))


def literal(text: str) -> str:
    """Escape text so that matplotlib will not read any of it as mathematics."""
    return text.replace("$", r"\$")
