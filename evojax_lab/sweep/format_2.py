"""Which folders of formats 1 and 2 hold numbers that would come out differently today.

Format 3 only adds to the manifest of format 2, so every other folder extends as it is.
"""

from evojax_lab.errors import InputError
from evojax_lab.store.manifest import Manifest
from evojax_lab.sweep.plan import Plan


def check_numbers_unchanged(stored: Manifest, plan: Plan) -> None:
    """Refuse to mix today's numbers with those of an earlier version that computed this study differently."""
    if stored.format_version <= 2 and (change := _changed_numbers(stored, plan)):
        raise InputError(
            f"{plan.folder.path} has format {stored.format_version}, in which {change}. "
            "It opens, but to extend it use another folder"
        )


def _changed_numbers(stored: Manifest, plan: Plan) -> str | None:
    """Say why formats 1 and 2 had other numbers for this study than today's, or return None if they had the same."""
    study = stored.study
    if stored.starts:
        return "a run with start_from repeated the random draws of the run before it"
    if study.model in ("bits", "task") and any(":" in kind for kind in study.grid.values_of("selection.kind")):
        return "the parents that your selection rule chose were shuffled"
    if study.model == plan.study.model_kind == "task":
        states = (group.templates[0].model.stored_shapes() for group in plan.groups)
        if any(array.dtype == "float64" for state in states for array in state.values()):
            return "float64 genes were rounded to float32"
    return None
