"""What each position of a study's grid comes to: a model, and the settings that have an effect in it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from evojax_lab.errors import InputError
from evojax_lab.evolution.runnable import Runnable
from evojax_lab.settings.declarations import Setting, spell
from evojax_lab.settings.part import UserPart
from evojax_lab.study.record import Grid, Position, short_hash
from evojax_lab.study.study import MOST_CELLS, Study
from evojax_lab.usercode.naming import Code


class Template(NamedTuple):
    """The model of some cells, up to the values of its rates."""

    model: Runnable
    effective: dict[str, Any]  # the settings that can change a result
    rates: list[str]  # the name of each of the model's leaves
    declared: Mapping[str, Setting]

    def model_with(self, values: Mapping[str, Any]) -> Runnable:
        """Of one of its cells. Their values have been checked, so nothing is built anew."""
        leaves, structure = jax.tree.flatten(self.model)
        rates = (np.asarray(values.get(name, leaf), np.float32) for name, leaf in zip(self.rates, leaves, strict=True))
        return jax.tree.unflatten(structure, rates)

    @property
    def key(self) -> str:
        """A hash of the identifying settings that are not traced, by which a folder knows its code and its form."""
        return short_hash(
            {name: value for name, value in self.identifying({}).items() if not self.declared[name].traced}
        )

    def identifying(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The settings by which a folder knows the cell with these values.

        They are all that have an effect, except those whose value means "as before the setting existed".
        """
        effective = {name: values.get(name, value) for name, value in self.effective.items()}
        return {name: value for name, value in effective.items() if not self.declared[name].is_as_before(value)}


class Templates:
    """Builds one model for all the cells that differ only in rates that are not 0."""

    def __init__(self, study: Study) -> None:
        self._study, self._built = study, dict[tuple[Any, ...], Template]()
        self._traced = {name for name, setting in study.declared.items() if setting.traced}

    def __call__(self, values: Mapping[str, Any]) -> Template:
        key = tuple((name, value == 0 if name in self._traced else value) for name, value in values.items())
        if key not in self._built:
            model = self._study.build(values)
            idle, settings = model.inactive_settings(), model.settings()
            effective = {n: v.name if isinstance(v, Code) else v for n, v in settings.items() if n not in idle}
            self._built[key] = Template(model, effective, _names_of_leaves(model), self._declared_by(model))
        return self._built[key]

    def _declared_by(self, model: Runnable) -> Mapping[str, Setting]:
        """Return the study's settings, where those with a `before` have that of this model's own code.

        A study may sweep two classes that give one setting different defaults.
        """
        parts = [model, *(getattr(model, name) for name in model.slots())]
        own = (part.declared_around(part.code) for part in parts if isinstance(part, UserPart))
        return self._study.declared | {n: s for found in own for n, s in found.items() if s.before is not None}


def _names_of_leaves(model: Runnable) -> list[str]:
    """The settings that follow when the leaves are numbered anew."""
    rates, structure = jax.tree.flatten(model)
    numbers = np.arange(len(rates), dtype=np.float32)
    first, second = (jax.tree.unflatten(structure, leaves).settings() for leaves in (numbers, numbers + 1))
    return sorted((name for name in first if first[name] != second[name]), key=first.get)


def checked(study: Study) -> Study:
    """The study, if all of its cells are possible and each axis that the user gave has an effect in some."""
    if (cells := math.prod(study.shape)) > MOST_CELLS:
        raise InputError(f"the sweep has {cells:,} cells; the limit is {MOST_CELLS:,}")
    idle, template = _idle_axes(study)
    for name in sorted(idle - study.inherited):
        cause = template.model.inactive_settings().get(name) or name.partition(".")[0] + ".kind"
        value = template.model.settings()[cause]
        raise InputError(
            f"{name} is {'swept' if name in study.sweep else 'set by an arm'}, but has no effect in any cell, since "
            f"{cause} = {spell(value.name if isinstance(value, Code) else value)}; change that, or leave {name} out"
        )
    return study


def without_idle_axes(study: Study) -> Study:
    """The same cells, each once."""
    return study.changed({name: study.sweep[name][0] for name in _idle_axes(study)[0] & study.inherited})


def _idle_axes(study: Study) -> tuple[set[str], Template]:
    """The swept settings, and those of arms, that have no effect in any cell; and one cell that shows why."""
    templates, idle = Templates(study), {*study.sweep, *study.grid.along_arms()}
    for position in _unlike_positions(study):
        try:
            template = templates(study.grid.values(position))
        except InputError as error:
            arm = f"arm {spell(list(study.arms)[position[0]])}: " if study.arms else ""
            raise InputError(f"{arm}{error}") from None
        idle -= template.effective.keys()
    return idle, template


def _unlike_positions(study: Study) -> Iterator[Position]:
    """Rates constrain nothing, and of any two at least one is not 0."""
    rates = {name for name in study.sweep if study.declared[name].traced}
    axes = {name: values[:2] if name in rates else values for name, values in study.sweep.items()}
    return Grid(study.settings, study.arms, axes).positions()
