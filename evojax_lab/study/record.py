"""A study as plain data: what a results folder says of it."""

import dataclasses
import functools
import hashlib
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import pydantic

from evojax_lab.errors import InputError, unknown
from evojax_lab.settings.declarations import LARGEST_FLOAT32, SettingValue, as_it_runs, spell
from evojax_lab.study.stopping import StopRule
from evojax_lab.usercode.naming import name_of

ARM = "arm"
Label: TypeAlias = int | str  # of an arm
Position: TypeAlias = tuple[int, ...]  # of a cell: an index along each axis


@dataclasses.dataclass(frozen=True)
class Grid:
    """The arms, if there are any, crossed with the sweep."""

    settings: Mapping[str, Any]
    arms: Mapping[Label, Mapping[str, Any]]
    sweep: Mapping[str, Sequence[Any]]

    @functools.cached_property
    def axes(self) -> dict[str, Sequence[Any]]:
        return ({ARM: list(self.arms)} if self.arms else {}) | dict(self.sweep)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    def positions(self) -> Iterator[Position]:
        return itertools.product(*map(range, self.shape))

    def coordinates(self, position: Position) -> dict[str, Any]:
        return {name: values[index] for (name, values), index in zip(self.axes.items(), position, strict=True)}

    def values(self, position: Position) -> dict[str, Any]:
        """A cell's settings."""
        swept = self.coordinates(position)
        return {**self.settings, **(self.arms[swept.pop(ARM)] if self.arms else {}), **swept}

    def label(self, position: Position) -> str:
        return ", ".join(f"{name} = {spell(value)}" for name, value in self.coordinates(position).items())

    def along_arms(self) -> dict[str, list[Any]]:
        """Each arm's value of each setting that some arm sets."""
        names = dict.fromkeys(name for arm in self.arms.values() for name in arm)
        return {name: [arm.get(name, self.settings.get(name)) for arm in self.arms.values()] for name in names}

    def in_use(self) -> dict[str, list[Any]]:
        """Every value that each setting takes."""
        return {name: self.values_of(name) for name in {**self.settings, **self.along_arms(), **self.sweep}}

    def values_of(self, name: str) -> list[Any]:
        by_arm = (arm.get(name, self.settings.get(name)) for arm in list(self.arms.values()) or [{}])
        return list(self.sweep.get(name) or dict.fromkeys(by_arm))

    def position_of(self, cell: Mapping[str, Any], first_by_default: bool = False) -> Position:
        place = place_of(self.axes, cell, self.along_arms())
        for name, axis in self.axes.items():
            if name not in place and len(axis) > 1 and not first_by_default:
                raise not_swept(name, axis)
        return tuple(place.get(name, 0) for name in self.axes)


class StudyRecord(pydantic.BaseModel):
    """Everything that defines a study's results, defaults included."""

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
        return Grid(self.settings, dict(self.arms), self.sweep)

    @property
    def recorded_generations(self) -> list[int]:
        return [*range(0, self.generations - 1, self.record_every), self.generations - 1]


def short_hash(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def place_of(
    axes: Mapping[str, Sequence[Any]], values: Mapping[str, Any], along_arms: Mapping[str, Sequence[Any]]
) -> dict[str, int]:
    """The index of each of these values along its axis. Settings that differ between arms may pick the arm."""
    place, arms, names = {}, None, {name.lower(): name for name in (*along_arms, *axes)}
    for given, value in values.items():
        if (name := names.get(given.lower())) is None:
            raise unknown("swept setting", given, names.values())
        if not (matches := _matches(axis := axes.get(name) or along_arms[name], value)):
            raise not_swept(name, axis)
        if name in axes and name != ARM:
            place[name] = matches[0]
        else:
            arms = [index for index in matches if arms is None or index in arms]
    if arms is not None and len(arms) != 1:
        raise InputError(f"{len(arms)} arms have those settings; " + str(not_swept(ARM, axes[ARM])))
    return place | ({} if arms is None else {ARM: arms[0]})


def not_swept(name: str, axis: Sequence[Any]) -> InputError:
    shown = list(dict.fromkeys(map(spell, axis)))
    return InputError(f"choose {name} from its swept values: {', '.join(shown[:30])}" + ", ..." * (len(shown) > 30))


def _matches(axis: Sequence[Any], value: Any) -> list[int]:
    """Exactly, or else as people type it: in any letter case, or with more digits than float32 has."""

    def loosely(value: Any) -> Any:
        if isinstance(value, tuple):  # which results label with text
            value = spell(value)
        if isinstance(value, str) and value.startswith("["):
            return value.replace(" ", "").lower()
        is_number = isinstance(value, float) and abs(value) <= LARGEST_FLOAT32
        return as_it_runs(value) if is_number else str(value).lower()

    value = value.item() if getattr(value, "shape", None) == () else value
    if isinstance(value, list | tuple):
        value = tuple(value)
    elif not isinstance(value, bool | int | float | str):
        value = kind if isinstance(kind := getattr(value, "kind", None), str) else name_of(value)
    exact = [index for index, label in enumerate(axis) if label == value]
    return exact or [index for index, label in enumerate(axis) if loosely(label) == loosely(value)]
