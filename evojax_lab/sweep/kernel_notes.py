"""Telling a user how a run computes its agents' lives: with a fused GPU kernel, the portable one, or plain `vmap`."""

from collections import defaultdict
from collections.abc import Mapping
from typing import final

from evojax_lab.evolution.placement import kernel_in_words
from evojax_lab.progress import Reporter
from evojax_lab.sweep.plan import Group
from evojax_lab.sweep.schedule import Schedule


@final
class KernelNotes:
    """Warns once of each reason why lives are slower than they might be. On a GPU it also names a study's kernels.

    That takes one line for the whole study, as soon as each of its groups has run.
    """

    def __init__(self, schedule: Schedule, reporter: Reporter) -> None:
        self._schedule, self._reporter = schedule, reporter
        self._kernels: dict[Group, str] = {}
        self._warned_of: set[str] = set()

    def add(self, group: Group, origin: Mapping[str, str]) -> None:
        """Note the kernel of a group of cells. `origin` is the last of the `origins` of a piece that it has made."""
        if (fallback_reason := origin.get("shortfall")) and fallback_reason not in self._warned_of:
            self._warned_of.add(fallback_reason)
            self._reporter.warn(f"{self._label(group)}: {fallback_reason}")
        if self._schedule.platform != "cpu" and group not in self._kernels:
            self._kernels[group] = self._in_words(origin)
            if len(self._kernels) == len(self._schedule.sizes):
                self._reporter.note(f"{self._schedule.plan.study.name}: {self._summary()}")

    def _in_words(self, origin: Mapping[str, str]) -> str:
        if self._schedule.kernel in ("portable", "vmap"):
            return f"{kernel_in_words(origin)}, as asked, or as the folder began"
        return kernel_in_words(origin) if "form" in origin else f"{kernel_in_words(origin)}, the model's only one"

    def _summary(self) -> str:
        """Name the commonest kernel, and for each other one how many cells have it, with an example."""
        groups = defaultdict(list)
        for group, kernel in self._kernels.items():
            groups[kernel].append(group)
        cells = {kernel: sum(len(group.cells) for group in those) for kernel, those in groups.items()}
        commonest, *others = sorted(cells, key=cells.__getitem__, reverse=True)
        exceptions = (
            f"for {cells[kernel]:,} of the cells, such as {self._label(groups[kernel][0])}, the {kernel}"
            for kernel in others
        )
        return "; ".join([commonest, *exceptions])

    def _label(self, group: Group) -> str:
        study = self._schedule.plan.study
        return study.grid.label(group.cells[0].position) or study.name
