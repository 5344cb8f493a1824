"""`reproduce`: run the papers' studies, and judge their claims on one page."""

import os
from collections.abc import Sequence
from pathlib import Path

import xarray as xr

from evojax_lab.analysis.description import cautions, origin, settings_table
from evojax_lab.analysis.gallery import Drawing
from evojax_lab.analysis.page import Estimate, Heading, Report, Section, Table
from evojax_lab.analysis.statistics import mean_interval
from evojax_lab.analysis.writer import PageWriter
from evojax_lab.papers import MAIN, PAPERS, williams
from evojax_lab.papers.paper import Paper
from evojax_lab.papers.policies import benchmark_policies
from evojax_lab.papers.reporting import first_outcomes, paper_drawings
from evojax_lab.store.folder import Folder
from evojax_lab.study.files import load
from evojax_lab.sweep.adoption import Adoption
from evojax_lab.sweep.execution import planned
from evojax_lab.sweep.plan import Shard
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
    folder, papers = Path(out).expanduser(), PAPERS if everything else MAIN
    studies = {name: load(name, replicates=replicates, seed=seed) for paper in papers for name in paper.studies}
    for name, study in studies.items():
        # So that no refusal comes after minutes of work.
        Adoption(planned(study, Folder(folder / name)), Shard(), "auto", accept_code=False)
    results = {name: run(study, out=folder / name, quiet=quiet) for name, study in studies.items()}
    sections = [_paper_section(paper, [results[name] for name in paper.studies]) for paper in papers]
    sections.insert(len(MAIN), (_policy_section(seed or 0), []))
    return PageWriter(folder, quiet).write(Heading("Do the papers' claims hold?"), sections)


def _paper_section(paper: Paper, studies: Sequence[xr.Dataset]) -> tuple[Section, list[Drawing]]:
    section = Section(
        paper.title,
        cautions=[caution for results in studies for caution in cautions(results)],
        outcomes=first_outcomes(paper.claims, studies),
        tables=[settings_table(studies)],
        assumptions=list(paper.assumptions),
        notes=[origin(results) for results in studies],
    )
    return section, list(paper_drawings(paper.charts, studies))


def _policy_section(seed: int) -> Section:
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
