"""Hinton & Nowlan (1987), and its replication by Stojić (ReScience 2017, CC0 data)."""

import xarray as xr

from evojax_lab.analysis.claims import MARGIN, Check, Claim, Rule
from evojax_lab.analysis.curves import Chart, Panel
from evojax_lab.analysis.samples import at
from evojax_lab.analysis.statistics import share_interval
from evojax_lab.papers.paper import Paper

_END = 49  # the last generation
_FIRST_INCORRECT = 0.25  # the expected share of incorrect alleles in generation 0
_LEARNING = {"learner.guesses": 1000}
_CONTROL = {"learner.guesses": 0}
_STOJIC = {9: 0.443, 19: 0.339, 49: 0.239}  # the share of ? alleles, by generation
_ALLELES = {"Correct (1)": "correct", "Incorrect (0)": "incorrect", "Undecided (?)": "plastic"}


def _fixed_the_target(results: xr.Dataset) -> xr.DataArray:
    """Return whether each run without learning ends with nearly all of its alleles correct."""
    return at("correct", _END, _CONTROL)(results) > 1 - MARGIN


PAPER = Paper(
    title="How learning can guide evolution (Hinton & Nowlan 1987)",
    studies=["hinton-nowlan"],
    model="bits",
    needs={"landscape.kind": "needle", "learner.kind": "guessing"},
    claims=[
        Claim(
            "Learning guides evolution to the target",
            [
                Check(
                    f"{metric} at {_END}: learning - none",
                    at(metric, _END, _LEARNING),
                    Rule.ABOVE,
                    at(metric, _END, _CONTROL),
                )
                for metric in ("fitness_mean", "correct")
            ],
        ),
        Claim(
            "With learning, incorrect alleles are eliminated",
            [Check(f"incorrect at {_END}", at("incorrect", _END, _LEARNING), Rule.BELOW, MARGIN * _FIRST_INCORRECT)],
        ),
        Claim(
            "Evolution alone does not find the target",
            [Check("share of runs that fix it", _fixed_the_target, Rule.BELOW, MARGIN, share_interval)],
        ),
        Claim(
            "With learning, the share of ? alleles stays near 0.46",
            [Check(f"plastic at {_END}", at("plastic", _END, _LEARNING), Rule.SAME, 0.46)],
        ),
        Claim(
            "The share of ? alleles falls as in Stojić's replication",
            [Check(f"plastic at {g}", at("plastic", g, _LEARNING), Rule.SAME, share) for g, share in _STOJIC.items()],
        ),
    ],
    charts=[
        Chart(
            "hinton-nowlan-alleles",
            "Allele frequencies, without learning and with it.",
            [Panel("Share of alleles", {label: at(metric) for label, metric in _ALLELES.items()})],
        )
    ],
    assumptions=["The phenotype of an agent that never hits the target is its first guess."],
)
