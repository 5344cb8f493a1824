"""One wild agent must not ruin a report's figures or a table's numbers."""

import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.analysis.extremes import readable_view
from evojax_lab.reports import gallery
from tests.analysis.invented import invented

SWEEP = {"learner.guesses": [0, 10], "mutation.rate": [0.01, 0.1]}
SPREAD = np.random.default_rng(0).uniform(0.5, 1.5, (5, 40))


def figures(results):
    return [drawing.draw() for drawing in gallery.drawings(results, ["fitness_mean"], [], dict.fromkeys(SWEEP, 0))]


def test_a_reports_figures_are_scaled_to_the_rest_and_say_what_lies_off_them():
    results = invented("bits", ["fitness_mean"], sweep=SWEEP)
    tame = figures(results)
    results["fitness_mean"][1, 1, 0, -1] = -5e34
    curves, heat_map = figures(results)
    low, high = curves.axes[1].get_ylim()
    assert -1 < low < high < 2
    assert "Means as far as -1e+34 lie off the scale" in curves.axes[0].texts[0].get_text()
    assert [line.get_xdata().tolist() for line in curves.axes[1].lines if line.get_marker() == "v"] == [[], [3]]
    [median] = [line for line in curves.axes[1].lines if line.get_linestyle() == ":"]
    np.testing.assert_allclose(median.get_ydata(), results["fitness_mean"][1, 1].median("replicate"))
    assert heat_map.axes[0].images[0].get_clim()[0] > -2
    assert "-1e+34 lie off the scale" in heat_map.get_supxlabel()
    assert not tame[0].axes[0].texts
    assert not tame[1].get_supxlabel()
    assert lab.summary(results, text=True)["fitness_mean"][3] == "-1.0e+34 [-3.8e+34, 1.8e+34]"


@pytest.mark.parametrize(
    "values",
    [
        SPREAD * 0.1 ** np.arange(40),  # an error that decays to nothing
        SPREAD * 2.0 ** np.arange(40),  # steady growth
        1e20 * SPREAD,
        np.eye(5, 40),  # a rare event
        np.full((5, 40), np.nan),
    ],
)
def test_ordinary_numbers_of_any_size_stay_on_the_scale(values):
    assert readable_view([values]) is None
