"""The plan of a sweep: its distinct cells, which of them share a compilation, and what is left to do."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax

from evojax_lab.errors import InputError
from evojax_lab.evolution import Model
from evojax_lab.evolution.conformance import problems
from evojax_lab.evolution.model import Footprint
from evojax_lab.store.folder import Folder
from evojax_lab.store.pieces import PieceFile, furthest
from evojax_lab.study.study import Position, Study


class Shard(NamedTuple):
    """Share `number` of `total`, counted from 0."""

    number: int = 0
    total: int = 1

    def checked(self) -> "Shard":
        if not all(isinstance(value, int) for value in self) or not 0 <= self.number < self.total:
            raise InputError(f"shard {self.number}/{self.total}: must be I/N, with I from 0 to N - 1")
        return self

    def share(self, cell_number: int, replicates: int) -> range:
        """A slice of every cell, so that shares cost alike; it rotates, so that remainders spread."""
        turn = (self.number + cell_number) % self.total
        return range(turn * replicates // self.total, (turn + 1) * replicates // self.total)


class Cell(NamedTuple):
    """One distinct model, and the places in the sweep's grid that it fills."""

    name: str
    number: int
    positions: list[Position]


@dataclasses.dataclass(eq=False)
class Group:
    """Cells that differ only in traced values, and so share a compilation and a batch."""

    footprint: Footprint
    metric_bytes: int  # of one replicate in one generation
    cells: list[Cell]


class Gap(NamedTuple):
    """Replicates of one cell that are not finished, and the piece to go on from."""

    cell: Cell
    replicates: range
    begun: PieceFile | None

    @property
    def measured(self) -> int:
        return self.begun.measured if self.begun else 0


class Plan:
    """A study's work. It holds a few words for each cell and nothing for each replicate."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.cells: dict[str, Cell] = {}
        self.coordinates: dict[str, Sequence[float]] = {}  # the longest of each dimension that metrics add
        self.grid: list[str] = []  # the cell at each position
        self.metrics = study.model_at((0,) * len(study.shape)).recorded
        groups: dict[object, Group] = {}
        for position in study.positions():
            model = study.model_at(position)
            self.grid.append(name := _cell_name(model))
            if name not in self.cells:
                self.cells[name] = Cell(name, len(self.cells), [])
                structure = jax.tree.structure(model)
                if structure not in groups:
                    groups[structure] = self._new_group(model)
                groups[structure].cells.append(self.cells[name])
            self.cells[name].positions.append(position)
        self.groups = list(groups.values())

    def gaps(self, group: Group, folder: Folder, shard: Shard) -> Iterator[Gap]:
        """What this shard has yet to finish in a group."""
        for cell in group.cells:
            share = shard.share(cell.number, self.study.replicates)
            gaps = (Gap(cell, *run) for run in furthest(folder.files(cell.name, self.study.generations), share))
            yield from (gap for gap in gaps if gap.measured < self.study.generations)

    def generations_left(self, group: Group, folder: Folder, shard: Shard) -> int:
        """Summed over replicates."""
        gaps = self.gaps(group, folder, shard)
        return sum(len(gap.replicates) * (self.study.generations - gap.measured) for gap in gaps)

    def is_finished(self, folder: Folder) -> bool:
        return not any(any(self.gaps(group, folder, Shard())) for group in self.groups)

    def disk_bytes(self, folder: Folder) -> int:
        """What the missing pieces and a new `results.nc` will take."""
        study, everything = self.study, Shard()
        total = math.prod(study.shape) * study.replicates * study.generations * max(g.metric_bytes for g in self.groups)
        for group in self.groups:
            unborn = sum(len(gap.replicates) for gap in self.gaps(group, folder, everything) if not gap.begun)
            total += unborn * group.footprint.genome_bytes
            total += self.generations_left(group, folder, everything) * group.metric_bytes
        return total

    def _new_group(self, model: Model) -> Group:
        if self.study.code and (found := problems(model)):
            raise InputError(f"{', '.join(self.study.code)} cannot be used: {'; '.join(found)}")
        coordinates = model.coordinates()
        dims = [metric.dims for metric in self.metrics.values()]
        for dim in {dim for metric_dims in dims for dim in metric_dims}:
            self.coordinates[dim] = max(self.coordinates.get(dim, ()), coordinates[dim], key=len)
        values = sum(math.prod(len(coordinates[dim]) for dim in metric_dims) for metric_dims in dims)
        return Group(model.footprint(), 4 * values, [])


def _cell_name(model: Model) -> str:
    """A hash of the settings that differ from their defaults, so that a setting added later leaves it alone."""
    settings = model.effective_settings()
    declared = model.declared({name: [value] for name, value in settings.items()})
    changed = {name: v for name, v in settings.items() if v != declared[name].default}
    return hashlib.sha256(
        json.dumps(changed, sort_keys=True, default=lambda code: [code.name, code.fingerprint]).encode()
    ).hexdigest()[:16]
