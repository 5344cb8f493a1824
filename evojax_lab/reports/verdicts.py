"""Laying out verdicts for a report, in grids with a row for each claim and a column for each reading."""

import math
import re
import string
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evojax_lab.analysis.claims import Judgement
from evojax_lab.analysis.statistics import in_round_figures

_MOST_COLUMNS = 4  # which fit a phone, or half of a laptop's screen
_MOST_REPLICATES_SHOWN = 100_000


class JudgedClaim(NamedTuple):
    """The judgement of a claim under one reading, and the number of replicates on which it was judged.

    It prints as its verdict, or as "needs N" if it is unresolved and N replicates would probably resolve it.
    """

    judgement: Judgement
    replicates: int

    @property
    def needed(self) -> str:
        """The number of replicates that would resolve the claim, rounded and as text, or "" if there is none."""
        count = self.judgement.replicates_needed
        if count is None:
            return ""
        return f"{in_round_figures(count):,}" if count <= _MOST_REPLICATES_SHOWN else f">{_MOST_REPLICATES_SHOWN:,}"

    def __str__(self) -> str:
        return f"needs {self.needed}" if self.needed else str(self.judgement.verdict)


class VerdictGrid(NamedTuple):
    """A grid of verdicts.

    Attributes:
        readings: The reading of each column, by its letter. Claims that leave nothing open have one empty reading.
        rows: A judgement for each column, by the claim's statement.
    """

    readings: dict[str, str]
    rows: dict[str, list[JudgedClaim]]

    @property
    def caption(self) -> str:
        """The grid's title, which says on how many replicates its claims were judged."""
        sizes = sorted({outcome.replicates for row in self.rows.values() for outcome in row})
        noun = "replicate" if sizes == [1] else "replicates"
        return f"Claims, on {' or '.join(f'{size:,}' for size in sizes)} {noun}"


def grids(found: Sequence[JudgedClaim]) -> Iterator[VerdictGrid]:
    """Lay out judged claims in as few grids as their readings allow.

    The claim that leaves the most settings open gives a grid its columns. A claim that leaves only some of those open
    joins it, and repeats its verdict across the values of the others. Claims whose readings are of unrelated settings
    get another grid, and a grid with many columns is cut into several.
    """
    claims: dict[str, dict[frozenset[str], JudgedClaim]] = {}
    for outcome in found:
        claims.setdefault(outcome.judgement.statement, {})[_choices(outcome.judgement.reading)] = outcome
    # A to Z, then AA to ZZ, and so on.
    letters = (letter * times for times in range(1, len(found) + 1) for letter in string.ascii_uppercase)
    while claims:
        readings = [outcome.judgement.reading for outcome in max(claims.values(), key=_breadth).values()]
        rows = {}
        for statement, by_reading in list(claims.items()):
            row = [
                outcome
                for reading in readings
                for choices, outcome in by_reading.items()
                if choices <= _choices(reading)
            ]
            if len(row) >= len(readings):
                del claims[statement]
                rows[statement] = list(by_reading.values()) if len(by_reading) == len(readings) else row
        width = math.ceil(len(readings) / math.ceil(len(readings) / _MOST_COLUMNS))
        for first in range(0, len(readings), width):
            some = slice(first, first + width)
            yield VerdictGrid(
                {next(letters): text for text in readings[some]}, {s: row[some] for s, row in rows.items()}
            )


def _choices(reading: str) -> frozenset[str]:
    """Split a reading into its choices, each "name = value". A value may itself hold a comma."""
    return frozenset(re.split(r", (?=[\w.]+ = )", reading)) - {""}


def _breadth(by_reading: dict[frozenset[str], JudgedClaim]) -> int:
    """Return how many settings a claim's readings choose."""
    return max(map(len, by_reading))
