"""Printing facts, tables and reports in the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

if TYPE_CHECKING:
    import pandas as pd

    from evojax_lab.reports.page import Report
    from evojax_lab.reports.verdicts import VerdictGrid

_COLOURS = {"holds": "green", "fails": "red", "unresolved": "yellow"}


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_facts(facts: Mapping[str, str]) -> None:
    """Print each label and its text in two aligned columns. A text may have several lines."""
    width = max(map(len, facts)) + 2
    for label, text in facts.items():
        _console().print(f"{label:<{width}}" + text.replace("\n", "\n" + " " * width))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print rows of text in aligned columns under a header, as wide as they need, so that no number is cut.

    Rich's own tables are not used, since they take seconds for thousands of rows.
    """
    body = list(rows)
    widths = [max(map(cell_len, column)) for column in zip(header, *body, strict=True)]
    for row in (header, ["-" * width for width in widths], *body):
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        print("  ".join(padded).rstrip())


def print_comparison(table: "pd.DataFrame") -> None:
    """Print a table from `compare`, with its numbers rounded and each difference joined with its interval."""
    from evojax_lab.analysis.samples import plain
    from evojax_lab.analysis.statistics import Interval, in_round_figures

    intervals = [str(Interval(*row)) for row in table[["difference", "low", "high"]].to_numpy()]
    needed = [f"{in_round_figures(n):,}" if n else "n/a" for n in table["replicates_needed"].fillna(0).tolist()]
    shown = table.assign(difference=intervals, replicates_needed=needed).drop(columns=["low", "high"])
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
    """Print what the top of a report's page says: a study's effects, and each paper's grid of claims by readings."""
    console = _console()
    for section in report.sections:
        console.print(f"\n{section.title}", style="bold")
        for caution in section.cautions:
            console.print(caution, style="yellow")
        if table := section.answer:
            # The labels and the first metric, which fit a terminal.
            columns = 1 + sum(isinstance(cell, str) for cell in table.rows[0])
            print_table(table.header[:columns], ([str(cell) for cell in row[:columns]] for row in table.rows))
        for grid in section.grids:
            _print_grid(console, grid)
    console.print()
    if any(outcome.judgement.reading for section in report.sections for outcome in section.outcomes):
        console.print("Each lettered column is a reading: one way to read what a paper leaves open.")
    if any(outcome.needed for section in report.sections for outcome in section.outcomes):
        console.print('"needs N": unresolved; a fresh run of about N replicates would probably resolve it.')
    console.print(repr(report))


def _print_grid(console: Console, grid: "VerdictGrid") -> None:
    widths = [2 + max(len(str(outcome)) for outcome in column) for column in zip(*grid.rows.values(), strict=True)]
    for letter, reading in grid.readings.items():
        if reading:
            console.print(f"  {letter}: {reading}", style="dim")
    letters = [letter if reading else "" for letter, reading in grid.readings.items()]
    console.print("  " + "".join(map(str.ljust, letters, widths)) + grid.caption, style="bold")
    for statement, row in grid.rows.items():
        cells = ((str(o).ljust(width), _COLOURS[o.judgement.verdict]) for o, width in zip(row, widths, strict=True))
        console.print(Text.assemble("  ", *cells, statement))
