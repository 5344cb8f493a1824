"""`plot`, which draws a metric's curves for any sweep, with a line for each value of one swept setting."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.typing import ColorType

from evojax_lab.analysis.curves import Chart, Panel, draw
from evojax_lab.analysis.layout import MOST_FACETS, literal, palette
from evojax_lab.analysis.samples import (
    Sample,
    along_arms,
    axes_of,
    history_of,
    labels_of,
    metric_dims,
    plain,
    spaced,
    study_of,
)
from evojax_lab.errors import InputError, unknown
from evojax_lab.settings.declarations import SettingValue, is_list, spell, whole_number
from evojax_lab.study.given import Named, flattened
from evojax_lab.study.record import place_of

_MOST_LINES = 64
_MOST_RUNS = 10**7
_MOST_VALUES_LISTED = 30  # in an error

# The legend's text for each line, by the value of its setting or in the axis's order. A mapping's keys are `Any`
# because `Mapping` is invariant in them, so that a `dict[int, str]` would fit no wider type.
Labels: TypeAlias = Mapping[Any, str] | Sequence[str]


def plot(
    results: xr.Dataset,
    metric: str = "fitness_mean",
    *,
    lines: str | None = None,
    against: Named = (),
    runs: bool | int = False,
    quantiles: tuple[float, float] | None = None,
    labels: Labels | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    ax: Axes | Sequence[Axes] | np.ndarray | None = None,
) -> Figure:
    """Draw a metric's mean over replicates, with its 95% band.

    A value has the colour of its place on the study's axis, so it keeps that colour in any selection of the results.

    Args:
        results: Any dataset with the dimensions `replicate` and `generation`.
        metric: The variable to draw.
        lines: The dimension with a line for each value. By default it is the control's, or else the first. The
            others get a panel for each combination.
        against: A control, as `compare` takes it. Each line is then the paired difference from its control.
        runs: In place of the band, draw each replicate as a thin line: all of them, or the first so many.
        quantiles: Draw the median, and a band between these two quantiles of the replicates.
        labels: The legend's text for each line: a list in the axis's order, or a mapping from its values.
        xlabel, ylabel: In place of "Generation" and of the metric's meaning.
        ax: Draw in these matplotlib axes, one for each panel, and not in a new figure.

    Returns:
        The figure that was drawn in.

    >>> heights = np.arange(24.0).reshape(2, 3, 4)
    >>> made = xr.Dataset({"height": (("dose", "replicate", "generation"), heights)}, {"dose": [0, 5]})
    >>> figure = plot(made, "height", against={"dose": 0}, labels={5: "Treated"})
    >>> line = figure.axes[0].lines[0]
    >>> line.get_label(), line.get_ydata().tolist()
    ('Treated', [12.0, 12.0, 12.0, 12.0])
    """
    history = history_of(results, metric)
    selected = [str(name) for name, label in history.coords.items() if not label.ndim]
    if lines in selected or (lines is None and selected and not axes_of(history)):
        history = history.expand_dims(lines or selected[0])  # so that the value has its colour and its label
    ordered = history.to_dataset().assign_attrs(results.attrs)
    chart = metric_chart(ordered, metric, lines, against, labels)
    [panel] = chart.panels
    if isinstance(runs, bool):
        runs = ordered.sizes["replicate"] if runs else 0
    else:
        runs = whole_number("runs", runs, 0, _MOST_RUNS)
    chart = chart._replace(
        panels=[panel._replace(x_label=xlabel or "", y_label=panel.y_label if ylabel is None else ylabel)],
        runs=runs,
        quantiles=None if quantiles is None else _checked_quantiles(quantiles),
    )
    figure = draw(chart, ordered, into=_checked_axes(ax))
    if chart.caption and ax is None:
        figure.suptitle(literal(chart.caption), fontsize=9, wrap=True)
    return figure


def metric_chart(
    results: xr.Dataset,
    metric: str,
    lines: str | None = None,
    against: Named = (),
    labels: Labels | None = None,
) -> Chart:
    """Describe the chart of one metric, from arguments as `plot` takes them.

    A metric with a dimension such as `life` is shown along that, at the last generation. The chart's caption says only
    what had to be left out.
    """
    values = results[metric]
    y_label = str(values.attrs.get("long_name", metric)).partition("; ")[0]
    x = next(iter(metric_dims(results, metric)), "generation")
    if x != "generation":
        values = values.isel(generation=-1)
        y_label += f", at generation {int(values['generation'])}"
    axes = {axis: swept for axis, swept in labels_of(values).items() if axis != x}
    given = flattened(against)
    control = place_of(axes, given, along_arms(values))
    if lines is not None and lines not in axes:
        raise unknown("swept setting", lines, axes)
    lines = lines or next(iter([*control, *axes]), None)
    if control:
        y_label += ", minus that with " + ", ".join(f"{name} = {plain(value)}" for name, value in given.items())

    def line(place: Mapping[str, int]) -> Sample:
        chosen = values.isel(place, drop=True)
        if control:
            return lambda _: chosen - values.isel({**place, **control}, drop=True)
        return lambda _: chosen

    if lines is None:
        [name] = _line_names(metric, [metric], labels) if labels else [metric]
        return Chart(metric, "", [Panel(y_label, {name: line({})}, x=x)])
    names = _line_names(lines, axes[lines], labels)
    colours = _colours(results, lines, axes[lines])
    shown = [index for index in spaced(len(names), _MOST_LINES) if control != {lines: index}]
    if not shown:
        raise InputError("there is nothing to draw: against must name a swept setting that has other values too")
    left_out = []
    if len(names) > _MOST_LINES:
        left_out.append(f"{len(shown)} of the {len(names):,} values of {lines} are drawn.")
    facets = math.prod(values.sizes[axis] for axis in axes_of(values) if axis not in (x, lines))
    if facets > MOST_FACETS:
        left_out.append(f"The first {MOST_FACETS} of {facets:,} panels are drawn.")
    marks = {"": 0.0} if control else {}
    panel = Panel(y_label, {names[index]: line({lines: index}) for index in shown}, marks, x)
    return Chart(metric, " ".join(left_out), [panel], dict(zip(names, colours, strict=False)))


def _line_names(axis: str, values: Sequence[SettingValue], labels: Labels | None) -> list[str]:
    """Return the legend's text for each value of an axis: as `labels` gives it, or else "axis = value"."""
    names = [f"{axis} = {plain(value)}" for value in values]
    if isinstance(labels, Mapping):
        # Results hold a tuple as text.
        labels = {spell(value) if isinstance(value, tuple) else value: label for value, label in labels.items()}
        # A value that a selection has dropped may keep its label, so that one mapping serves every figure.
        names = [str(labels.get(value, name)) for value, name in zip(values, names, strict=True)]
        if labels and not any(value in labels for value in values):
            choices = ", ".join(map(spell, values[:_MOST_VALUES_LISTED]))
            raise InputError(f"labels names no value of {axis}; choose from {choices}")
    elif labels is not None:
        if not is_list(labels) or len(labels) != len(values):
            raise InputError(f"labels = {labels!r}: must be a mapping, or a list of {len(values)} for {axis}")
        names = list(map(str, labels))
    if len(set(names)) < len(names):
        raise InputError(f"two values of {axis} have the same label; give each its own")
    return names


