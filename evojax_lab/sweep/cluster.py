"""A dask.distributed cluster as a pool."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import jax

from evojax_lab.errors import InputError
from evojax_lab.parts.fingerprint import fingerprint, in_library
from evojax_lab.parts.own import Code
from evojax_lab.store.pieces import Piece
from evojax_lab.study.study import Study
from evojax_lab.sweep.chunks import Chunk, evolve
from evojax_lab.sweep.devices import Capacity, local_capacity


class ClusterPool:
    """Chunks go to workers, and pieces come back, over the network. Dask repeats what a lost worker held."""

    def __init__(self, client: Any, study: Study) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)
        self._version = study.model_type.version
        # What a script defines travels with each chunk. The rest must be the same where it is imported.
        self._imported = [code for name, code in study.code.items() if not name.startswith("__main__:")]
        client.wait_for_workers(1)
        for module in {sys.modules[code.name.partition(":")[0]] for code in self._imported}:
            if not in_library(module.__name__) and not module.__package__:
                client.upload_file(module.__file__)
        # Chunks are sized for the smallest worker, since any may get them.
        self._smallest = min(client.run(local_capacity).values(), key=lambda capacity: capacity.memory)

    def capacity(self) -> Capacity:
        threads = self._client.nthreads()
        name = f"a Dask cluster of {len(threads)} workers ({self._smallest.name})"
        memory = self._smallest.memory * (max(1, len(threads)) if self._smallest.platform == "cpu" else 1)
        return Capacity(name, self._smallest.platform, max(1, sum(threads.values())), memory)

    def submit(self, chunk: Chunk, on_progress: Callable[[int], None]) -> Future[list[Piece]]:
        def report(future: Future[list[Piece]]) -> None:
            if not future.cancelled() and not future.exception():
                on_progress(future.result()[0].measured - chunk.generation)

        future = self._executor.submit(_on_worker, chunk, self._version, self._imported)
        future.add_done_callback(report)
        return future

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        return self._executor.submit(function, *args).result()

    def wind_down(self) -> float:
        self._executor.shutdown(wait=False)
        return 0.0


def _on_worker(chunk: Chunk, version: int, imported: list[Code]) -> list[Piece]:
    if (installed := chunk.segments[0].model.version) != version:
        raise InputError(f"a worker has model version {installed}, not {version}; install the same evojax-lab there")
    for code in imported:
        if fingerprint(code.target) != code.fingerprint:
            raise InputError(f'a worker has other code for "{code.name}"; give it the same code and version of Python')
    return evolve(chunk, jax.local_devices()[0])


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of the Dask scheduler at this address."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs dask.distributed: install this package's dask extra") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        yield client
