"""A report's page, which stands alone, with its figures beside it as PNG and PDF."""

import base64
import dataclasses
import hashlib
import io
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
from matplotlib.figure import Figure

from evojax_lab.analysis.claims import Judgement
from evojax_lab.store.atomic import replacing

_PAGE, _LEDGER = "report.html", ".report-files"


class Picture(NamedTuple):
    caption: str
    png: str  # in base 64


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclasses.dataclass
class Section:
    title: str
    notes: list[str] = dataclasses.field(default_factory=list)
    judgements: list[Judgement] = dataclasses.field(default_factory=list)
    pictures: list[Picture] = dataclasses.field(default_factory=list)
    tables: list[Table] = dataclasses.field(default_factory=list)
    assumptions: list[str] = dataclasses.field(default_factory=list)


class Report(NamedTuple):
    """Where the page was written, and what it holds."""

    path: Path
    sections: Sequence[Section]


class PageWriter:
    """It overwrites only what an earlier report wrote, and nobody has edited since. Otherwise it takes another name."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        (folder / "figures").mkdir(parents=True, exist_ok=True)
        ledger = folder / _LEDGER
        self._ours = (
            set(ledger.read_text(encoding="utf-8").split()) if ledger.exists() else _from_before_ledgers(folder)
        )
        ledger.write_text("".join(f"{digest}\n" for digest in self._ours), encoding="utf-8")

    def figure(self, name: str, caption: str, figure: Figure) -> Picture:
        stem, png, pdf = re.sub(r"[^\w-]", "_", name), io.BytesIO(), io.BytesIO()
        figure.savefig(pdf, format="pdf")
        figure.savefig(png, format="png", dpi=140)
        self._write(f"figures/{stem}.pdf", pdf.getvalue())
        self._write(f"figures/{stem}.png", png.getvalue())
        return Picture(caption, base64.b64encode(png.getvalue()).decode())

    def page(self, title: str, sections: Sequence[Section]) -> Report:
        pages = jinja2.Environment(loader=jinja2.PackageLoader("evojax_lab.analysis", "."), autoescape=True)
        counts = Counter(judgement.verdict for section in sections for judgement in section.judgements)
        page = pages.get_template("report.html.jinja").render(title=title, sections=sections, counts=counts)
        return Report(self._write(_PAGE, page.encode(errors="replace")), sections)

    def _write(self, name: str, data: bytes) -> Path:
        wanted = self._folder / name
        paths = itertools.chain([wanted], (wanted.with_stem(f"{wanted.stem}-{n}") for n in itertools.count(2)))
        path = next(p for p in paths if not p.exists() or (p.is_file() and _digest(p.read_bytes()) in self._ours))
        with (self._folder / _LEDGER).open("a", encoding="utf-8") as ledger:
            ledger.write(_digest(data) + "\n")
        with replacing(path) as temporary:
            temporary.write_bytes(data)
        return path


def _from_before_ledgers(folder: Path) -> set[str]:
    """A page that version 0.1 wrote, and the figures that it shows."""
    page = (folder / _PAGE).read_bytes() if (folder / _PAGE).is_file() else b""
    if b'<link rel="icon" href="data:,">' not in page:
        return set()
    shown = [png for png in folder.glob("figures/*.png") if base64.b64encode(png.read_bytes()) in page]
    files = [folder / _PAGE, *shown, *(png.with_suffix(".pdf") for png in shown)]
    return {_digest(file.read_bytes()) for file in files if file.is_file()}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