def _colours(results: xr.Dataset, axis: str, values: Sequence[SettingValue]) -> list[ColorType]:
    """Return a colour for each value, by its place on the study's whole axis, so that a selection keeps its colours."""
    study = study_of(results)
    whole = study.grid.axes.get(axis, ()) if study else ()
    whole = [plain(value) if isinstance(value, tuple) else value for value in whole]  # as results label them
    places = {value: place for place, value in enumerate(dict.fromkeys([*whole, *values]))}
    colours = palette(len(places))
    return [colours[places[value]] for value in values]


def _checked_quantiles(quantiles: Sequence[float]) -> tuple[float, float]:
    try:
        low, high = map(float, quantiles)
        if 0 <= low < high <= 1:
            return low, high
    except (TypeError, ValueError):
        pass
    raise InputError(f"quantiles = {quantiles!r}: must be two rising numbers from 0 to 1, such as (0.25, 0.75)")


def _checked_axes(ax: Axes | Sequence[Axes] | np.ndarray | None) -> list[Axes]:
    plots = [] if ax is None else np.asarray(ax).ravel().tolist()
    if not all(isinstance(plot, Axes) for plot in plots):
        raise InputError(f"ax is a {type(ax).__name__}: must be matplotlib axes, or a list of them")
    return plots
