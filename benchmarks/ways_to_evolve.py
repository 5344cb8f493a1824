"""Race islands and a lattice against one mixed population, and SNES against evosax's own loop.

Everything runs in one process on JAX's default device, both through `lab.run` and through a caller's own `jit`. On a
CPU the process takes one core, which needs Linux. The lives named for gymnax need the `lives` extra.

    python -m benchmarks.ways_to_evolve [--rounds 3] [--every-rule] [structure] [strategy] [memory]
"""

import argparse
import time
from collections.abc import Callable, Mapping
from typing import Any

from benchmarks.racing import Contender, race
from benchmarks.users_lives import LIVES, available, take_one_core_of_a_cpu

STRUCTURES: dict[str, dict[str, Any]] = {
    "mixed": {},
    "islands": {"structure.kind": "islands", "structure.islands": 10},
    "lattice": {"structure.kind": "lattice"},
}
# Lives that cost little come first, since a structure's own cost shows most there.
STRUCTURED = {
    "bits, no learning": ("bits", {"learner.guesses": 0}),
    "bits, 10 guesses": ("bits", {"learner.guesses": 10}),
    "rastrigin 100": ("task", LIVES["rastrigin 100"]),
    "forage, one short life": ("forage", {"world.count": 1, "life.count": 1}),
}
OTHER_RULES = {
    f"bits, 10 guesses, {rule}": ("bits", {"learner.guesses": 10, "selection.kind": rule})
    for rule in ("tournament", "proportional", "truncation")
}
SEARCHED = ("gymnax CartPole-v1 8", "gymnax Pendulum-v1 8", "gymnax CartPole-v1 64", "controller 64", "controller 256")
_POPULATION, _SEARCHED_POPULATION = 10_000, 256
# The baseline runs for at least so long, so that what a run does only once, such as storing genomes, counts for little.
_SECONDS_A_RUN, _FEWEST_GENERATIONS = 3.0, 16
_STD_INIT = 0.1


def through_run(study: Any) -> Callable[[], object]:
    import evojax_lab as lab

    return lambda: lab.run(study, quiet=True)


def in_own_jit(study: Any, widest: bool = True) -> Any:
    """Return the compiled loop that a caller would write around `model.step`, as a function of the replicate."""
    import jax

    import evojax_lab as lab

    model = study.model()

    def evolve(replicate: jax.Array) -> Any:
        def step(state: Any, generation: jax.Array) -> Any:
            return model.step(lab.step_key(0, replicate, generation), state)

        return jax.lax.scan(step, model.init(lab.init_key(0, replicate)), jax.numpy.arange(study.generations))[1]

    return compiled(evolve, widest)


def in_evosaxs_loop(study: Any, widest: bool = False) -> Any:
    """Return `ask`, `vmap(live)` and `tell` under `jit(scan)`, as evosax's own examples have them."""
    import jax
    from evosax.algorithms import SNES

    task = study.model().task.instance
    algorithm = SNES(_SEARCHED_POPULATION, task.genome(jax.random.key(0)))
    params = algorithm.default_params.replace(std_init=_STD_INIT)

    def step(state: Any, key: jax.Array) -> Any:
        asking, living, telling = jax.random.split(key, 3)
        genomes, state = algorithm.ask(asking, state, params)
        fitness = jax.vmap(task.live, (0, 0, None))(jax.random.split(living, _SEARCHED_POPULATION), genomes, None)
        return algorithm.tell(telling, genomes, -fitness, state, params)[0], (fitness.mean(), fitness.max())

    def evolve(seed: jax.Array) -> Any:
        birth, starting, living = jax.random.split(jax.random.key(seed), 3)
        state = algorithm.init(starting, task.genome(birth), params)
        return jax.lax.scan(step, state, jax.random.split(living, study.generations))[1]

    return compiled(evolve, widest)


def compiled(evolve: Callable[[Any], Any], widest: bool) -> Any:
    """Compile a loop. If `widest`, it gets the option for 512-bit vectors that docs/api.md advises a caller to give."""
    import jax

    from evojax_lab.numerics.compiler_options import WIDEST_VECTORS, accepted

    options = accepted(WIDEST_VECTORS) if widest and jax.default_backend() == "cpu" else {}
    return jax.jit(evolve, compiler_options=options).lower(0).compile()


def called(program: Any) -> Callable[[], object]:
    import jax

    return lambda: jax.block_until_ready(program(0))


