"""A study as plain data, which can be read without the user's code: its record in a folder, and its grid of cells."""

import dataclasses
import functools
import hashlib
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias, final

import pydantic

from evojax_lab.errors import InputError, unknown
from evojax_lab.settings.declarations import LARGEST_FLOAT32, SettingValue, as_it_runs, as_scalar, spell
from evojax_lab.study.stopping import StopRule
from evojax_lab.usercode.naming import name_of

ARM = "arm"  # the name of the axis along which the arms lie
Label: TypeAlias = int | str  # of an arm
Position: TypeAlias = tuple[int, ...]  # of a cell: an index along each axis

_MOST_VALUES_SHOWN = 30  # of an axis, in a message


@final
@dataclasses.dataclass(frozen=True)
class Grid:
    """A study's cells: its arms, if there are any, crossed with each axis of its sweep.

    Attributes:
        settings: The values that every cell has unless its arm sets another, by dotted name.
        arms: Each arm's settings, by its label.
        sweep: The values of each swept setting.
    """

    settings: Mapping[str, SettingValue]
    arms: Mapping[Label, Mapping[str, SettingValue]]
    sweep: Mapping[str, Sequence[SettingValue]]

    @functools.cached_property
    def axes(self) -> dict[str, Sequence[SettingValue]]:
        """The values along each axis, by its name. The arms' labels come first, if there are arms."""
        return {ARM: list(self.arms), **self.sweep} if self.arms else dict(self.sweep)

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis. A study of one cell has the shape ()."""
        return tuple(map(len, self.axes.values()))

    def positions(self) -> Iterator[Position]:
        """Return the position of every cell, with the last axis changing fastest."""
        return itertools.product(*map(range, self.shape))

    def coordinates(self, position: Position) -> dict[str, Any]:
        """Return a cell's value on each axis, by the axis's name."""
        return {name: values[index] for (name, values), index in zip(self.axes.items(), position, strict=True)}

    def values(self, position: Position) -> dict[str, SettingValue]:
        """Return a cell's settings by dotted name: those that all share, its arm's and its swept values."""
        swept = self.coordinates(position)
        of_arm = self.arms[swept.pop(ARM)] if self.arms else {}
        return {**self.settings, **of_arm, **swept}

    def label(self, position: Position) -> str:
        """Describe a cell for a message, as in "landscape.k = 3, learner.guesses = 10"."""
        return ", ".join(f"{name} = {spell(value)}" for name, value in self.coordinates(position).items())

    def along_arms(self) -> dict[str, list[SettingValue]]:
        """Return, for each setting that some arm sets, its value in every arm, or None where nothing sets it."""
        names = dict.fromkeys(name for arm in self.arms.values() for name in arm)
        return {name: [arm.get(name, self.settings.get(name)) for arm in self.arms.values()] for name in names}

    def in_use(self) -> dict[str, list[Any]]:
        """Return the distinct values that each setting takes in any cell, by dotted name."""
        return {name: self.values_of(name) for name in {**self.settings, **self.along_arms(), **self.sweep}}

    def values_of(self, name: str) -> list[Any]:
        """Return the distinct values that one setting takes in any cell. None stands for cells that do not set it."""
        if swept := self.sweep.get(name):
            return list(swept)
        shared = self.settings.get(name)
        if not self.arms:
            return [shared]
        return list(dict.fromkeys(arm.get(name, shared) for arm in self.arms.values()))

    def position_of(self, cell: Mapping[str, object], first_by_default: bool = False) -> Position:
        """Find the cell that a user picked.

        Args:
            cell: Values by the name of their axis, as `place_of` takes them. An axis with one value may be left out.
            first_by_default: Whether a longer axis may be left out too, which then takes its first value.
        """
        place = place_of(self.axes, cell, self.along_arms())
        for name, axis in self.axes.items():
            if name not in place and len(axis) > 1 and not first_by_default:
                raise not_swept(name, axis)
        return tuple(place.get(name, 0) for name in self.axes)


@final
class StudyRecord(pydantic.BaseModel):
    """Everything that defines a study's results, defaults included. Folders and results store these fields as JSON.

    They are those of `Study`, in plain values. `model` is its `model_kind`, `settings` has every setting that is not
    swept, and `arms` is a list of pairs, since JSON would turn a label that is a number into text.
    """

    name: str
    model: str
    replicates: int
    generations: int
    seed: int
    record_every: int = 1
    start_from: str | None = None
    stop: StopRule | None = None
    metrics: list[str]
    settings: dict[str, SettingValue]
    arms: list[tuple[Label, dict[str, SettingValue]]] = []
    sweep: dict[str, list[SettingValue]]

    @property
    def grid(self) -> Grid:
        """The study's cells."""
        return Grid(self.settings, dict(self.arms), self.sweep)

    @property
    def recorded_generations(self) -> list[int]:
        """The generations whose metrics are kept: every multiple of `record_every`, and the last."""
        return [*range(0, self.generations - 1, self.record_every), self.generations - 1]


