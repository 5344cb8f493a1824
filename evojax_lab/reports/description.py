"""What a report says of a study itself, as opposed to its results: its size, its origin and its settings."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import xarray as xr

from evojax_lab.analysis.samples import axes_of, cells, history_of, in_slabs, plain, settings_of, study_of
from evojax_lab.errors import InputError
from evojax_lab.evolution.placement import Placed, kernel_in_words
from evojax_lab.models import MODELS
from evojax_lab.reports.page import Marked, Table
from evojax_lab.settings.declarations import Setting
from evojax_lab.study.bundled import bundled
from evojax_lab.study.files import load
from evojax_lab.study.record import StudyRecord
from evojax_lab.study.stopping import STOP, STOPPED_AT

_MOST_CELLS = 48  # in a table
_MOST_VALUES = 12  # that are listed in full
_STATUSES = ("inferred", "assumed", "stated", "our control", "your own")  # in the order of the table of settings


def recorded_study(results: xr.Dataset) -> StudyRecord:
    """Return the study that results were made from, or raise an `InputError` if they carry no record of it."""
    study = study_of(results)
    if study is None:
        raise InputError("these results do not say which study they are of, so they have no report")
    return study


def origin(results: xr.Dataset) -> str:
    """Return a note that names the study and its size, and the devices and versions that computed it."""
    study = recorded_study(results)
    machines = "; ".join(map(_in_words, json.loads(results.attrs["computed_with"])))
    note = f"Study {study.name}: {sizes(study)}."
    return f"{note} Computed on {machines}." if machines else note


def sizes(study: StudyRecord) -> str:
    """Return a phrase that gives a study's replicates, generations and seed."""
    return f"{study.replicates:,} replicates of {study.generations:,} generations, seed {study.seed}"


def cautions(results: xr.Dataset) -> Iterator[str]:
    """Yield a sentence for each thing to know before trusting the numbers, such as that the run is unfinished."""
    complete = results.attrs.get("complete", 1)
    if complete < 1:
        yield f"The run is unfinished: {int(100 * complete)}% of its generations are here, and no claim is judged."
    study = recorded_study(results)
    if study.start_from:
        yield f"Replicates started from {study.start_from}."
    if study.stop and STOPPED_AT in results.data_vars:
        stopped = results[STOPPED_AT]
        yield (
            f"{int(stopped.count()):,} of {stopped.size:,} replicates stopped, on reaching {study.stop}. "
            "Their later records repeat that generation's."
        )
    if accepted := results.attrs.get("accepted_code"):
        yield f"The run went on although this code may have changed: {accepted}."
    if "diverged" in results.data_vars:
        diverged = in_slabs(history_of(results, "diverged"), lambda counts: (counts > 0).any(axis=-1)).sum()
        if diverged:
            yield f"{diverged:,} replicates had agents with NaN or infinite fitness, which the means leave out."


def base_of(study: StudyRecord) -> StudyRecord | None:
    """Return the bundled study with the same name and model as this one, if there is one."""
    base = load(bundled()[study.name]).record() if study.name in bundled() else None
    return base if base and base.model == study.model else None


def changes(results: xr.Dataset, base: StudyRecord | None) -> dict[str, Marked]:
    """Return, by name, the settings whose values are not those of the base study, or without one the model's defaults.

    A stop rule always counts as a change. A setting with no known usual value counts only if it is swept.
    """
    usual = {name: [setting.default] for name, setting in _declared(results, in_use=False).items()}
    usual |= {name: [setting.default] for name, setting in _declared(results, in_use=True).items()}
    usual |= base.grid.in_use() if base else {}
    study = recorded_study(results)
    changed = {STOP: Marked(str(study.stop), "")} if study.stop else {}
    for name, values in study.grid.in_use().items():
        differs = set(values) != set(usual[name]) if name in usual else len(values) > 1
        if differs:
            usual_values = [value for value in usual.get(name, ()) if value is not None]
            changed[name] = Marked(_listed(values), _listed(usual_values))
    return changed


