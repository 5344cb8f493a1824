"""Keeping a pool's workers busy, and storing what comes back."""

import concurrent.futures
from concurrent.futures import Future
from pathlib import Path
from typing import final

from evojax_lab.errors import InputError
from evojax_lab.progress import Bar, Progress, Reporter
from evojax_lab.store.assembly import ResultsWriter
from evojax_lab.store.pieces import Piece
from evojax_lab.sweep.chunks import Chunk
from evojax_lab.sweep.kernel_notes import KernelNotes
from evojax_lab.sweep.pools import Pool
from evojax_lab.sweep.schedule import Schedule, Work
from evojax_lab.sweep.sizing import fitted

_RECOUNT_SECONDS = 5.0  # a cluster may gain workers meanwhile


@final
class Dispatcher:
    """Runs a schedule's chunks on a pool until none is left. Only the calling thread writes.

    A chunk that comes back unfinished is stored as a checkpoint and sent out again.

    Args:
        schedule: It gives the chunks.
        pool: It runs them.
        scratch: A folder for temporary files, on the same disk as the results.
        reporter: It shows the progress.
        results: If given, it gets each finished piece at once, so that those need not be read back at the end.
    """

    def __init__(
        self, schedule: Schedule, pool: Pool, scratch: Path, reporter: Reporter, results: ResultsWriter | None
    ) -> None:
        self._schedule, self._pool, self._scratch, self._reporter = schedule, pool, scratch, reporter
        self._running: dict[Future[list[Piece]], Work] = {}
        self._compiled: set[int] = set()  # the numbers of the compilations that some chunk has run on
        self._results = results
        self._notes = KernelNotes(schedule, reporter)

    def run(self) -> None:
        """Run and store every chunk. Where one runs out of memory, a further pass does its work in smaller chunks.

        On `KeyboardInterrupt`, what the running chunks hand back in time is stored before that is raised again.
        """
        schedule = self._schedule
        left = {group: schedule.plan.generations_left(group, schedule.shard) for group in schedule.sizes}
        study = schedule.plan.study
        whole = len(schedule.plan.cells) * study.replicates * study.generations
        if schedule.shard.total == 1 and (stored := 100 * (whole - sum(left.values())) // whole):
            self._reporter.note(f"{stored}% of it is already stored")
        with self._reporter.bar(sum(group.footprint.operations * count for group, count in left.items())) as bar:
            try:
                while not self._one_pass(bar):
                    schedule.restart()
            except KeyboardInterrupt:
                self._save_running()
                raise
            finally:
                # Their results would be dropped, and the next pass would do the same work beside them.
                for future in self._running:
                    future.cancel()

    def _one_pass(self, bar: Bar) -> bool:
        """Run chunks until the schedule gives no more. Returns whether all of them fitted in memory."""
        all_fitted = True
        self._fill_workers(bar)
        while self._running:
            done, _ = concurrent.futures.wait(self._running, _RECOUNT_SECONDS, concurrent.futures.FIRST_COMPLETED)
            ended = {future: self._running.pop(future) for future in done}
            finished = [(work.chunk, future.result()) for future, work in ended.items() if _succeeded(future)]
            try:
                # Workers get more work first, so that none waits for the disk.
                for future, work in ended.items():
                    try:
                        self._follow_up(work, future.result(), bar)
                    except MemoryError as error:
                        self._shrink(work, error)
                        all_fitted = False
                self._fill_workers(bar)
            finally:  # one chunk's error must not lose the results of another
                for chunk, pieces in finished:
                    self._save(chunk, pieces)
            if self._results:
                self._results.add(p for chunk, pieces in finished for p in pieces if p.measured == chunk.generations)
        return all_fitted

    def _follow_up(self, work: Work, pieces: list[Piece], bar: Bar) -> None:
        """Note the kernel on which a chunk ran, and send the chunk on if its pieces are only checkpoints."""
        self._notes.add(work.group, pieces[0].origins[-1])
        if pieces[0].measured < work.chunk.generations:
            self._submit(work._replace(chunk=work.chunk.continuing(pieces)), bar)

    def _fill_workers(self, bar: Bar) -> None:
        """Give each free worker a chunk, and tell the pool what to compile ahead."""
        workers = fitted(self._pool.capacity(), self._schedule.plan).workers
        while len(self._running) < workers and (work := self._schedule.take(self._running.values())):
            self._submit(work, bar)
        needed = {self._schedule.compilation_of[work.group] for work in self._running.values()}
        if needed and needed.isdisjoint(self._compiled):
            bar.wait(self._pool.before_progress)
        for chunk in self._schedule.coming():
            self._pool.expect(chunk)

    def _submit(self, work: Work, bar: Bar) -> None:
        operations = work.group.footprint.operations * work.chunk.size
        compilation = self._schedule.compilation_of[work.group]

        def on_progress(progress: Progress) -> None:
            self._compiled.add(compilation)
            bar.advance(progress.generations * operations, progress.fitness)

        self._running[self._pool.submit(work.chunk, on_progress)] = work

    def _shrink(self, work: Work, error: MemoryError) -> None:
        if work.chunk.width == 1:
            raise InputError(f"one replicate does not fit in the device's memory: {error}") from None
        size = self._schedule.shrink(work.group, work.chunk)
        self._reporter.warn(f"the device ran out of memory; going on in chunks of {size}")

    def _save(self, chunk: Chunk, pieces: list[Piece]) -> None:
        self._schedule.plan.piece_store.save(pieces, self._scratch, chunk.begun)

    def _save_running(self) -> None:
        done, _ = concurrent.futures.wait(self._running, self._pool.wind_down())
        for future in done:
            if _succeeded(future):
                self._save(self._running[future].chunk, future.result())


def _succeeded(future: concurrent.futures.Future[list[Piece]]) -> bool:
    """Return whether a future that is done has a result."""
    return not future.cancelled() and not future.exception()
