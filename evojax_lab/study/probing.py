"""The probes of the user's code in a study's cells, under the keys by which a folder keeps their evidence."""

from collections.abc import Mapping, Sequence
from typing import Any

from evojax_lab.settings.declarations import as_before
from evojax_lab.study.cells import Template
from evojax_lab.study.study import Study
from evojax_lab.usercode.evidence import CodeProbe, Evidence


def code_probes(study: Study, template: Template, stored: Mapping[str, Sequence[Evidence]]) -> dict[str, CodeProbe]:
    """Return a probe of each piece of a user's code that has an effect in a template's cells.

    Outputs can be compared only at equal settings, so a probe's model has the traced floats with which the folder
    first saw the code. Those that have been added since are at their `before`.

    Args:
        study: The study that the cells are of.
        template: Their template.
        stored: The evidence that the folder has so far, by the same keys as the result.
    """
    floats = {name: value for name, value in template.effective.items() if study.declared[name].traced}
    befores: dict[str, Any] = {name: value for name, value in as_before(study.declared).items() if name in floats}
    added = frozenset(
        number for number, name in enumerate(template.leaf_names) if study.declared[name].before is not None
    )
    found = {}
    for place in template.model.probes():
        if f"{place}.kind" in template.model.inactive_settings():
            continue
        key = f"{place} {template.key}"
        first_seen = (befores | stored[key][0].rates) if stored.get(key) else floats
        first_seen = {name: value for name, value in first_seen.items() if name in study.declared}
        model = template.model if first_seen == floats else study.build(template.effective | first_seen)
        found[key] = CodeProbe(model, place, first_seen, added)
    return found
