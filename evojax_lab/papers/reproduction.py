"""`reproduce`: run the papers' studies, and judge their claims on one page."""

import os
from collections.abc import Sequence
from pathlib import Path

import xarray as xr

from evojax_lab.analysis.claims import Judgement, judge_claims
from evojax_lab.analysis.page import PageWriter, Report, Section, Table
from evojax_lab.analysis.statistics import mean_interval
from evojax_lab.papers import MAIN, PAPERS, williams
from evojax_lab.papers.paper import Paper
from evojax_lab.papers.policies import benchmark_policies
from evojax_lab.papers.reporting import describe, paper_pictures, settings_table
from evojax_lab.store.folder import Folder
from evojax_lab.study.files import load
from evojax_lab.sweep.adoption import Adoption
from evojax_lab.sweep.plan import Shard
from evojax_lab.sweep.runner import planned, run


def reproduce(
    out: str | os.PathLike[str] = "runs/papers",
    *,
    everything: bool = False,
    replicates: int | None = None,
    seed: int | None = None,
    quiet: bool = False,
) -> Report:
    """Run both papers at their own sizes, or with this many replicates. Each study gets a folder in `out`.

    With `everything`, the other experiments that the papers describe are run too.
    """
    folder, papers = Path(out).expanduser(), PAPERS if everything else MAIN
    studies = {name: load(name, replicates=replicates, seed=seed) for paper in papers for name in paper.studies}
    for name, study in studies.items():
        # So that no refusal comes after minutes of work.
        Adoption(planned(study, Folder(folder / name)), Shard(), "auto", accept_code=False)
    results = {name: run(study, out=folder / name, quiet=quiet) for name, study in studies.items()}
    writer = PageWriter(folder)
    sections = [_paper_section(writer, paper, [results[name] for name in paper.studies]) for paper in papers]
    sections.insert(len(MAIN), _policy_section(seed or 0))
    return writer.page("Do the papers' claims hold?", sections)


def _paper_section(writer: PageWriter, paper: Paper, studies: Sequence[xr.Dataset]) -> Section:
    judgements: list[Judgement] = []
    for claim in paper.claims:
        judgements += next(found for results in studies if (found := judge_claims([claim], results)))
    return Section(
        paper.title,
        notes=[note for results in studies for note in describe(results)],
        judgements=judgements,
        pictures=list(paper_pictures(writer, paper.charts, studies)),
        tables=[settings_table(studies)],
        assumptions=list(paper.assumptions),
    )


def _policy_section(seed: int) -> Section:
    policies = benchmark_policies(seed=seed)
    arcs = [
        [f"{by_tie['arc'].item()}°", *(str(mean_interval(worlds)) for worlds in by_tie)]
        for by_tie in policies["hand_coded"]
    ]
    return Section(
        "The benchmark policies (Williams & Bounds 1993)",
        notes=[f"20 lives in each of {policies.sizes['replicate']} worlds. Intervals are over worlds."],
        judgements=judge_claims(williams.POLICY_CLAIMS, policies),
        tables=[Table("Food per life of the hand-coded forager", ["Whole arc", *policies["world.tie"].values], arcs)],
    )
