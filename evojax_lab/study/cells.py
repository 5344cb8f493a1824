"""Building the model of each cell of a study, and finding the settings that have an effect in it."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, final

import jax
import numpy as np

from evojax_lab.errors import InputError
from evojax_lab.evolution.runnable import Runnable
from evojax_lab.settings.declarations import Setting, SettingValue, spell
from evojax_lab.settings.user_part import UserPart
from evojax_lab.study.record import Grid, Position, short_hash
from evojax_lab.study.study import MOST_CELLS, Study
from evojax_lab.usercode.naming import Code


class Template(NamedTuple):
    """The model of some cells that differ only in the values of traced floats which are not 0.

    Attributes:
        model: The model of one of those cells.
        effective: That cell's settings that can change a result, by dotted name. A user's code is there by its name.
        leaf_names: The dotted name of the traced float in each of the model's pytree leaves.
        declared: The declaration of each setting.
    """

    model: Runnable
    effective: dict[str, Any]
    leaf_names: list[str]
    declared: Mapping[str, Setting]

    def model_with(self, values: Mapping[str, object]) -> Runnable:
        """Return the model of the cell with these checked values. Only leaves are replaced, so this is quick."""
        leaves, structure = jax.tree.flatten(self.model)
        named = zip(self.leaf_names, leaves, strict=True)
        return jax.tree.unflatten(structure, [np.asarray(values.get(name, leaf), np.float32) for name, leaf in named])

    @property
    def key(self) -> str:
        """A hash of the static identifying settings, under which a folder keeps these cells' code evidence and form."""
        static = {name: value for name, value in self.identifying({}).items() if not self.declared[name].traced}
        return short_hash(static)

    def identifying(self, values: Mapping[str, SettingValue]) -> dict[str, SettingValue]:
        """Return the settings from which a folder makes the name of the cell with these values.

        They are all that have an effect, except those whose value means "as before the setting existed".
        """
        effective = {name: values.get(name, value) for name, value in self.effective.items()}
        return {name: value for name, value in effective.items() if not self.declared[name].is_as_before(value)}


@final
class Templates:
    """A cache of a study's templates. Building a model checks and may trace it, which is too slow for every cell.

    Args:
        study: The study whose cells are built.
        first_defaults: What a folder has kept of the attribute of this name.

    Attributes:
        first_defaults: The default that each compound setting of a user's code had when a folder first met it, by the
            code's name and the setting's. It serves as the setting's `before`, so that a cell keeps its name when
            the default is edited.
    """

    def __init__(self, study: Study, first_defaults: Mapping[str, SettingValue] | None = None) -> None:
        self._study = study
        self.first_defaults = dict(first_defaults or {})
        self._traced = {name for name, setting in study.declared.items() if setting.traced}
        self._built: dict[tuple[tuple[str, SettingValue], ...], Template] = {}

    def __call__(self, values: Mapping[str, SettingValue]) -> Template:
        """Return the template of the cell with these settings, or raise an `InputError` if that cell is impossible."""
        # A traced float can make other settings inactive only by being 0.
        key = tuple((name, value == 0 if name in self._traced else value) for name, value in values.items())
        if key not in self._built:
            model = self._study.build(values)
            inactive = model.inactive_settings()
            effective = {name: _by_name(value) for name, value in model.settings().items() if name not in inactive}
            self._built[key] = Template(model, effective, _names_of_leaves(model), self._declared_by(model))
        return self._built[key]

    def _declared_by(self, model: Runnable) -> Mapping[str, Setting]:
        """Return the study's declarations, where each compound setting's `before` is that of this model's code.

        A study may sweep two classes that give one setting different defaults.
        """
        declared = dict(self._study.declared)
        for part in (model, *(getattr(model, name) for name in model.slots())):
            if isinstance(part, UserPart):
                for name, (_, setting) in part.parameters(part.code).items():
                    if setting.before is not None:
                        before = self.first_defaults.setdefault(f"{part.code.name} {name}", setting.before)
                        declared[name] = dataclasses.replace(setting, before=before)
        return declared


def _by_name(value: SettingValue | Code) -> SettingValue:
    """Return the name of a user's code, and any other setting's value as it is."""
    return value.name if isinstance(value, Code) else value


def _names_of_leaves(model: Runnable) -> list[str]:
    """Return the dotted name of the setting in each of a model's pytree leaves.

    The leaves are numbered from 0 and then from 1. The settings that change are leaves, and their values say which.
    """
    leaves, structure = jax.tree.flatten(model)
    numbers = np.arange(len(leaves), dtype=np.float32)
    from_zero = jax.tree.unflatten(structure, numbers).settings()
    from_one = jax.tree.unflatten(structure, numbers + 1).settings()
    return sorted((name for name in from_zero if from_zero[name] != from_one[name]), key=from_zero.get)


def checked(study: Study) -> Study:
    """Return the study as it is, after checking what only its built models can show.

    Raises:
        InputError: If there are too many cells, if one is impossible, or if a setting that the user swept or put in an
            arm has no effect in any.
    """
    cells = math.prod(study.shape)
    if cells > MOST_CELLS:
        raise InputError(f"the sweep has {cells:,} cells; the limit is {MOST_CELLS:,}")
    inactive, example = _inactive_axes(study)
    if refused := inactive - study.inherited:
        name = min(refused)
        # A setting that the model does not list as inactive belongs to another kind of part than the one in its slot.
        cause = example.model.inactive_settings().get(name) or name.partition(".")[0] + ".kind"
        value = _by_name(example.model.settings()[cause])
        raise InputError(
            f"{name} is {'swept' if name in study.sweep else 'set by an arm'}, but has no effect in any cell, since "
            f"{cause} = {spell(value)}; change that, or leave {name} out"
        )
    return study


def without_inactive_axes(study: Study) -> Study:
    """Fix each inherited axis that has no effect at its first value. The study keeps its distinct cells."""
    inactive, _ = _inactive_axes(study)
    return study.changed({name: study.sweep[name][0] for name in inactive & study.inherited})


def _inactive_axes(study: Study) -> tuple[set[str], Template]:
    """Return the settings of the sweep and the arms that have no effect in any cell, and a cell that shows why."""
    templates = Templates(study)
    inactive = {*study.sweep, *study.grid.along_arms()}
    for position in _positions_to_check(study):
        try:
            template = templates(study.grid.values(position))
        except InputError as error:
            arm = f"arm {spell(list(study.arms)[position[0]])}: " if study.arms else ""
            raise InputError(f"{arm}{error}") from None
        inactive -= template.effective.keys()
    return inactive, template


def _positions_to_check(study: Study) -> Iterator[Position]:
    """Return the positions of the cells to validate.

    Two values of each traced float's axis are enough. Such a float matters here only by being 0 or not, and of any two
    values at least one is not.
    """
    traced = {name for name in study.sweep if study.declared[name].traced}
    axes = {name: values[:2] if name in traced else values for name, values in study.sweep.items()}
    return Grid(study.settings, study.arms, axes).positions()
