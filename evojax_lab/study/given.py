"""Reading settings, sweeps and arms in the forms that people give them, into dotted names and plain values."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias, final

from evojax_lab.errors import InputError
from evojax_lab.settings.declarations import is_list, spell
from evojax_lab.settings.part import Part
from evojax_lab.settings.slots import Slot
from evojax_lab.settings.user_part import UserPart
from evojax_lab.study.record import Label
from evojax_lab.usercode.naming import Code, name_of

# Pairs, where a name may come twice; or a mapping, which may nest as a study file's tables do.
Named: TypeAlias = Mapping[str, object] | Iterable[tuple[str, object]]


def flattened(named: Named) -> dict[str, Any]:
    """Return values by lower-case dotted name. Raises an `InputError` if a name comes twice, however it is spelt.

    >>> flattened({"Landscape": {"k": 3}, "population": 50})
    {'landscape.k': 3, 'population': 50}
    """
    flat: dict[str, object] = {}
    for given_name, value in named.items() if isinstance(named, Mapping) else named:
        name = str(given_name).strip().lower()
        if isinstance(value, Mapping) and name != "start_from":  # where a mapping is a pytree of genomes
            entries = {f"{name}.{inner_name}": inner for inner_name, inner in flattened(value).items()}
        else:
            entries = {name: value}
        if repeated := flat.keys() & entries.keys():
            raise InputError(f"{min(repeated)} is given twice; remove one")
        flat |= entries
    return flat


def as_arms(arms: Any) -> dict[Label, dict[str, Any]]:
    """Return each arm's flattened settings by its label. Their values are not checked yet.

    Args:
        arms: A mapping of names to settings, a list of settings, or a DataFrame with a row for each arm, in which an
            empty cell sets nothing. The arms of a list or a DataFrame are numbered from 0.
    """
    if hasattr(arms, "columns"):
        rows = zip(arms.itertuples(index=False), arms.notna().to_numpy(), strict=True)
        return {
            number: flattened(itertools.compress(zip(arms.columns, row, strict=True), is_given))
            for number, (row, is_given) in enumerate(rows)
        }
    if isinstance(arms, Mapping):
        by_label = dict(arms)
    elif is_list(arms):
        by_label = dict(enumerate(arms))
    else:
        raise InputError(
            f"arms = {spell(arms)}: must be a mapping of names to settings, a list of settings or a DataFrame"
        )
    for label, arm in by_label.items():
        if not isinstance(arm, Mapping):
            raise InputError(
                f"arms has {label} = {spell(arm)}: each arm must be a table of settings, as [arms.NAME] is"
            )
    numbered = all(type(label) is int for label in by_label)
    labelled = {label if numbered else str(label).strip(): flattened(arm) for label, arm in by_label.items()}
    if len(labelled) < len(by_label) or "" in labelled:
        raise InputError(f"the arms {', '.join(map(spell, by_label))} must each have a name of their own")
    return labelled


@final
class CodeBook:
    """Gives each piece of a user's code a name, since a study holds only plain values, and remembers which is which.

    Different objects with one "module:Name", such as two lambdas, get the endings "_2", "_3" and so on. The object
    that was given is the one that runs, even if its name cannot be imported.
    """

    def __init__(self, known: Mapping[str, Code], in_use: object) -> None:
        """Start from a study's code.

        Args:
            known: What each name stands for so far.
            in_use: Nested lists, tuples and dicts, in which every text is a name that is taken. Any other name is free
                even if it is known, so that an edited function gets the name of the one that it replaces.
        """
        self._known = dict(known)
        self._taken = set(_texts(in_use))

    def name(self, given: object) -> object:
        """Enter a function, a class or an object, and return its name. Plain values are returned as they are."""
        if given is None or isinstance(given, str | bool | int | float | list | tuple) or hasattr(given, "dtype"):
            return given
        its_names = {name for name, code in self._known.items() if code.target is given}
        name = next(name for name in _numbered(name_of(given)) if name in its_names or name not in self._taken)
        self._known[name] = Code(name, given)
        self._taken.add(name)
        return name

    def kind(self, slot: Slot, given: object) -> dict[str, object]:
        """Return the settings, by dotted name, that put what was given in a slot.

        That is the slot's kind alone, except for a part that is already built, which brings its settings too.
        """
        name = f"{slot.name}.kind"
        if isinstance(given, str) and given.startswith("evojax_lab.") and given not in self._known:
            target = Code.named(given).target
            if isinstance(target, type) and issubclass(target, Part):  # a built-in part, by its "module:Name"
                given = target
        part = slot.built_in(given)
        if part is None:
            return {name: slot.setting.check(name, self.name(given))}
        kind = self.name(part.code.target) if isinstance(part, UserPart) else part.kind
        if isinstance(given, type):
            return {name: kind}
        return {name: kind, **part.settings()}

    def code(self, names: Iterable[object]) -> dict[str, Code]:
        """Return the code, as it is now, for each "module:Name" among these values. Unknown names are imported."""
        of_user_code = dict.fromkeys(name for name in names if isinstance(name, str) and ":" in name)
        return {name: self._known[name].afresh() if name in self._known else Code.named(name) for name in of_user_code}


def _texts(nested: object) -> Iterator[str]:
    """Yield each text within nested lists, tuples and the values of dicts."""
    if isinstance(nested, str):
        yield nested.strip()
    elif isinstance(nested, dict | list | tuple):
        for item in nested.values() if isinstance(nested, dict) else nested:
            yield from _texts(item)


def _numbered(name: str) -> Iterator[str]:
    """Yield a name, and then the same with the endings "_2", "_3" and so on."""
    yield name
    for number in itertools.count(2):
        yield f"{name}_{number}"
