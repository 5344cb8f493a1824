import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import evojax_lab as lab
from evojax_lab.analysis.curves import Chart, Panel, draw
from evojax_lab.analysis.samples import at
from evojax_lab.papers import xor
from evojax_lab.reports.gallery import drawings
from tests.analysis.invented import invented

GUESSES = "learner.guesses"


@pytest.fixture(scope="module")
def results():
    return invented("nk-diversity", sweep={GUESSES: [30, 0, 10]})


def colours(figure):
    return {line.get_label(): line.get_color() for line in figure.axes[0].lines}


@pytest.mark.lengthy
def test_curves_are_means_and_bands_are_intervals(bits_results):
    [plot] = lab.plot(bits_results, "diversity").axes
    values = bits_results.diversity.values[1].astype(float)
    np.testing.assert_allclose(plot.lines[1].get_ydata(), values.mean(axis=0))
    band = plot.collections[1].get_paths()[0].vertices
    assert np.ptp(band[band[:, 0] == 5, 1]) / 2 == pytest.approx(2.306 * values[:, 5].std(ddof=1) / 3, rel=1e-3)


def test_a_control_gives_paired_differences(results):
    figure = lab.plot(results, against={GUESSES: 0}, labels={30: "Many", 0: "None"}, ylabel="Gain", xlabel="Time")
    plot, values = figure.axes[1], results.fitness_mean.sel({"mutation.per": "locus"})
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["Many", "learner.guesses = 10"]
    differences = values.sel({GUESSES: 30}) - values.sel({GUESSES: 0})
    np.testing.assert_allclose(plot.lines[0].get_ydata(), differences.mean("replicate"))
    band = plot.collections[0].get_paths()[0].vertices
    assert np.ptp(band[band[:, 0] == 2, 1]) / 2 == pytest.approx(
        2.776 * differences.values[:, 2].std(ddof=1) / 5**0.5, 1e-3
    )
    assert (plot.get_xlabel(), plot.get_ylabel()) == ("Time", "Gain")


def test_single_runs_and_quantiles(results):
    cell = results.sel({GUESSES: 10, "mutation.per": "locus"})
    values = cell.fitness_mean.values
    for runs, count in ((True, 5), (2, 2)):
        [paths] = lab.plot(cell, runs=runs).axes[0].collections
        np.testing.assert_array_equal([path[:, 1] for path in paths.get_segments()], values[:count])
    [plot] = lab.plot(cell, quantiles=(0.25, 1)).axes
    np.testing.assert_allclose(plot.lines[0].get_ydata(), np.median(values, axis=0))
    band = plot.collections[0].get_paths()[0].vertices
    np.testing.assert_allclose(np.unique(band[band[:, 0] == 2, 1]), np.sort(values[:, 2])[[1, 4]])


def test_plots_go_into_the_callers_axes(results):
    figure = Figure()
    plots = figure.subfigures(1, 2)[0].subplots(3)
    assert lab.plot(results, ax=plots[:2]) is figure
    for guesses in (0, 30):
        lab.plot(results.sel({GUESSES: guesses, "mutation.per": "locus"}), ax=plots[2], lines=GUESSES)
    assert [len(plot.lines) for plot in plots] == [3, 3, 2]
    assert [text.get_text() for text in plots[2].get_legend().get_texts()] == [f"{GUESSES} = 0", f"{GUESSES} = 30"]


def test_a_value_keeps_its_colour(results):
    whole = colours(lab.plot(results))
    assert len(set(whole.values())) == 3
    for selection in ({GUESSES: [10, 0]}, {GUESSES: 10, "mutation.per": "locus"}):
        assert colours(lab.plot(results.sel(selection))).items() <= whole.items()
    assert colours(lab.plot(results, against={GUESSES: 30}))[f"{GUESSES} = 10"] == whole[f"{GUESSES} = 10"]


