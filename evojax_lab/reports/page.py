"""The contents of a report as plain data, which the page's template and the command line both show."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, final

from evojax_lab.analysis.claims import Judgement, Verdict
from evojax_lab.reports.verdicts import JudgedClaim, VerdictGrid, grids


class Image(NamedTuple):
    """An image that is embedded in the page: its `data:` URL, and its width and height in CSS pixels."""

    address: str
    width: int
    height: int


class Picture(NamedTuple):
    """A figure on the page: its caption, its usual image, and a `narrow` one with the panels stacked for a phone."""

    caption: str
    wide: Image
    narrow: Image


class Estimate(NamedTuple):
    """A table's entry for a number with its interval, as text. It is shown in bold if it is `significant`."""

    text: str
    significant: bool = False

    def __str__(self) -> str:
        return self.text


class Marked(NamedTuple):
    """A table's entry for a changed setting: its `values`, and the `usual` ones if they are known, both as text."""

    values: str
    usual: str


class Table(NamedTuple):
    """A table of text.

    Attributes:
        caption: Its title.
        header: The heading of each column.
        rows: The entries of each row.
        note: Text that is shown below it.
        wraps: Whether each row runs on as text on a phone, which suits entries that explain themselves.
    """

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | Estimate | Marked]]
    note: str = ""
    wraps: bool = True


@final
@dataclasses.dataclass
class Section:
    """One part of a report, about either a run's sweep or one paper.

    The top of the page shows its cautions, its `answer`, its first picture and its grids of verdicts. The rest folds
    out further down.

    Attributes:
        title: Its heading.
        cautions: What a reader must know before trusting its numbers.
        outcomes: Each of its claims under each reading.
        answer: Its main table, if it has one.
        pictures: Its figures.
        tables: Its further tables.
        assumptions: What the model assumes beyond its settings.
        notes: Where its results came from.
    """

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
        """The judgement of each of the section's claims under each reading."""
        return [outcome.judgement for outcome in self.outcomes]

    @property
    def grids(self) -> list[VerdictGrid]:
        """The section's verdicts, laid out as grids of claims by readings."""
        return list(grids(self.outcomes))


class Heading(NamedTuple):
    """The top of a page: its title, a line that sums up the study, and the settings that were changed, by name."""

    title: str
    summary: str = ""
    changes: Mapping[str, Marked] = {}


class Report(NamedTuple):
    """A written report: the `path` of its page, and the `sections` on it. It prints as one line."""

    path: Path
    sections: Sequence[Section]

    def __repr__(self) -> str:
        counts = verdict_counts(self.sections)
        if not any(counts.values()):
            return f"Report: {self.path}"
        listed = ", ".join(f"{verdict}: {count}" for verdict, count in counts.items())
        return f"Report: {self.path} ({listed})"


def verdict_counts(sections: Sequence[Section]) -> dict[Verdict, int]:
    """Count the claims that have each verdict. A claim counts once under each reading that bears on it."""
    counts = Counter(judgement.verdict for section in sections for judgement in section.judgements)
    return {verdict: counts[verdict] for verdict in Verdict}
