"""Users' networks and optimisers on one core, beside the built-in network of the same size. Needs Linux.

python -m benchmarks.own_parts [--rounds 5]
"""

import argparse
import os
import time

import jax

from benchmarks.racing import Contender, race
from benchmarks.timed import through_own_jit, through_run
from benchmarks.workloads import model_of, study_of

REPLICATES = 4
BESIDE = {"own": "multi-layer", "own-learning": "learning", "sgd": "learning", "deep-adam": "learning"}
BESIDE |= {"own-layers": "ten-units", "own-layers-learning": "ten-units-learning"}


def networks(rounds: int) -> None:
    contenders, cold = {}, {}
    for workload in dict.fromkeys([*BESIDE.values(), *BESIDE]):
        generations = 4 if workload == "deep-adam" else 30
        work = REPLICATES * generations * 100 * model_of(workload).moves
        for way in (through_run, through_own_jit):
            contenders[f"{workload} {way.__name__}"] = Contender(
                way(study_of(workload, replicates=REPLICATES, generations=generations)), work
            )
        began = time.perf_counter()
        contenders[f"{workload} through_run"].run()
        cold[workload] = time.perf_counter() - began
    rates = race(contenders, rounds)
    print(f"{'':<20}{'million moves/s':>16}{'over built in':>15}{'own jit over run':>18}{'first run, s':>14}")
    for workload, seconds in cold.items():
        run, built_in = (rates[f"{name} through_run"] for name in (workload, BESIDE.get(workload, workload)))
        own_jit = rates[f"{workload} through_own_jit"]
        print(f"{workload:<20}{run / 1e6:>16.1f}{run / built_in:>15.2f}{own_jit / run:>18.2f}{seconds:>14.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    jax.config.update("jax_platforms", "cpu")
    print(f"JAX {jax.__version__}, one core, medians of {rounds} rounds")
    networks(rounds)


if __name__ == "__main__":
    main()
