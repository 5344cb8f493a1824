"""A study: a model, its settings, its arms and sweep, and how long and how often to run it."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

from evojax_lab.errors import InputError, unknown
from evojax_lab.evolution.placement import KERNEL, with_kernel
from evojax_lab.evolution.runnable import Runnable
from evojax_lab.evolution.streams import SEED
from evojax_lab.evolution.user_model import UserModel
from evojax_lab.models import MODELS
from evojax_lab.settings.declarations import Setting, SettingValue, as_it_runs, spell
from evojax_lab.study.given import CodeBook, Named, as_arms, flattened, is_list
from evojax_lab.study.record import ARM, Grid, Label, StudyRecord, not_swept, place_of
from evojax_lab.study.stopping import STOP, StopRule, changed_rule
from evojax_lab.usercode.naming import Code

MOST_CELLS = 100_000
GIVEN_GENOMES = "given genomes"  # what a record has as its `start_from`, where that was no folder
RUN_SETTINGS = {
    "replicates": Setting(int, 20, "assumed", "Independent runs of each cell", 1, 10**7),
    "generations": Setting(int, 100, "assumed", "Generations, counting the random one as 0", 1, 10**7),
    "seed": SEED,
    "record_every": Setting(int, 1, "assumed", "Generations between records; the last is recorded too", 1, 10**7),
}
_OF_THE_WHOLE_STUDY = (*RUN_SETTINGS, "metrics", "start_from")


def is_of_whole_study(name: str) -> bool:
    """Return whether a name is of something that all cells share, and so is no setting of a model."""
    return name in _OF_THE_WHOLE_STUDY or name.startswith(f"{STOP}.")


@dataclasses.dataclass(frozen=True)
class Study:
    """A checked study. Get one from `evojax_lab.load`."""

    name: str
    model_kind: str
    settings: Mapping[str, SettingValue] = dataclasses.field(default_factory=dict)  # those given; the rest are defaults
    sweep: Mapping[str, tuple[SettingValue, ...]] = dataclasses.field(default_factory=dict)
    replicates: int = RUN_SETTINGS["replicates"].default  # type: ignore[assignment]
    generations: int = RUN_SETTINGS["generations"].default  # type: ignore[assignment]
    seed: int = 0
    metrics: tuple[str, ...] = ()
    code: Mapping[str, Code] = dataclasses.field(default_factory=dict)  # what each "module:Name" in it names
    arms: Mapping[Label, Mapping[str, SettingValue]] = dataclasses.field(default_factory=dict)
    record_every: int = 1
    start_from: Any = dataclasses.field(default=None, compare=False)  # a run's folder, or genomes
    inherited: frozenset[str] = frozenset()  # the axes that came with a bundled study
    kernel: str = "auto"  # of the built model that the study was made from
    stop: StopRule | None = None

    @property
    def model_type(self) -> type[Runnable]:
        return MODELS.get(self.model_kind, UserModel)

    @functools.cached_property
    def grid(self) -> Grid:
        return Grid(self.settings, self.arms, self.sweep)

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis: the arms, if there are any, and then those of the sweep."""
        return self.grid.shape

    @functools.cached_property
    def declared(self) -> dict[str, Setting]:
        """The settings of the model's built-in parts, and of the user's code that the study names."""
        declared = self.model_type.declared()
        for name, settings in self._of_chosen_parts.items():
            agreed = all(setting.default == settings[0].default for setting in settings)
            traced = all(setting.traced for setting in settings)
            declared[name] = dataclasses.replace(
                settings[0], default=settings[0].default if agreed else None, traced=traced
            )
        return declared

    def model(self, settings: Named = (), kernel: str = "auto") -> Any:
        """One cell's model, with any changes on top.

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
        """The kernel that is asked for, or for "auto" the study's own."""
        asked = KERNEL.check("kernel", asked)
        return self.kernel if asked == "auto" else asked

    def build(self, values: Mapping[str, Any]) -> Runnable:
        """The model with these checked values."""
        metrics = [self.code.get(name, name) for name in self.metrics]
        if self.model_kind not in MODELS:
            return UserModel.around(self.code[self.model_kind], values, metrics=metrics)
        kinds = {name: self.code.get(value, value) for name, value in values.items() if name.endswith(".kind")}
        return self.model_type.from_settings({**values, **kinds}, metrics=metrics)

    def changed(self, settings: Named = (), sweep: Named = (), arms: Any = None) -> Self:
        """This study with more on top. Setting a swept name removes its axis; a sweep adds or replaces one."""
        given, axes = flattened(settings), flattened(sweep)
        study = self if arms is None else dataclasses.replace(self, arms=as_arms(arms))
        if study.arms and ARM in given:
            [number] = place_of({ARM: list(study.arms)}, {ARM: given.pop(ARM)}, {}).values()
            study = dataclasses.replace(study, arms={}).changed(list(study.arms.values())[number])
        whole = {name: given.pop(name) for name in _OF_THE_WHOLE_STUDY if name in given}
        of_stop_rule = {name: given.pop(name) for name in list(given) if study._is_of_stop_rule(name)}
        # Names stay taken while anything that is kept, or anything that is given, spells them out.
        kept = [value for name, value in {**study.settings, **study.sweep}.items() if name not in {*given, *axes}]
        metrics = whole.get("metrics", study.metrics)
        book = CodeBook(
            study.code, [study.model_kind, metrics, kept, given, axes, [dict(a) for a in study.arms.values()]]
        )
        given, new_arms = study._with_kinds_named(book, given), {}
        for label, arm in study.arms.items():
            for name in filter(is_of_whole_study, arm):
                raise InputError(f"arm {spell(label)}: {name} is of the whole study; give it above the first arm")
            new_arms[label] = study._with_kinds_named(book, arm)
        axes = {name: study._axis_of_names(book, name, values) for name, values in axes.items()}
        of_arms = {name for arm in new_arms.values() for name in arm}
        for name in axes.keys() & {*given, *of_arms}:
            raise InputError(
                f"{name} is given twice, {'as a setting' if name in given else 'in an arm'} and as a sweep; remove one"
            )
        for name in given:
            if arms is None and new_arms and all(name in arm for arm in new_arms.values()):
                raise InputError(f"{name} is set by every arm, so setting it would change nothing; change the arms")

        run = {name: RUN_SETTINGS[name].check(name, value) for name, value in whole.items() if name in RUN_SETTINGS}
        study = dataclasses.replace(
            study,
            settings={name: value for name, value in {**study.settings, **given}.items() if name not in axes},
            sweep={name: values for name, values in {**study.sweep, **axes}.items() if name not in {*given, *of_arms}},
            arms=new_arms,
            metrics=_metric_names(book, whole["metrics"]) if "metrics" in whole else study.metrics,
            start_from=whole.get("start_from", study.start_from),
            stop=changed_rule(study.stop, of_stop_rule),
            inherited=study.inherited - axes.keys(),
            **run,
        )
        return dataclasses.replace(study, code=book.code(study._code_names()))._with_values_checked(given)

    def record(self) -> StudyRecord:
        fixed = {name: self.settings.get(name, _default(setting)) for name, setting in self.declared.items()}
        along_arms = Grid(fixed, self.arms, {}).along_arms()
        fixed |= {name: values[0] for name, values in along_arms.items() if len(set(values)) == 1}
        is_path = isinstance(self.start_from, str | os.PathLike)
        return StudyRecord(
            name=self.name,
            model=self.model_kind,
            **{name: getattr(self, name) for name in RUN_SETTINGS},
            start_from=str(self.start_from) if is_path else None if self.start_from is None else GIVEN_GENOMES,
            stop=self.stop,
            metrics=list(self.metrics),
            settings={name: value for name, value in fixed.items() if name not in self.sweep},
            arms=[(label, dict(arm)) for label, arm in self.arms.items()],
            sweep={name: list(values) for name, values in self.sweep.items()},
        )

    def resolved(self) -> dict[str, Any]:
        """Everything that defines the results, defaults included, as plain data."""
        return self.record().model_dump(mode="json")

    @functools.cached_property
    def _of_chosen_parts(self) -> dict[str, list[Setting]]:
        """Each setting, as each of the kinds of part in use declares it."""
        if self.model_kind not in MODELS:
            declared = UserModel.declared_around(self.code[self.model_kind])
            for name in declared.keys() & {
                *_OF_THE_WHOLE_STUDY,
                ARM,
                "arms",
                "sweep",
                "base",
                "model",
                "replicate",
                "generation",
            }:
                raise InputError(f'"{self.model_kind}" has a parameter {name}, but a study has its own; rename it')
            return {name: [setting] for name, setting in declared.items()}
        found = {
            name: [setting]
            for name, setting in self.model_type.declared({f"{s}.kind": () for s in self.model_type.slots()}).items()
        }
        for name, slot in self.model_type.slots().items():
            for kind in Grid({f"{name}.kind": slot.setting.default, **self.settings}, self.arms, self.sweep).values_of(
                f"{name}.kind"
            ):
                for dotted, setting in slot.declared(self.code.get(kind, kind)).items():
                    found.setdefault(dotted, []).append(setting)
        return found

    def _is_of_stop_rule(self, name: str) -> bool:
        """A model of the user's may have a parameter called stop, and then that name alone is its setting."""
        if name != STOP:
            return name.startswith(f"{STOP}.")
        return self.model_kind in MODELS or STOP not in self.declared

    def _code_names(self) -> list[Any]:
        kinds = (kind for slot in self.model_type.slots() for kind in self.grid.values_of(f"{slot}.kind"))
        return [self.model_kind, *kinds, *self.metrics]

    def _with_kinds_named(self, book: CodeBook, values: Mapping[str, Any]) -> dict[str, Any]:
        """What is set by name wins over what a part that is given as an object brings."""
        slots = {f"{name}.kind": slot for name, slot in self.model_type.slots().items()}
        parts = [book.kind(slots[name], value) for name, value in values.items() if name in slots]
        return {n: v for part in parts for n, v in part.items()} | {n: v for n, v in values.items() if n not in slots}

    def _axis_of_names(self, book: CodeBook, name: str, values: Any) -> tuple[Any, ...]:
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

    def _with_values_checked(self, given: Mapping[str, Any]) -> Self:
        """What belonged to a part that has been replaced is left behind."""
        settings = {name: value for name, value in self.settings.items() if name in given or name in self.declared}
        sweep = {n: values for n, values in self.sweep.items() if n not in self.inherited or n in self._of_chosen_parts}
        arms = {}
        for label, arm in self.arms.items():
            try:
                arms[label] = {name: self._value(name, value) for name, value in arm.items()}
            except InputError as error:
                raise InputError(f"arm {spell(label)}: {error}") from None
        metrics = self.model_type.choose_metrics([self.code.get(name, name) for name in self.metrics])
        return dataclasses.replace(
            self,
            settings={name: self._value(name, value) for name, value in settings.items()},
            sweep={name: self._axis(name, values) for name, values in sweep.items()},
            arms=arms,
            metrics=tuple(metric.name if isinstance(metric, Code) else metric for metric in metrics),
        )

    def _value(self, name: str, value: object) -> SettingValue:
        if name not in self.declared:
            if name.startswith(f"{ARM}."):
                raise InputError(f"unknown setting {name!r}; an arm's table is [arms.NAME]")
            raise unknown("setting", name, [*self.declared, *_OF_THE_WHOLE_STUDY])
        return self.declared[name].check(name, value)

    def _axis(self, name: str, values: Sequence[Any]) -> tuple[SettingValue, ...]:
        axis: dict[SettingValue, None] = {}
        for value in values:
            if (checked := self._value(name, value)) is None:
                raise InputError(f"the sweep of {name} has None: each value must be {self.declared[name].allowed}")
            if checked in axis:
                raise InputError(f"the sweep of {name} has {spell(checked)} twice")
            axis[checked] = None
        return tuple(axis)

    def _implied(self, name: str) -> SettingValue:
        axis, default = self.sweep[name], _default(self.declared[name])
        if default not in axis and len(axis) > 1:
            raise not_swept(name, axis)
        return default if default in axis else axis[0]


def _default(setting: Setting) -> SettingValue:
    return as_it_runs(setting.default) if setting.traced and setting.default is not None else setting.default


def _metric_names(book: CodeBook, given: Any) -> tuple[str, ...]:
    names = [book.name(metric) for metric in (given if is_list(given) else [given])]
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"metrics = {spell(names)}: must be a list of one or more names")
    return tuple(name if ":" in name else name.lower() for name in names)
