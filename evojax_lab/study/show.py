"""A study written out as a commented file, from the settings' declarations."""

from collections.abc import Iterator

from evojax_lab.settings.declarations import Setting, SettingValue, spell
from evojax_lab.study.cells import without_inactive_axes
from evojax_lab.study.study import RUN_SETTINGS, Study

_ENTRY_WIDTH = 28  # entries are padded to this, so that their comments line up


def as_toml(study: Study) -> str:
    """Return the text of a study file that sets everything, defaults included, and loads as the same study."""
    study = without_inactive_axes(study)  # which a bundled study may have, but a user's file may not
    return "\n".join([*_whole_study_lines(study), *_settings_lines(study), *_design_lines(study)]) + "\n"


def _whole_study_lines(study: Study) -> Iterator[str]:
    """Yield the top of the file, with the model and what all cells share."""
    yield "# Each setting is stated by the paper, inferred from its results, assumed, or a control of ours."
    yield f"model = {spell(study.model_kind)}"
    for name, setting in RUN_SETTINGS.items():
        yield _commented(_entry(name, getattr(study, name)), setting.meaning)
    if study.metrics:
        yield _entry("metrics", tuple(study.metrics))
    if study.start_from is not None:
        yield _entry("start_from", str(study.start_from))
    if others := [name for name in study.model_type.known_metrics if name not in study.metrics]:
        yield f"# Other metrics: {', '.join(others)}"


def _settings_lines(study: Study) -> Iterator[str]:
    """Yield a table for each prefix of the dotted names, in the order in which the prefixes are first declared."""
    tables: dict[str, list[str]] = {}
    for name, setting in study.declared.items():
        tables.setdefault(name.rpartition(".")[0], []).append(_setting_line(study, name, setting))
    for table, lines in tables.items():
        yield ""
        if table:
            yield f"[{table}]"
        yield from lines


def _design_lines(study: Study) -> Iterator[str]:
    """Yield the tables of the stop rule, the arms and the sweep."""
    if study.stop:
        yield from ("", "[stop]")
        yield from (_entry(name, value) for name, value in study.stop.model_dump(exclude_none=True).items())
    for label, arm in study.arms.items():
        yield from ("", f"[arms.{spell(label)}]" if isinstance(label, str) else "[[arms]]")
        yield from (_entry(name, value) for name, value in arm.items() if value is not None)
    yield from ("", "[sweep]")
    yield from (_entry(name, tuple(values)) for name, values in study.sweep.items())


def _setting_line(study: Study, name: str, setting: Setting) -> str:
    """Write one setting within its table. One that is swept or unset is commented out, since TOML has no null."""
    key = name.rpartition(".")[2]
    value = study.settings.get(name, setting.default)
    if name in study.sweep:
        entry = f"# {key}: swept below"
    elif value is None:
        entry = f"# {key}: unset"
    else:
        entry = _entry(key, value)
    return _commented(entry, f"{setting.status}. {setting.meaning} ({setting.allowed})")


def _entry(key: str, value: SettingValue | tuple[SettingValue, ...]) -> str:
    return f"{key} = {spell(value)}"


def _commented(entry: str, comment: str) -> str:
    return f"{entry:<{_ENTRY_WIDTH}} # {comment}"
