"""Where chunks run: what a pool offers, and the pool of this machine's devices."""

import concurrent.futures
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

import jax

from evojax_lab.store.pieces import Piece
from evojax_lab.sweep import host
from evojax_lab.sweep.chunks import Chunk, compile_ahead, evolve
from evojax_lab.sweep.devices import Capacity, local_capacity

_GRACE_SECONDS = 7.0  # within the 10 that container runtimes allow, and Slurm's 30
_MOST_COMPILERS = 8
Result = TypeVar("Result")


class Pool(Protocol):
    def capacity(self) -> Capacity:
        """What the pool offers now."""

    def submit(self, chunk: Chunk, on_progress: Callable[[int], None]) -> Future[list[Piece]]:
        """Evolve a chunk. `on_progress` is told of its generations as they are done."""

    def expect(self, chunk: Chunk) -> None:
        """Chunks of this form will come, so spare cores may compile for them."""

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call `function(*args, device)` beside one of the pool's devices."""

    def wind_down(self) -> float:
        """Ask running chunks to hand back their work. Returns the seconds that they are worth waiting for."""


class LocalPool:
    """A thread for each accelerator, or for each core: XLA runs a CPU loop on one thread."""

    def __init__(self) -> None:
        self._capacity = local_capacity()
        self._threads = concurrent.futures.ThreadPoolExecutor(self._capacity.workers)
        self._compilers = concurrent.futures.ThreadPoolExecutor(min(host.cores(), _MOST_COMPILERS))
        self._stopping = threading.Event()
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        devices = jax.local_devices()
        for worker in range(self._capacity.workers):
            self._idle.put(devices[worker % len(devices)])

    def capacity(self) -> Capacity:
        return self._capacity

    def submit(self, chunk: Chunk, on_progress: Callable[[int], None]) -> Future[list[Piece]]:
        def carry_on(generations: int) -> bool:
            on_progress(generations)
            return not self._stopping.is_set()

        return self.start(lambda device: evolve(chunk, device, carry_on))

    def start(self, function: Callable[[Any], Result]) -> Future[Result]:
        """Call `function(device)` on a worker's thread, as soon as a device is idle."""

        def on_idle_device() -> Result:
            device = self._idle.get()
            try:
                return function(device)
            finally:
                self._idle.put(device)

        return self._threads.submit(on_idle_device)

    def expect(self, chunk: Chunk) -> None:
        # Any fault is met again by the chunk itself. Other cards find the result in JAX's cache, if that is on.
        self._compilers.submit(compile_ahead, chunk, jax.local_devices()[0])

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(*args, jax.local_devices()[0])

    def wind_down(self) -> float:
        self._stopping.set()
        for threads in (self._threads, self._compilers):
            threads.shutdown(wait=False, cancel_futures=True)
        return _GRACE_SECONDS