def settings_table(studies: Sequence[xr.Dataset], changed: Mapping[str, Marked] = {}) -> Table:
    """Return a table of every setting that these studies of one model use, with its values, status and meaning.

    The `changed` settings come first and are marked. Next come those that the paper leaves open.
    """
    values: dict[str, dict[str, None]] = {}  # each inner dictionary is an ordered set
    declared: dict[str, Setting] = {}
    for results in studies:
        settings = settings_of(results)
        declared |= _declared(results, in_use=True)
        for name in recorded_study(results).grid.in_use():
            values.setdefault(name, {}).update(dict.fromkeys(map(plain, settings[name])))
    facts = {name: (setting.status, setting.meaning) for name, setting in declared.items() if name in values}
    # A user's code is not imported, so its parameters are known as the settings that no built-in part has.
    built_in = {name: [plain(setting.default)] for name, setting in _declared(studies[0], in_use=False).items()}
    facts |= {n: ("your own", "") for n in values if n not in declared and list(values[n]) != built_in.get(n)}
    order = {status: place for place, status in enumerate(_STATUSES)}
    names = sorted(facts, key=lambda name: (name not in changed, order.get(facts[name][0], len(order))))
    rows = [(name, changed.get(name) or _listed(values[name]), *facts[name]) for name in names]
    note = ""
    if any(status == "stated" for status, _ in facts.values()):  # so the model is a paper's
        note = "A default is inferred from the paper's results, assumed where it is silent, or stated by it."
    return Table("Settings", ("Setting", "Values", "Status of the default", "Meaning"), rows, note)


def arms_table(study: StudyRecord) -> Iterator[Table]:
    """Yield a table of the settings that differ between a study's arms, or nothing if it has no arms."""
    if study.arms:
        columns = study.grid.along_arms()
        rows = zip(study.grid.arms, *columns.values(), strict=True)
        yield Table("Arms", ["Arm", *columns], [list(map(plain, row)) for row in rows], wraps=False)


def stops_table(results: xr.Dataset) -> Iterator[Table]:
    """Yield a table of how many of each cell's replicates stopped, and when, or nothing if there is no stop rule."""
    if not recorded_study(results).stop or STOPPED_AT not in results.data_vars:
        return
    stopped = results[STOPPED_AT].load()
    rows = []
    for label, place in itertools.islice(cells(results, axes_of(stopped)), _MOST_CELLS):
        times = stopped.isel(place).dropna("replicate").values
        when = [f"{time:,.0f}" for time in np.quantile(times, [0, 0.5, 1])] if len(times) else ["n/a"] * 3
        rows.append([label or "all", f"{len(times):,} of {stopped.sizes['replicate']:,}", *when])
    note = (
        f"The generations are of those that stopped. In the other tables, {STOPPED_AT} counts a replicate that "
        "never stopped as the length of the run."
    )
    total = stopped.size // stopped.sizes["replicate"]
    if total > len(rows):
        note += f" These are the first {len(rows)} of the {total:,} cells."
    yield Table("Replicates that stopped", ["Cell", "Stopped", "First", "Median", "Last"], rows, note, wraps=False)


def _declared(results: xr.Dataset, in_use: bool) -> dict[str, Setting]:
    """Return a built-in model's declarations of its settings, by name. A user's model gives none.

    They are of all built-in kinds of part or, with `in_use`, only of the kinds that the results chose.
    """
    model = MODELS.get(recorded_study(results).model)
    if model is None:
        return {}
    if not in_use:
        return model.declared()
    chosen = settings_of(results).items()
    return model.declared({name: [kind for kind in kinds if isinstance(kind, str)] for name, kinds in chosen})


def _in_words(origin: dict[str, str]) -> str:
    """Describe one entry of the attribute `computed_with`: a device, its kernel, and the versions of the software."""
    versions = (f"{name} {text}" for name, text in origin.items() if name not in ("device", *Placed._fields))
    return ", ".join([origin["device"], kernel_in_words(origin), *versions])


def _listed(values: Iterable[object]) -> str:
    """Join values with commas. Of a long list, only the first two and the last are given."""
    texts = list(map(plain, values))
    if len(texts) <= _MOST_VALUES:
        return ", ".join(texts)
    return f"{texts[0]}, {texts[1]}, …, {texts[-1]} ({len(texts):,} values)"
