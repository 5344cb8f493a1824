import numpy as np
import pytest
import xarray as xr

import evojax_lab as lab
from evojax_lab.analysis.sweep_plots import sweep_figures
from tests.support import SMALL_BITS


def test_curves_are_means_and_bands_are_intervals(bits_results):
    [plot] = lab.plot(bits_results, "diversity").axes
    values = bits_results.diversity.values[1].astype(float)
    np.testing.assert_allclose(plot.lines[1].get_ydata(), values.mean(axis=0))
    band = plot.collections[1].get_paths()[0].vertices
    assert np.ptp(band[band[:, 0] == 5, 1]) / 2 == pytest.approx(2.306 * values[:, 5].std(ddof=1) / 3, rel=1e-3)


def test_two_numeric_axes_get_facets_and_a_heat_map():
    sweep = {"crossover.rate": [0.9, 0, 0.5], "landscape.k": [3]}
    results = lab.run(SMALL_BITS, sweep=sweep, quiet=True)[["fitness_mean"]]
    figures = {name: figure for name, _, figure in sweep_figures(results)}
    assert [len(plot.lines) for plot in figures["fitness_mean"].axes] == [2, 2, 2]
    expected = results.fitness_mean.isel(generation=-1).mean("replicate").sortby("crossover.rate").squeeze()
    np.testing.assert_allclose(figures["fitness_mean-map"].axes[0].images[0].get_array(), expected, rtol=1e-6)


def test_a_heat_map_of_both_signs_is_centred_on_zero():
    values = xr.DataArray([[-1, 3], [0, 2]], {"a": [1, 2], "b": [3, 4]}, name="effect")
    assert lab.heat_map(values, "a", "b").axes[0].images[0].get_clim() == (-3, 3)
