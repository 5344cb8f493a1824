"""Running chunks on a dask.distributed cluster. Workers need no access to the results folder."""

import collections
import concurrent.futures
import contextlib
import logging
import os
import socket
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeVar, final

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

if TYPE_CHECKING:
    import distributed
    from distributed import Client

Result = TypeVar("Result")
# A place for one chunk at a time: a worker's address, and the number of its device.
WorkerSlot: TypeAlias = tuple[str, int]

_RESUME = "Finished work is kept: repeat the run to go on"
_CONNECT_SECONDS = 10
_checked_code: set[tuple[str, str]] = set()  # on a worker, the key and identity of the user's code that has passed


@final
class ClusterError(ConnectionError):
    """The cluster cannot go on. The message says how the run can."""


class Machine(NamedTuple):
    """What one Dask worker has.

    Attributes:
        capacity: Its devices and their memory.
        gpus: Its host and its `CUDA_VISIBLE_DEVICES`. Workers for which these are equal see the same GPUs.
        threads: How many tasks Dask gives it at a time.
    """

    capacity: Capacity
    gpus: tuple[str, str]
    threads: int


def slots_of(machines: dict[str, Machine]) -> list[WorkerSlot]:
    """List the places in which chunks can run at the same time, given the workers by address.

    A CPU worker has one for each thread. Workers that see the same GPUs get one GPU each, as far as those go.
    """
    slots: list[WorkerSlot] = []
    taken = collections.Counter[tuple[str, str]]()
    for address, (capacity, gpus, threads) in sorted(machines.items()):
        if capacity.platform == "cpu":
            slots += [(address, 0)] * threads
        elif taken[gpus] < capacity.workers:
            slots.append((address, taken[gpus]))
            taken[gpus] += 1
    return slots


@final
class ClusterPool:
    """A `Pool` that sends chunks to Dask workers, and gets pieces back. Dask repeats what a lost worker held.

    Args:
        client: The connection to the scheduler. If it has no worker, the pool waits for one.
        study: Its user's code is sent to the workers, where that is in single files.
        reporter: It is warned of workers that are missing or cannot be used.
    """

    before_progress = "Compiling, and running the first chunks"

    def __init__(self, client: "Client", study: Study, reporter: Reporter) -> None:
        self._client, self._reporter = client, reporter
        self._waiting = False  # whether the user has been told that there is no worker
        self._machines: dict[str, Machine] = {}
        self._failures: dict[str, str] = {}  # why a worker could not start, by its address
        self._busy: dict[distributed.Future, WorkerSlot] = {}
        with self._explained():
            if not client.nthreads():
                self._say_waiting()
                client.wait_for_workers(1)
            for file in _modules_to_send(study):
                client.upload_file(file)
        self.capacity()

    def capacity(self) -> Capacity:
        """Start JAX on any new workers, and return what all offer now. Raises `ClusterError` if none could start."""
        with self._explained():
            present = self._client.nthreads()
            if new := present.keys() - self._machines.keys() - self._failures.keys():
                self._start(list(new))
        if present:
            self._machines = {address: machine for address, machine in self._machines.items() if address in present}
            self._waiting = False
        else:
            self._say_waiting()
        if not self._machines:
            causes = "; ".join(sorted(set(self._failures.values())))
            raise ClusterError(f"no worker could start evojax-lab {VERSION} ({causes}); mend that there. {_RESUME}")
        # Chunks are sized for the smallest worker, since any may get them.
        smallest = min((machine.capacity for machine in self._machines.values()), key=lambda capacity: capacity.memory)
        memory = smallest.memory * (len(self._machines) if smallest.platform == "cpu" else 1)
        name = f"a Dask cluster of {len(self._machines)} workers ({smallest.name})"
        return Capacity(name, smallest.platform, len(slots_of(self._machines)), memory)

    def submit(self, chunk: Chunk, on_progress: Callable[[Progress], None]) -> Future[list[Piece]]:
        """Send a chunk to a free worker. Its progress is reported only once, when its pieces come back."""
        slot = self._free_slot()
        outcome: Future[list[Piece]] = Future()

        def finish(remote: "distributed.Future") -> None:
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
        """Compile nothing ahead, since it is not yet known which worker will get the chunk."""

    def call(self, function: Callable[..., Result], *args: object) -> Result:
        """Have a worker call `function(*args, device)`, and wait for the result."""
        with self._explained():
            return self._send(self._free_slot(), function, *args).result()

    def wind_down(self) -> float:
        """Cancel the running chunks. They cannot hand back unfinished work, so none is worth waiting for."""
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

    def _free_slot(self) -> WorkerSlot:
        slots = slots_of(self._machines)
        free = collections.Counter(slots) - collections.Counter(list(self._busy.values()))
        return next(iter(free), slots[0])

    def _send(self, slot: WorkerSlot, function: Callable[..., object], *args: object) -> "distributed.Future":
        """Have a worker call `function(*args, device)`.

        The call travels as bytes, which the scheduler passes on without importing what they name.
        """
        from distributed.protocol import pickle

        address, device = slot
        call = pickle.dumps((function, args))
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
        """Turn Dask's errors in the block into ones that say what the user can do."""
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
    """Return the files of the user's modules that are in no package. What a script defines travels with each chunk."""
    modules = (sys.modules.get(name.partition(":")[0]) for name in study.code if not name.startswith("__main__:"))
    files = (getattr(module, "__file__", None) for module in modules if module and not module.__package__)
    return {file for file in files if file and not is_library_file(file)}


def _machine(dask_worker: "distributed.Worker") -> Machine:
    """Start JAX on a worker, and describe that worker. Dask supplies the argument by its name."""
    # Workers that see the same GPUs would each take most of the memory of all of them when JAX starts.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    capacity, limit = local_capacity(), dask_worker.memory_manager.memory_limit
    if capacity.platform == "cpu" and limit:
        capacity = capacity._replace(memory=min(capacity.memory, limit))
    gpus = socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES", "")
    return Machine(capacity, gpus, dask_worker.state.nthreads)


def _on_worker(version: str, call: bytes, device_number: int) -> object:
    """Run a pickled `(function, args)` on one of this worker's devices, if it has the client's version."""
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


def _evolve_on(chunk: Chunk, device: jax.Device) -> list[Piece]:
    """Evolve a chunk on a worker, after checking that the user's code there is what the client probed."""
    for key, (code_probe, expected) in chunk.code.items():
        if (seen := (key, str(code_probe.code.identity))) not in _checked_code:
            if not _is_same_code(expected, code_probe.take_evidence(like=[expected])):
                raise InputError(f'a worker has other code for "{expected.name}"; give it the same, and restart it')
            _checked_code.add(seen)
    return evolve(chunk, device)


def _is_same_code(sent: Evidence, here: Evidence) -> bool:
    """Compare the client's evidence of a user's code with a worker's.

    The values that code closes over are left aside, since a cache among them fills differently on each machine.
    """
    if not computes_alike([sent], here):
        return False
    assert sent.source is not None
    assert here.source is not None
    return (sent.digest == here.digest and CALLS_BACK not in here.digest) or sent.source.has_functions_of(here.source)


@contextlib.contextmanager
def connected(address: str) -> Iterator["Client"]:
    """Connect to the Dask scheduler at this address, and give the client. Raises `InputError` if that fails."""
    try:
        from distributed import Client
        from distributed.utils import silence_logging_cmgr
    except ImportError:
        raise InputError("a scheduler needs dask.distributed: install this package's dask extra") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    # A client that loses its scheduler logs tracebacks as it tries again. The run's own error says it better.
    with silence_logging_cmgr(logging.CRITICAL), client:
        yield client
