"""A dask.distributed cluster as a pool."""

import collections
import concurrent.futures
import contextlib
import logging
import os
import socket
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax

from evojax_lab.errors import InputError
from evojax_lab.numerics.digest import CALLS_BACK
from evojax_lab.progress import Progress, Reporter, fitness_in_words
from evojax_lab.store.pieces import Piece
from evojax_lab.study.study import Study
from evojax_lab.sweep.chunks import Chunk, evolve
from evojax_lab.sweep.devices import Capacity, local_capacity
from evojax_lab.usercode.evidence import Evidence, computes_alike
from evojax_lab.usercode.reach import is_library_file
from evojax_lab.version import VERSION

_RESUME = "Finished work is kept: repeat the run to go on"
_checked_code: set[tuple[str, str]] = set()  # on a worker


class ClusterError(ConnectionError):
    """The cluster cannot go on. The message says how the run can."""


class Machine(NamedTuple):
    """What a worker has."""

    capacity: Capacity
    cards: tuple[str, str]  # which it sees: its host, and its CUDA_VISIBLE_DEVICES
    threads: int


WorkerSlot = tuple[str, int]  # for one chunk at a time: a worker's address, and the number of its device


def seats_of(machines: dict[str, Machine]) -> list[WorkerSlot]:
    """One for each thread of a CPU worker. Workers that see the same cards get one each, as far as they go."""
    slots, taken = [], collections.Counter[tuple[str, str]]()
    for address, (capacity, cards, threads) in sorted(machines.items()):
        if capacity.platform == "cpu":
            slots += [(address, 0)] * threads
        elif taken[cards] < capacity.workers:
            slots.append((address, taken[cards]))
            taken[cards] += 1
    return slots


class ClusterPool:
    """Chunks go to workers, and pieces come back, over the network. Dask repeats what a lost worker held."""

    before_progress = "Compiling, and running the first chunks"

    def __init__(self, client: Any, study: Study, reporter: Reporter) -> None:
        self._client, self._reporter, self._waiting = client, reporter, False
        self._machines: dict[str, Machine] = {}
        self._failures: dict[str, str] = {}  # why a worker could not start, by its address
        self._busy: dict[Any, WorkerSlot] = {}
        with self._explained():
            if not client.nthreads():
                self._say_waiting()
                client.wait_for_workers(1)
            for file in _modules_to_send(study):
                client.upload_file(file)
        self.capacity()

    def capacity(self) -> Capacity:
        with self._explained():
            present = self._client.nthreads()
            if new := present.keys() - self._machines.keys() - self._failures.keys():
                self._start(list(new))
        if present:
            self._machines, self._waiting = {a: m for a, m in self._machines.items() if a in present}, False
        else:
            self._say_waiting()
        if not self._machines:
            causes = "; ".join(sorted(set(self._failures.values())))
            raise ClusterError(f"no worker could start evojax-lab {VERSION} ({causes}); mend that there. {_RESUME}")
        # Chunks are sized for the smallest worker, since any may get them.
        smallest = min((machine.capacity for machine in self._machines.values()), key=lambda capacity: capacity.memory)
        memory = smallest.memory * (len(self._machines) if smallest.platform == "cpu" else 1)
        name = f"a Dask cluster of {len(self._machines)} workers ({smallest.name})"
        return Capacity(name, smallest.platform, len(seats_of(self._machines)), memory)

    def submit(self, chunk: Chunk, on_progress: Callable[[Progress], None]) -> Future[list[Piece]]:
        slot = self._free_seat()
        outcome: Future[list[Piece]] = Future()

        def finish(remote: Any) -> None:
            del self._busy[remote]
            with contextlib.suppress(concurrent.futures.InvalidStateError):  # it was given up
                try:
                    with self._explained():
                        pieces = remote.result()
                except Exception as error:
                    outcome.set_exception(error)
                else:
                    on_progress(Progress(pieces[0].measured - chunk.generation, _latest_fitness(chunk, pieces[0])))
                    outcome.set_result(pieces)

        remote = self._send(slot, _evolve_on, chunk)
        self._busy[remote] = slot
        remote.add_done_callback(finish)
        return outcome

    def expect(self, chunk: Chunk) -> None:
        """Which worker will get them is not yet known."""

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        with self._explained():
            return self._send(self._free_seat(), function, *args).result()

    def wind_down(self) -> float:
        with contextlib.suppress(ClusterError), self._explained():
            self._client.cancel(list(self._busy))
        return 0.0

    def _start(self, addresses: list[str]) -> None:
        """Start JAX on these workers. The run goes on without any on which that fails, and says why."""
        for address, answer in self._client.run(_machine, workers=addresses, on_error="return").items():
            if isinstance(answer, BaseException):
                self._failures[address] = f"{type(answer).__name__}: {answer}"
                self._reporter.warn(f"the worker at {address} cannot be used: {self._failures[address]}")
            else:
                self._machines[address] = answer

    def _free_seat(self) -> WorkerSlot:
        slots = seats_of(self._machines)
        free = collections.Counter(slots) - collections.Counter(list(self._busy.values()))
        return next(iter(free), slots[0])

    def _send(self, slot: WorkerSlot, function: Callable[..., Any], *args: Any) -> Any:
        """Have a worker call `function(*args, device)`.

        The call travels as bytes, which the scheduler passes on without importing what they name.
        """
        from distributed.protocol import pickle

        (address, device), call = slot, pickle.dumps((function, args))
        with self._explained():
            return self._client.submit(
                _on_worker, VERSION, call, device, pure=False, workers=[address], allow_other_workers=True
            )

    def _say_waiting(self) -> None:
        if not self._waiting:
            self._reporter.warn("the Dask cluster has no worker; waiting for one")
        self._waiting = True

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker:
            raise ClusterError(
                "workers keep dying on one chunk, most often for lack of memory. Raise their --memory-limit, "
                f"or lower the batch with chunk=N. {_RESUME}"
            ) from None
        except ImportError as error:
            raise InputError(f"a worker cannot import your code ({error}); install that there. {_RESUME}") from None
        except (InputError, ClusterError, MemoryError):
            raise
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, OSError | concurrent.futures.CancelledError):
                raise
            raise ClusterError(f"the Dask scheduler was lost; start it and its workers again. {_RESUME}") from None


