"""Writing the report of any one run: its heading, the effects of what it swept, and a few figures."""

import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

import xarray as xr

from evojax_lab.analysis.samples import history_of, metric_dims
from evojax_lab.errors import InputError
from evojax_lab.models import MODELS
from evojax_lab.reports import description, effects, gallery
from evojax_lab.reports.gallery import Drawing
from evojax_lab.reports.page import Heading, Report, Section
from evojax_lab.reports.writer import PageWriter
from evojax_lab.store.results import open_results
from evojax_lab.study.given import Named
from evojax_lab.study.record import StudyRecord
from evojax_lab.study.stopping import STOPPED_AT
from evojax_lab.usercode.naming import short_name

_MOST_FEATURED = 3


class MoreSections(Protocol):
    """A source of further sections for a run's report, such as those that judge published claims."""

    def __call__(self, results: xr.Dataset, heading: Heading) -> Iterable[tuple[Section, Sequence[Drawing]]]:
        """Make the sections that follow the run's own.

        Args:
            results: The run's results, which may be unfinished. They stay open until the page is written.
            heading: The page's heading, whose `changes` say how the study differs from its base.

        Returns:
            A pair for each section: the section, and the drawings that become its pictures.
        """


def write_run_report(
    out: str | os.PathLike[str],
    *,
    metrics: Sequence[str] | str = (),
    against: Named = (),
    quiet: bool = False,
    more_sections: MoreSections | None = None,
) -> Report:
    """Write `report.html` and `figures/` in the folder of any run, finished or not, and return the report.

    Args:
        out: The run's folder, or its `results.nc`.
        metrics: Those that come first and get figures of their own, or "all". By default they are the first metric
            and the user's, up to three.
        against: The controls in the table of effects. `effects.controls` chooses any that it leaves out.
        quiet: Show no progress.
        more_sections: Adds sections after the run's own.
    """
    out = Path(out).expanduser()
    folder = out if out.is_dir() else out.parent
    with open_results(out, partial=True) as results:
        study = description.recorded_study(results)
        heading = _heading(results, study, folder)
        sections = [_sweep_section(results, study, heading, metrics, against)]
        if more_sections is not None:
            sections += more_sections(results, heading)
        return PageWriter(folder, quiet).write(heading, sections)


def _heading(results: xr.Dataset, study: StudyRecord, folder: Path) -> Heading:
    """Make the page's heading, which names the study, what it varies, and how it differs from its base."""
    base = description.base_of(study)
    changes = description.changes(results, base)
    varied = [axis for axis, values in _axes(results, study).items() if len(values) > 1]

    title = study.name
    if (base and changes) or study.name == study.model:  # so its name does not tell it from others
        title = _name_of_unnamed(study, folder, has_base=base is not None)
    if varied:
        noun = "effects" if len(varied) > 1 else "effect"
        title += f": the {noun} of {_in_prose(varied)}"

    summary = f"{description.sizes(study)}."
    cells = math.prod(results.sizes[axis] for axis in varied)
    if cells > 1:
        summary = f"{cells:,} cells, each with {summary}"
    if changes:
        usual = f"the bundled study {base.name}" if base else f"the defaults of {short_name(study.model)}"
        summary += f" Changed from {usual}:"
    return Heading(title, summary, changes)


def _name_of_unnamed(study: StudyRecord, folder: Path, has_base: bool) -> str:
    """Name a study that has only the name of its base or its model: after its folder, if that says any more."""
    folder_name = folder.resolve().name
    if folder_name not in (study.name, ""):
        return folder_name
    if has_base:
        return f"A variant of {study.name}"
    tasks = ", ".join(short_name(kind) for kind in study.grid.values_of("task.kind") if kind)
    return tasks or f"A study of {study.name}"


def _axes(results: xr.Dataset, study: StudyRecord) -> dict[str, list[object]]:
    """Return the values along each of the study's axes as the results have them, since they may be a selection."""
    return {axis: results[axis].values.tolist() for axis in study.grid.axes if axis in results.dims}


def _in_prose(names: Sequence[str]) -> str:
    """Join one or more names as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _sweep_section(
    results: xr.Dataset, study: StudyRecord, heading: Heading, metrics: Sequence[str] | str, against: Named
) -> tuple[Section, Sequence[Drawing]]:
    """Make the section about the run itself, and return it with the drawings that become its pictures."""
    shown = list(gallery.worth_showing(results))
    featured = _featured(results, study, shown, [metrics] if isinstance(metrics, str) else list(metrics))
    others = [metric for metric in shown if metric not in featured]
    control = effects.controls(results, _axes(results, study), against)
    scalars = [metric for metric in (*featured, *others) if not metric_dims(results, metric)]
    if study.stop and STOPPED_AT in results.data_vars:
        scalars.insert(1, STOPPED_AT)
    tables = effects.sweep_tables(results, scalars, control)
    section = Section(
        tables[0].caption.partition(":")[0] if tables else "Results",
        cautions=list(description.cautions(results)),
        answer=tables[0] if tables else None,
        tables=[
            *description.stops_table(results),
            *tables[1:],
            description.settings_table([results], heading.changes),
            *description.arms_table(study),
        ],
        notes=[description.origin(results)],
    )
    return section, list(gallery.drawings(results, featured, others, control))


def _featured(results: xr.Dataset, study: StudyRecord, shown: list[str], asked: list[str]) -> list[str]:
    """Choose the metrics that get figures of their own, from those that can be `shown` and those `asked` for."""
    if asked == ["all"] or (not asked and len(shown) <= _MOST_FEATURED):
        return shown
    for metric in asked:
        if metric not in shown:
            history_of(results, metric)  # which refuses an unknown name, with a better message
            raise InputError(f"the report has nothing to show of {metric}; choose from {', '.join(shown)}")
    built_in = MODELS[study.model].known_metrics if study.model in MODELS else ()
    user_metrics = [metric for metric in shown[1:] if metric not in built_in]
    return list(dict.fromkeys(asked)) or [shown[0], *user_metrics][:_MOST_FEATURED]
