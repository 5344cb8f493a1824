"""A study: a model, its settings, the grid to sweep, and how long and how often to run it."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeAlias

from evojax_lab.errors import InputError, unknown
from evojax_lab.evolution import Model
from evojax_lab.evolution.laned import KERNEL, with_kernel
from evojax_lab.evolution.metrics import choose_metrics
from evojax_lab.evolution.streams import SEED
from evojax_lab.models import MODELS
from evojax_lab.parts.own import Code, name_of
from evojax_lab.parts.settings import Setting, Value, spell

MOST_CELLS = 100_000
RUN_SETTINGS = {
    "replicates": Setting(int, 20, "assumed", "Independent runs of each cell", 1, 10**7),
    "generations": Setting(int, 100, "assumed", "Generations, counting the random one as 0", 1, 10**7),
    "seed": SEED,
}

# Pairs, where a name may come twice; or a mapping, which may nest as a study file's tables do.
Named: TypeAlias = Mapping[str, Any] | Iterable[tuple[str, Any]]
Position: TypeAlias = tuple[int, ...]  # of a cell: an index along each axis of the sweep


@dataclasses.dataclass(frozen=True)
class Study:
    """A checked study. Get one from `evojax_lab.load`."""

    name: str
    model_kind: str
    settings: Mapping[str, Value] = dataclasses.field(default_factory=dict)  # those given; the rest are defaults
    sweep: Mapping[str, tuple[Value, ...]] = dataclasses.field(default_factory=dict)
    replicates: int = RUN_SETTINGS["replicates"].default  # type: ignore[assignment]
    generations: int = RUN_SETTINGS["generations"].default  # type: ignore[assignment]
    seed: int = 0
    metrics: tuple[str, ...] = ()
    code: Mapping[str, Code] = dataclasses.field(default_factory=dict)  # what each "module:Name" in it names

    @property
    def model_type(self) -> type[Model]:
        return MODELS[self.model_kind]

    @functools.cached_property
    def declared(self) -> dict[str, Setting]:
        """The settings of the model's built-in parts, and of the user's parts that the study names."""
        declared = self.model_type.declared()
        for slot, kinds in self._own_kinds().items():
            for code in kinds:
                declared |= self.model_type.slots()[slot].declared(code)
        return declared

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis of the sweep."""
        return tuple(map(len, self.sweep.values()))

    def model(self, settings: Named = (), kernel: str = "auto") -> Model:
        """The study's model with these settings. Swept settings that are not given take their defaults.

        Its `step` takes the kernel that a run would, unless `kernel` forces "portable" or "fused".
        """
        study = self.changed(settings)
        return with_kernel(study._build(study.settings), KERNEL.check("kernel", kernel))

    def label(self, position: Position) -> str:
        """A cell, for messages."""
        swept = zip(self.sweep.items(), position, strict=True)
        return ", ".join(f"{name} = {spell(values[index])}" for (name, values), index in swept) or self.name

    def positions(self) -> Iterator[Position]:
        """Every cell of the sweep."""
        return itertools.product(*map(range, self.shape))

    def model_at(self, position: Position) -> Model:
        """A cell's model. Settings without effect are at their defaults, so equal cells have equal models."""
        swept = {name: values[index] for (name, values), index in zip(self.sweep.items(), position, strict=True)}
        return self._build(self._build({**self.settings, **swept}).effective_settings())

    def changed(self, settings: Named = (), sweep: Named = ()) -> Self:
        """This study with more on top. Setting a swept name removes its axis; a sweep adds or replaces one."""
        given, axes = flattened(settings), flattened(sweep)
        for name in given.keys() & axes.keys():
            raise InputError(f"{name} is given twice, as a setting and as a sweep; remove one")
        run = {name: setting.check(name, given.pop(name)) for name, setting in RUN_SETTINGS.items() if name in given}
        if "metrics" in given:
            run["metrics"] = _metric_names(given.pop("metrics"))
        study = dataclasses.replace(
            self,
            settings={name: value for name, value in {**self.settings, **given}.items() if name not in axes},
            sweep={name: values for name, values in {**self.sweep, **axes}.items() if name not in given},
            **run,
        )._with_code()
        # A parameter of a user's part that this change has replaced is left behind.
        kept = {name: value for name, value in study.settings.items() if name in given or name in study.declared}
        metrics = choose_metrics([study.code.get(name, name) for name in study.metrics], self.model_type.known_metrics)
        return dataclasses.replace(
            study,
            settings={name: study._value(name, value) for name, value in kept.items()},
            sweep={name: study._axis(name, values) for name, values in study.sweep.items()},
            metrics=tuple(metric.name if isinstance(metric, Code) else metric for metric in metrics),
        )

    def checked(self) -> Self:
        """This study, if all of its cells are possible."""
        if (cells := math.prod(self.shape)) > MOST_CELLS:
            raise InputError(f"the sweep has {cells:,} cells; the limit is {MOST_CELLS:,}")
        self._check_shared_names()
        # Only static settings constrain each other.
        declared = self.declared
        lengths = [1 if declared[name].traced else len(values) for name, values in self.sweep.items()]
        for position in itertools.product(*map(range, lengths)):
            self.model_at(position)
        return self

    def resolved(self) -> dict[str, Any]:
        """Everything that defines the results, defaults included, as plain data."""
        fixed = {name: self.settings.get(name, setting.default) for name, setting in self.declared.items()}
        return {
            "name": self.name,
            "model": self.model_kind,
            **{name: getattr(self, name) for name in RUN_SETTINGS},
            "metrics": list(self.metrics),
            "code": {name: code.fingerprint for name, code in self.code.items()},
            "settings": {name: value for name, value in fixed.items() if name not in self.sweep},
            "sweep": {name: list(values) for name, values in self.sweep.items()},
        }

    def _build(self, values: Mapping[str, Any]) -> Model:
        kinds = {name: self.code.get(value, value) for name, value in values.items() if name.endswith(".kind")}
        return self.model_type.from_settings({**values, **kinds}, metrics=[self.code.get(m, m) for m in self.metrics])

    def _kinds(self, slot: str) -> Sequence[Any]:
        name = f"{slot}.kind"
        return self.sweep.get(name) or [self.settings.get(name, self.model_type.slots()[slot].setting.default)]

    def _own_kinds(self) -> dict[str, list[Code]]:
        return {slot: [self.code[k] for k in self._kinds(slot) if k in self.code] for slot in self.model_type.slots()}

    def _with_code(self) -> Self:
        """This study with its kinds checked, and its users' code imported and fingerprinted as it now stands."""
        built_in = Study(self.name, self.model_kind)
        names = [f"{slot}.kind" for slot in self.model_type.slots()]
        fixed = {name: built_in._value(name, self.settings[name]) for name in names if name in self.settings}
        swept = {name: built_in._axis(name, self.sweep[name]) for name in names if name in self.sweep}
        named = map(str, itertools.chain(fixed.values(), *swept.values(), self.metrics))
        code = {name: Code.named(name) for name in named if ":" in name}
        return dataclasses.replace(self, settings={**self.settings, **fixed}, sweep={**self.sweep, **swept}, code=code)

    def _check_shared_names(self) -> None:
        """Results hold one value for each setting, so swept kinds may not give it different defaults."""
        for name, slot in self.model_type.slots().items():
            for kind in self._kinds(name):
                for dotted, setting in slot.declared(self.code.get(kind, kind)).items():
                    if (
                        dotted not in {**self.settings, **self.sweep}
                        and setting.default != self.declared[dotted].default
                    ):
                        raise InputError(f"the swept kinds of {name} have different defaults for {dotted}; set it")

    def _setting(self, name: str) -> Setting:
        declared = self.declared
        if name not in declared:
            raise unknown("setting", name, [*declared, *RUN_SETTINGS, "metrics"])
        return declared[name]

    def _value(self, name: str, value: object) -> Value:
        return self._setting(name).check(name, _named(value))

    def _axis(self, name: str, values: Any) -> tuple[Value, ...]:
        if name in (*RUN_SETTINGS, "metrics"):
            raise InputError(f"{name} cannot be swept; give it one value")
        setting = self._setting(name)
        if not _is_list(values) or not 0 < len(values) <= MOST_CELLS:
            shown = f"{len(values):,} values" if _is_list(values) else spell(values)
            raise InputError(f"the sweep of {name} has {shown}: must be a list of 1 to {MOST_CELLS:,} values")
        axis: dict[Value, None] = {}
        for value in values:
            checked = self._value(name, value)
            if checked is None:
                raise InputError(f"the sweep of {name} has None: each value must be {setting.allowed}")
            if checked in axis:
                raise InputError(f"the sweep of {name} has {spell(checked)} twice")
            axis[checked] = None
        return tuple(axis)


def flattened(named: Named) -> dict[str, Any]:
    """Values by lower-case dotted name. A name that comes twice, however it is spelt, is refused."""
    flat: dict[str, Any] = {}
    for name, value in named.items() if isinstance(named, Mapping) else named:
        name = str(name).strip().lower()
        inner = {f"{name}.{k}": v for k, v in flattened(value).items()} if isinstance(value, Mapping) else {name: value}
        for repeated in flat.keys() & inner.keys():
            raise InputError(f"{repeated} is given twice; remove one")
        flat |= inner
    return flat


def _named(value: Any) -> Any:
    return name_of(value) if callable(value) else value


def _is_list(values: object) -> bool:
    return isinstance(values, list | tuple | range) or getattr(values, "ndim", 0) == 1


def _metric_names(names: Any) -> Sequence[str]:
    names = [_named(name) for name in names] if _is_list(names) else [_named(names)]
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"metrics = {spell(names)}: must be a list of one or more names")
    return [name if ":" in name else name.lower() for name in names]
