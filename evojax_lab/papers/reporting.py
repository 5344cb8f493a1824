"""The report of one run: its effects, a few figures, and each published claim that it can test."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import xarray as xr

from evojax_lab.analysis.claims import Claim, judge_claims
from evojax_lab.analysis.curves import Chart, line_count
from evojax_lab.papers import papers_about
from evojax_lab.reports import description, gallery
from evojax_lab.reports.gallery import Drawing
from evojax_lab.reports.page import Report, Section
from evojax_lab.reports.run_report import heading_of_run, section_of_run
from evojax_lab.reports.verdicts import JudgedClaim
from evojax_lab.reports.writer import PageWriter
from evojax_lab.store.results import open_results
from evojax_lab.study.given import Named


def report(
    out: str | os.PathLike[str], *, metrics: Sequence[str] | str = (), against: Named = (), quiet: bool = False
) -> Report:
    """Write `report.html` and `figures/` in a run's folder, from what it has so far if it is unfinished.

    Args:
        out: The run's folder, or its `results.nc`.
        metrics: Those that come first and get figures of their own, or "all". By default they are the first metric
            and your own, up to three. The others share one figure.
        against: The controls in the table of effects. An axis that it leaves out takes its value 0, false, "none"
            or "control", or else its first.
        quiet: Show no progress.

    Returns:
        The page's `path` and its `sections`, which print as one line.

    >>> print(report("runs/first", metrics=["diversity"]))  # doctest: +SKIP
    Report: runs/first/report.html (holds: 7, fails: 4, unresolved: 1)
    """
    out = Path(out).expanduser()
    folder = out if out.is_dir() else out.parent
    with open_results(out, partial=True) as results:
        study = description.recorded_study(results)
        heading = heading_of_run(results, study, folder)
        sections = [section_of_run(results, study, heading, metrics, against)]
        for paper in papers_about(results):
            if found := first_outcomes(paper.claims, [results]):
                section = Section(paper.title, outcomes=found, assumptions=list(paper.assumptions))
                section.cautions += ["These verdicts are for this study's changed settings."] * bool(heading.changes)
                sections.append((section, [] if heading.changes else list(paper_drawings(paper.charts, [results]))))
        return PageWriter(folder, quiet).write(heading, sections)


def first_outcomes(claims: Iterable[Claim], studies: Sequence[xr.Dataset]) -> list[JudgedClaim]:
    """Of each claim, in the first study that can test it."""
    found = []
    for claim in claims:
        for results in studies:
            if judgements := judge_claims([claim], results):
                found += [JudgedClaim(judgement, results.sizes["replicate"]) for judgement in judgements]
                break
    return found


def paper_drawings(charts: Iterable[Chart], studies: Sequence[xr.Dataset]) -> Iterator[Drawing]:
    """Each chart that the studies can fill, from the one that has most of its lines."""
    for chart in charts:
        counts = [line_count(chart, results) for results in studies]
        if max(counts):
            yield gallery.of_chart(chart, studies[counts.index(max(counts))])
