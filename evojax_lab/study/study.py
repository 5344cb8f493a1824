"""A study: a model, its settings, its arms and sweep, and how long and how often to run it."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any, final

from evojax_lab.errors import InputError, unknown
from evojax_lab.evolution.placement import KERNEL, with_kernel
from evojax_lab.evolution.runnable import Runnable
from evojax_lab.evolution.streams import SEED
from evojax_lab.evolution.user_model import UserModel
from evojax_lab.models import MODELS
from evojax_lab.settings.declarations import Setting, SettingValue, as_it_runs, is_list, spell
from evojax_lab.study.given import CodeBook, Named, as_arms, flattened
from evojax_lab.study.record import ARM, Grid, Label, StudyRecord, not_swept, place_of
from evojax_lab.study.stopping import STOP, StopRule, changed_rule
from evojax_lab.usercode.naming import Code

MOST_CELLS = 100_000
GIVEN_GENOMES = "given genomes"  # what a record has as its `start_from`, where that was no folder
# The whole numbers that all cells share. Each is a field of `Study`.
RUN_SETTINGS = {
    "replicates": Setting(int, 20, "assumed", "Independent runs of each cell", 1, 10**7),
    "generations": Setting(int, 100, "assumed", "Generations, counting the random one as 0", 1, 10**7),
    "seed": SEED,
    "record_every": Setting(int, 1, "assumed", "Generations between records; the last is recorded too", 1, 10**7),
}
_OF_THE_WHOLE_STUDY = (*RUN_SETTINGS, "metrics", "start_from")
# The settings of a user's model have no prefix, so these keys of a study file and dimensions of results would clash.
_RESERVED_NAMES = {*_OF_THE_WHOLE_STUDY, ARM, "arms", "sweep", "base", "model", "replicate", "generation"}


def is_of_whole_study(name: str) -> bool:
    """Return whether a name is of something that all cells share, and so is no setting of a model."""
    return name in _OF_THE_WHOLE_STUDY or name.startswith(f"{STOP}.")


@final
@dataclasses.dataclass(frozen=True)
class Study:
    """A checked study, which never changes. Get one from `evojax_lab.load`.

    Attributes:
        name: What reports and messages call it.
        model_kind: A built-in model's name, or the "module:Name" of a user's model.
        settings: The values that were given, by dotted name. The other settings take their defaults.
        sweep: The values of each swept setting.
        replicates: The number of independent runs of each cell.
        generations: The length of each run, in which the random population is generation 0.
        seed: What fixes every random draw.
        metrics: The names of the metrics to record. For a user's model, none means all that its `step` gives.
        code: The user's code that each "module:Name" in the other fields stands for.
        arms: Each arm's settings, by its label. The arms are crossed with the sweep.
        record_every: The number of generations between records.
        start_from: A run's folder or genomes to start from, or None to start at random.
        inherited: The axes that came with a bundled study or a folder. Unlike those that the user gave, they may be
            left without effect by a change, and they are dropped along with a part that is replaced.
        kernel: The kernel of the built model or the folder that the study was made from, or "auto".
        stop: The rule that ends a replicate early, if any.
    """

    name: str
    model_kind: str
    settings: Mapping[str, SettingValue] = dataclasses.field(default_factory=dict)
    sweep: Mapping[str, tuple[SettingValue, ...]] = dataclasses.field(default_factory=dict)
    replicates: int = RUN_SETTINGS["replicates"].default  # type: ignore[assignment]
    generations: int = RUN_SETTINGS["generations"].default  # type: ignore[assignment]
    seed: int = 0
    metrics: tuple[str, ...] = ()
    code: Mapping[str, Code] = dataclasses.field(default_factory=dict)
    arms: Mapping[Label, Mapping[str, SettingValue]] = dataclasses.field(default_factory=dict)
    record_every: int = 1
    start_from: Any = dataclasses.field(default=None, compare=False)
    inherited: frozenset[str] = frozenset()
    kernel: str = "auto"
    stop: StopRule | None = None

    @property
    def model_type(self) -> type[Runnable]:
        """The built-in model's class, or the adapter for a user's model."""
        return MODELS.get(self.model_kind, UserModel)

    @functools.cached_property
    def grid(self) -> Grid:
        """The study's cells. Their values are only those that were given, without the defaults."""
        return Grid(self.settings, self.arms, self.sweep)

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis: the arms, if there are any, and then those of the sweep."""
        return self.grid.shape

    @functools.cached_property
    def declared(self) -> dict[str, Setting]:
        """The declaration of each setting by dotted name: of all built-in parts, and of the user's code in the study.

        Several kinds of part in one slot may share a setting's name. It then has a default only if they agree on it,
        and is traced only if all of them trace it.
        """
        declared = self.model_type.declared()
        for name, settings in self._of_chosen_parts.items():
            agreed = all(setting.default == settings[0].default for setting in settings)
            traced = all(setting.traced for setting in settings)
            declared[name] = dataclasses.replace(
                settings[0], default=settings[0].default if agreed else None, traced=traced
            )
        return declared

    def model(self, settings: Named = (), kernel: str = "auto") -> Any:
        """Build one cell's model, with any changes on top. For a user's model, this gives the user's object.

        Args:
            settings: These pick the cell, with `arm` if there are arms. An axis that they leave open takes its
                default if that is on it, or else its only value.
            kernel: "portable", "fused" or "vmap". By default, `step` takes the kernel that a run would.

        >>> from evojax_lab import load
        >>> load("nk-diversity").model({"learner.guesses": 30}).learner.guesses
        30
        """
        given = flattened(settings)
        if self.arms and ARM not in given:
            if len(self.arms) > 1:
                raise not_swept(ARM, list(self.arms))
            [given[ARM]] = self.arms
        study = self.changed(given)
        model = study.build({**study.settings, **{name: study._implied(name) for name in study.sweep}})
        model = with_kernel(model, self.chosen_kernel(kernel))
        return model.instance if isinstance(model, UserModel) else model

    def chosen_kernel(self, asked: str) -> str:
        """Check the name of a kernel and return it, or for "auto" return the study's."""
        asked = KERNEL.check("kernel", asked)
        return self.kernel if asked == "auto" else asked

    def build(self, values: Mapping[str, Any]) -> Runnable:
        """Build the model of a cell from its checked settings, as `grid.values` gives them."""
        metrics = [self.code.get(name, name) for name in self.metrics]
        if self.model_kind not in MODELS:
            return UserModel.around(self.code[self.model_kind], values, metrics=metrics)
        kinds = {name: self.code.get(value, value) for name, value in values.items() if name.endswith(".kind")}
        return self.model_type.from_settings({**values, **kinds}, metrics=metrics)

    def changed(self, settings: Named = (), sweep: Named = (), arms: object = None) -> "Study":
        """Return a copy of the study with some changes. Each value is checked, but no cell is built: `load` does that.

        Args:
            settings: Values by dotted name, which may include those of the whole study, such as "replicates" and
                "stop.above". Setting a swept name removes its axis, and "arm" keeps only the arm with that label.
            sweep: A list of values for each axis to add or replace.
            arms: Arms in place of the present ones, as `as_arms` takes them, or None to keep those.

        Raises:
            InputError: If a name is unknown or given twice, or if a value is not allowed.
        """
        given, axes = flattened(settings), flattened(sweep)
        study = self if arms is None else dataclasses.replace(self, arms=as_arms(arms))
        if study.arms and ARM in given:
            study = study._with_only_arm(given.pop(ARM))

        # What all cells share is taken out, which leaves the model's settings in `given`.
        of_whole_study = {name: given.pop(name) for name in _OF_THE_WHOLE_STUDY if name in given}
        of_stop_rule = {name: given.pop(name) for name in list(given) if study._is_of_stop_rule(name)}

        # A study holds plain values, so parts and functions that were given as objects are replaced by names.
        book = study._code_book(given, axes, of_whole_study.get("metrics", study.metrics))
        given = study._with_kinds_named(book, given)
        named_arms = {label: study._arm_of_names(book, label, arm) for label, arm in study.arms.items()}
        axes = {name: study._axis_of_names(book, name, values) for name, values in axes.items()}

        _refuse_given_twice(given, axes, named_arms)
        if arms is None:
            _refuse_hidden_by_arms(given, named_arms)
        study = study._with_cells(given, axes, named_arms)
        study = study._with_shared(book, of_whole_study, of_stop_rule)

        # Which settings exist depends on the parts that are now in use, so values can be checked only at the end.
        study = dataclasses.replace(study, code=book.code(study._code_names()))
        return study._with_values_checked(given)

    def record(self) -> StudyRecord:
        """Return the study as a folder stores it, with every default written out."""
        fixed = {name: self.settings.get(name, _default(setting)) for name, setting in self.declared.items()}
        along_arms = Grid(fixed, self.arms, {}).along_arms()
        fixed |= {name: values[0] for name, values in along_arms.items() if len(set(values)) == 1}
        if self.start_from is None:
            start_from = None
        elif isinstance(self.start_from, str | os.PathLike):
            start_from = str(self.start_from)
        else:
            start_from = GIVEN_GENOMES
        return StudyRecord(
            name=self.name,
            model=self.model_kind,
            **{name: getattr(self, name) for name in RUN_SETTINGS},
            start_from=start_from,
            stop=self.stop,
            metrics=list(self.metrics),
            settings={name: value for name, value in fixed.items() if name not in self.sweep},
            arms=[(label, dict(arm)) for label, arm in self.arms.items()],
            sweep={name: list(values) for name, values in self.sweep.items()},
        )

    def resolved(self) -> dict[str, Any]:
        """Return everything that defines the results, defaults included, as data that JSON can hold."""
        return self.record().model_dump(mode="json")

    @functools.cached_property
    def _of_chosen_parts(self) -> dict[str, list[Setting]]:
        """The settings of the model and of the parts that some cell uses, with each such part's declaration."""
        if self.model_kind not in MODELS:
            declared = UserModel.declared_around(self.code[self.model_kind])
            if clashes := declared.keys() & _RESERVED_NAMES:
                raise InputError(
                    f'"{self.model_kind}" has a parameter {min(clashes)}, but a study has its own; rename it'
                )
            return {name: [setting] for name, setting in declared.items()}
        slots = {f"{name}.kind": slot for name, slot in self.model_type.slots().items()}
        without_parts = self.model_type.declared(in_use=dict.fromkeys(slots, ()))
        found = {name: [setting] for name, setting in without_parts.items()}
        for name, slot in slots.items():
            grid = Grid({name: slot.default_kind, **self.settings}, self.arms, self.sweep)
            for kind in grid.values_of(name):
                for dotted, setting in slot.declared(self.code.get(kind, kind)).items():
                    found.setdefault(dotted, []).append(setting)
        return found

    def _with_only_arm(self, label: object) -> "Study":
        """Return the study without arms, and with the settings of the one that has this label."""
        number = place_of({ARM: list(self.arms)}, {ARM: label}, {})[ARM]
        return dataclasses.replace(self, arms={}).changed(list(self.arms.values())[number])

    def _is_of_stop_rule(self, name: str) -> bool:
        """Return whether a name is of the stop rule. "stop" alone is not, if a user's model has such a parameter."""
        if name != STOP:
            return name.startswith(f"{STOP}.")
        return self.model_kind in MODELS or STOP not in self.declared

    def _code_book(self, given: dict[str, object], axes: dict[str, object], metrics: object) -> CodeBook:
        """Open the study's code for a change. A name stays taken if anything that is kept or given spells it."""
        present = {**self.settings, **self.sweep}
        kept = [value for name, value in present.items() if name not in given and name not in axes]
        arms = [dict(arm) for arm in self.arms.values()]
        return CodeBook(self.code, in_use=[self.model_kind, metrics, kept, given, axes, arms])

    def _code_names(self) -> list[object]:
        """Return every value that may name a user's code: the model, each slot's kinds and the metrics."""
        kinds = (kind for slot in self.model_type.slots() for kind in self.grid.values_of(f"{slot}.kind"))
        return [self.model_kind, *kinds, *self.metrics]

    def _with_kinds_named(self, book: CodeBook, values: Mapping[str, object]) -> dict[str, Any]:
        """Return settings in which each slot's kind is a name.

        A part that is already built brings its settings along, except where `values` sets the same ones by name.
        """
        slots = {f"{name}.kind": slot for name, slot in self.model_type.slots().items()}
        of_parts: dict[str, object] = {}
        for name, value in values.items():
            if name in slots:
                of_parts |= book.kind(slots[name], value)
        return of_parts | {name: value for name, value in values.items() if name not in slots}

    def _arm_of_names(self, book: CodeBook, label: Label, arm: Mapping[str, object]) -> dict[str, SettingValue]:
        """Return an arm's settings with each kind as a name. It may set nothing that all cells share."""
        for name in arm:
            if is_of_whole_study(name):
                raise InputError(f"arm {spell(label)}: {name} is of the whole study; give it above the first arm")
        return self._with_kinds_named(book, arm)

    def _axis_of_names(self, book: CodeBook, name: str, values: object) -> tuple[SettingValue, ...]:
        """Return the values of a new axis with each kind as a name, if the setting can be swept over them."""
        if name == ARM or is_of_whole_study(name):
            raise InputError(f"{name} cannot be swept; give it one value")
        if not is_list(values) or not 0 < len(values) <= MOST_CELLS:
            shown = f"{len(values):,} values" if is_list(values) else spell(values)
            raise InputError(f"the sweep of {name} has {shown}: must be a list of 1 to {MOST_CELLS:,} values")
        if not name.endswith(".kind"):
            return tuple(values)
        parts = [self._with_kinds_named(book, {name: value}) for value in values]
        if any(len(part) > 1 for part in parts):
            raise InputError(f"the sweep of {name} has a built-in part with its own settings; give each an arm instead")
        return tuple(part[name] for part in parts)

    def _with_cells(
        self,
        given: Mapping[str, SettingValue],
        axes: Mapping[str, tuple[SettingValue, ...]],
        arms: Mapping[Label, Mapping[str, SettingValue]],
    ) -> "Study":
        """Add settings and axes, and replace the arms. An axis displaces a setting, and a setting or an arm an axis."""
        no_longer_swept = {*given, *_names_in(arms)}
        return dataclasses.replace(
            self,
            settings={name: value for name, value in {**self.settings, **given}.items() if name not in axes},
            sweep={name: values for name, values in {**self.sweep, **axes}.items() if name not in no_longer_swept},
            arms=arms,
            inherited=self.inherited - axes.keys(),
        )

    def _with_shared(self, book: CodeBook, given: Mapping[str, object], of_stop_rule: Mapping[str, object]) -> "Study":
        """Change what all cells share: the `RUN_SETTINGS`, metrics and start that are `given`, and the stop rule."""
        counts = {name: setting.check(name, given[name]) for name, setting in RUN_SETTINGS.items() if name in given}
        return dataclasses.replace(
            self,
            metrics=_metric_names(book, given["metrics"]) if "metrics" in given else self.metrics,
            start_from=given.get("start_from", self.start_from),
            stop=changed_rule(self.stop, of_stop_rule),
            **counts,
        )

    def _with_values_checked(self, given: Mapping[str, object]) -> "Study":
        """Check every value against its declaration, and convert it to that type.

        Earlier settings that are no longer declared, and inherited axes of parts that are no longer used, are dropped.
        A name in `given` is never dropped, so that an unknown one is refused.
        """
        settings = {name: value for name, value in self.settings.items() if name in given or name in self.declared}
        sweep = {
            name: values
            for name, values in self.sweep.items()
            if name not in self.inherited or name in self._of_chosen_parts
        }
        arms = {}
        for label, arm in self.arms.items():
            try:
                arms[label] = {name: self._checked_value(name, value) for name, value in arm.items()}
            except InputError as error:
                raise InputError(f"arm {spell(label)}: {error}") from None
        metrics = self.model_type.choose_metrics([self.code.get(name, name) for name in self.metrics])
        return dataclasses.replace(
            self,
            settings={name: self._checked_value(name, value) for name, value in settings.items()},
            sweep={name: self._checked_axis(name, values) for name, values in sweep.items()},
            arms=arms,
            metrics=tuple(metric.name if isinstance(metric, Code) else metric for metric in metrics),
        )

    def _checked_value(self, name: str, value: object) -> SettingValue:
        """Return a value as its setting's type, or raise an `InputError` if it or the name is not valid."""
        if name not in self.declared:
            if name.startswith(f"{ARM}."):
                raise InputError(f"unknown setting {name!r}; an arm's table is [arms.NAME]")
            if fields := [field for field in self.declared if field.startswith(f"{name}.")]:
                raise InputError(f"unknown setting {name!r}; set each of its fields, such as {fields[0]}")
            raise unknown("setting", name, [*self.declared, *_OF_THE_WHOLE_STUDY])
        return self.declared[name].check(name, value)

    def _checked_axis(self, name: str, values: Sequence[object]) -> tuple[SettingValue, ...]:
        """Return an axis of checked values, which must all be set and differ from each other."""
        axis: dict[SettingValue, None] = {}  # an ordered set
        for value in values:
            checked = self._checked_value(name, value)
            if checked is None:
                raise InputError(f"the sweep of {name} has None: each value must be {self.declared[name].allowed}")
            if checked in axis:
                raise InputError(f"the sweep of {name} has {spell(checked)} twice")
            axis[checked] = None
        return tuple(axis)

    def _implied(self, name: str) -> SettingValue:
        """Return the value of an axis that `model` was not given: the default if it is on it, or its only value."""
        axis = self.sweep[name]
        default = _default(self.declared[name])
        if default not in axis and len(axis) > 1:
            raise not_swept(name, axis)
        return default if default in axis else axis[0]


