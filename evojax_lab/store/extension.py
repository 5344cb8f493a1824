"""Which studies a folder may go on with, and which it already holds as a part of its own."""

import bisect
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from evojax_lab.errors import InputError
from evojax_lab.settings.declarations import SettingValue, spell
from evojax_lab.store.manifest import Contents, Manifest

Difference: TypeAlias = tuple[str, object, object]  # what differs, its stored value and its wanted one
_MOST_LISTED = 12  # values in a message


class Subset(NamedTuple):
    """A study whose results are all among those in a folder's `results.nc`.

    Attributes:
        folder: The run's folder.
        whole: The study that its `results.nc` holds.
        wanted: The study with fewer cells, replicates, generations or metrics.
    """

    folder: Path
    whole: Contents
    wanted: Contents

    def check_recorded(self) -> None:
        """Refuse a length whose last generation the folder did not record, since it could only be computed."""
        last, recorded = self.wanted.study.generations - 1, self.whole.study.recorded_generations
        if last not in recorded:
            after = bisect.bisect(recorded, last)
            raise InputError(
                f"generations = {last + 1}: {self.folder} holds a longer run, which did not record generation {last}. "
                f"Ask for {recorded[after - 1] + 1} or {recorded[after] + 1} generations, or use another folder"
            )


def check_extends(
    folder: Path, stored: Manifest, wanted: Contents, running: bool, added: Mapping[str, SettingValue]
) -> None:
    """Raise `InputError` for any change of a folder's study but more replicates, generations, cells or metrics.

    Unless another run is at work, what is unfinished may be taken back, as far as the last study that finished.

    Args:
        folder: It is named in the message.
        stored: The folder's manifest.
        wanted: The study that is about to run.
        running: Whether another run is at work in the folder.
        added: The value of each setting that the stored study may be too old to mention.
    """
    if not (differences := list(_differences(stored, wanted, added))):
        return
    if stored.finished:
        takes_back = not any(_differences(stored.finished, wanted, added))
    else:
        nested = set(wanted.cells) <= set(stored.cells) or set(stored.cells) <= set(wanted.cells)
        takes_back = nested and not any(_other_origin(stored, wanted))
    if takes_back and not running:
        return
    if takes_back:
        advice = "Another run is at work on the stored study; wait for it, or stop it."
    else:
        advice = (
            "A run may only add replicates, generations, swept values, arms or metrics, or only ask for fewer. "
            "Use another folder, or start this one afresh with overwrite=True."
        )
    listed = "".join(f"  {name}: stored {old}, now {new}\n" for name, old, new in differences)
    raise InputError(f"{folder} holds a different study, and nothing in it was changed:\n{listed}{advice}")


def is_part_of(whole: Contents, wanted: Contents) -> bool:
    """Return whether a study has less than another, and nothing that the other lacks."""
    if any(_other_origin(whole, wanted)):
        return False
    sets = [(set(wanted.cells), set(whole.cells)), (set(wanted.metrics), set(whole.metrics))]
    counts = [(getattr(wanted.study, name), getattr(whole.study, name)) for name in ("replicates", "generations")]
    return all(less <= more for less, more in sets + counts) and any(less < more for less, more in sets + counts)


def _other_origin(stored: Contents, wanted: Contents) -> Iterator[Difference]:
    """Yield the differences that change the results of every cell, such as another seed."""
    old, new = stored.study, wanted.study
    if old.model != new.model:
        yield "model", old.model, new.model
    elif stored.model_version != wanted.model_version:
        yield "model version", stored.model_version, wanted.model_version
    for name in ("seed", "record_every"):
        if getattr(old, name) != getattr(new, name):
            yield name, getattr(old, name), getattr(new, name)
    if old.stop != new.stop:
        yield "stop", old.stop or "never", new.stop or "never"
    if stored.stage != wanted.stage:
        yield _other_start(stored, wanted)


def _other_start(stored: Contents, wanted: Contents) -> Difference:
    now = f"other genomes ({wanted.study.start_from or 'random'})"
    return "start_from", stored.study.start_from or "random genomes", now


def _differences(stored: Contents, wanted: Contents, added: Mapping[str, SettingValue]) -> Iterator[Difference]:
    """Yield each way in which the wanted study changes or lacks something of the stored one."""
    old, new = stored.study, wanted.study
    yield from _other_origin(stored, wanted)
    if old.model != new.model or stored.stage != wanted.stage:
        return
    if not stored.metrics.keys() <= wanted.metrics.keys():
        yield "metrics", ", ".join(stored.metrics), ", ".join(wanted.metrics)
    for name in ("replicates", "generations"):
        if getattr(old, name) > getattr(new, name):
            yield name, getattr(old, name), getattr(new, name)
    if lost := set(stored.cells) - set(wanted.cells):
        before = {name: [value] for name, value in added.items()} | old.grid.in_use()
        now = new.grid.in_use()
        changed = [name for name in before if not set(before[name]) <= set(now.get(name, before[name]))]
        yield from ((name, _listed(before[name]), _listed(now[name])) for name in changed)
        if set(stored.starts.values()) - set(wanted.starts.values()):
            yield _other_start(stored, wanted)
        elif not changed:
            position = next(p for p, cell in zip(old.grid.positions(), stored.cells, strict=True) if cell in lost)
            yield f"the cell {old.grid.label(position)}".strip(), "with settings that no cell has", "missing"


def _listed(values: Sequence[object]) -> str:
    listed = ", ".join(map(spell, values[:_MOST_LISTED]))
    return f"{listed}, ..." if len(values) > _MOST_LISTED else listed
