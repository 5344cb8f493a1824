"""A study's report, on invented results."""

import re
import shutil

import numpy as np
import pytest
import xarray as xr

import evojax_lab as lab
from evojax_lab.analysis.statistics import Interval
from evojax_lab.cli.tables import print_report
from evojax_lab.reports.page import Image, Picture
from evojax_lab.reports.run_report import write_run_report
from evojax_lab.reports.writer import PageWriter
from tests.analysis.invented import METRICS, invented
from tests.support import ROOT

GUESSES = "learner.guesses"


@pytest.fixture
def reported(tmp_path, monkeypatch):
    """Gives the report and its page. Each picture is only its figure's name, since drawing is slow."""
    monkeypatch.setattr(PageWriter, "picture", lambda _, drawing: Picture(drawing.name, *[Image("data:,", 1, 1)] * 2))

    def reported(results, folder="mine", **options):
        (tmp_path / folder).mkdir(exist_ok=True)
        results.to_netcdf(tmp_path / folder / "results.nc", engine="h5netcdf")
        report = lab.report(tmp_path / folder, **options)
        return report, report.path.read_text(encoding="utf-8")

    return reported


def figures(report):
    return [picture.caption for section in report.sections for picture in section.pictures]


@pytest.mark.parametrize(
    ("study", "settings", "folder", "title"),
    [
        ("nk-diversity", {}, "mine", "nk-diversity: the effects of learner.guesses and mutation.per"),
        ("nk-diversity", {"mutation.per": "locus"}, "mine", "mine: the effect of learner.guesses"),
        ("hinton-nowlan", {GUESSES: 5}, "hinton-nowlan", "A variant of hinton-nowlan"),
        ("bits", {}, "mine", "mine"),
    ],
)
def test_a_study_has_its_own_title(reported, study, settings, folder, title):
    assert f"<h1>{title}</h1>" in reported(invented(study, settings=settings), folder)[1]


def test_only_what_differs_from_the_base_is_marked(reported):
    _, page = reported(invented("hinton-nowlan", settings={"population": 50}, sweep={GUESSES: [0, 7]}))
    marked = [re.sub("<.*?>", "", mark) for mark in re.findall("<mark>(.*?)</mark>", page)]
    assert marked == ["population = 50 (from 1000)", "learner.guesses = 0, 7 (from 0, 1000)", "50", "0, 7"]
    assert "<mark>" not in reported(invented("hinton-nowlan"))[1]


def test_effects_are_those_of_compare_against_the_value_that_means_off(reported):
    results = invented("nk-diversity", sweep={GUESSES: [10, 0]})
    results["plastic"] = results.plastic + 5 * (results[GUESSES] == 10)
    results["innate_mean"] = 0 * results.innate_mean
    table = reported(results)[0].sections[0].answer
    assert [row[:2] for row in table.rows[1:3]] == [
        ["learner.guesses: 0 → 10", "mutation.per = locus"],
        ["mutation.per: genome → locus", "learner.guesses = 10"],
    ]
    columns = dict(zip(table.header, zip(*table.rows, strict=True), strict=True))
    compared = [lab.compare(results, "plastic", against) for against in ({GUESSES: 0}, {"mutation.per": "genome"})]
    expected = [str(Interval(*row)) for part in compared for row in part[["difference", "low", "high"]].values]
    assert columns["plastic"] == tuple(zip(expected, [True, True, False, False], strict=True))
    assert set(columns["innate_mean"]) == {("same", False)}


def test_effects_in_a_large_sweep_are_averaged_within_each_replicate(reported):
    results = invented("bits", sweep={GUESSES: [0, 10], "mutation.rate": np.arange(20) / 20})
    report, page = reported(results, against={GUESSES: 10})
    rows, last = report.sections[0].answer.rows, results.fitness_mean.isel(generation=-1)
    expected = lab.mean_interval((last[0] - last[1]).mean("mutation.rate"))
    assert [*rows[0][:2], rows[0][2].text] == ["learner.guesses: 10 → 0", "averaged over mutation.rate", str(expected)]
    assert (len(rows), rows[-1][0]) == (6, "mutation.rate: 0.0 → 0.95")
    assert "only a few evenly spaced values are shown" in page


def test_figures_are_few_unless_more_are_asked_for(reported):
    results = invented("bits", metrics=[*METRICS, "my_own"])
    assert figures(reported(results)[0]) == ["fitness_mean", "my_own", "other-metrics"]
    assert figures(reported(results, metrics="unique")[0]) == ["unique", "other-metrics"]
    assert figures(reported(results, metrics="all")[0]) == [*METRICS, "my_own"]
    with pytest.raises(lab.InputError, match="did you mean unique"):
        reported(results, metrics=["uniq"])
    with pytest.raises(lab.InputError, match="nothing to show of unique"):
        reported(results.assign(unique=results.unique * np.nan), metrics=["unique"])


def test_verdicts_come_first_and_their_numbers_fold_out(reported, capsys):
    results = invented("nk-diversity", metrics=["fitness_mean"])
    gain = xr.DataArray([5, 0], {"mutation.per": ["genome", "locus"]}) * (results[GUESSES] > 0)
    report, page = reported(results.assign(fitness_mean=results.fitness_mean + gain))
    holds, unresolved = report.sections[1].grids[0].rows["Learners start fitter"]
    above, _, folded = page.partition("<details>")
    assert f'"word">needs {unresolved.needed}<' in above
    assert "one way to read what a paper leaves open" in above
    assert str(holds.judgement.findings[0].interval) in folded
    assert holds.judgement.findings[0].label not in above
    print_report(report)
    assert re.search(
        r"B: mutation\.per = locus\n.*\n +holds +needs [\d,]+ +Learners start fitter", capsys.readouterr().out
    )
    assert str(report) == repr(report) == f"Report: {report.path} (holds: 1, fails: 0, unresolved: 1)"


def test_published_claims_only_add_sections_to_the_runs_own_report(reported):
    report, _ = reported(invented("nk-diversity"))
    assert report.sections[1].outcomes
    assert write_run_report(report.path.parent).sections == report.sections[:1]


def test_a_users_text_stays_text_in_every_part(reported):
    text = '<i a="b">'
    results = invented("bits", metrics=["fitness_mean", text], arms={text: {GUESSES: 0}, "b": {GUESSES: 1}})
    _, page = reported(results.assign_attrs(accepted_code=text), folder=text)
    assert "<h1>&lt;i a=&#34;b&#34;&gt;" in page
    assert not re.search('<i |a="b"', page)


def test_a_saved_selection_reports_what_it_has(reported):
    report, page = reported(invented("nk-diversity").sel({GUESSES: [30, 0], "mutation.per": "locus"}))
    assert [row[0] for row in report.sections[0].answer.rows] == ["learner.guesses: 0 → 30"]
    assert "2 cells, each with" in page


def test_results_without_a_finite_number_still_report(reported):
    results = invented("nk-diversity", replicates=1)
    assert "[no interval]" in reported(results)[1]
    assert (
        figures(reported(results.map(lambda values: values * np.nan).assign_attrs(results.attrs))[0])[0] == "nk-fitness"
    )


@pytest.mark.parametrize("name", ["bits", "forage", "own", "proportional"])
def test_format_1_reports(reported, tmp_path, name):
    report = lab.report(shutil.copytree(ROOT / "tests/data/format-1" / name, tmp_path / name))
    assert len(report.sections[0].answer.rows) == 1
    assert figures(report) == ["fitness_mean", "other-metrics"]
