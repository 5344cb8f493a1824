"""Cutting a plan's gaps into chunks, as they are needed, and choosing which runs next."""

from collections import Counter
from collections.abc import Iterable, Iterator

from evojax_lab.evolution import Model
from evojax_lab.evolution.laned import with_kernel
from evojax_lab.store.folder import Folder
from evojax_lab.sweep.chunks import Chunk, Segment
from evojax_lab.sweep.devices import Capacity
from evojax_lab.sweep.plan import Cell, Group, Plan, Shard
from evojax_lab.sweep.sizing import ChunkSize, chunk_size

CHECKPOINT_SECONDS = 30.0


class Schedule:
    """The chunks that a shard of a plan still needs."""

    def __init__(
        self, plan: Plan, folder: Folder, shard: Shard, capacity: Capacity, chunk: int | None, kernel: str
    ) -> None:
        self.plan, self.folder, self.shard, self.kernel = plan, folder, shard, kernel
        left = {group: sum(len(gap.replicates) for gap in plan.gaps(group, folder, shard)) for group in plan.groups}
        left = {group: replicates for group, replicates in left.items() if replicates}
        work = {group: replicates * group.footprint.operations for group, replicates in left.items()}
        total = sum(work.values())
        self.sizes: dict[Group, ChunkSize] = {}
        for group, replicates in left.items():
            fitting = chunk_size(group, plan.study.generations, replicates, capacity, work[group] / total)
            self.sizes[group] = ChunkSize(*[min(chunk, replicates)] * 2) if chunk else fitting
        self.restart()

    def model_of(self, cell: Cell) -> Model:
        return with_kernel(self.plan.study.model_at(cell.positions[0]), self.kernel)

    def restart(self) -> None:
        """Look afresh at what the folder lacks. No chunk may be running."""
        self._waiting = iter(self.sizes)
        self._open: dict[Group, Iterator[Chunk]] = {}

    def shrink(self, group: Group, failed: Chunk) -> int:
        """Halve a group's chunks after one ran out of memory. Returns the new size."""
        size = max(1, min(self.sizes[group].replicates, failed.size // 2))
        self.sizes[group] = ChunkSize(size, size)
        return size

    def take(self, running: Iterable[Group]) -> tuple[Group, Chunk] | None:
        """The next chunk. Lanes keep to different groups while they can, so none waits for another's compilation."""
        busy = Counter(running)
        while True:
            if all(busy[group] for group in self._open) and (fresh := next(self._waiting, None)):
                self._open[fresh] = self.chunks(fresh)
            if not self._open:
                return None
            group = min(self._open, key=lambda group: busy[group])
            if chunk := next(self._open[group], None):
                return group, chunk
            del self._open[group]

    def chunks(self, group: Group) -> Iterator[Chunk]:
        study = self.plan.study
        segments: list[Segment] = []

        def close() -> Chunk:
            width = max(self.sizes[group].width, sum(len(segment.replicates) for segment in segments))
            chunk = Chunk(tuple(segments), study.seed, study.generations, width, CHECKPOINT_SECONDS)
            segments.clear()
            return chunk

        filled, generation = 0, 0
        for gap in self.plan.gaps(group, self.folder, self.shard):
            model, left = self.model_of(gap.cell), gap.replicates
            begun = gap.begun.read() if gap.begun else None
            while left:
                if segments and (
                    filled >= self.sizes[group].replicates or generation != (begun.generation if begun else 0)
                ):
                    yield close()
                    filled = 0
                taken = left[: self.sizes[group].replicates - filled]
                segments.append(Segment(gap.cell.name, model, taken, begun.part(taken) if begun else None))
                left, filled, generation = left[len(taken) :], filled + len(taken), begun.generation if begun else 0
        if segments:
            yield close()