def test_a_label_has_one_colour_in_all_panels(results):
    lines = {name: at(name, None, {GUESSES: 0, "mutation.per": "locus"}) for name in ("plastic", "unique")}
    first, second = draw(Chart("", "", [Panel("", lines), Panel("", {"unique": lines["unique"]})]), results).axes
    assert first.lines[0].get_color() != first.lines[1].get_color() == second.lines[0].get_color()


def test_the_xor_figure_names_its_control_by_its_learning_rate():
    [chart] = [chart for chart in xor.PAPER.charts if chart.name == "xor-skill"]
    assert [list(panel.lines)[-1] for panel in chart.panels] == ["Rate 0", "Rate 0"]


def test_a_legend_of_several_rows_reads_in_the_axiss_order():
    guesses = [9, 3, 8, 1, 7, 2, 5]
    figure = lab.plot(invented("bits", sweep={GUESSES: guesses}))
    figure.draw_without_rendering()
    boxes = {text.get_text(): text.get_window_extent() for text in figure.legends[0].get_texts()}
    assert 1 < len({round(box.y0) for box in boxes.values()}) < len(guesses)
    assert sorted(boxes, key=lambda text: (-round(boxes[text].y0), boxes[text].x0)) == [
        f"{GUESSES} = {n}" for n in guesses
    ]
    assert all(0 < box.x0 < box.x1 < figure.bbox.width for box in boxes.values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ax": Figure().subplots()}, "needs 2, one for each value of mutation.per"),
        ({"ax": Figure()}, "ax is a Figure"),
        ({"labels": ["one"]}, "a list of 3"),
        ({"labels": {"30": "Many"}}, "labels names no value of learner.guesses; choose from 30, 0, 10"),
        ({"labels": ["a", "b", "a"]}, "the same label"),
        ({"quantiles": (25, 75)}, "two rising numbers from 0 to 1"),
        ({"quantiles": 0.5}, "two rising numbers from 0 to 1"),
        ({"runs": -1}, "runs = -1"),
        ({"against": {GUESSES: 5}}, "choose learner.guesses from its swept values"),
        ({"lines": "guesses"}, "did you mean learner.guesses"),
    ],
)
def test_bad_plots_are_refused(results, options, message):
    with pytest.raises(lab.InputError, match=message):
        lab.plot(results, **options)


def test_two_numeric_axes_get_facets_and_a_heat_map():
    results = invented("bits", sweep={"mutation.rate": [0.1, 0.2], "crossover.rate": [0.9, 0, 0.5], "landscape.k": [3]})
    control = {"mutation.rate": 0, "crossover.rate": 1, "landscape.k": 0}
    curves, plane, others = (d.draw() for d in drawings(results, ["fitness_mean"], ["plastic", "unique"], control))
    assert [len(plot.lines) for plot in curves.axes] == [2, 2, 2]
    expected = results.fitness_mean.isel(generation=-1).mean("replicate").sortby("crossover.rate").squeeze()
    np.testing.assert_allclose(plane.axes[0].images[0].get_array(), expected)
    np.testing.assert_allclose(others.axes[1].lines[1].get_ydata(), results.unique[1, 1, 0].mean("replicate"))


def test_a_large_sweep_leads_with_its_map_and_says_what_its_curves_leave_out():
    sweep = {"mutation.rate": np.arange(20) / 20, "crossover.rate": np.arange(30) / 30}
    plane, curves = drawings(invented("bits", sweep=sweep), ["plastic"], [], dict.fromkeys(sweep, 0))
    assert plane.draw().axes[0].images[0].get_array().shape == (20, 30)
    assert [len(plot.lines) for plot in curves.draw().axes] == [7] * 6
    assert "7 of the 20 values of mutation.rate" in curves.caption
    assert "6 of the 30 values of crossover.rate" in curves.caption


def test_a_heat_map_of_both_signs_is_centred_on_zero():
    values = xr.DataArray([[-1, 3], [0, 2]], {"a": [1, 2], "b": [3, 4]}, name="effect")
    assert lab.heat_map(values, "a", "b").axes[0].images[0].get_clim() == (-3, 3)
