"""A study written out as a commented file, from the settings' declarations."""

import itertools
from collections.abc import Iterable

from evojax_lab.settings.declarations import Setting, SettingValue, spell
from evojax_lab.study.cells import without_idle_axes
from evojax_lab.study.study import RUN_SETTINGS, Study


def as_toml(study: Study) -> str:
    """A study file that sets everything and loads as the same study."""
    study = without_idle_axes(study)  # which a base may have, but a user's file may not
    lines = [
        "# Each setting is stated by the paper, inferred from its results, assumed, or a control of ours.",
        f"model = {spell(study.model_kind)}",
        *(_line(name, getattr(study, name), setting.meaning) for name, setting in RUN_SETTINGS.items()),
        *([f"metrics = {_array(study.metrics)}"] if study.metrics else []),
        *([f"start_from = {spell(str(study.start_from))}"] if study.start_from is not None else []),
    ]
    if others := [name for name in study.model_type.known_metrics if name not in study.metrics]:
        lines.append(f"# Other metrics: {', '.join(others)}")
    tables = [_table(entry) for entry in study.declared.items()]
    for table, entries in itertools.groupby(
        sorted(study.declared.items(), key=lambda entry: tables.index(_table(entry))), _table
    ):
        lines += ["", f"[{table}]"] if table else [""]
        lines += [_setting_line(study, name, setting) for name, setting in entries]
    if study.stop:
        lines += ["", "[stop]"]
        lines += [f"{name} = {spell(value)}" for name, value in study.stop.model_dump(exclude_none=True).items()]
    for label, arm in study.arms.items():
        lines += ["", f"[arms.{spell(label)}]" if isinstance(label, str) else "[[arms]]"]
        lines += [f"{name} = {spell(value)}" for name, value in arm.items() if value is not None]
    lines += ["", "[sweep]", *(f"{name} = {_array(values)}" for name, values in study.sweep.items())]
    return "\n".join(lines) + "\n"


def _table(entry: tuple[str, Setting]) -> str:
    return entry[0].rpartition(".")[0]


def _setting_line(study: Study, name: str, setting: Setting) -> str:
    key, value = name.rpartition(".")[2], study.settings.get(name, setting.default)
    comment = f"{setting.status}. {setting.meaning} ({setting.allowed})"
    if name in study.sweep or value is None:
        return f"{f'# {key}: ' + ('swept below' if name in study.sweep else 'unset'):<28} # {comment}"
    return _line(key, value, comment)


def _line(key: str, value: SettingValue, comment: str) -> str:
    return f"{f'{key} = {spell(value)}':<28} # {comment}"


def _array(values: Iterable[SettingValue]) -> str:
    return f"[{', '.join(map(spell, values))}]"
