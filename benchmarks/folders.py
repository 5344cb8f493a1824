"""How the time, the memory and the files of a folder's chores grow with the job.

    python -m benchmarks.folders [start_cells | start_replicates | last_shard | extension]

Each chore is measured at two sizes, a factor of ten apart, after a run that compiles its programs. The memory is the
peak of what Python and NumPy allocate, taken in a second pass since tracing it is slow.
"""

import shutil
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import evojax_lab as lab

TINY = {"population": 10, "landscape.n": 8, "landscape.k": 2}
Chore = Callable[[Path], Any]  # which works in a copy of the folder that was prepared for it


def many_cells(cells: int, **changes: Any) -> lab.Study:
    sweep = {"mutation.rate": np.arange(1, cells + 1) / cells}
    return lab.load("bits", settings=TINY, sweep=sweep, **{"replicates": 2, "generations": 3} | changes)


def run(study: lab.Study, out: Path, **options: Any) -> None:
    if (results := lab.run(study, out=out, quiet=True, **options)) is not None:
        results.close()


def started_from_itself(study: lab.Study, folder: Path) -> Chore:
    run(study, folder / "source")
    return lambda copy: run(study, copy / "out", start_from=copy / "source")


def start_cells(cells: int, folder: Path) -> Chore:
    """Start each of many cells from its own."""
    return started_from_itself(many_cells(cells), folder)


def start_replicates(replicates: int, folder: Path) -> Chore:
    """Start many replicates, of 20 kB each."""
    settings = {"landscape.kind": "needle", "learner.guesses": 0}
    study = lab.load("bits", settings=settings, replicates=replicates, generations=1, metrics=["fitness_mean"])
    return started_from_itself(study, folder)


def last_shard(shards: int, folder: Path) -> Chore:
    """Run the shard that gathers all the others' bundles."""
    study = many_cells(100, replicates=shards)
    for number in range(shards - 1):
        run(study, folder / "out", shard=(number, shards))
    return lambda copy: run(study, copy / "out", shard=(shards - 1, shards))


def extension(cells: int, folder: Path) -> Chore:
    """Add replicates and generations at once."""
    run(many_cells(cells), folder / "out")
    return lambda copy: run(many_cells(cells, replicates=4, generations=6), copy / "out")


SIZES = {
    start_cells: (1200, 12_000),
    start_replicates: (4000, 40_000),
    last_shard: (66, 660),
    extension: (1000, 10_000),
}


def measure(prepare: Callable[[int, Path], Chore], size: int) -> str:
    with tempfile.TemporaryDirectory() as temporary:
        prepared = Path(temporary, "prepared")
        chore = prepare(size, prepared)
        warm, timed, traced = (shutil.copytree(prepared, Path(temporary, name)) for name in ("warm", "timed", "traced"))
        chore(warm)
        began = time.perf_counter()
        chore(timed)
        seconds = time.perf_counter() - began
        tracemalloc.start()
        chore(traced)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        files = len(list(timed.glob("out/**/*.npz")))
    return f"{prepare.__name__:<18}{size:>8,}{seconds:>9.2f} s{peak / 1e6:>8.1f} MB{files:>8,} files"


def main(names: list[str]) -> None:
    for prepare, sizes in SIZES.items():
        for size in sizes if prepare.__name__ in names or not names else ():
            print(measure(prepare, size), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
