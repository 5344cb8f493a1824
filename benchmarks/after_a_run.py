"""Race a retest against the run that it tests, and a study with a stop rule against the same study without one.

    python -m benchmarks.after_a_run [--seconds 4] [--rounds 3] [--only retests|stops] [WORD ...]

Every contender is a whole call of `lab.run` or `lab.retest` on JAX's default devices, after a first call that compiles
it. Each study is sized to take about so many seconds. Words pick the studies whose names have them.
"""

import argparse
import functools
import math
import tempfile
import time
from typing import Any

import numpy as np

import evojax_lab as lab
from benchmarks.lives import FITTED
from benchmarks.racing import Contender, race

_GENERATIONS = 200
_TASKS = ("cart-pole", "controller 32", "few-shot 8", "few-shot 40", "hebbian 8", "q-learner 16", "grazer 8", "bandit")
_NK = {"learner.guesses": 10, "mutation.per": "genome"}
# Each study's model and settings.
STUDIES: dict[str, tuple[str, dict[str, Any]]] = {
    **{name: ("task", FITTED[name]) for name in _TASKS},
    "cart-pole, 20 agents": ("task", FITTED["cart-pole"] | {"population": 20}),
    "forage": ("forage", {}),
    "forage, learning": ("forage", {"learner.task": "predict"}),
    "needle": ("bits", {"landscape.kind": "needle", "learner.guesses": 1000}),
    "nk": ("bits", _NK),
    "nk, 2,000 generations": ("bits", _NK | {"generations": 2000}),  # in which drawing the landscape weighs less
}


def sized(name: str, seconds: float) -> lab.Study:
    """Return a study with so many replicates that it takes about this long."""
    model, settings = STUDIES[name]
    study = lab.load(model, settings={"generations": _GENERATIONS} | settings, replicates=8)
    for _ in range(4):
        lab.run(study, quiet=True)
        began = time.perf_counter()
        lab.run(study, quiet=True)
        if (taken := time.perf_counter() - began) > seconds / 2:
            break
        study = lab.load(study, replicates=2 * math.ceil(study.replicates * min(30, seconds / taken) / 2))
    return study


def retests(study: lab.Study, rounds: int) -> str:
    """Return the run's lives a second, and each kind of retest's over that. Only held-out lives count for a retest."""
    population = study.model().population
    lives = study.replicates * study.generations * population
    is_landscape_costly = study.model_kind == "bits" and study.model().landscape.is_drawn
    if is_landscape_costly:  # so that the race ends
        environments = {"champion": 2, "all": 2}
    else:
        environments = {"champion": study.generations * population, "all": study.generations}
    with tempfile.TemporaryDirectory() as folder:
        lab.run(study, out=folder, quiet=True).close()
        contenders = {"run": Contender(functools.partial(lab.run, study, quiet=True), lives)}
        for agents, count in environments.items():
            retest = functools.partial(lab.retest, folder, environments=count, agents=agents, quiet=True)
            contenders[agents] = Contender(retest, study.replicates * count * (population if agents == "all" else 1))
        rates = race(contenders, rounds)
    return f"{rates['run']:>14,.0f}{rates['champion'] / rates['run']:>12.2g}{rates['all'] / rates['run']:>12.2g}"


def stops(study: lab.Study, rounds: int) -> str:
    """Return the share of its generations that a study lives under a stop rule, and the share of the time it takes.

    The rule's level is chosen from the study's own results, so that its replicates live a tenth of them on average.
    """
    highest = np.fmax.accumulate(lab.run(study, quiet=True)["fitness_mean"].values, axis=-1)
    levels = np.unique(highest)
    levels = levels[np.linspace(0, len(levels) - 1, 2000).astype(int)]
    shares = np.array([np.minimum((highest < level).sum(axis=-1) + 1, study.generations).mean() for level in levels])
    nearest = np.abs(shares / study.generations - 0.1).argmin()
    stopping = lab.load(study, stop={"metric": "fitness_mean", "above": float(levels[nearest])})
    studies = {"whole": study, "stopping": stopping}
    rates = race({name: Contender(functools.partial(lab.run, s, quiet=True), 1) for name, s in studies.items()}, rounds)
    return f"{shares[nearest] / study.generations:>14.2f}{rates['whole'] / rates['stopping']:>12.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seconds", type=float, default=4.0)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=("retests", "stops"))
    options = parser.parse_args()
    races = {
        retests: f"{'run, lives/s':>14}{'champions':>12}{'all agents':>12}",
        stops: f"{'share lived':>14}{'of the time':>12}",
    }
    races = {race: heading for race, heading in races.items() if options.only in (None, race.__name__)}
    print(f"{'':<22}{'replicates':>11}" + "".join(races.values()))
    for name in STUDIES:
        if not options.words or any(word in name for word in options.words):
            study = sized(name, options.seconds)
            found = "".join(run(study, options.rounds) for run in races)
            print(f"{name:<22}{study.replicates:>11,}{found}", flush=True)


if __name__ == "__main__":
    main()
