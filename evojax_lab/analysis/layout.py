"""What all figures share: their grid of panels, their colours, legends and text."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

WIDE, NARROW = 4, 1  # the most panels in a row: on paper or a laptop, and on a phone
MOST_FACETS = 24
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")  # Okabe & Ito's
_LETTERS_PER_INCH, _KEY = 14, 8  # at 9 points; and the letters that a legend's sample of a line takes


class NotebookFigure(Figure):
    """A figure that a notebook shows as a picture. A plain one shows as text, until pyplot has drawn something."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def facet_grid(panels: int, facets: int, across: int = WIDE) -> tuple[Figure, list[list[Axes]]]:
    """A figure, and its axes by panel and facet. Rows of more than `across` wrap."""
    count = panels if facets == 1 else facets
    columns = math.ceil(count / math.ceil(count / across))
    stride = 1 if facets == 1 else math.ceil(facets / columns) * columns
    rows = math.ceil(panels * stride / columns)
    width = 4.2 if across == NARROW else max(6.0, 0.8 + 3.3 * columns)
    layout = ConstrainedLayoutEngine(wspace=0.05, hspace=0.05)
    figure = NotebookFigure(figsize=(width, 0.6 + 2.5 * rows), layout=layout)
    grid = [[figure.add_subplot(rows, columns, 1 + p * stride + f) for f in range(facets)] for p in range(panels)]
    return figure, grid


def palette(count: int) -> Sequence[Any]:
    """Distinct colours for a few values, and a gradient for many."""
    return _COLOURS if count <= len(_COLOURS) else list(mpl.colormaps["viridis"](np.linspace(0, 0.9, count)))


def legend_below(figure: Figure, handles: Mapping[str, Any]) -> None:
    """One legend for all panels, which reads along its rows."""
    letters = int(figure.get_figwidth() * _LETTERS_PER_INCH)
    layouts = ([list(handles)[first::count] for first in range(count)] for count in range(len(handles), 0, -1))
    columns = next(c for c in layouts if len(c) == 1 or sum(_KEY + max(map(len, labels)) for labels in c) <= letters)
    labels = [label for column in columns for label in column]  # matplotlib fills each column in turn
    figure.legend(
        [handles[label] for label in labels],
        [textwrap.fill(label, letters - _KEY) for label in labels],
        loc="outside lower center",
        ncols=len(columns),
        frameon=False,
        fontsize=9,
    )
    figure.set_figheight(figure.get_figheight() + 0.2 * (len(columns[0]) - 1))


def panel_title(label: str) -> str:
    """A cell's label, with a line for each setting."""
    return literal("\n".join(textwrap.fill(setting, 40) for setting in label.split(", ")))


def literal(text: str) -> str:
    """Text that matplotlib will not read as mathematics."""
    return text.replace("$", r"\$")
