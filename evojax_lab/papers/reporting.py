"""The report of one run: every metric, and each published claim that it can test."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import xarray as xr

from evojax_lab.analysis.claims import judge_claims
from evojax_lab.analysis.curves import Chart, draw, line_count
from evojax_lab.analysis.page import PageWriter, Picture, Report, Section, Table
from evojax_lab.analysis.samples import history_of, in_slabs, plain, settings_of, study_of
from evojax_lab.analysis.sweep_plots import sweep_figures
from evojax_lab.errors import InputError
from evojax_lab.models import MODELS
from evojax_lab.papers import papers_about
from evojax_lab.parts.own import short_name
from evojax_lab.parts.settings import Setting
from evojax_lab.store.results import open_results
from evojax_lab.study.record import StudyRecord

_STATUSES = ("inferred", "assumed", "stated", "your own")


def report(out: str | os.PathLike[str]) -> Report:
    """Write `report.html` and `figures/` in a run's folder, from what it has so far if it is unfinished."""
    out = Path(out).expanduser()
    with open_results(out, partial=True) as results:
        section = Section("Results", describe(results), tables=[settings_table([results]), *_arms_table(results)])
        writer = PageWriter(out if out.is_dir() else out.parent)
        for paper in papers_about(results):
            if judgements := judge_claims(paper.claims, results):
                section.judgements += judgements
                section.assumptions += paper.assumptions
                section.pictures += paper_pictures(writer, paper.charts, [results])
        section.pictures += [writer.figure(*figure) for figure in sweep_figures(results)]
        if section.judgements and (changed := _off_defaults(results)):
            section.notes.append(f"The verdicts are for this study, which changes the model's defaults: {changed}.")
        study = _study(results)
        tasks = (short_name(kind) for kind in study.grid.values_of("task.kind"))
        return writer.page(", ".join(tasks) if study.name == study.model == "task" else study.name, [section])


def paper_pictures(writer: PageWriter, charts: Iterable[Chart], studies: Sequence[xr.Dataset]) -> Iterator[Picture]:
    """Each chart that the studies can fill, from the one that has most of its lines."""
    for chart in charts:
        counts = [line_count(chart, results) for results in studies]
        if max(counts):
            yield writer.figure(chart.name, chart.caption, draw(chart, studies[counts.index(max(counts))]))


def describe(results: xr.Dataset) -> list[str]:
    """What was run and on what, and anything that a reader must know of it."""
    study = _study(results)
    origins = "; ".join(map(_in_words, json.loads(results.attrs["computed_with"])))
    sizes = f"{study.replicates:,} replicates of {study.generations:,} generations, seed {study.seed}"
    notes = [f"Study {study.name}: {sizes}." + f" Computed on {origins}." * bool(origins)]
    if (complete := results.attrs.get("complete", 1)) < 1:
        notes.append(
            f"The run is unfinished: {int(100 * complete)}% of its generations are here, and no claim is judged."
        )
    if study.start_from:
        notes.append(f"Replicates started from {study.start_from}.")
    if accepted := results.attrs.get("accepted_code"):
        notes.append(f"The run went on although this code may have changed: {accepted}.")
    if "diverged" in results.data_vars and (
        diverged := in_slabs(history_of(results, "diverged"), lambda counts: (counts > 0).any(axis=-1)).sum()
    ):
        notes.append(f"{diverged:,} replicates had agents with NaN or infinite fitness, which the means leave out.")
    return notes


def settings_table(studies: Sequence[xr.Dataset]) -> Table:
    """The settings of studies of one model, with those that the paper leaves open first."""
    values: dict[str, dict[str, None]] = {}
    declared: dict[str, Setting] = {}
    for results in studies:
        settings = settings_of(results)
        declared |= _declared(results, in_use=True)
        for name in _study(results).grid.in_use():
            values.setdefault(name, {}).update(dict.fromkeys(map(plain, settings[name])))
    rows = [(name, _listed(values[name]), s.status, s.meaning) for name, s in declared.items() if name in values]
    rows.sort(key=lambda row: _STATUSES.index(row[2]))
    # A user's code is not imported, so its parameters are known as the settings that no built-in part has.
    built_in = {name: [plain(setting.default)] for name, setting in _declared(studies[0], in_use=False).items()}
    own = (name for name in values if name not in declared and list(values[name]) != built_in.get(name))
    rows += [(name, _listed(values[name]), "your own", "") for name in own]
    of_a_paper = ": inferred from the paper's results, assumed where it is silent, or stated by it"
    caption = "Settings" + of_a_paper * any(row[2] == "stated" for row in rows)
    return Table(caption, ("Setting", "Values", "Status of the default", "Meaning"), rows)


def _arms_table(results: xr.Dataset) -> Iterator[Table]:
    if (grid := _study(results).grid).arms:
        columns = grid.along_arms()
        yield Table(
            "Arms", ["Arm", *columns], [list(map(plain, row)) for row in zip(grid.arms, *columns.values(), strict=True)]
        )


def _study(results: xr.Dataset) -> StudyRecord:
    if (study := study_of(results)) is None:
        raise InputError("these results do not say which study they are of, so they have no report")
    return study


def _declared(results: xr.Dataset, in_use: bool) -> dict[str, Setting]:
    model = MODELS.get(_study(results).model)
    return model.declared(settings_of(results) if in_use else None) if model else {}


def _in_words(origin: dict[str, str]) -> str:
    device, kernel, shortfall = origin.pop("device"), origin.pop("kernel"), origin.pop("shortfall", "")
    versions = (f"{name} {version}" for name, version in origin.items())
    return ", ".join([device, f"{kernel} kernel" + f" ({shortfall})" * bool(shortfall), *versions])


def _listed(values: Iterable[str]) -> str:
    values = list(values)
    return ", ".join(values) if len(values) <= 20 else f"{', '.join(values[:3])}, ... ({len(values):,} values)"


def _off_defaults(results: xr.Dataset) -> str:
    declared, settings = _declared(results, in_use=True), _study(results).settings
    changed = (name for name, value in settings.items() if name in declared and value != declared[name].default)
    return ", ".join(f"{name} = {plain(settings[name])}" for name in changed)
