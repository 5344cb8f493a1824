"""Time the kernels on a GPU, check them against the references, and write JSON.

It runs from a checkout, installed or not, needs no network, and ends within eight minutes.
Each step has a process of its own. All compile and check side by side, and then they are timed one at a time.
`--rehearse` runs it small on a CPU, with the fused kernel interpreted.

    python -m benchmarks.gpu_check [--only WORD ...] [--out runs/gpu-check.json] [--rehearse]
"""

import argparse
import json
import multiprocessing
import multiprocessing.connection
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from evojax_lab.cli.process import configure_jax
from evojax_lab.store.atomic import replacing
from evojax_lab.sweep import host

SECONDS = 465  # after which it ends, even inside a step


class Record:
    """The JSON file, which is whole after every step."""

    def __init__(self, path: Path, facts: dict[str, Any], steps: list[str]) -> None:
        self.path, self.facts, self.writing = path, facts, threading.Lock()
        self.steps: dict[str, dict[str, Any]] = {name: {"skipped": "out of time"} for name in steps}
        path.parent.mkdir(parents=True, exist_ok=True)
        self.note({})

    def note(self, outcomes: dict[str, dict[str, Any]]) -> None:
        with self.writing, replacing(self.path) as temporary:
            self.steps |= outcomes
            text = json.dumps(self.facts | {"steps": self.steps}, indent=2, default=lambda value: value.item())
            temporary.write_text(text + "\n", encoding="utf-8")

    def end(self) -> None:
        """At once, since a compilation or a kernel cannot be interrupted."""
        with self.writing:
            failed = [name for name, outcome in self.steps.items() if not outcome.get("passed", True)]
            left = [name for name, outcome in self.steps.items() if "skipped" in outcome]
            print(f"{len(self.steps) - len(failed) - len(left)} steps done, {len(failed)} failed; see {self.path}")
            if left:
                print("Out of time. For the rest: --only", *map(repr, left))
            sys.stdout.flush()
            for process in multiprocessing.active_children():
                process.kill()
            os._exit(bool(failed or left))


def every_step(rehearse: bool) -> dict[str, Any]:
    """Return each step by name, as a function of `await_turn`. A check is not timed, so it never waits."""
    from benchmarks import gpu_correctness, gpu_speed

    checks = gpu_correctness.steps(rehearse)
    return gpu_speed.steps(rehearse) | {name: lambda _, check=check: check() for name, check in checks.items()}


def take_step(name: str, rehearse: bool, parent: Connection) -> None:
    """Run a step in this process. It sends None when it is ready to be timed, and at last its outcome."""

    def await_turn() -> None:
        parent.send(None)
        parent.recv()

    configure_jax()
    try:
        parent.send(every_step(rehearse)[name](await_turn))
    except Exception:  # one failure must not hide the other steps' findings
        parent.send({"error": traceback.format_exc(), "passed": False})


def outcomes(names: list[str], rehearse: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each step's outcome. As many as there are cores prepare at once, and none is timed until all are ready."""
    context, unbegun = multiprocessing.get_context("spawn"), list(names)
    preparing: dict[Any, str] = {}
    processes, ready = {}, {}
    while unbegun or preparing:
        while unbegun and len(preparing) < host.cores():
            name, (ours, theirs) = unbegun.pop(0), context.Pipe()
            processes[name], preparing[ours] = context.Process(target=take_step, args=(name, rehearse, theirs)), name
            processes[name].start()
            theirs.close()
        for child in multiprocessing.connection.wait(preparing):
            if (outcome := _received(child)) is None:
                ready[preparing.pop(child)] = child
            else:
                processes[preparing[child]].join()
                yield preparing.pop(child), outcome
    for name in (name for name in names if name in ready):
        ready[name].send(None)
        yield name, _received(ready[name])
        processes[name].join()  # which frees its share of the GPU's memory


def _received(child: Any) -> Any:
    try:
        return child.recv()
    except EOFError:
        return {"error": "its process died", "passed": False}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="steps whose names hold any of these")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu-check.json"))
    parser.add_argument("--seconds", type=float, default=SECONDS, help="after which it ends")
    parser.add_argument("--rehearse", action="store_true")
    options, began = parser.parse_args(), time.monotonic()
    configure_jax()
    import jax

    from evojax_lab.sweep.devices import origin

    if jax.default_backend() == "cpu" and not options.rehearse:
        sys.exit("JAX sees no GPU. Use a Python that has JAX for CUDA, or pass --rehearse.")
    every = every_step(options.rehearse)
    if unknown := [word for word in options.only if not any(word in name for name in every)]:
        parser.error(f"no step has {unknown[0]!r} in its name; they are: {'; '.join(every)}")
    steps = [name for name in every if any(word in name for word in options.only)]
    cache = Path(jax.config.jax_compilation_cache_dir or os.devnull)
    facts = {"rehearsal": options.rehearse, "compilations cached before": len(list(cache.glob("*-cache")))}
    record = Record(options.out, origin(jax.local_devices()[0]) | facts, steps)
    alarm = threading.Timer(options.seconds - (time.monotonic() - began), record.end)
    alarm.daemon = True
    alarm.start()
    for name, outcome in outcomes(steps, options.rehearse):
        record.note({name: outcome})
        print(f"{time.monotonic() - began:4.0f} s  {name}: {outcome}", flush=True)
    record.end()


if __name__ == "__main__":
    main()
