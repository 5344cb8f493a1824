"""Every workload, cold and warm, through each interface and at two sizes, beside another version. Needs Linux.

python -m benchmarks.wide OTHER_CHECKOUT [--only NAME ...] [--ways WAY ...] [--sizes small large]

A `jit` has the option for whole vectors that the manual gives, and a `plain-jit` has XLA's default.
Times are CPU seconds on one core, of whole processes where they are cold. The worst ratio comes first.
"""

import argparse
import compileall
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import evojax_lab as lab
from benchmarks.workloads import ALL_WORKLOADS, OTHER_WORKLOADS, metrics_of, study_of

ROOT, WORKLOADS = Path(__file__).parents[1], ALL_WORKLOADS | OTHER_WORKLOADS
WAYS, SHARES_OF_POPULATION = ("run", "jit", "plain-jit", "command"), {"small": 0.2, "large": 1}
REPLICATES, OPERATIONS = 8, 3e10  # about a second

_NK = "run nk-diversity --set metrics=" + ",".join(metrics_of("nk-diversity"))
_SIZES = "--set landscape.n=16 --set population=200 --set mutation.per=genome --replicates 20 --generations 100"
_TINY = "--set population=10 --set landscape.n=8 --set landscape.k=2 --set learner.guesses=2 --set mutation.per=genome"
_RATES = " ".join(
    f"--sweep {name}.rate=" + ",".join(f"{(step + 1) / steps:g}" for step in range(steps))
    for name, steps in (("mutation", 50), ("crossover", 100))
)
SESSIONS = {  # commands, in turn, with nothing cached at the start
    "12-cells": [f"{_NK} {_SIZES} --sweep landscape.k=0,2,5,10 --out out"],
    "5000-cells": [
        f"{_NK} {_TINY} {_RATES} --replicates 4 --generations 10 --out out",
        "compare out --metric fitness_mean --against mutation.rate=0.02",
        "export out --csv out.csv",
        "report out",
    ],
    "reproduce": ["reproduce"],
}


class Row(NamedTuple):
    ratio: float  # of the speeds
    what: str
    seconds: float
    beside: str

    def __str__(self) -> str:
        return f"{self.ratio:>6.2f}{self.seconds:>9.2f}  {self.what:<44}{self.beside}"


class Version:
    """A checkout's package, with this checkout's benchmarks, in a folder with an empty cache."""

    def __init__(self, checkout: Path, parent: str) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=parent))
        for package in (checkout.resolve() / "evojax_lab", ROOT / "benchmarks", ROOT / "experiments"):
            shutil.copytree(package, self._folder / package.name)
        compileall.compile_dir(self._folder, quiet=1)  # as installing does

    def command(self, *arguments: str) -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        finished = self._python("evojax_lab", *arguments)
        return np.nan if finished is None else sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    def cold_and_warm(self, way: str, base: str, changes: dict[str, Any]) -> Sequence[float]:
        if way != "command":
            return json.loads(self._python("benchmarks.timed", json.dumps([way, base, changes])) or "[NaN, NaN]")
        options = [f"--set={name}={json.dumps(value)}" for name, value in changes["settings"].items()]
        options.append("--set=metrics=" + ",".join(changes["metrics"]))
        options += [f"--{name}={changes[name]}" for name in ("replicates", "generations")]
        return [self.command("run", base, *options, "--out", out) for out in ("cold", "warm")]

    def _python(self, *arguments: str) -> str | None:
        """Its output, or None if it fails, as an older version does on a newer model."""
        environment = {"JAX_PLATFORMS": "cpu", "XDG_CACHE_HOME": str(self._folder), "PYTHONPATH": str(self._folder)}
        process = subprocess.run(
            [sys.executable, "-m", *arguments],
            cwd=self._folder,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            check=False,
        )
        if process.returncode:
            print(f"{arguments[1][:80]} failed: {process.stderr.strip().splitlines()[-1][:200]}", file=sys.stderr)
        return None if process.returncode else process.stdout


def compared(what: str, ours: float, theirs: float, beside: str = "the other version") -> Row:
    print(row := Row(theirs / ours, what, ours, f"{beside}, {theirs:.2f} s"), file=sys.stderr)  # as progress
    return row


def workload_rows(name: str, size: str, ways: Sequence[str], checkouts: Sequence[Path], parent: str) -> Iterator[Row]:
    (base, cell), study = WORKLOADS[name], study_of(name)
    population = round(study.model().population * SHARES_OF_POPULATION[size])
    operations = REPLICATES * study.model({"population": population}).footprint().operations
    axes = {axis: study.settings[axis] for axis in lab.load(base, settings=cell).sweep}
    changes = {
        "settings": cell | axes | {"population": population},
        "metrics": metrics_of(base, cell),
        "replicates": REPLICATES,
        "generations": int(np.clip(OPERATIONS // operations, 10, 500)),
    }
    warm = {}
    for way in ways:
        ours, theirs = (Version(checkout, parent).cold_and_warm(way, base, changes) for checkout in checkouts)
        warm[way] = ours[1]
        for state, *seconds in zip(("cold", "warm"), ours, theirs, strict=True):
            yield compared(f"{name}, {size}, {way}, {state}", *seconds)
    for way in sorted(warm.keys() & {"jit", "plain-jit"}) if "run" in warm else ():
        yield compared(f"{name}, {size}, {way}, warm", warm[way], warm["run"], "our lab.run")


def session_rows(name: str, checkouts: Sequence[Path], parent: str) -> Iterator[Row]:
    versions = [Version(checkout, parent) for checkout in checkouts]
    for command in map(str.split, SESSIONS[name]):
        ours, theirs = (version.command(*command) for version in versions)
        yield compared(f"{name}, {command[0]}", ours, theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="a checkout of the version to compare with")
    parser.add_argument("--only", nargs="+", choices=[*WORKLOADS, *SESSIONS], default=[*WORKLOADS, *SESSIONS])
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--sizes", nargs="+", choices=SHARES_OF_POPULATION, default=list(SHARES_OF_POPULATION))
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    rows, checkouts = list[Row](), (ROOT, options.other)
    with tempfile.TemporaryDirectory() as parent:
        for name in options.only:
            if name in SESSIONS:
                rows += session_rows(name, checkouts, parent)
            for size in options.sizes if name in WORKLOADS else ():
                rows += workload_rows(name, size, options.ways, checkouts, parent)
    print(f"{'speed':>6}{'seconds':>9}  {'of':<44}over that of")
    for row in sorted(rows, key=lambda row: np.nan_to_num(row.ratio, nan=np.inf)):
        print(row)


if __name__ == "__main__":
    main()
