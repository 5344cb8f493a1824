"""What a run tells the person who started it, on standard error or in a notebook."""

import contextlib
import datetime
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, final

import numpy as np
import rich.console
import rich.live
import rich.text

COMPILING = "Compiling"
_REFRESH_SECONDS = 0.5  # between redrawings of a bar
_LOG_SECONDS = 30  # between the lines of a log
_LONGEST_SECONDS = 1e10  # that is shown, since a `timedelta` can overflow
_ROUNDING = 1e-6  # percentage points that a sum of floats may fall short
_SECONDS_TO_ESTIMATE = 1.0  # of work, before its pace says anything of the time left
_BAR_LENGTH = 16
_FITNESS_METRICS = ("fitness_mean", "fitness_median", "fitness_best")


class Progress(NamedTuple):
    """What a chunk of replicates has just done.

    Attributes:
        generations: How many generations each of its replicates has run since the last report.
        fitness: A few words on their fitness, or none.
    """

    generations: int
    fitness: str = ""


def fitness_in_words(generation: int, metrics: Mapping[str, np.ndarray]) -> str:
    """Describe one generation, from metrics that have a row for each replicate.

    It gives the median over replicates of their fitness, or of a model's first metric if it records no fitness.
    """
    scalars = (name for name, values in metrics.items() if values.ndim == 1 and name not in ("diverged", "evaluations"))
    name = next((name for name in (*_FITNESS_METRICS, *scalars) if name in metrics), None)
    if name is None:
        return ""
    values = metrics[name][np.isfinite(metrics[name])]
    if not len(values):
        return ""
    return f"{name} {np.median(values.astype(np.float64)):.4g} at generation {generation:,}"


@final
class Bar:
    """How far some work has got. Any thread may advance it.

    Args:
        total: The amount of work, in any unit.
        clock: Gives the time in seconds.

    Attributes:
        waiting_for: What holds the work up, if anything does.
        on_advance: Is called after each advance.
    """

    def __init__(self, total: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._total, self._clock = total, clock
        self._lock = threading.Lock()
        self._began = self._advanced_at = clock()
        self._done = 0.0
        self._detail = ""
        self._timed_work = self._timed_seconds = 0.0  # which leave out the waits, and so give the pace
        self.waiting_for: str | None = None
        self.on_advance: Callable[[], object] = lambda: None

    def wait(self, words: str) -> None:
        """Say what holds the work up, until it next advances. The time until then does not count toward its pace."""
        self.waiting_for = words

    def advance(self, amount: float, detail: str = "") -> None:
        """Count work that has been done. A `detail` is shown until another replaces it."""
        with self._lock:
            now = self._clock()
            if self.waiting_for is None:
                self._timed_work += amount
                self._timed_seconds += now - self._advanced_at
            self._done += amount
            self._detail = detail or self._detail
            self._advanced_at = now
            self.waiting_for = None
            self.on_advance()

    @property
    def share(self) -> float:
        """The share of the work that is done, from 0 to 1."""
        return min(1.0, self._done / self._total) if self._total else 1.0

    @property
    def seconds_left(self) -> float | None:
        """The time that the rest will take at the pace so far, or None if it is too early to say."""
        if self._timed_seconds < _SECONDS_TO_ESTIMATE or not self._timed_work:
            return None
        return max(0.0, self._total - self._done) * self._timed_seconds / self._timed_work

    def __str__(self) -> str:
        parts = [f"{math.floor(100 * self.share + _ROUNDING)}% after {_as_time(self._clock() - self._began)}"]
        if self.waiting_for:
            return f"{self.waiting_for}... {parts[0]}"
        if (left := self.seconds_left) is not None and self.share < 1:
            parts.append(f"{_as_time(left)} left")
        return ", ".join(filter(None, [*parts, self._detail]))


@final
class Reporter:
    """Shows notes and a progress bar, which `quiet` silences, and warnings, which it does not."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._console = rich.console.Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def note(self, text: str) -> None:
        """Print a line, unless the reporter is quiet."""
        if not self._quiet:
            self._console.print(text)

    def warn(self, text: str) -> None:
        """Print a warning, even if the reporter is quiet."""
        self._console.print(f"warning: {text}", style="yellow")

    @contextlib.contextmanager
    def bar(self, total: float) -> Iterator[Bar]:
        """Give a bar for this much work, and show it while the block runs. A log gets an occasional line instead."""
        bar, has_ended = Bar(total), threading.Event()
        if self._quiet or not total:
            yield bar
            return
        with self._display(bar) as show:

            def refresh() -> None:
                while not has_ended.wait(_REFRESH_SECONDS):
                    show()

            refreshing = threading.Thread(target=refresh, daemon=True)
            refreshing.start()
            try:
                yield bar
            finally:
                has_ended.set()
                refreshing.join()

    def _display(self, bar: Bar) -> contextlib.AbstractContextManager[Callable[[], object]]:
        """Open a place for the bar. Its block is given the function that shows the bar as it then stands."""
        if self._console.is_jupyter:
            return self._in_notebook(bar)
        return self._in_terminal(bar) if self._console.is_terminal else self._in_log(bar)

    @contextlib.contextmanager
    def _in_terminal(self, bar: Bar) -> Iterator[Callable[[], object]]:
        def line() -> rich.text.Text:
            return rich.text.Text(self._drawn(bar), no_wrap=True, overflow="ellipsis")

        with rich.live.Live(console=self._console, get_renderable=line, auto_refresh=False) as live:
            yield live.refresh

    @contextlib.contextmanager
    def _in_notebook(self, bar: Bar) -> Iterator[Callable[[], object]]:
        """Rich needs ipywidgets to redraw in a notebook. An output that is updated by its ID needs nothing."""
        from IPython.display import display

        output = display({"text/plain": self._drawn(bar)}, raw=True, display_id=True)

        def show() -> None:
            output.update({"text/plain": self._drawn(bar)}, raw=True)

        try:
            yield show
        finally:
            show()

    @contextlib.contextmanager
    def _in_log(self, bar: Bar) -> Iterator[Callable[[], object]]:
        """Show the bar in a log: a line for the first wait, one for the first estimate, and then one now and then."""
        has_waited = has_estimated = False
        logged_at = time.monotonic()

        def log_wait() -> None:
            nonlocal has_waited
            if bar.waiting_for and not has_waited:
                has_waited = True
                self.note(f"  {bar}")

        def log_progress() -> None:
            nonlocal has_estimated, logged_at
            is_first_estimate = not has_estimated and bar.seconds_left is not None and bar.share < 1
            if is_first_estimate or time.monotonic() > logged_at + _LOG_SECONDS:
                has_estimated = has_estimated or is_first_estimate
                logged_at = time.monotonic()
                self.note(f"  {bar}")

        bar.on_advance = log_progress
        yield log_wait

    def _drawn(self, bar: Bar) -> str:
        done, left = "#-" if self._console.options.ascii_only else "█░"
        return f"{(done * int(bar.share * _BAR_LENGTH)).ljust(_BAR_LENGTH, left)} {bar}"


def _as_time(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(min(seconds, _LONGEST_SECONDS))))
