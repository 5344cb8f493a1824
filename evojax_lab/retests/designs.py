"""What a retest tests: for each cell of a stored run, the model that it evolved under and the one that it now meets."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from evojax_lab.errors import InputError
from evojax_lab.evolution import Model
from evojax_lab.evolution.caching import ByStructure
from evojax_lab.retests.stored_run import Populations, StoredRun
from evojax_lab.study.cells import Templates
from evojax_lab.study.given import Named, flattened
from evojax_lab.study.record import ARM, Position, short_hash
from evojax_lab.study.study import Study, is_of_whole_study
from evojax_lab.usercode.conformance import problems


class TestedCell(NamedTuple):
    """One distinct cell of a retest.

    Attributes:
        positions: The places in the run's grid that it fills.
        evolved: The model of the run, which decides who the champion is.
        tested: The same with the retest's settings.
    """

    positions: list[Position]
    evolved: Model
    tested: Model

    def fitted(self, populations: Populations) -> Populations:
        """Return the stored populations with only the arrays that the tested model's lives need."""
        arrays = {path: populations.arrays[path] for path in _arrays_of_lives(ByStructure(self.tested))}
        if self.tested is not self.evolved:
            try:
                for path, rows in populations.genomes.items():
                    self.tested.check_start(path, rows)
            except InputError as error:
                raise InputError(f"the retest's settings do not suit the stored genomes: {error}") from None
        return populations._replace(arrays=arrays)


def tested_cells(run: StoredRun, settings: Named, platform: str) -> list[TestedCell]:
    """Build and check the models of a retest. Cells that it cannot tell apart are tested once.

    Args:
        run: The stored run.
        settings: Values that replace those of the run in every cell, even where the run swept them.
        platform: The kind of device that will run it, such as "cpu".
    """
    given, grid = flattened(settings), run.study.grid
    changed = _with_settings(run.study, given)
    templates = Templates(changed)
    cells: dict[tuple[str, str], TestedCell] = {}  # by the stored cell's name and a hash of the tested settings
    for position in grid.positions():
        kept = tuple(index for axis, index in zip(grid.axes, position, strict=True) if axis in changed.grid.axes)
        values = changed.grid.values(kept)
        template = templates(values)
        key = run.manifest.cell_at(position), short_hash(template.identifying(values))
        if key not in cells:
            evolved = run.model_at(position, platform)
            tested = run.as_it_ran(template, values, platform) if given else evolved
            if given:
                _check_same_agents(ByStructure(evolved), ByStructure(tested), ", ".join(given))
            cells[key] = TestedCell([], evolved, tested)
        cells[key].positions.append(position)
    return list(cells.values())


def _with_settings(study: Study, given: Mapping[str, object]) -> Study:
    """Return the study with these settings in every cell. An axis that they name is gone from it."""
    for name in given:
        if name == ARM or is_of_whole_study(name):
            raise InputError(f"{name} is not a setting of the model, so a retest's settings cannot have it")
    # An arm's setting of a part goes with that part, unless the part that replaces it has the setting too.
    kinds = {name: value for name, value in given.items() if name.endswith(".kind")}
    replaced = tuple(name.removesuffix("kind") for name in kinds)
    declared = dataclasses.replace(study, arms={}).changed(kinds).declared

    def stays(name: str) -> bool:
        return name not in given and (name in declared or not name.startswith(replaced))

    arms = {label: {name: value for name, value in arm.items() if stays(name)} for label, arm in study.arms.items()}
    return study.changed(given, arms=arms or None)


@functools.lru_cache(256)
def _check_same_agents(evolved: ByStructure, tested: ByStructure, names: str) -> None:
    """Refuse settings under which the stored agents cannot live. `names` lists them for the message."""
    if tested.model.probes() and (found := problems(tested.model)):
        raise InputError(f"the retest's settings ({names}) cannot be used: {'; '.join(found)}")
    stored, needed = _arrays_of_lives(evolved), _arrays_of_lives(tested)
    # Teachers that are not needed can be left out, but no part of a genome can.
    for path in sorted(needed.keys() | {path for path in stored if path.startswith("genomes")}):
        if stored.get(path) != needed.get(path):
            raise InputError(
                f"the retest's settings ({names}) change the form of {path} from {stored.get(path, 'nothing')} to "
                f"{needed.get(path, 'nothing')}, so the stored agents cannot live under them"
            )


@functools.lru_cache(256)
def _arrays_of_lives(key: ByStructure) -> dict[str, str]:
    """Describe, by path, the dtype and the shape of each stored array that a model's lives read."""
    return {
        path: f"{np.dtype(array.dtype)}{list(array.shape)}"
        for path, array in key.model.stored_shapes().items()
        if path.startswith(("genomes", "teachers"))
    }
