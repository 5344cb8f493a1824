"""How many replicates go in a chunk, and whether a job fits the machine at all."""

import math
import shutil
from typing import NamedTuple

from evojax_lab.errors import InputError
from evojax_lab.evolution.runnable import Runnable
from evojax_lab.store.folder import Folder
from evojax_lab.study.study import Study
from evojax_lab.sweep.devices import Capacity, in_bytes
from evojax_lab.sweep.plan import Group, Plan
from evojax_lab.sweep.programs import block_length

_CPU_CHUNK_BYTES = 2**27  # of working memory, and again of what comes back
_CPU_CHUNK_OPERATIONS = 3e10  # about a second: long beside storing a piece, short beside a run's last wait
_WIDEST_CPU_BATCH = 1024
_HOST_CHUNK_BYTES = 2**28  # of genomes and metrics, which come back from an accelerator
_GPU_CHUNK_BYTES = 2**35  # a larger batch is no faster, and its tables would have too many entries for a fused kernel
_THREADS_TO_FILL_A_GPU = 2**14  # a thread block for each multiprocessor
_SHARE_OF_MEMORY = 0.6  # that the chunks' estimated needs may fill


class ChunkSize(NamedTuple):
    """The size of a group's chunks.

    Attributes:
        replicates: The most that a chunk holds.
        width: The rows of the compiled batch. On a CPU it follows from the model alone, and padding costs no time.
        together: How many replicates a CPU core takes at a time.
    """

    replicates: int
    width: int
    together: int = 1

    def cut_to(self, replicates: int) -> "ChunkSize":
        """Return the size of chunks that hold this many replicates, in a batch that is no wider."""
        return ChunkSize(replicates, replicates, min(replicates, self.together))


def replicate_bytes(group: Group, generations: int) -> int:
    """Estimate the device memory that one replicate of a group needs, with its metrics for a block of generations."""
    return group.footprint.working_bytes + 2 * group.metric_bytes * block_length(generations)


def chunk_size(
    group: Group, model: Runnable, study: Study, replicates: int, capacity: Capacity, share: float
) -> ChunkSize:
    """Choose the size of a group's chunks, so that they fit in memory and keep all workers equally busy.

    Args:
        group: The cells.
        model: The group's generic model, so that groups which can share a compilation get the same width.
        study: It gives the length of a run.
        replicates: How many are left to run, over all of the group's cells.
        capacity: The devices.
        share: The share of the run's work that these replicates are.
    """
    generations = study.generations
    on_device = replicate_bytes(group, generations)
    on_host = group.footprint.stored_bytes + 3 * group.metric_bytes * (generations // study.record_every + 1)
    if capacity.platform == "cpu":
        on_device += model.footprint().working_bytes - group.footprint.working_bytes
        width = max(1, min(_WIDEST_CPU_BATCH, _CPU_CHUNK_BYTES // on_device))
        brief = math.ceil(_CPU_CHUNK_OPERATIONS / (group.footprint.operations * generations))
        most = min(width, brief, _CPU_CHUNK_BYTES // on_host)
        together = min(width, model.replicates_together(math.ceil(replicates / capacity.workers)))
        slices = _even_size(math.ceil(replicates / together), most // together, capacity.workers)
        return ChunkSize(slices * together, width, together)
    most = min(
        min(int(_SHARE_OF_MEMORY * capacity.memory), _GPU_CHUNK_BYTES) // on_device, _HOST_CHUNK_BYTES // on_host
    )
    # Each further GPU compiles the group again, and a GPU that is not full is no quicker for having less to do.
    gpus = min(round(share * capacity.workers), replicates * group.footprint.threads // _THREADS_TO_FILL_A_GPU)
    needed = math.ceil(replicates / max(most, 1))
    size = _even_size(replicates, most, max(1, gpus, min(needed, round(share * capacity.workers))))
    return ChunkSize(size, size)


def fitted(capacity: Capacity, plan: Plan) -> Capacity:
    """Return the capacity with no more CPU workers than memory allows. Raises `InputError` if no replicate fits."""
    largest = max(replicate_bytes(group, plan.study.generations) for group in plan.groups)
    if largest > capacity.memory:
        raise InputError(
            f"one replicate needs about {in_bytes(largest)} of memory, and the device ({capacity.name}) has "
            f"{in_bytes(capacity.memory)}; lower population or the model's other sizes"
        )
    if capacity.platform != "cpu":
        return capacity
    return capacity._replace(workers=max(1, min(capacity.workers, int(_SHARE_OF_MEMORY * capacity.memory) // largest)))


def check_disk(folder: Folder, needed: int) -> None:
    """Raise `InputError` unless the folder's disk has `needed` bytes free. The folder need not exist yet."""
    path = folder.path.absolute()
    free = shutil.disk_usage(next(parent for parent in (path, *path.parents) if parent.exists())).free
    if needed > free:
        raise InputError(
            f"the results need at least {in_bytes(needed)} more, and the disk of {folder.path} has {in_bytes(free)} "
            "free; free some, or lower replicates, generations or metrics"
        )


def _even_size(replicates: int, most: int, workers: int) -> int:
    """Return the size of chunk, up to `most`, that gives each worker the same number of chunks."""
    rounds = math.ceil(replicates / (max(most, 1) * workers))
    return max(1, math.ceil(replicates / max(rounds * workers, 1)))
