"""`reproduce --all` on invented results, which reach every claim and figure without minutes of evolution.

CI also runs it for real.
"""

import html
import json
import re

import numpy as np
import pytest
import xarray as xr

import evojax_lab as lab
from evojax_lab.cli.tables import print_report
from evojax_lab.papers import PAPERS, reproduction, williams
from evojax_lab.study.bundled import bundled


def invented(study, **options):
    (metrics, labels), random = study.build(study.settings).measured(), np.random.default_rng(0)
    axes = {name: list(values) for name, values in study.sweep.items()}
    axes |= {"replicate": range(study.replicates), "generation": range(study.generations)}
    coords, variables = axes | {dim: list(values) for dim, values in labels.items()}, {}
    for name, metric in metrics.items():
        dims = *axes, *metric.dims
        variables[name] = dims, random.random([len(coords[dim]) for dim in dims]) * (name != "diverged")
    origin = [{"device": "abacus", "kernel": "portable"}]
    return xr.Dataset(variables, coords, {"study": json.dumps(study.resolved()), "computed_with": json.dumps(origin)})


@pytest.mark.lengthy
def test_every_claim_and_figure_reaches_the_page_and_the_terminal(tmp_path, monkeypatch, capsys):
    ran = []
    monkeypatch.setattr(reproduction, "run", lambda study, **options: ran.append(study.name) or invented(study))
    report = lab.reproduce(tmp_path, everything=True, replicates=3)
    print_report(report)
    page, terminal = html.unescape(report.path.read_text(encoding="utf-8")), capsys.readouterr().out

    assert set(ran) == set(bundled())
    for claim in [*(claim for paper in PAPERS for claim in paper.claims), *williams.POLICY_CLAIMS]:
        assert claim.statement in page
        assert claim.statement in terminal
    charts = [chart.name for paper in PAPERS for chart in paper.charts]
    assert {path.name for path in tmp_path.glob("figures/*")} == {
        f"{n}.{kind}" for n in charts for kind in ("png", "pdf")
    }
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    verdicts = {(j.statement, j.reading): j.verdict for section in report.sections for j in section.judgements}
    # The policies are measured for real, and on a torus random actions eat about 1.
    assert verdicts["Random actions eat 0.63 food per life", "world.edges = torus"] == "fails"
