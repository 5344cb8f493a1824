"""Cutting what a plan lacks into chunks, as they are needed, and choosing which runs next."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from evojax_lab.errors import InputError
from evojax_lab.evolution.laned import with_kernel
from evojax_lab.evolution.runnable import ByStructure, Runnable
from evojax_lab.store.pieces import Piece, reading_order
from evojax_lab.sweep.adoption import Adoption
from evojax_lab.sweep.chunks import Chunk, Order
from evojax_lab.sweep.devices import Capacity
from evojax_lab.sweep.plan import Cell, Group, Plan, Shard
from evojax_lab.sweep.sizing import ChunkSize, chunk_size

CHECKPOINT_SECONDS = 30.0
_COMPILED_AHEAD = 8  # fewer than the programs that are kept


class Schedule:
    """The chunks that a shard of a plan still needs."""

    def __init__(self, plan: Plan, shard: Shard, capacity: Capacity, chunk: int | None, adoption: Adoption) -> None:
        self.plan, self.shard, self.kernel, self._code = plan, shard, adoption.manifest.kernel, adoption.code
        self._forms = adoption.forms if capacity.platform == "cpu" else {}
        plan.shelf.look_again()
        left = {group: sum(len(run.replicates) for run in plan.unfinished(group, shard)) for group in plan.groups}
        work = {group: replicates * group.footprint.operations for group, replicates in left.items() if replicates}
        total = sum(work.values())
        sharing: dict[object, dict[Group, ChunkSize]] = {}
        for group in work:
            model = self._as_it_runs(group, group.templates[0].model).generic(capacity.platform)
            fitting = chunk_size(group, model, plan.study, left[group], capacity, work[group] / total)
            size = fitting.cut_to(min(chunk, left[group])) if chunk else fitting
            program = ByStructure(model), size.width, size.together
            sharing.setdefault(program, {})[group] = size
        self.compilations = [list(groups) for groups in sharing.values()]  # the groups that each one serves
        self.sizes = {group: size for groups in sharing.values() for group, size in groups.items()}
        self._compilation_of = {group: number for number, groups in enumerate(self.compilations) for group in groups}
        self._reached = self._announced = 0
        self.restart()

    def model_of(self, group: Group, cell: Cell) -> Runnable:
        """Return the model of one of a group's cells, with the folder's kernel and form."""
        return self._as_it_runs(group, self.plan.model_of(cell))

    def _as_it_runs(self, group: Group, model: Runnable) -> Runnable:
        return with_kernel(model, self.kernel, self._forms.get(group))

    def restart(self) -> None:
        """Look afresh at what the folder lacks. No chunk may be running."""
        self.plan.shelf.look_again()
        self._waiting = iter(self.sizes)
        self._open: dict[Group, Iterator[Chunk]] = {}

    def shrink(self, group: Group, failed: Chunk) -> int:
        """Halve a group's chunks after one ran out of memory. Returns the new size."""
        size = max(1, min(self.sizes[group].replicates, failed.size // 2))
        self.sizes[group] = self.sizes[group].cut_to(size)
        return size

    def take(self, running: Iterable[Group]) -> tuple[Group, Chunk] | None:
        """The next chunk. Workers keep to different groups while they can, so that fewer wait for one compilation."""
        busy = Counter(running)
        while True:
            if all(busy[group] for group in self._open) and (fresh := next(self._waiting, None)):
                self._open[fresh], self._reached = self.chunks(fresh), self._compilation_of[fresh]
            if not self._open:
                return None
            group = min(self._open, key=lambda group: busy[group])
            if chunk := next(self._open[group], None):
                return group, chunk
            del self._open[group]

    def coming(self) -> Iterator[Chunk]:
        """A chunk of the form that each of the next few compilations is for, unless it was given before."""
        for group, *_ in self.compilations[self._announced : self._reached + _COMPILED_AHEAD]:
            self._announced += 1
            yield self._chunk(group, [Order("", self.model_of(group, group.cells[0]), range(1), None)])

    def _chunk(self, group: Group, orders: list[Order]) -> Chunk:
        study, size = self.plan.study, self.sizes[group]
        width = max(size.width, sum(len(order.replicates) for order in orders))
        sizes = study.generations, width, CHECKPOINT_SECONDS, study.record_every
        code, stage = self._code.get(group, {}), self.plan.contents.stage
        return Chunk(tuple(orders), study.seed, *sizes, code=code, together=size.together, stage=stage)

    def chunks(self, group: Group) -> Iterator[Chunk]:
        orders: list[Order] = []
        filled, generation = 0, 0
        for cell, model, left, begun in self._orders(group):
            while left:
                if orders and (
                    filled >= self.sizes[group].replicates or generation != (begun.generation if begun else 0)
                ):
                    yield self._chunk(group, orders)
                    orders, filled = [], 0
                taken = left[: self.sizes[group].replicates - filled]
                orders.append(Order(cell, model, taken, begun.part(taken) if begun else None))
                left, filled, generation = left[len(taken) :], filled + len(taken), begun.generation if begun else 0
        if orders:
            yield self._chunk(group, orders)

    def _orders(self, group: Group) -> Iterator[Order]:
        """All that a group lacks, in orders of any length.

        A chunk holds replicates of only one generation, so those that have got equally far come together.
        """
        unfinished = self.plan.unfinished(group, self.shard)
        for left in sorted(unfinished, key=lambda left: (left.generation, reading_order(left.begun))):
            cell, model = left.cell, self.model_of(group, left.cell)
            if left.begun and left.generation:
                piece = _fitting(self.plan.shelf.read(left.begun), model, self.plan.shelf.folder)
                yield Order(cell.name, model, left.replicates, piece)
            elif cell.start:
                for some, state in self.plan.starts.blocks(cell.start, left.replicates):
                    yield Order(cell.name, model, some, Piece.of_states(cell.name, some, state, measured=0))
            else:
                yield Order(cell.name, model, left.replicates, None)


def _fitting(piece: Piece, model: Runnable, folder: Path) -> Piece:
    """Code that was accepted in place of other code may keep another state."""
    stored, wanted = {path: rows.shape[1:] for path, rows in piece.state.items()}, stored_shapes(ByStructure(model))
    if stored != wanted:
        raise InputError(
            f"{folder} holds states of the form {stored}, and the code now has {wanted}; use another folder"
        )
    return piece


@functools.lru_cache(256)
def stored_shapes(key: ByStructure) -> dict[str, Any]:
    """Return, by path, the shape of each array that a folder stores of one of this model's replicates."""
    return {path: array.shape for path, array in key.model.stored_shapes().items()}