def sized(base: str, settings: Mapping[str, Any], baseline: Callable[[Any], Any]) -> Any:
    """Return a study of one replicate, with as many generations as the baseline takes `_SECONDS_A_RUN` for."""
    import evojax_lab as lab

    short = lab.load(base, settings=settings, replicates=1, generations=3)
    run = called(baseline(short))
    run()
    began = time.perf_counter()
    run()
    return lab.load(
        short, generations=max(_FEWEST_GENERATIONS, round(3 * _SECONDS_A_RUN / (time.perf_counter() - began)))
    )


def race_structures(cases: Mapping[str, tuple[str, dict[str, Any]]], rounds: int) -> None:
    import evojax_lab as lab

    print(f"Speed over one mixed population of {_POPULATION:,}, through lab.run and through a caller's jit")
    for name, (base, settings) in cases.items():
        mixed = sized(base, settings | {"population": _POPULATION}, in_own_jit)
        studies = {kind: lab.load(mixed, settings=changes) for kind, changes in STRUCTURES.items()}
        ran = race({kind: Contender(through_run(study), 1) for kind, study in studies.items()}, rounds)
        jitted = race({kind: Contender(called(in_own_jit(study)), 1) for kind, study in studies.items()}, rounds)
        figures = (
            f"{kind} {ran[kind] / ran['mixed']:.2f} {jitted[kind] / jitted['mixed']:.2f}"
            for kind in ("islands", "lattice")
        )
        print(f"  {name:<34}{'   '.join(figures)}", flush=True)


def race_strategy(rounds: int) -> None:
    print(f"SNES with {_SEARCHED_POPULATION} agents, over evosax's own jit(scan). A wide jit has 512-bit vectors.")
    print(f"  {'':<34}{'lab.run':>12}{'wide jit':>12}{'plain jit':>12}{'evosax, wide':>14}")
    searching = {"search.kind": "evosax:SNES", "search.std_init": _STD_INIT, "population": _SEARCHED_POPULATION}
    for name in (name for name in SEARCHED if name in available()):
        study = sized("task", LIVES[name] | searching, in_evosaxs_loop)
        ways = {
            "evosax": called(in_evosaxs_loop(study)),
            "run": through_run(study),
            "wide jit": called(in_own_jit(study)),
            "plain jit": called(in_own_jit(study, widest=False)),
            "evosax, wide": called(in_evosaxs_loop(study, widest=True)),
        }
        baseline, *speeds = race({way: Contender(run, 1) for way, run in ways.items()}, rounds).values()
        print(f"  {name:<34}{''.join(f'{speed / baseline:12.2f}' for speed in speeds)}", flush=True)


def measure_memory() -> None:
    import evojax_lab as lab

    populations = (2_500, 10_000, 160_000)
    print(f"Working bytes for each agent, as XLA allots them, in populations of {populations}")
    pairs = {"task.kind": "experiments.rogers_paradox:Learners", "task.steps": 2, "group.size": 2, "group.rounds": 2}
    pairs["mutation.kind"] = "experiments.rogers_paradox:switch_strategy"
    cases = {
        **{f"bits, {kind}": ("bits", changes) for kind, changes in STRUCTURES.items()},
        "bits, lattice, truncation": ("bits", STRUCTURES["lattice"] | {"selection.kind": "truncation"}),
        "pairs, lattice": ("task", pairs | STRUCTURES["lattice"]),
        "rastrigin 100, SNES": ("task", LIVES["rastrigin 100"] | {"search.kind": "evosax:SNES"}),
    }
    for name, (base, settings) in cases.items():
        # A small landscape, whose table would otherwise outweigh the agents.
        settings = settings | ({"landscape.n": 10, "landscape.k": 3} if base == "bits" else {})
        studies = {
            size: lab.load(base, settings=settings | {"population": size}, generations=2) for size in populations
        }
        each = (in_own_jit(study).memory_analysis().temp_size_in_bytes / size for size, study in studies.items())
        print(f"  {name:<34}{''.join(f'{count:9,.0f}' for count in each)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="structure, strategy or memory; by default all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--every-rule", action="store_true", help="race the structures under each selection rule")
    options = parser.parse_args()
    parts = {
        "structure": lambda: race_structures(STRUCTURED | (OTHER_RULES if options.every_rule else {}), options.rounds),
        "strategy": lambda: race_strategy(options.rounds),
        "memory": measure_memory,
    }
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"unknown part {min(unknown)}; choose from {', '.join(parts)}")
    take_one_core_of_a_cpu()  # before JAX is imported, and counts the cores
    for name in options.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
