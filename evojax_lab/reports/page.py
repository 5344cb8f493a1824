"""What a report's page holds."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from evojax_lab.analysis.claims import Judgement, Verdict
from evojax_lab.reports.verdicts import JudgedClaim, VerdictGrid, grids


class Image(NamedTuple):
    address: str  # a data: URL
    width: int  # in the page's pixels
    height: int


class Picture(NamedTuple):
    caption: str
    wide: Image
    narrow: Image  # with its panels one below another, for a phone


class Estimate(NamedTuple):
    """A table's entry for a number with its interval."""

    text: str
    significant: bool = False

    def __str__(self) -> str:
        return self.text


class Marked(NamedTuple):
    """A setting's values, which differ from the usual ones."""

    values: str
    usual: str


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | Estimate | Marked]]
    note: str = ""
    wraps: bool = True  # on a phone, each row runs on as text, which suits cells that explain themselves


@dataclasses.dataclass
class Section:
    """Its answer is its first picture, its grids of verdicts and its `answer`. The rest folds out below."""

    title: str
    cautions: list[str] = dataclasses.field(default_factory=list)
    outcomes: list[JudgedClaim] = dataclasses.field(default_factory=list)
    answer: Table | None = None
    pictures: list[Picture] = dataclasses.field(default_factory=list)
    tables: list[Table] = dataclasses.field(default_factory=list)
    assumptions: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def judgements(self) -> list[Judgement]:
        return [outcome.judgement for outcome in self.outcomes]

    @property
    def grids(self) -> list[VerdictGrid]:
        return list(grids(self.outcomes))


class Heading(NamedTuple):
    title: str
    summary: str = ""
    changes: Mapping[str, Marked] = {}  # by setting


class Report(NamedTuple):
    """Where the page was written, and what it holds. It prints as one line."""

    path: Path
    sections: Sequence[Section]

    def __repr__(self) -> str:
        counts = verdict_counts(self.sections)
        listed = ", ".join(f"{verdict}: {count}" for verdict, count in counts.items())
        return f"Report: {self.path}" + f" ({listed})" * any(counts.values())


def verdict_counts(sections: Sequence[Section]) -> dict[Verdict, int]:
    """Each claim counts once under each reading that bears on it."""
    counts = Counter(judgement.verdict for section in sections for judgement in section.judgements)
    return {verdict: counts[verdict] for verdict in Verdict}
