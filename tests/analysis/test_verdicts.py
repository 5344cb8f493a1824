"""The grid of claims by readings, and the replicates that an unresolved claim needs."""

import numpy as np
import pytest
import scipy.stats
import xarray as xr

from evojax_lab.analysis.claims import Check, Claim, Rule
from evojax_lab.analysis.samples import at
from evojax_lab.papers.reporting import first_outcomes
from evojax_lab.reports.verdicts import grids

NOISE = scipy.stats.zscore(np.arange(6.0), ddof=1)


@pytest.mark.parametrize(
    ("values", "text"),
    [(NOISE + 9, "holds"), (NOISE + 0.02, "needs 20,000"), (NOISE + 1e-9, "needs >100,000"), ([1.0], "unresolved")],
)
def test_an_outcome_prints_a_whole_number_or_none(values, text):
    claim = Claim("It is so", [Check("", at("m"), Rule.ABOVE, 0.0)])
    assert list(map(str, first_outcomes([claim], [xr.Dataset({"m": ("replicate", values)})]))) == [text]


def test_claims_share_a_grid_when_their_readings_nest():
    sign = xr.DataArray([1, -1], {"tie": ["a, b", "c"]})
    forget, edges = xr.DataArray([1, -1], {"forget": [False, True]}), xr.DataArray(np.ones(8), {"edges": range(8)})
    metrics = {"fixed": 1, "by_tie": sign, "by_both": forget * sign, "by_edges": edges}
    results = xr.Dataset({name: 9 * size + xr.DataArray(NOISE, dims="replicate") for name, size in metrics.items()})
    claims = [Claim(name, [Check("", at(name), Rule.ABOVE, 0.0)]) for name in metrics]
    first, *others = grids(first_outcomes(claims, [results]))
    assert first.readings["B"] == "tie = a, b, forget = true"
    assert {name: " ".join(map(str, row)) for name, row in first.rows.items()} == {
        "fixed": "holds holds holds holds",
        "by_tie": "holds holds fails fails",
        "by_both": "holds fails fails holds",
    }
    assert [("".join(grid.readings), list(grid.rows)) for grid in others] == [
        ("EFGH", ["by_edges"]),
        ("IJKL", ["by_edges"]),
    ]
