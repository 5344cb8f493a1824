"""The published experiments. Each has a module that states its claims and figures as a `Paper`."""

import xarray as xr

from evojax_lab.analysis.claims import Judgement, judge_claims
from evojax_lab.papers import culture_games, curran, hinton, lifetime, self_selection, turney, williams, xor
from evojax_lab.papers.paper import Paper

MAIN = (curran.PAPER, williams.PAPER)  # those that `reproduce` runs by default
PAPERS = (*MAIN, *(module.PAPER for module in (hinton, turney, xor, self_selection, lifetime, culture_games)))


def papers_about(results: xr.Dataset) -> list[Paper]:
    """Return the papers whose experiment these results are of, going by their model and settings."""
    return [paper for paper in PAPERS if paper.is_about(results)]


def judge(results: xr.Dataset) -> list[Judgement]:
    """Return a judgement of each published claim that these results can test, under each reading that they sweep."""
    return judge_claims([claim for paper in papers_about(results) for claim in paper.claims], results)