def _names_in(arms: Mapping[Label, Mapping[str, object]]) -> set[str]:
    """Return the names of the settings that some arm sets."""
    return {name for arm in arms.values() for name in arm}


def _refuse_given_twice(
    given: Mapping[str, object], axes: Mapping[str, object], arms: Mapping[Label, Mapping[str, object]]
) -> None:
    """Raise an `InputError` if a new axis is also a new setting, or is set by an arm."""
    of_arms = _names_in(arms)
    for name in axes:
        if name in given or name in of_arms:
            where = "as a setting" if name in given else "in an arm"
            raise InputError(f"{name} is given twice, {where} and as a sweep; remove one")


def _refuse_hidden_by_arms(given: Mapping[str, object], arms: Mapping[Label, Mapping[str, object]]) -> None:
    """Raise an `InputError` if every arm overrides a new setting."""
    for name in given:
        if arms and all(name in arm for arm in arms.values()):
            raise InputError(f"{name} is set by every arm, so setting it would change nothing; change the arms")


def _default(setting: Setting) -> SettingValue:
    """Return a setting's default as `Setting.check` would give it, so that it compares equal to a given value."""
    return as_it_runs(setting.default) if setting.traced and setting.default is not None else setting.default


def _metric_names(book: CodeBook, given: object) -> tuple[str, ...]:
    """Return the names of one metric or a list of them, each given as a name or as a function."""
    entries = [book.name(metric) for metric in (given if is_list(given) else [given])]
    names = [name for name in entries if isinstance(name, str)]
    if not names or len(names) < len(entries):
        raise InputError(f"metrics = {spell(entries)}: must be a list of one or more names")
    return tuple(name if ":" in name else name.lower() for name in names)
