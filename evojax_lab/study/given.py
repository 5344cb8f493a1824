"""Settings, sweeps and arms in the forms that people give them, as dotted names and plain values."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from evojax_lab.errors import InputError
from evojax_lab.settings.declarations import spell
from evojax_lab.settings.part import Part, Slot, UserPart
from evojax_lab.study.record import Label
from evojax_lab.usercode.naming import Code, name_of

# Pairs, where a name may come twice; or a mapping, which may nest as a study file's tables do.
Named: TypeAlias = Mapping[str, Any] | Iterable[tuple[str, Any]]


def flattened(named: Named) -> dict[str, Any]:
    """Values by lower-case dotted name. A name that comes twice, however it is spelt, is refused."""
    flat: dict[str, Any] = {}
    for name, value in named.items() if isinstance(named, Mapping) else named:
        name = str(name).strip().lower()
        nests = isinstance(value, Mapping) and name != "start_from"
        inner = {f"{name}.{k}": v for k, v in flattened(value).items()} if nests else {name: value}
        for repeated in flat.keys() & inner.keys():
            raise InputError(f"{repeated} is given twice; remove one")
        flat |= inner
    return flat


def is_list(values: object) -> bool:
    return isinstance(values, list | tuple | range) or getattr(values, "ndim", 0) == 1


def as_arms(arms: Any) -> dict[Label, dict[str, Any]]:
    """From a mapping of names to settings, a list of settings, or a DataFrame, in which an empty cell sets nothing."""
    if hasattr(arms, "columns"):
        rows = zip(arms.itertuples(index=False), arms.notna().to_numpy(), strict=True)
        arms = [[(n, v) for n, v, given in zip(arms.columns, row, has, strict=True) if given] for row, has in rows]
    elif isinstance(arms, Mapping) or is_list(arms):
        for label, arm in arms.items() if isinstance(arms, Mapping) else enumerate(arms):
            if not isinstance(arm, Mapping):
                raise InputError(
                    f"arms has {label} = {spell(arm)}: each arm must be a table of settings, as [arms.NAME] is"
                )
    else:
        raise InputError(
            f"arms = {spell(arms)}: must be a mapping of names to settings, a list of settings or a DataFrame"
        )
    if not isinstance(arms, Mapping):
        return dict(enumerate(map(flattened, arms)))
    numbered = all(type(label) is int for label in arms)
    named: dict[Label, dict[str, Any]] = {
        label if numbered else str(label).strip(): flattened(arm) for label, arm in arms.items()
    }
    if len(named) < len(arms) or "" in named:
        raise InputError(f"the arms {', '.join(map(spell, arms))} must each have a name of their own")
    return named


class CodeBook:
    """A user's code by the names that a study knows it by. The object that was given is the one that runs."""

    def __init__(self, known: Mapping[str, Code], in_use: Any) -> None:
        """`in_use` nests the names that are taken. Any other is free, so that an edited function gets its old one."""
        self._known, self._taken = dict(known), set(_texts(in_use))

    def name(self, given: Any) -> Any:
        """Of an object. Text and numbers stay as they are."""
        if given is None or isinstance(given, str | bool | int | float | list | tuple) or hasattr(given, "dtype"):
            return given
        known = {name for name, code in self._known.items() if code.target is given}
        name = next(name for name in _numbered(name_of(given)) if name in known or name not in self._taken)
        self._known[name] = Code(name, given)
        self._taken.add(name)
        return name

    def kind(self, slot: Slot, given: Any) -> dict[str, Any]:
        """The settings that a part comes to. A built-in one given as an object brings its own."""
        if isinstance(given, str) and given.startswith("evojax_lab.") and given not in self._known:
            target = Code.named(given).target
            given = target if isinstance(target, type) and issubclass(target, Part) else given
        if (part := slot.built_in(given)) is None:
            return {f"{slot.name}.kind": slot.setting.check(f"{slot.name}.kind", self.name(given))}
        kind = self.name(part.code.target) if isinstance(part, UserPart) else part.kind
        return {f"{slot.name}.kind": kind} | ({} if isinstance(given, type) else part.settings())

    def code(self, names: Iterable[Any]) -> dict[str, Code]:
        """What those of these names that are a user's stand for, as it is now."""
        own = (name for name in names if isinstance(name, str) and ":" in name)
        return {
            name: self._known[name].afresh() if name in self._known else Code.named(name) for name in dict.fromkeys(own)
        }


def _texts(nested: Any) -> Iterable[str]:
    if isinstance(nested, str):
        yield nested.strip()
    elif isinstance(nested, dict | list | tuple):
        for item in nested.values() if isinstance(nested, dict) else nested:
            yield from _texts(item)


def _numbered(name: str) -> Iterable[str]:
    yield name
    yield from (f"{name}_{number}" for number in range(2, 10**6))
