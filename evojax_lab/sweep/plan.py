"""The plan of a sweep: its distinct cells, which of them share a batch, and what is left to do."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, final

import jax

from evojax_lab.errors import InputError
from evojax_lab.evolution.caching import ByStructure
from evojax_lab.evolution.metrics import Metric
from evojax_lab.evolution.placement import with_kernel
from evojax_lab.evolution.runnable import Footprint, Runnable
from evojax_lab.settings.declarations import SettingValue
from evojax_lab.store.folder import Folder
from evojax_lab.store.manifest import Contents
from evojax_lab.store.pieces import PieceFile
from evojax_lab.study.cells import Template, Templates
from evojax_lab.study.record import Position, short_hash
from evojax_lab.study.study import Study
from evojax_lab.sweep.starts import Starts
from evojax_lab.sweep.stops import Stop
from evojax_lab.usercode.conformance import problems

METRIC_BYTES = 4  # of one number of a metric, which is float32


class Shard(NamedTuple):
    """The share of a study that one process runs, when several fill one folder. Each takes a slice of every cell.

    Attributes:
        number: Which share this is, counted from 0.
        total: How many shares there are.
    """

    number: int = 0
    total: int = 1

    def checked(self) -> "Shard":
        """Return the shard, or raise `InputError` if there is no such share."""
        if not all(isinstance(value, int) for value in self) or not 0 <= self.number < self.total:
            raise InputError(f"shard {self.number}/{self.total}: must be I/N, with I from 0 to N - 1")
        return self

    @property
    def name(self) -> str:
        """The name of the shard's lock in the folder."""
        return f"shard-{self.number}-of-{self.total}"

    def share(self, cell_number: int, replicates: int) -> range:
        """Return this shard's slice of a cell's replicates.

        The cuts move by up to one replicate from cell to cell, so that remainders spread over the shards. Paired cells
        still have nearly the same replicates in a shard, and so share their environments.
        """
        first = self.number * replicates + cell_number % self.total
        return range(first // self.total, (first + replicates) // self.total)


class Cell(NamedTuple):
    """One distinct combination of settings. Places in the study's grid that have the same model share one cell.

    Attributes:
        name: A hash of its settings and of any start, under which its pieces are stored.
        number: Its place among the plan's cells, from 0.
        position: The first place in the grid that it fills.
        start: The name of its starting states, or None if it begins at random.
    """

    name: str
    number: int
    position: Position
    start: str | None


@final
@dataclasses.dataclass(eq=False)
class Group:
    """Cells whose models differ only in traced floats, so that their replicates can share a batch.

    Groups that differ only in traced integers have batches of their own, but may share a compilation.

    Attributes:
        templates: The templates of its cells. There is more than one where a float of 0 makes a setting inactive.
        footprint: What one replicate costs in memory and operations.
        metric_bytes: The size of one replicate's metrics in one generation.
        cells: Its cells, in the grid's order.
        stop: The study's stop rule, under the name that these cells give its metric.
    """

    templates: list[Template]
    footprint: Footprint
    metric_bytes: int
    cells: list[Cell]
    stop: Stop | None = None


class Unfinished(NamedTuple):
    """Replicates of one cell that have got equally far.

    Attributes:
        cell: Their cell.
        replicates: Their numbers.
        begun: The stored piece to go on from, which may hold other replicates too, or None if there is none.
    """

    cell: Cell
    replicates: range
    begun: PieceFile | None

    @property
    def measured(self) -> int:
        """How many generations are stored."""
        return self.begun.measured if self.begun else 0

    @property
    def generation(self) -> int:
        """The generation to evaluate next. After a finished piece, that is its last generation again."""
        return self.measured - 1 if self.begun and not self.begun.checkpoint else self.measured


@final
class Plan:
    """A study's work in a folder. It keeps little for each cell and nothing for each replicate, and writes nothing.

    Attributes:
        cells: The distinct cells, by name.
        groups: The same cells, gathered by the batch that they can share.
        starts: The states that cells start from, if the study has `start_from`.
        contents: The study as the folder's manifest describes it.
        piece_store: The folder's stored work for this study.
    """

    def __init__(self, study: Study, folder: Folder) -> None:
        self.study, self.folder = study, folder
        stored = folder.begun()
        self.templates = Templates(study, stored.first_defaults if stored else None)
        self.starts = Starts(study, folder)
        self.cells: dict[str, Cell] = {}
        self._groups: dict[object, Group] = {}
        self._structures: dict[int, object] = {}  # of each template's model, by the template's id
        self._metrics: dict[str, Metric] = {}
        self._labels: dict[str, Sequence[float]] = {}  # the longest of each dimension that metrics add
        names = [self._add(position).name for position in study.grid.positions()]
        self.groups = [group for group in self._groups.values() if group.cells]
        if clashes := self._metrics.keys() & {*study.grid.axes, *study.grid.along_arms(), *self._labels}:
            raise InputError(f"{min(clashes)} is both a metric and a swept setting or dimension; rename one")
        self.contents = Contents(
            model_version=study.model_type.version,
            study=study.record(),
            cells=names,
            metrics=self._metrics,
            labels={dim: list(labels) for dim, labels in self._labels.items()},
            starts=self.starts.names,
            stage=self.starts.stage,
        )
        self.piece_store = folder.piece_store(self.contents)

    def name_of(self, values: Mapping[str, SettingValue]) -> str:
        """Hash the settings that identify a cell, whether or not they are at today's defaults."""
        return short_hash(self.templates(values).identifying(values))

    def model_of(self, cell: Cell) -> Runnable:
        """Build a cell's model, with no kernel chosen yet."""
        values = self.study.grid.values(cell.position)
        return self.templates(values).model_with(values)

    def unfinished(self, group: Group, shard: Shard) -> Iterator[Unfinished]:
        """Yield the runs of replicates that this shard has yet to finish in a group's cells."""
        for cell in group.cells:
            share = shard.share(cell.number, self.study.replicates)
            for replicates, file in self.piece_store.furthest(cell.name, share):
                left = Unfinished(cell, replicates, file)
                if left.measured < self.study.generations:
                    yield left

    def generations_left(self, group: Group, shard: Shard) -> int:
        """Count the generations that this shard has yet to run in a group, summed over replicates."""
        return sum(
            len(left.replicates) * (self.study.generations - left.measured) for left in self.unfinished(group, shard)
        )

    def is_finished(self) -> bool:
        """Look at the folder afresh, and return whether every shard's replicates are finished."""
        self.piece_store.look_again()
        return not any(any(self.unfinished(group, Shard())) for group in self.groups)

    def disk_bytes(self) -> int:
        """Estimate the bytes that the missing pieces and a new `results.nc` will take."""
        study = self.study
        records = study.replicates * (study.generations // study.record_every + 1)
        total = math.prod(study.shape) * records * max(group.metric_bytes for group in self.groups)
        for group in self.groups:
            for left in self.unfinished(group, Shard()):
                metrics = (study.generations - left.measured) // study.record_every * group.metric_bytes
                states = 2 if left.cell.start else 1  # a start is copied into the folder
                if left.begun:
                    states = 0  # since the new state replaces a stored one
                total += len(left.replicates) * (metrics + states * group.footprint.stored_bytes)
        return total

    def _add(self, position: Position) -> Cell:
        """Return the cell at this place in the grid, and add it and its group if they are new."""
        values = self.study.grid.values(position)
        template, name = self.templates(values), self.name_of(values)
        if id(template) not in self._structures:
            self._structures[id(template)] = structure = jax.tree.structure(template.model)
            if structure not in self._groups:
                self._groups[structure] = self._new_group(template)
            self._groups[structure].templates.append(template)
        structure = self._structures[id(template)]
        if start := self.starts.of(name, position, template.model):
            name = short_hash([name, start])
        if name not in self.cells:
            self.cells[name] = Cell(name, len(self.cells), position, start)
            self._groups[structure].cells.append(self.cells[name])
        return self.cells[name]

    def _new_group(self, template: Template) -> Group:
        generic = with_kernel(template.model.generic("cuda"), "vmap")  # which is the quickest to trace
        metrics, labels = _examined(ByStructure(generic))
        stop = Stop.of(self.study.stop, metrics) if self.study.stop else None
        for name, metric in metrics.items():
            if self._metrics.setdefault(name, metric).dims != metric.dims:
                raise InputError(f"the metric {name} must have equally many axes in every cell")
        for dim, values in labels.items():
            self._labels[dim] = max(self._labels.get(dim, ()), values, key=len)
        values_each = sum(math.prod(len(labels[dim]) for dim in metric.dims) for metric in metrics.values())
        return Group([], generic.footprint(), METRIC_BYTES * values_each, [], stop)


@functools.lru_cache(256)
def _examined(key: ByStructure) -> tuple[dict[str, Metric], dict[str, Sequence[float]]]:
    """Check any user's code in a model, and return its metrics and the labels of their dimensions.

    Both need the model to be traced, so the answer is cached by its structure.
    """
    model = key.model
    if model.probes() and (found := problems(model)):
        names = dict.fromkeys(probe.code.name for probe in model.probes().values())
        raise InputError(f"{', '.join(names)} cannot be used: {'; '.join(found)}")
    return model.measured()
