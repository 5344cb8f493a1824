"""What a run tells the person who started it, on standard error."""

import contextlib
import time
from collections.abc import Callable, Iterator

import rich.console
import rich.progress

_LOG_SECONDS = 30


class Reporter:
    """Notes and a progress bar, which `quiet` silences, and warnings, which it does not."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._console = rich.console.Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def note(self, text: str) -> None:
        if not self._quiet:
            self._console.print(text)

    def warn(self, text: str) -> None:
        self._console.print(f"warning: {text}", style="yellow")

    @contextlib.contextmanager
    def bar(self, total: float) -> Iterator[Callable[[float], None]]:
        """Show a bar, or in a log an occasional line, and give the function that advances it."""
        live = self._console.is_terminal or self._console.is_jupyter
        columns = rich.progress.BarColumn(), rich.progress.TaskProgressColumn(), rich.progress.TimeElapsedColumn()
        bar = rich.progress.Progress(
            *columns,
            rich.progress.TimeRemainingColumn(),
            console=self._console,
            refresh_per_second=2,
            disable=self._quiet or not live,
        )
        task = bar.add_task("", total=total)

        logged_at = time.monotonic()

        def advance(amount: float) -> None:
            nonlocal logged_at
            bar.advance(task, amount)
            if not live and time.monotonic() > logged_at + _LOG_SECONDS:
                logged_at = time.monotonic()
                self.note(f"  {bar.tasks[0].percentage:.0f}% after {bar.tasks[0].elapsed or 0:.0f} s")

        with contextlib.nullcontext() if bar.disable else bar:
            yield advance
