"""The probes of the user's code in a study's cells, under the keys by which a folder keeps their evidence."""

from collections.abc import Mapping, Sequence
from typing import Any

from evojax_lab.settings.declarations import as_before
from evojax_lab.study.cells import Template
from evojax_lab.study.study import Study
from evojax_lab.usercode.evidence import CodeProbe, Evidence


def code_probes(study: Study, template: Template, stored: Mapping[str, Sequence[Evidence]]) -> dict[str, CodeProbe]:
    """By their keys in a manifest. Each has the rates with which the folder first saw it."""
    rates = {name: value for name, value in template.effective.items() if study.declared[name].traced}
    earlier: dict[str, Any] = {name: value for name, value in as_before(study.declared).items() if name in rates}
    added = frozenset(number for number, name in enumerate(template.rates) if study.declared[name].before is not None)
    found = {}
    for place in template.model.probes():
        if f"{place}.kind" not in template.model.inactive_settings():
            key = f"{place} {template.key}"
            first = earlier | stored[key][0].rates if stored.get(key) else rates
            first = {name: value for name, value in first.items() if name in study.declared}
            model = template.model if first == rates else study.build(template.effective | first)
            found[key] = CodeProbe(model, place, first, added)
    return found
