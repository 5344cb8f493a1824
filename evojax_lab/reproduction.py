"""`reproduce`: run the papers' studies, and judge their claims on one page."""

import os
from collections.abc import Sequence
from pathlib import Path

import xarray as xr

from evojax_lab.analysis.claims import Judgement, judge_claims
from evojax_lab.analysis.papers import curran, hinton, lifetime, self_selection, turney, williams, xor
from evojax_lab.analysis.papers.paper import Paper
from evojax_lab.analysis.policies import benchmark_policies
from evojax_lab.analysis.report import Report, Section, Table, describe, paper_pictures, settings_table, write_page
from evojax_lab.analysis.statistics import mean_interval
from evojax_lab.store.folder import Folder
from evojax_lab.study.files import load
from evojax_lab.sweep.runner import planned, run

_MAIN = [(curran.PAPER, ["nk-diversity"]), (williams.PAPER, ["forage-learning", "forage-perceptron"])]
_FURTHER = [
    (hinton.PAPER, ["hinton-nowlan"]),
    (turney.PAPER, ["bias-shift"]),
    (xor.PAPER, ["forage-xor"]),
    (self_selection.PAPER, ["forage-self-selection"]),
    (lifetime.PAPER, ["forage-lifetime"]),
]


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
    folder, papers = Path(out).expanduser(), _MAIN + _FURTHER * everything
    studies = {name: load(name, replicates=replicates, seed=seed) for _, names in papers for name in names}
    for name, study in studies.items():
        planned(study, Folder(folder / name))  # so that no refusal comes after minutes of work
    results = {name: run(study, out=folder / name, quiet=quiet) for name, study in studies.items()}
    sections = [_paper_section(folder, paper, [results[name] for name in names]) for paper, names in papers]
    sections.insert(len(_MAIN), _policy_section(seed or 0))
    return write_page(folder, "Do the papers' claims hold?", sections)


def _paper_section(folder: Path, paper: Paper, studies: Sequence[xr.Dataset]) -> Section:
    judgements: list[Judgement] = []
    for claim in paper.claims:
        judgements += next(found for results in studies if (found := judge_claims([claim], results)))
    return Section(
        paper.title,
        notes=[note for results in studies for note in describe(results)],
        judgements=judgements,
        pictures=list(paper_pictures(folder, paper.charts, studies)),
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