def _latest_fitness(chunk: Chunk, piece: Piece) -> str:
    """Describe the last record of a piece that a worker has sent back."""
    last = piece.measured - 1
    generation = last if piece.measured == chunk.generations else last - last % chunk.record_every
    column = -(-generation // chunk.record_every)
    return fitness_in_words(generation, {name: values[:, column] for name, values in piece.metrics.items()})


def _modules_to_send(study: Study) -> set[str]:
    """The user's own single files. What a script defines travels with each chunk."""
    modules = (sys.modules.get(name.partition(":")[0]) for name in study.code if not name.startswith("__main__:"))
    files = (getattr(module, "__file__", None) for module in modules if module and not module.__package__)
    return {file for file in files if file and not is_library_file(file)}


def _machine(dask_worker: Any) -> Machine:
    # Workers that see the same GPUs would each take most of the memory of all of them when JAX starts.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    capacity, limit = local_capacity(), dask_worker.memory_manager.memory_limit
    if capacity.platform == "cpu" and limit:
        capacity = capacity._replace(memory=min(capacity.memory, limit))
    cards = socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES", "")
    return Machine(capacity, cards, dask_worker.state.nthreads)


def _on_worker(version: str, call: bytes, device_number: int) -> Any:
    from distributed.protocol import pickle

    if version != VERSION:
        raise InputError(f"a worker has evojax-lab {VERSION}, not {version}; install the same there. {_RESUME}")
    device = jax.local_devices()[device_number % jax.local_device_count()]
    try:
        with jax.default_device(device):  # or every worker would probe a user's code on the first GPU
            function, args = pickle.loads(call)
            return function(*args, device)
    except OSError as error:  # which the client could not tell from the loss of its own connection
        raise ClusterError(f"a worker on {socket.gethostname()} failed: {error}. {_RESUME}") from error


def _evolve_on(chunk: Chunk, device: Any) -> list[Piece]:
    for key, (code_probe, expected) in chunk.code.items():
        if (seen := (key, str(code_probe.code.identity))) not in _checked_code:
            if not _is_same_code(expected, code_probe.take_evidence(like=[expected])):
                raise InputError(f'a worker has other code for "{expected.name}"; give it the same, and restart it')
            _checked_code.add(seen)
    return evolve(chunk, device)


def _is_same_code(sent: Evidence, here: Evidence) -> bool:
    """The values that code closes over are left aside, since a cache among them fills differently on each machine."""
    if not computes_alike([sent], here):
        return False
    assert sent.source is not None
    assert here.source is not None
    return (sent.digest == here.digest and CALLS_BACK not in here.digest) or sent.source.has_functions_of(here.source)


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of the Dask scheduler at this address."""
    try:
        from distributed import Client
        from distributed.utils import silence_logging_cmgr
    except ImportError:
        raise InputError("a scheduler needs dask.distributed: install this package's dask extra") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    # A client that loses its scheduler logs tracebacks as it tries again. The run's own error says it better.
    with silence_logging_cmgr(logging.CRITICAL), client:
        yield client
