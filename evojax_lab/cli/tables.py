"""Tables for the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import rich.box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    import pandas as pd

    from evojax_lab.analysis.page import Report

_COLOURS = {"holds": "green", "fails": "red", "unresolved": "yellow"}


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_facts(facts: Mapping[str, str]) -> None:
    width = max(map(len, facts)) + 2
    for label, text in facts.items():
        _console().print(f"{label:<{width}}" + text.replace("\n", "\n" + " " * width))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*header, box=rich.box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    # As wide as the table needs, so that no number is cut.
    Console(markup=False, highlight=False, emoji=False, width=1000).print(table)


def print_comparison(table: "pd.DataFrame") -> None:
    from evojax_lab.analysis.samples import plain
    from evojax_lab.analysis.statistics import Interval

    intervals = [str(Interval(*row)) for row in table[["difference", "low", "high"]].to_numpy()]
    shown = table.assign(difference=intervals).drop(columns=["low", "high"])
    labels = shown.columns[: list(shown.columns).index("pairs")]
    _console().print(
        f"{table.attrs['measure']}: each cell minus its control, with the 95% interval over paired replicates"
    )
    rows = (
        [
            f"{cell:.4g}" if isinstance(cell, float) and name not in labels else plain(cell)
            for name, cell in zip(shown.columns, row, strict=True)
        ]
        for row in shown.to_numpy(object)
    )
    print_table(list(shown.columns), rows)


def print_report(report: "Report") -> None:
    """Each claim with its verdict under each reading, and the checks behind it."""
    console = _console()
    for section in (section for section in report.sections if section.judgements):
        console.print(f"\n{section.title}", style="bold underline")
        findings = [finding for judgement in section.judgements for finding in judgement.findings]
        labels, intervals = max(len(f.label) for f in findings), max(len(str(f.interval)) for f in findings)
        previous = None
        for judgement in section.judgements:
            if judgement.statement != previous:
                console.print(f"\n{(previous := judgement.statement)}", style="bold")
            verdict = f"  {judgement.verdict:<12}", f"bold {_COLOURS[judgement.verdict]}"
            console.print(Text.assemble(verdict, judgement.reading))
            for finding in judgement.findings:
                interval = f"{finding.interval!s:<{intervals}}", _COLOURS[finding.verdict]
                console.print(Text.assemble(f"    {finding.label:<{labels}}  ", interval, f"  needs {finding.needs}"))
    for note in (note for section in report.sections for note in section.notes if "unfinished" in note):
        console.print(note)
    console.print(f"\nReport: {report.path}")