def short_hash(data: object) -> str:
    """Hash data that JSON can hold, whatever the order of its keys. Folders name cells so, so it must not change."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def place_of(
    axes: Mapping[str, Sequence[object]], values: Mapping[str, object], along_arms: Mapping[str, Sequence[object]]
) -> dict[str, int]:
    """Find values that a user gave along the axes of a grid.

    Args:
        axes: The values along each axis, by its name.
        values: The value wanted on some of the axes. Settings that the arms set may pick the arm in place of its label.
        along_arms: The value in every arm of each such setting, as `Grid.along_arms` gives it.

    Returns:
        The index along each axis that the values speak of, by its name.

    Raises:
        InputError: If a name or a value is not in the grid, or if the values fit several arms or none.
    """
    names = {name.lower(): name for name in (*along_arms, *axes)}
    place = {}
    arms: list[int] | None = None  # the indices of the arms that fit so far, once any value has narrowed them
    for given, value in values.items():
        name = names.get(given.lower())
        if name is None:
            raise unknown("swept setting", given, names.values())
        axis = axes.get(name) or along_arms[name]
        matches = _matches(axis, value)
        if not matches:
            raise not_swept(name, axis)
        if name in axes and name != ARM:
            place[name] = matches[0]
        else:
            arms = [index for index in matches if arms is None or index in arms]
    if arms is not None:
        if len(arms) != 1:
            raise InputError(f"{len(arms)} arms have those settings; {not_swept(ARM, axes[ARM])}")
        place[ARM] = arms[0]
    return place


def not_swept(name: str, axis: Sequence[object]) -> InputError:
    """Build the error for a value that is missing or is not on its axis. It lists the values that are."""
    shown = list(dict.fromkeys(map(spell, axis)))
    if len(shown) > _MOST_VALUES_SHOWN:
        shown = [*shown[:_MOST_VALUES_SHOWN], "..."]
    return InputError(f"choose {name} from its swept values: {', '.join(shown)}")


def _matches(axis: Sequence[object], given: object) -> list[int]:
    """Return the indices at which an axis has a value exactly, or failing that, as people type it."""
    value = _as_label(given)
    exact = [index for index, label in enumerate(axis) if label == value]
    return exact or [index for index, label in enumerate(axis) if _loosely(label) == _loosely(value)]


def _as_label(given: object) -> object:
    """Return a value as an axis would hold it: a list as a tuple, a built-in part by its kind, and code by its name."""
    value = as_scalar(given)
    if isinstance(value, list | tuple):
        return tuple(value)
    if isinstance(value, bool | int | float | str):
        return value
    kind = getattr(value, "kind", None)
    return kind if isinstance(kind, str) else name_of(value)


def _loosely(value: object) -> float | str:
    """Return a value without its letter case, the spaces in a list, or more digits than float32 has."""
    if isinstance(value, tuple):  # which results label with text
        value = spell(value)
    if isinstance(value, str) and value.startswith("["):
        return value.replace(" ", "").lower()
    if isinstance(value, float) and abs(value) <= LARGEST_FLOAT32:
        return as_it_runs(value)
    return str(value).lower()
