"""Simulated data with a known answer."""

import json

import numpy as np
import pytest
import scipy.stats
import xarray as xr

import evojax_lab as lab
from evojax_lab.analysis.statistics import Interval, holm, p_value, replicates_needed
from tests.support import assert_share


def results_of(values, **others):
    """`values` is [trial, arm, replicate, generation]."""
    sweep = {"trial": list(range(len(values))), "arm": list(range(values.shape[1]))}
    dims, coords = (*sweep, "replicate", "generation"), sweep | {"generation": range(values.shape[3])}
    variables = {name: (dims, np.broadcast_to(v, values.shape)) for name, v in ({"m": values} | others).items()}
    return xr.Dataset(variables, coords, {"study": json.dumps({"settings": {}, "sweep": sweep})})


def simulated(trials, replicates, effect):
    """Replicates differ far more than arms do, and generations within one are not independent."""
    random = np.random.default_rng(0)
    values = 50 * random.normal(size=(trials, 1, replicates, 1)) + random.normal(size=(trials, 2, replicates, 1))
    return values + 0.3 * random.normal(size=(trials, 2, replicates, 6)) + effect * np.arange(2)[:, None, None]


@pytest.mark.parametrize("measure", [{"generation": 2}, {"window": (1, 5)}])
def test_intervals_cover_at_their_stated_rate(measure):
    table = lab.compare(results_of(simulated(1500, 5, 0.7)), "m", {"arm": 0}, **measure)
    assert_share((table.low < 0.7) & (table.high > 0.7), 0.95)
    assert ((table.p < 0.05) == ((table.low > 0) | (table.high < 0))).all()
    assert (table.high - table.low).mean() < 5


def test_times_to_a_threshold_keep_the_runs_that_never_reach_it():
    chances, length = np.array([0.03, 0.08]), 25
    times = np.random.default_rng(0).geometric(chances[:, None], (1500, 2, 30)) - 1
    results = results_of(np.float32(np.arange(length) >= times[..., None]))
    table = lab.compare(results, "m", {"arm": 0}, above=1)
    restricted = [sum((1 - chance) ** t for t in range(1, length + 1)) for chance in chances]
    assert_share((table.low < np.diff(restricted)[0]) & (table.high > np.diff(restricted)[0]), 0.95)
    assert (table.pairs == 30).all()
    assert table.control_reached.mean() == pytest.approx(1 - 0.97**length, abs=0.01)
    falling = lab.compare(results.isel(trial=[0]).assign(m=lambda r: -r.m), "m", {"arm": 0}, below=-1)
    assert falling.difference[0] == table.difference[0]


def test_holm_matches_a_worked_example_and_bounds_false_findings():
    np.testing.assert_allclose(holm([0.01, 0.04, np.nan, 0.03, 0.005]), [0.03, 0.06, np.nan, 0.06, 0.02])
    assert_share([holm(p).min() < 0.05 for p in np.random.default_rng(0).random((3000, 8))], 1 - (1 - 0.05 / 8) ** 8)


def test_the_replicates_needed_give_the_stated_power():
    pilot = scipy.stats.zscore(np.arange(9.0), ddof=1)
    assert replicates_needed(pilot, 0.5) == replicates_needed(pilot + 0.5) == 34
    trials = np.random.default_rng(0).normal(0.5, 1, (2000, 34))
    assert_share([p_value(trial) < 0.05 for trial in trials], 0.808)


def test_equivalence_needs_the_interval_inside_the_margin():
    results = results_of(simulated(1, 400, 0.5))
    assert [lab.compare(results, "m", {"arm": 0}, margin=m).equivalent[0] for m in (1, 0.5, 0.1)] == [
        "yes",
        "unresolved",
        "no",
    ]


def test_a_budget_compares_arms_at_equal_evaluations():
    results = results_of(np.zeros((1, 2, 3, 1)) + np.arange(20.0), evaluations=np.array([10, 100])[:, None, None])
    assert lab.compare(results, "m", {"arm": 0}, budget=200).loc[0, ["mean", "control"]].tolist() == [1, 19]
    with pytest.raises(lab.InputError, match="200 in all"):
        lab.compare(results, "m", {"arm": 0}, budget=500)


@pytest.mark.parametrize(
    ("metric", "against", "options", "message"),
    [
        ("mm", {"arm": 0}, {}, "unknown metric"),
        ("m", {"arms": 0}, {}, "did you mean arm"),
        ("m", {"arm": 7}, {}, "choose arm from its swept values: 0, 1"),
        ("m", {"trial": 0}, {}, "nothing to compare"),
        ("m", {"arm": 0}, {"generation": 6}, "from 0 to 5"),
        ("m", {"arm": 0}, {"window": (3, 1)}, "must not be after"),
        ("m", {"arm": 0}, {"generation": 1, "above": 2}, "choose one"),
        ("m", {"arm": 0}, {"budget": 5}, "needs the metric evaluations"),
        ("m", {"arm": 0}, {"margin": -1}, "margin = -1"),
    ],
)
def test_bad_comparisons_are_refused(metric, against, options, message):
    with pytest.raises(lab.InputError, match=message):
        lab.compare(results_of(simulated(1, 4, 0)), metric, against, **options)


