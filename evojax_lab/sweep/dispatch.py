"""Keeping a pool's workers busy, and storing what comes back."""

import concurrent.futures
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from evojax_lab.errors import InputError
from evojax_lab.evolution.laned import kernel_in_words
from evojax_lab.store.pieces import Piece
from evojax_lab.sweep.chunks import Chunk
from evojax_lab.sweep.plan import Group
from evojax_lab.sweep.pools import Pool
from evojax_lab.sweep.progress import Reporter
from evojax_lab.sweep.schedule import Schedule
from evojax_lab.sweep.sizing import fitted

_RECOUNT_SECONDS = 5.0  # a cluster may gain workers meanwhile


class Dispatcher:
    """Runs a schedule to its end. Only the calling thread writes."""

    def __init__(self, schedule: Schedule, pool: Pool, scratch: Path, reporter: Reporter) -> None:
        self._schedule, self._pool, self._scratch, self._reporter = schedule, pool, scratch, reporter
        self._running: dict[Future[list[Piece]], tuple[Group, Chunk]] = {}
        self._said: set[tuple[object, ...]] = set()

    def run(self) -> None:
        schedule = self._schedule
        left = {group: schedule.plan.generations_left(group, schedule.shard) for group in schedule.sizes}
        study = schedule.plan.study
        whole = len(schedule.plan.cells) * study.replicates * study.generations
        if schedule.shard.total == 1 and (stored := 100 * (whole - sum(left.values())) // whole):
            self._reporter.note(f"{stored}% of it is already stored")
        with self._reporter.bar(sum(group.footprint.operations * count for group, count in left.items())) as advance:
            try:
                while not self._one_pass(advance):
                    schedule.restart()
            except KeyboardInterrupt:
                self._save_running()
                raise
            finally:
                # Their results would be dropped, and the next pass would do the same work beside them.
                for future in self._running:
                    future.cancel()

    def _one_pass(self, advance: Callable[[float], None]) -> bool:
        """Run every chunk once. Returns whether all of them fitted in memory."""
        all_fitted = True
        self._fill_workers(advance)
        while self._running:
            done, _ = concurrent.futures.wait(self._running, _RECOUNT_SECONDS, concurrent.futures.FIRST_COMPLETED)
            finished = []
            for future in done:
                group, chunk = self._running.pop(future)
                try:
                    pieces = future.result()
                except MemoryError as error:
                    self._shrink(group, chunk, error)
                    all_fitted = False
                    continue
                self._explain(group, pieces[0].origins[-1])
                if pieces[0].measured < chunk.generations:
                    self._submit(group, chunk.continuing(pieces), advance)
                finished.append((chunk, pieces))
            try:
                self._fill_workers(advance)  # first, so that no worker waits for the disk
            finally:
                for chunk, pieces in finished:
                    self._save(chunk, pieces)
        return all_fitted

    def _fill_workers(self, advance: Callable[[float], None]) -> None:
        workers = fitted(self._pool.capacity(), self._schedule.plan).workers
        while len(self._running) < workers and (work := self._schedule.take(g for g, _ in self._running.values())):
            self._submit(*work, advance)
        for chunk in self._schedule.coming():
            self._pool.expect(chunk)

    def _submit(self, group: Group, chunk: Chunk, advance: Callable[[float], None]) -> None:
        operations = group.footprint.operations * chunk.size
        self._running[self._pool.submit(chunk, lambda generations: advance(generations * operations))] = group, chunk

    def _explain(self, group: Group, origin: dict[str, str]) -> None:
        """Say once for each group why it is slower than it might be, and on a GPU which kernel it has."""
        cell = self._schedule.plan.study.grid.label(group.cells[0].position) or self._schedule.plan.study.name
        shortfall, said = origin.get("shortfall"), (group, *origin.values())
        if said not in self._said and shortfall:
            self._reporter.warn(f"{cell}: {shortfall}")
        elif said not in self._said and self._pool.capacity().platform != "cpu":
            why = ""
            if self._schedule.kernel in ("portable", "vmap"):
                why = ", as asked, or as the folder began"
            elif "form" not in origin:
                why = ", the model's only one"
            self._reporter.note(f"{cell}: {kernel_in_words(origin)}{why}")
        self._said.add(said)

    def _shrink(self, group: Group, chunk: Chunk, error: MemoryError) -> None:
        if chunk.width == 1:
            raise InputError(f"one replicate does not fit in the device's memory: {error}") from None
        self._reporter.warn(
            f"the device ran out of memory; going on in chunks of {self._schedule.shrink(group, chunk)}"
        )

    def _save(self, chunk: Chunk, pieces: list[Piece]) -> None:
        self._schedule.plan.shelf.save(pieces, self._scratch, [order.begun for order in chunk.orders if order.begun])

    def _save_running(self) -> None:
        done, _ = concurrent.futures.wait(self._running, self._pool.wind_down())
        for future in done:
            if not future.cancelled() and not future.exception():
                self._save(self._running[future][1], future.result())
