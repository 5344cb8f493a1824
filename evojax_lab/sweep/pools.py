"""Where chunks run: what a pool offers, and the pool of this machine's devices."""

import concurrent.futures
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple, Protocol, TypeVar, final

import jax

from evojax_lab.progress import COMPILING, Progress
from evojax_lab.store.pieces import Piece
from evojax_lab.sweep import host
from evojax_lab.sweep.chunks import Chunk, compile_ahead, evolve
from evojax_lab.sweep.devices import Capacity, local_capacity
from evojax_lab.sweep.pairing import EnvironmentCache

_GRACE_SECONDS = 7.0  # within the 10 that container runtimes allow, and Slurm's 30
_MOST_COMPILERS = 16
Result = TypeVar("Result")


class Pool(Protocol):
    """Workers that evolve chunks. `LocalPool` and `ClusterPool` are the two kinds.

    Attributes:
        before_progress: What a progress bar says while no running chunk has reported any.
    """

    before_progress: str

    def capacity(self) -> Capacity:
        """Return what the pool offers now. It is asked again as the run goes on, since workers may come and go."""

    def submit(self, chunk: Chunk, on_progress: Callable[[Progress], None]) -> Future[list[Piece]]:
        """Start to evolve a chunk, without waiting for it.

        Args:
            chunk: The replicates to evolve.
            on_progress: It is told of generations as they are done, perhaps on another thread.

        Returns:
            A future of what `evolve` returns or raises.
        """

    def expect(self, chunk: Chunk) -> None:
        """Take a hint that chunks of the same form as `chunk` will come, so that spare cores may compile for them."""

    def call(self, function: Callable[..., Result], *args: object) -> Result:
        """Call `function(*args, device)` with one of the pool's devices, and return its result."""

    def wind_down(self) -> float:
        """Ask running chunks to hand back their work. Returns the seconds that they are worth waiting for."""


class _Worker(NamedTuple):
    """A device, and the environments that the last chunk of this worker left on it."""

    device: jax.Device
    environments: EnvironmentCache


@final
class LocalPool:
    """A `Pool` of this machine's devices.

    It has a thread for each accelerator, or else for each core, since XLA runs a CPU loop on one thread.
    """

    before_progress = COMPILING

    def __init__(self) -> None:
        self._capacity = local_capacity()
        self._threads = concurrent.futures.ThreadPoolExecutor(self._capacity.workers)
        self._compilers = concurrent.futures.ThreadPoolExecutor(min(host.cores(), _MOST_COMPILERS))
        self._stopping = threading.Event()
        devices = jax.local_devices()
        self._idle = [_Worker(devices[n % len(devices)], EnvironmentCache()) for n in range(self._capacity.workers)]
        self._choosing = threading.Lock()

    def capacity(self) -> Capacity:
        """Return this machine's devices, which never change."""
        return self._capacity

    def submit(self, chunk: Chunk, on_progress: Callable[[Progress], None]) -> Future[list[Piece]]:
        """Evolve a chunk on an idle worker, if possible on one that already holds its environments."""

        def carry_on(progress: Progress) -> bool:
            on_progress(progress)
            return not self._stopping.is_set()

        return self._start(
            lambda worker: evolve(chunk, worker.device, carry_on, worker.environments),
            is_preferred=lambda worker: worker.environments.holds(chunk.pairing),
        )

    def start(self, function: Callable[[jax.Device], Result]) -> Future[Result]:
        """Call `function(device)` on a worker's thread, as soon as one is idle."""
        return self._start(lambda worker: function(worker.device), is_preferred=lambda worker: True)

    def _start(self, function: Callable[[_Worker], Result], is_preferred: Callable[[_Worker], bool]) -> Future[Result]:
        def on_idle_worker() -> Result:
            with self._choosing:
                worker = max(self._idle, key=is_preferred)
                self._idle.remove(worker)
            try:
                return function(worker)
            finally:
                self._idle.append(worker)

        return self._threads.submit(on_idle_worker)

    def expect(self, chunk: Chunk) -> None:
        """Compile a chunk's programs for the first device, in the background."""
        # An error here is met again by the chunk itself. Other GPUs find the result in JAX's cache, if that is on.
        device = jax.local_devices()[0]
        for name in chunk.program_names:
            self._compilers.submit(compile_ahead, chunk, device, name)
        self._compilers.submit(chunk.on, device)  # which runs its kernel's trial

    def call(self, function: Callable[..., Result], *args: object) -> Result:
        """Call `function(*args, device)` with the first device, on the calling thread."""
        return function(*args, jax.local_devices()[0])

    def wind_down(self) -> float:
        """Drop work that has not begun, and have running chunks end with their block. Returns the seconds to wait."""
        self._stopping.set()
        for threads in (self._threads, self._compilers):
            threads.shutdown(wait=False, cancel_futures=True)
        for worker in list(self._idle):
            worker.environments.clear()
        return _GRACE_SECONDS
