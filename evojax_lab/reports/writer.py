"""Writing a report: a page that stands alone, with its figures beside it as PNG and PDF."""

import base64
import io
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, final

import jinja2
from matplotlib.figure import Figure

from evojax_lab.analysis.layout import NARROW
from evojax_lab.progress import Reporter
from evojax_lab.reports.gallery import Drawing
from evojax_lab.reports.page import Heading, Image, Picture, Report, Section, verdict_counts
from evojax_lab.store.atomic import replacing
from evojax_lab.store.ledger import add_to_ledger, digest_of, read_ledger

_PAGE = "report.html"
_DOTS_PER_INCH = 160  # of the images
_PIXELS_PER_INCH = 96  # as CSS defines them


@final
class PageWriter:
    """Writes one report's page and figures into a folder. `quiet` hides its progress.

    It overwrites only a file that an earlier report wrote and nobody has edited since, which the folder's ledger tells.
    In place of any other it takes a free name, such as `report-2.html`.
    """

    def __init__(self, folder: Path, quiet: bool) -> None:
        self._folder = folder
        self._reporter = Reporter(quiet)
        (folder / "figures").mkdir(parents=True, exist_ok=True)
        self._listed = read_ledger(folder)
        self._ours = {digest for digest, _ in self._listed}
        self._written: set[Path] = set()

    def write(self, heading: Heading, sections: Sequence[tuple[Section, Sequence[Drawing]]]) -> Report:
        """Draw each section's drawings and add them to its pictures, write the page, and return the report."""
        with self._reporter.bar(sum(len(drawings) for _, drawings in sections)) as bar:
            for section, drawings in sections:
                for drawing in drawings:
                    section.pictures.append(self.picture(drawing))
                    bar.advance(1)
        filled = [section for section, _ in sections]
        pages = jinja2.Environment(
            loader=jinja2.PackageLoader("evojax_lab.reports", "."), autoescape=True, trim_blocks=True
        )
        template = pages.get_template("report.html.jinja")
        page = template.render(heading=heading, sections=filled, counts=verdict_counts(filled))
        return Report(self._write(_PAGE, page.encode(errors="replace")), filled)

    def picture(self, drawing: Drawing) -> Picture:
        """Draw a figure, write its files, and return it as the page shows it."""
        stem = re.sub(r"[^\w-]", "_", drawing.name)
        wide = drawing.draw()
        narrow = drawing.draw(across=NARROW)
        png = _saved(wide, "png")
        self._write(f"figures/{stem}.png", png)
        wide.set_layout_engine("none")  # saving the PNG laid it out, which is half the cost of saving
        self._write(f"figures/{stem}.pdf", _saved(wide, "pdf"))
        webp = _saved(narrow, "webp", pil_kwargs={"quality": 80})
        return Picture(drawing.caption, _image(wide, "png", png), _image(narrow, "webp", webp))

    def _write(self, name: str, data: bytes) -> Path:
        """Write a file under this name or the first free variant of it, list it in the ledger, and return its path."""
        wanted = self._folder / name
        paths = itertools.chain([wanted], (wanted.with_stem(f"{wanted.stem}-{n}") for n in itertools.count(2)))
        path = next(p for p in paths if not p.exists() or self._is_from_an_earlier_report(p))
        entry = (digest_of(data), path.relative_to(self._folder).as_posix())
        if entry not in self._listed:
            add_to_ledger(self._folder, *entry)
        with replacing(path) as temporary:
            temporary.write_bytes(data)
        self._written.add(path)
        return path

    def _is_from_an_earlier_report(self, path: Path) -> bool:
        return path not in self._written and path.is_file() and digest_of(path.read_bytes()) in self._ours


def _saved(figure: Figure, kind: str, **options: Any) -> bytes:
    """Return the bytes of a figure in a file format such as "png". `options` go to `Figure.savefig`."""
    file = io.BytesIO()
    figure.savefig(file, format=kind, dpi=_DOTS_PER_INCH, **options)
    return file.getvalue()


def _image(figure: Figure, kind: str, data: bytes) -> Image:
    width, height = (round(inches * _PIXELS_PER_INCH) for inches in figure.get_size_inches())
    return Image(f"data:image/{kind};base64,{base64.b64encode(data).decode()}", width, height)
