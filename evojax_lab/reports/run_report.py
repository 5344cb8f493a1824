"""The report of one run: its heading, the effects of what it swept, and a few figures."""

import math
from collections.abc import Sequence
from pathlib import Path

import xarray as xr

from evojax_lab.analysis.samples import history_of, own_dims
from evojax_lab.errors import InputError
from evojax_lab.models import MODELS
from evojax_lab.reports import description, effects, gallery
from evojax_lab.reports.gallery import Drawing
from evojax_lab.reports.page import Heading, Section
from evojax_lab.study.given import Named
from evojax_lab.study.record import StudyRecord
from evojax_lab.study.stopping import STOPPED_AT
from evojax_lab.usercode.naming import short_name

_MOST_FEATURED = 3


def heading_of_run(results: xr.Dataset, study: StudyRecord, folder: Path) -> Heading:
    """A study that has only the name of its base or of its model is named after its folder."""
    base = description.base_of(study)
    changes, name = description.changes(results, base), study.name
    if (base and changes) or name == study.model:
        tasks = ", ".join(short_name(kind) for kind in study.grid.values_of("task.kind") if kind)
        unnamed = f"A variant of {name}" if base else tasks or f"A study of {name}"
        name = unnamed if folder.resolve().name in (name, "") else folder.resolve().name
    varied = [axis for axis, values in _axes(results, study).items() if len(values) > 1]
    cells = math.prod(results.sizes[axis] for axis in varied)
    summary = f"{cells:,} cells, each with " * (cells > 1) + f"{description.sizes(study)}."
    usual = f"the bundled study {base.name}" if base else f"the defaults of {short_name(study.model)}"
    title = name + f": the effect{'s' * (len(varied) > 1)} of {_in_prose(varied)}" if varied else name
    return Heading(title, summary + f" Changed from {usual}:" * bool(changes), changes)


def _axes(results: xr.Dataset, study: StudyRecord) -> dict[str, list[object]]:
    """As the results have them, which may be a saved selection from the study's."""
    return {axis: results[axis].values.tolist() for axis in study.grid.axes if axis in results.dims}


def _in_prose(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def section_of_run(
    results: xr.Dataset, study: StudyRecord, heading: Heading, metrics: Sequence[str] | str, against: Named
) -> tuple[Section, list[Drawing]]:
    shown = list(gallery.worth_showing(results))
    featured = _featured(results, study, shown, [metrics] if isinstance(metrics, str) else list(metrics))
    others = [metric for metric in shown if metric not in featured]
    control = effects.controls(results, _axes(results, study), against)
    scalars = [metric for metric in (*featured, *others) if not own_dims(results, metric)]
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
    if asked == ["all"] or (not asked and len(shown) <= _MOST_FEATURED):
        return shown
    for metric in set(asked) - set(shown):
        history_of(results, metric)  # which refuses an unknown name
        raise InputError(f"the report has nothing to show of {metric}; choose from {', '.join(shown)}")
    built_in = MODELS[study.model].known_metrics if study.model in MODELS else ()
    own = [metric for metric in shown[1:] if metric not in built_in]
    return list(dict.fromkeys(asked)) or [shown[0], *own][:_MOST_FEATURED]
