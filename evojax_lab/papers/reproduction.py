"""`reproduce`: run the papers' studies, and judge their claims on one page."""

import concurrent.futures
import os
from collections.abc import Sequence
from pathlib import Path

import xarray as xr

from evojax_lab.analysis.statistics import mean_interval
from evojax_lab.papers import MAIN, PAPERS, williams
from evojax_lab.papers.paper import Paper
from evojax_lab.papers.policies import benchmark_policies
from evojax_lab.papers.reporting import first_outcomes, paper_drawings
from evojax_lab.reports.description import cautions, origin, settings_table
from evojax_lab.reports.page import Estimate, Heading, Report, Section, Table
from evojax_lab.reports.writer import PageWriter
from evojax_lab.store.folder import Folder
from evojax_lab.study.files import load
from evojax_lab.sweep.execution import compiling_ahead
from evojax_lab.sweep.runner import run


def reproduce(
    out: str | os.PathLike[str] = "runs/papers",
    *,
    everything: bool = False,
    replicates: int | None = None,
    seed: int | None = None,
    quiet: bool = False,
) -> Report:
    """Run both papers' studies, judge their claims, and write `report.html` and `figures/`.

    Args:
        out: The folder for the report. Each study gets a folder in it, and resumes from there.
        everything: Also run the other experiments that the papers describe.
        replicates: In place of each study's own number.
        seed: In place of 0.
        quiet: Show no progress.

    Returns:
        The page's `path` and its `sections`, which print as one line.

    >>> reproduce("runs/papers", replicates=100).path.name  # doctest: +SKIP
    'report.html'
    """
    folder = Path(out).expanduser()
    papers = PAPERS if everything else MAIN
    studies = {name: load(name, replicates=replicates, seed=seed) for paper in papers for name in paper.studies}
    # One thread judges and draws, while the others compile and run. Only one, since matplotlib is not thread-safe.
    drawer = concurrent.futures.ThreadPoolExecutor(1)
    with compiling_ahead((study, Folder(folder / name)) for name, study in studies.items()):
        try:
            writer = PageWriter(folder, quiet=True)
            results: dict[str, xr.Dataset] = {}
            sections = []
            policies = drawer.submit(_policy_section, seed or 0)
            for paper in papers:
                for name in paper.studies:
                    if name not in results:
                        results[name] = run(studies[name], out=folder / name, quiet=quiet)
                sections.append(drawer.submit(_paper_section, paper, [results[name] for name in paper.studies], writer))
            sections.insert(len(MAIN), policies)
            drawn = [(section.result(), ()) for section in sections]
        finally:
            drawer.shutdown(wait=False, cancel_futures=True)
    return writer.write(Heading("Do the papers' claims hold?"), drawn)


def _paper_section(paper: Paper, studies: Sequence[xr.Dataset], writer: PageWriter) -> Section:
    """Make a paper's section from its studies' results: judge its claims, and have the writer draw its figures."""
    section = Section(
        paper.title,
        cautions=[caution for results in studies for caution in cautions(results)],
        outcomes=first_outcomes(paper.claims, studies),
        tables=[settings_table(studies)],
        assumptions=list(paper.assumptions),
        notes=[origin(results) for results in studies],
    )
    section.pictures += map(writer.picture, paper_drawings(paper.charts, studies))
    return section


def _policy_section(seed: int) -> Section:
    """Measure Williams & Bounds's benchmark policies, and make the section that judges their published scores."""
    policies = benchmark_policies(seed=seed)
    arcs: list[list[str | Estimate]] = [
        [f"{by_tie['arc'].item()}°", *(Estimate(str(mean_interval(worlds))) for worlds in by_tie)]
        for by_tie in policies["hand_coded"]
    ]
    return Section(
        "The benchmark policies (Williams & Bounds 1993)",
        notes=[f"20 lives in each of {policies.sizes['replicate']} worlds. Each world is a replicate."],
        outcomes=first_outcomes(williams.POLICY_CLAIMS, [policies]),
        tables=[Table("Food per life of the hand-coded forager", ["Whole arc", *policies["world.tie"].values], arcs)],
    )