def test_any_dataset_compares_by_the_names_of_its_dimensions():
    ours = results_of(simulated(2, 6, 0.7))
    expected = lab.compare(ours, "m", {"arm": 0}, window=(2, 4))
    by_hand = xr.concat([ours.sel(arm=arm, drop=True) for arm in (0, 1)], "Treatment").drop_attrs().rename(m="height")
    by_hand = by_hand.transpose("generation", "trial", "replicate", "Treatment").isel(generation=slice(None, None, -1))
    table = lab.compare(by_hand, "height", {"Treatment": 0}, window=(2, 4))
    assert table.rename(columns={"Treatment": "arm"}).equals(expected)
    assert [len(plot.lines) for plot in lab.plot(by_hand, "height", lines="Treatment").axes] == [2, 2]
    with pytest.raises(lab.InputError, match="nothing is recorded at generation 3; the nearest are 2 and 4"):
        lab.compare(ours.isel(generation=[0, 2, 4]), "m", {"arm": 0}, generation=3)
    with pytest.raises(lab.InputError, match="needs a dimension replicate"):
        lab.summary(ours.mean("replicate"), "m")


def test_a_summary_has_each_cells_t_interval(monkeypatch):
    monkeypatch.setattr("evojax_lab.analysis.samples.SLAB", 20)
    values = simulated(5, 6, 0.7)
    table, last = lab.summary(results_of(values), "m"), values[..., -1].reshape(10, 6)
    assert table[["trial", "arm"]].values.tolist() == [[trial, arm] for trial in range(5) for arm in range(2)]
    expected = scipy.stats.t.interval(0.95, 5, last.mean(axis=1), scipy.stats.sem(last, axis=1))
    np.testing.assert_allclose(table[["low", "high"]].T, expected)
    np.testing.assert_allclose(lab.mean_interval(results_of(values).m, "replicate").low[..., -1].ravel(), expected[0])


@pytest.mark.parametrize("slab", [1, 1000])
def test_a_cell_that_is_the_same_run_as_its_control_gets_no_test(monkeypatch, slab):
    monkeypatch.setattr("evojax_lab.analysis.comparison.SLAB", slab)
    values = np.repeat(simulated(2, 6, 0)[:, :1], 2, axis=1)
    values[0, :, 0, 0] = np.nan
    values[1, 1, :, 0] += 1  # another run, which ends alike
    table = lab.compare(results_of(values), "m", {"arm": 0}, margin=1)
    assert (table.equivalent.tolist(), table.p_holm.isna().tolist()) == (["same run", "yes"], [True, False])


def test_an_infinite_replicate_stays_in_its_mean():
    times = np.array([[1, 2, 3], [1, np.inf, np.nan]])[..., None]
    results = xr.Dataset({"time": (("arm", "replicate", "generation"), times)}, {"arm": [0, 1], "generation": [0]})
    assert lab.summary(results, "time")[["replicates", "mean"]].values.tolist() == [[3, 2], [2, np.inf]]
    assert lab.compare(results, "time", {"arm": 0})[["pairs", "difference"]].values.tolist() == [[2, np.inf]]


@pytest.mark.parametrize(
    ("interval", "text"),
    [
        ((2e-5, 2e-5, 2e-5), "2.000e-05 [2.000e-05, 2.000e-05]"),
        ((3e-10, 1e-10, 5e-10), "3.000e-10 [1.000e-10, 5.000e-10]"),
        ((0.0123, 0.0101, 0.0145), "0.0123 [0.0101, 0.0145]"),
        ((-8.76e28, -3.66e29, 1.91e29), "-8.8e+28 [-3.7e+29, 1.9e+29]"),
        ((5.0003e12, 5.0001e12, 5.0005e12), "5.00030e+12 [5.00010e+12, 5.00050e+12]"),
        ((0, 0, 0), "0.000 [0.000, 0.000]"),
    ],
)
def test_a_small_difference_prints_as_small_and_a_huge_one_briefly(interval, text):
    assert str(Interval(*interval)) == text


def test_the_replicates_needed_are_whole_numbers_or_missing():
    noise = scipy.stats.zscore(np.arange(4.0), ddof=1)
    values = np.stack([0 * noise, noise + 0.5, noise + 0.002, np.array([-1, 1, -1, 1])])[None, :, :, None]
    printed = lab.compare(results_of(values), "m", {"arm": 0})[["replicates_needed"]].to_string(index=False)
    assert printed.split()[1:] == ["34", "1962219", "<NA>"]


def test_a_summary_of_several_metrics_is_long_or_ready_for_latex():
    heights = np.array([[1.0, 2, 3], [10, 20, 30]])[None, :, :, None]
    results = results_of(heights, m_twice=2 * heights).isel(trial=0).assign_coords(arm=["no_dose", "5%"])
    table = lab.summary(results, ["m", "m_twice"])
    assert table[["metric", "arm", "mean"]].values.tolist()[1:3] == [["m", "5%", 20], ["m_twice", "no_dose", 4]]
    latex = lab.summary(results, ["m", "m_twice"], text=True).to_latex(index=False, escape=True)
    assert r"arm & m & m\_twice \\" in latex
    assert r"5\% & 20 [-5, 45] & 40 [-10, 90] \\" in latex
    with pytest.raises(lab.InputError, match="the same dimensions"):
        lab.summary(results.assign(flat=results.m.mean("arm")), ["m", "flat"])


def test_a_setting_keeps_its_labels_though_a_result_has_its_name():
    table = lab.compare(results_of(simulated(3, 4, 0)).rename(trial="p"), "m", {"arm": 0})
    assert table["p (setting)"].tolist() == [0, 1, 2]
