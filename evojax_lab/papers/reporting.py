"""The sections of a report that judge published claims, and `report`, which adds them to a run's own report."""

import os
from collections.abc import Iterable, Iterator, Sequence

import xarray as xr

from evojax_lab.analysis.claims import Claim, judge_claims
from evojax_lab.analysis.curves import Chart, line_count
from evojax_lab.papers import papers_about
from evojax_lab.reports import gallery
from evojax_lab.reports.gallery import Drawing
from evojax_lab.reports.page import Heading, Report, Section
from evojax_lab.reports.run_report import write_run_report
from evojax_lab.reports.verdicts import JudgedClaim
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
    return write_run_report(out, metrics=metrics, against=against, quiet=quiet, more_sections=_claim_sections)


def _claim_sections(results: xr.Dataset, heading: Heading) -> Iterator[tuple[Section, list[Drawing]]]:
    """Yield a section, with its drawings, for each paper that has a claim which these results can test.

    A study with changed settings gets a caution and none of the paper's figures, whose captions would not fit it.
    """
    for paper in papers_about(results):
        outcomes = first_outcomes(paper.claims, [results])
        if not outcomes:
            continue
        section = Section(paper.title, outcomes=outcomes, assumptions=list(paper.assumptions))
        if heading.changes:
            section.cautions.append("These verdicts are for this study's changed settings.")
            yield section, []
        else:
            yield section, list(paper_drawings(paper.charts, [results]))


def first_outcomes(claims: Iterable[Claim], studies: Sequence[xr.Dataset]) -> list[JudgedClaim]:
    """Judge each claim, under each reading, in the first of these studies' results that can test it."""
    found = []
    for claim in claims:
        for results in studies:
            if judgements := judge_claims([claim], results):
                found += [JudgedClaim(judgement, results.sizes["replicate"]) for judgement in judgements]
                break
    return found


def paper_drawings(charts: Iterable[Chart], studies: Sequence[xr.Dataset]) -> Iterator[Drawing]:
    """Yield a drawing of each chart that these studies' results can fill, from the one that has most of its lines."""
    for chart in charts:
        counts = [line_count(chart, results) for results in studies]
        if max(counts):
            yield gallery.of_chart(chart, studies[counts.index(max(counts))])
