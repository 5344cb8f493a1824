"""The report: one self-contained page, with its figures beside it as PNG and PDF."""

import base64
import dataclasses
import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
import xarray as xr
from matplotlib.figure import Figure

from evojax_lab.analysis.charts import Chart, draw, line_count
from evojax_lab.analysis.claims import Judgement, judge_claims
from evojax_lab.analysis.figures import sweep_figures
from evojax_lab.analysis.papers import papers_about
from evojax_lab.analysis.samples import by_cell, plain, settings_of, study_of
from evojax_lab.models import MODELS
from evojax_lab.parts.settings import Setting
from evojax_lab.store.atomic import replacing
from evojax_lab.store.results import open_results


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


def report(out: str | os.PathLike[str]) -> Report:
    """Write `report.html` and `figures/` in a run's folder: every metric, and each claim that it can test."""
    out = Path(out).expanduser()
    folder = out if out.is_dir() else out.parent
    with open_results(out) as results:
        section = Section("Results", describe(results), tables=[settings_table([results])])
        for paper in papers_about(results):
            if judgements := judge_claims(paper.claims, results):
                section.judgements += judgements
                section.assumptions += paper.assumptions
                section.pictures += paper_pictures(folder, paper.charts, [results])
        section.pictures += [save_figure(folder, *figure) for figure in sweep_figures(results)]
        if section.judgements and (changed := _off_defaults(results)):
            section.notes.append(f"The verdicts are for this study, which changes the model's defaults: {changed}.")
        return write_page(folder, study_of(results)["name"], [section])


def write_page(folder: Path, title: str, sections: Sequence[Section]) -> Report:
    pages = jinja2.Environment(loader=jinja2.PackageLoader("evojax_lab.analysis", "."), autoescape=True)
    counts = Counter(judgement.verdict for section in sections for judgement in section.judgements)
    page = pages.get_template("report.html.jinja").render(title=title, sections=sections, counts=counts)
    with replacing(folder / "report.html") as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")
    return Report(folder / "report.html", sections)


def save_figure(folder: Path, name: str, caption: str, figure: Figure) -> Picture:
    stem = re.sub(r"[^\w-]", "_", name)
    (folder / "figures").mkdir(exist_ok=True)
    figure.savefig(folder / "figures" / f"{stem}.pdf")
    figure.savefig(png := io.BytesIO(), format="png", dpi=140)
    (folder / "figures" / f"{stem}.png").write_bytes(png.getvalue())
    return Picture(caption, base64.b64encode(png.getvalue()).decode())


def paper_pictures(folder: Path, charts: Iterable[Chart], studies: Sequence[xr.Dataset]) -> Iterator[Picture]:
    """Each chart that the studies can fill, from the one that has most of its lines."""
    for chart in charts:
        counts = [line_count(chart, results) for results in studies]
        if max(counts):
            yield save_figure(folder, chart.name, chart.caption, draw(chart, studies[counts.index(max(counts))]))


def describe(results: xr.Dataset) -> list[str]:
    """What was run and on what, and whether any of it diverged."""
    study = study_of(results)
    origins = "; ".join(
        ", ".join(
            [
                origin.pop("device"),
                f"{origin.pop('kernel')} kernel",
                *filter(None, [origin.pop("shortfall", None)]),
                *(f"{name} {version}" for name, version in origin.items()),
            ]
        )
        for origin in json.loads(results.attrs["computed_with"])
    )
    sizes = f"{study['replicates']:,} replicates of {study['generations']:,} generations, seed {study['seed']}"
    notes = [f"Study {study['name']}: {sizes}. Computed on {origins}."]
    if diverged := sum(int(cell.any(axis=1).sum()) for cell in by_cell(results["diverged"])):
        notes.append(f"{diverged:,} replicates had agents with NaN or infinite fitness, which the means leave out.")
    return notes


def settings_table(studies: Sequence[xr.Dataset]) -> Table:
    """The settings of studies of one model, with those that the paper leaves open first."""
    values: dict[str, dict[str, None]] = {}
    declared: dict[str, Setting] = {}
    for results in studies:
        settings = settings_of(results)
        declared |= MODELS[study_of(results)["model"]].declared(settings)
        for name, taken in settings.items():
            values.setdefault(name, {}).update(dict.fromkeys(plain(v) for v in taken))
    rows = [(name, ", ".join(values[name]), s.status, s.meaning) for name, s in declared.items() if name in values]
    rows.sort(key=lambda row: ("inferred", "assumed", "stated").index(row[2]))
    # Without importing a user's part, its parameters are known only as the settings of its slot that are not idle.
    own_slots = tuple(
        name.removesuffix("kind")
        for name, taken in values.items()
        if name.endswith(".kind") and ":" in str(list(taken))
    )
    idle = {name: [plain(s.default)] for name, s in MODELS[study_of(studies[0])["model"]].declared().items()}
    own = (name for name in values if name.startswith(own_slots) and name not in declared)
    rows += [(name, ", ".join(values[name]), "your own", "") for name in own if list(values[name]) != idle.get(name)]
    caption = "Settings: inferred from the paper's results, assumed where it is silent, or stated by it"
    return Table(caption, ("Setting", "Values", "Status of the default", "Meaning"), rows)


def _off_defaults(results: xr.Dataset) -> str:
    study = study_of(results)
    declared = MODELS[study["model"]].declared(settings_of(results))
    changed = {name: value for name, value in study["settings"].items() if name in declared}
    return ", ".join(f"{name} = {plain(value)}" for name, value in changed.items() if value != declared[name].default)
