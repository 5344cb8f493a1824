"""Verdicts as a report shows them: a grid of claims by readings."""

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
    """A claim under one reading."""

    judgement: Judgement
    replicates: int  # on which it was judged

    @property
    def needed(self) -> str:
        """The replicates that would resolve it, as text, if there is such a number."""
        if (count := self.judgement.replicates_needed) is None:
            return ""
        return f"{in_round_figures(count):,}" if count <= _MOST_REPLICATES_SHOWN else f">{_MOST_REPLICATES_SHOWN:,}"

    def __str__(self) -> str:
        return f"needs {self.needed}" if self.needed else str(self.judgement.verdict)


class VerdictGrid(NamedTuple):
    readings: dict[str, str]  # by the letter of their column. A paper that leaves nothing open has one, without text.
    rows: dict[str, list[JudgedClaim]]  # by the claim's statement

    @property
    def caption(self) -> str:
        sizes = sorted({outcome.replicates for row in self.rows.values() for outcome in row})
        return f"Claims, on {' or '.join(f'{size:,}' for size in sizes)} replicate{'s' * (sizes != [1])}"


def grids(found: Sequence[JudgedClaim]) -> Iterator[VerdictGrid]:
    """A claim on which a setting has no bearing has one verdict for all of its values.

    Claims whose readings are of unrelated settings get grids of their own, and a grid with many readings is cut up.
    """
    claims: dict[str, dict[frozenset[str], JudgedClaim]] = {}
    for outcome in found:
        claims.setdefault(outcome.judgement.statement, {})[_choices(outcome.judgement.reading)] = outcome
    letters = (letter * times for times in range(1, len(found) + 1) for letter in string.ascii_uppercase)
    while claims:
        readings = [outcome.judgement.reading for outcome in max(claims.values(), key=_breadth).values()]
        rows = {}
        for statement, by_reading in list(claims.items()):
            row = [o for reading in readings for choices, o in by_reading.items() if choices <= _choices(reading)]
            if len(row) >= len(readings):
                own = claims.pop(statement)
                rows[statement] = list(own.values()) if len(own) == len(readings) else row
        width = math.ceil(len(readings) / math.ceil(len(readings) / _MOST_COLUMNS))
        for first in range(0, len(readings), width):
            some = slice(first, first + width)
            yield VerdictGrid(
                {next(letters): text for text in readings[some]}, {s: row[some] for s, row in rows.items()}
            )


def _choices(reading: str) -> frozenset[str]:
    return frozenset(re.split(r", (?=[\w.]+ = )", reading)) - {""}


def _breadth(by_reading: dict[frozenset[str], JudgedClaim]) -> int:
    return max(map(len, by_reading))
