"""Cutting what a plan lacks into chunks, as they are needed, and choosing which runs next."""

import dataclasses
import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias, final

from evojax_lab.errors import InputError
from evojax_lab.evolution.caching import ByStructure
from evojax_lab.evolution.placement import with_kernel
from evojax_lab.evolution.runnable import Runnable
from evojax_lab.store.pieces import Piece, reading_order
from evojax_lab.sweep.chunks import Chunk, Order
from evojax_lab.sweep.devices import Capacity
from evojax_lab.sweep.folder_check import FolderCheck
from evojax_lab.sweep.pairing import Pairing
from evojax_lab.sweep.plan import Cell, Group, Plan, Shard, Unfinished
from evojax_lab.sweep.sizing import ChunkSize, chunk_size

CHECKPOINT_SECONDS = 30.0  # that a chunk runs before it is handed back and stored
_COMPILED_AHEAD = 8  # fewer than the programs that are kept
# Chunks, each with its group, that one worker should take one after another. Each is built only when it is taken.
Series: TypeAlias = Iterator[tuple[Group, Chunk]]


class Work(NamedTuple):
    """A chunk to be run, its group, and the series of chunks that it came from."""

    group: Group
    chunk: Chunk
    series: Series


@final
class Schedule:
    """The chunks that a shard of a plan still needs. A chunk is some replicates of one group, for one worker.

    They come in *series*, each of which a worker follows to its end if it can. A series is all of one group, or else
    one span of replicates in all the cells that have the same costly environments. See `pairing`.

    Args:
        plan: The study and its folder.
        shard: The share of the replicates to run.
        capacity: The devices, which decide the size of the chunks.
        chunk: The replicates in a chunk, if the user has chosen that.
        folder_check: It gives the folder's kernel and forms, and the evidence of a user's code.

    Attributes:
        sizes: The size of the chunks of each group that has work left.
        compilations: For each compilation that the run needs, the groups that it serves.
        compilation_of: The place of each group's compilation in that list.
    """

    def __init__(
        self, plan: Plan, shard: Shard, capacity: Capacity, chunk: int | None, folder_check: FolderCheck
    ) -> None:
        self.plan, self.shard = plan, shard
        self.kernel = folder_check.manifest.kernel
        self._code = folder_check.code
        self._forms = folder_check.forms if capacity.platform == "cpu" else {}
        plan.piece_store.look_again()
        left = {group: sum(len(run.replicates) for run in plan.unfinished(group, shard)) for group in plan.groups}
        work = {group: replicates * group.footprint.operations for group, replicates in left.items() if replicates}
        total = sum(work.values())
        self.sizes: dict[Group, ChunkSize] = {}
        structures = {}
        for group in work:
            model = self._as_it_runs(group, group.templates[0].model).generic(capacity.platform)
            fitting = chunk_size(group, model, plan.study, left[group], capacity, work[group] / total)
            self.sizes[group] = fitting.cut_to(min(chunk, left[group])) if chunk else fitting
            structures[group] = ByStructure(model)
        self.platform = capacity.platform
        self._pairings = self._paired_groups()
        sharing = defaultdict(list)
        for group, size in self.sizes.items():
            sharing[structures[group], size.width, size.together, group in self._pairings].append(group)
        self.compilations = list(sharing.values())
        self.compilation_of = {group: number for number, groups in enumerate(self.compilations) for group in groups}
        self._reached = 0  # the furthest compilation that a chunk has been taken for
        self._announced = 0  # how many compilations `coming` has given
        self.restart()

    def model_of(self, group: Group, cell: Cell) -> Runnable:
        """Return the model of one of a group's cells, with the folder's kernel and form."""
        return self._as_it_runs(group, self.plan.model_of(cell))

    def _as_it_runs(self, group: Group, model: Runnable) -> Runnable:
        return with_kernel(model, self.kernel, self._forms.get(group))

    def restart(self) -> None:
        """Look afresh at what the folder lacks. No chunk may be running."""
        self.plan.piece_store.look_again()
        self._pairings = self._paired_groups()
        self._waiting: Iterator[Series] = self._series()
        self._open: list[Series] = []

    def shrink(self, group: Group, failed: Chunk) -> int:
        """Halve a group's chunks after one ran out of memory, and return the new size.

        If the group is paired, no further chunk is given until `restart`. The series that were cut for the old size
        would still draw as many environments at once, and fail however small their chunks were.
        """
        size = max(1, min(self.sizes[group].replicates, failed.size // 2))
        self.sizes[group] = self.sizes[group].cut_to(size)
        if group in self._pairings:
            self._waiting = iter(())
            self._open = []
        return size

    def take(self, running: Iterable[Work]) -> Work | None:
        """Return the next chunk, from a series that no running chunk is of, or else from the least busy one.

        Fewer workers then wait for one compilation, or draw the same environments.
        """
        busy = Counter(work.series for work in running)
        while True:
            if all(busy[series] for series in self._open) and (fresh := next(self._waiting, None)):
                self._open.append(fresh)
            if not self._open:
                return None
            series = min(self._open, key=lambda series: busy[series])
            if found := next(series, None):
                self._reached = max(self._reached, self.compilation_of[found[0]])
                return Work(*found, series)
            self._open.remove(series)

    def first_chunk(self, group: Group) -> Chunk:
        """Return the first chunk that a group would run."""
        return next(chunk for series in self._series_of(group) for its, chunk in series if its is group)

    def _series_of(self, group: Group) -> Iterator[Series]:
        """Yield the series that hold a group's chunks. Where it is paired, they hold those of its partners too."""
        pairing = self._pairings.get(group)
        if pairing is None:
            yield self._packed({group: list(self.plan.unfinished(group, self.shard))})
            return
        spans: dict[int, dict[Group, list[Unfinished]]] = defaultdict(lambda: defaultdict(list))
        partners = [other for other, its in self._pairings.items() if its.environment == pairing.environment]
        for partner in partners:
            for left in self.plan.unfinished(partner, self.shard):
                for number, replicates in pairing.spans_of(left.replicates):
                    spans[number][partner].append(left._replace(replicates=replicates))
        for number in sorted(spans):
            yield self._packed(spans[number])

    def _series(self) -> Iterator[Series]:
        """Yield every series, with those that share a compilation together."""
        leaders: dict[object, Group] = {}  # of groups that are paired, the first stands for all
        for group in (group for groups in self.compilations for group in groups):
            leaders.setdefault(self._pairings[group].environment if group in self._pairings else group, group)
        return (series for group in leaders.values() for series in self._series_of(group))

    def _packed(self, unfinished: dict[Group, list[Unfinished]]) -> Series:
        """Yield the chunks of one series. If they are paired, each is told which replicates all of them need."""
        ranges = [left.replicates for runs in unfinished.values() for left in runs] or [range(0)]
        needed = range(min(some.start for some in ranges), max(some.stop for some in ranges))
        for group, runs in unfinished.items():
            for chunk in self._chunks(group, runs):
                if chunk.pairing:
                    yield group, dataclasses.replace(chunk, pairing=chunk.pairing._replace(replicates=needed))
                else:
                    yield group, chunk

    def _paired_groups(self) -> dict[Group, Pairing]:
        """Find the groups whose costly environments serve more than one cell."""
        by_environment = defaultdict(list)
        for group in self.sizes:
            by_environment[group.templates[0].model.costly_environment()].append(group)
        by_environment.pop(None, None)
        pairings: dict[Group, Pairing] = {}
        for environment, groups in by_environment.items():
            if sum(len(group.cells) for group in groups) > 1:
                span = min(self.plan.study.replicates, *(self.sizes[group].replicates for group in groups))
                # On a CPU padding costs no time, and a batch of the chunk's own width needs no copy.
                rows = {group: self.sizes[group].width if self.platform == "cpu" else span for group in groups}
                pairings |= {group: Pairing(environment, span, rows[group]) for group in groups}
        return pairings

    def coming(self) -> Iterator[Chunk]:
        """Yield an example chunk for each of the next few compilations, to compile ahead. None is given twice."""
        for group, *_ in self.compilations[self._announced : self._reached + _COMPILED_AHEAD]:
            self._announced += 1
            yield self._chunk(group, [Order("", self.model_of(group, group.cells[0]), range(1), None)])

    def _chunk(self, group: Group, orders: list[Order]) -> Chunk:
        study, size = self.plan.study, self.sizes[group]
        return Chunk(
            orders=tuple(orders),
            seed=study.seed,
            generations=study.generations,
            width=max(size.width, sum(len(order.replicates) for order in orders)),
            seconds=CHECKPOINT_SECONDS,
            record_every=study.record_every,
            code=self._code.get(group, {}),
            together=size.together,
            stage=self.plan.contents.stage,
            pairing=self._pairings.get(group),
            stop=group.stop,
        )

    def _chunks(self, group: Group, unfinished: Iterable[Unfinished]) -> Iterator[Chunk]:
        """Pack some of what a group lacks into chunks. The size is read anew for each, since `shrink` may lower it."""
        orders: list[Order] = []
        filled = chunk_generation = 0
        for cell, model, left, begun in self._orders(group, unfinished):
            generation = begun.generation if begun else 0
            while left:
                if orders and (filled >= self.sizes[group].replicates or generation != chunk_generation):
                    yield self._chunk(group, orders)
                    orders, filled = [], 0
                taken = left[: self.sizes[group].replicates - filled]
                orders.append(Order(cell, model, taken, begun.part(taken) if begun else None))
                left = left[len(taken) :]
                filled += len(taken)
                chunk_generation = generation
        if orders:
            yield self._chunk(group, orders)

    def _orders(self, group: Group, unfinished: Iterable[Unfinished]) -> Iterator[Order]:
        """Turn unfinished work into orders of any length.

        A chunk holds replicates of only one generation, so those that have got equally far come together.
        """
        for left in sorted(unfinished, key=lambda left: (left.generation, reading_order(left.begun))):
            cell, model = left.cell, self.model_of(group, left.cell)
            if left.begun and left.generation:
                piece = _fitting(self.plan.piece_store.read(left.begun), model, self.plan.piece_store.folder)
                yield Order(cell.name, model, left.replicates, piece)
            elif cell.start:
                for some, state in self.plan.starts.read(cell.start, left.replicates):
                    yield Order(cell.name, model, some, Piece.of_states(cell.name, some, state, measured=0))
            else:
                yield Order(cell.name, model, left.replicates, None)


def _fitting(piece: Piece, model: Runnable, folder: Path) -> Piece:
    """Return the piece if the model can restore it. Code that was accepted after an edit may keep another state."""
    stored = {path: rows.shape[1:] for path, rows in piece.state.items()}
    wanted = stored_shapes(ByStructure(model))
    if stored != wanted:
        raise InputError(
            f"{folder} holds states of the form {stored}, and the code now has {wanted}; use another folder"
        )
    return piece


@functools.lru_cache(256)
def stored_shapes(key: ByStructure) -> dict[str, tuple[int, ...]]:
    """Return, by path, the shape of each array that a folder stores of one of this model's replicates."""
    return {path: array.shape for path, array in key.model.stored_shapes().items()}
