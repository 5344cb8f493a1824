"""A type checker accepts each documented kind of a user's code as its protocol, and rejects code that is wrong."""

import re

import pytest

import evojax_lab as lab
from tests.support import ROOT, finish, python

USER_CODE = """
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from evosax.algorithms import Open_ES
from jax import Array

import evojax_lab as lab

Genes = dict[str, Array]


class Archer(eqx.Module):
    shots: int = 10

    def genome(self, key: Array) -> Genes:
        return {"aim": jax.random.normal(key, (2,))}

    def environment(self, key: Array) -> Array:
        return jax.random.normal(key, (2,))

    def teach(self, key: Array, genome: Genes, teacher: Genes) -> Genes:
        return teacher

    def live(self, key: Array, genome: Genes, target: Array) -> lab.Outcome:
        return lab.Outcome(-jnp.abs(genome["aim"] - target).sum(), evaluations=self.shots)


class HawkDove:
    def genome(self, key: Array) -> Array:
        return jax.random.uniform(key, (1,))

    def live_together(self, key: Array, genomes: Array, environment: None) -> Array:
        return genomes[::-1, 0]


class Drift:
    def init(self, key: Array) -> Array:
        return jnp.arange(25) % 2

    def step(self, key: Array, state: Array) -> tuple[Array, dict[str, Array]]:
        return jax.random.choice(key, state, state.shape), {"share": state.mean()}


class DriftWithoutMetrics:
    def init(self, key: Array) -> Array:
        return jnp.arange(25) % 2

    def step(self, key: Array, state: Array) -> Array:
        return state


class Target:
    def init(self, key: Array, n: int) -> Array:
        return jax.random.randint(key, (n,), 0, 2)

    def __call__(self, target: Array, string: Array) -> Array:
        return (string == target).mean()

    def optimum(self, target: Array) -> Array:
        return target


class RandomSearch:
    default_params = None

    def init(self, key: Array, mean: Array, params: None) -> Array:
        return mean

    def ask(self, key: Array, state: Array, params: None) -> tuple[Array, Array]:
        return state + jax.random.normal(key, (10, *state.shape)), state

    def tell(self, key: Array, genes: Array, fitness: Array, state: Array, params: None) -> tuple[Array, None]:
        return genes[fitness.argmin()], None


def ridge(key: Array, string: Array, width: float = 0.5) -> Array:
    return width * string.mean()


def no_learning(key: Array, genome: Array, fitness: Callable[[Array], Array]) -> tuple[Array, int]:
    return genome % 2, 1


def boltzmann(key: Array, fitness: Array, parents: int, temperature: float = 0.1) -> Array:
    return jax.random.choice(key, len(fitness), (parents,), p=jax.nn.softmax(fitness / temperature))


def blend(key: Array, mother: Array, father: Array) -> Array:
    return (mother + father) / 2


def swap(key: Array, first: Array, second: Array) -> tuple[Array, Array]:
    return second, first


def shuffle(key: Array, genome: Array) -> Array:
    return jax.random.permutation(key, genome)


def worst(generation: lab.evolution.Generation) -> Array:
    return generation.fitness.min()


def described(generation: lab.evolution.Generation) -> str:
    return "fine"


def open_es(population: int, genome: Array, rate: float = 0.1) -> Open_ES:
    return Open_ES(population, genome, optimizer=optax.adam(rate))


def random_search(population: int, genome: Array) -> RandomSearch:
    return RandomSearch()


def deep(key: Array, outputs: int, width: int = 8) -> eqx.nn.MLP:
    return eqx.nn.MLP(4, outputs, width, depth=2, key=key)


def momentum(rate: Array, decay: float = 0.9) -> optax.GradientTransformation:
    return optax.sgd(rate, decay)
"""

# `import evojax_lab` leads a type checker to the whole package. Leaving out the upper layers saves most of its time.
UPPER_LAYERS = "bits", "forage", "study", "store", "sweep", "analysis", "retests", "replays", "papers"
MYPY_INI = f"""
[mypy]
ignore_missing_imports = True
follow_imports = silent

[mypy-{",".join(f"evojax_lab.{layer}.*" for layer in UPPER_LAYERS)}]
follow_imports = skip
"""

# Pairs of a protocol and an expression.
RIGHT = [
    ("Task", "Archer()"),
    ("WithEnvironment", "Archer()"),
    ("WithTeaching", "Archer()"),
    ("GroupTask", "HawkDove()"),
    ("Model", "Drift()"),
    ("Landscape", "ridge"),
    ("DrawnLandscape", "Target()"),
    ("WithOptimum", "Target()"),
    ("Learner", "no_learning"),
    ("Selection", "boltzmann"),
    ("Selection", "lab.evolution.Tournament()"),
    ("Crossover", "blend"),
    ("Crossover", "swap"),
    ("Mutation", "shuffle"),
    ("Metric", "worst"),
    ("Algorithm", "RandomSearch()"),
    ("SearchFactory", "open_es"),
    ("SearchFactory", "random_search"),
    ("Network", "deep(jax.random.key(0), 2)"),
    ("NetworkFactory", "deep"),
    ("Optimiser", "optax.adam(0.1)"),
    ("OptimiserFactory", "optax.adam"),
    ("OptimiserFactory", "momentum"),
]
WRONG = [
    ("Task", "HawkDove()"),
    ("GroupTask", "Archer()"),
    ("WithTeaching", "HawkDove()"),
    ("Model", "DriftWithoutMetrics()"),
    ("DrawnLandscape", "ridge"),
    ("Learner", "ridge"),
    ("Selection", "shuffle"),
    ("Crossover", "shuffle"),
    ("Mutation", "blend"),
    ("Metric", "described"),
    ("SearchFactory", "deep"),
    ("NetworkFactory", "random_search"),
    ("Optimiser", "Drift()"),
]


def test_every_public_protocol_has_an_example():
    assert {protocol for protocol, _ in RIGHT} == set(lab.protocols.__all__)


@pytest.mark.slow
def test_mypy_accepts_the_right_code_and_rejects_the_wrong(tmp_path):
    pytest.importorskip("mypy")
    cases = RIGHT + WRONG
    claims = [f"case_{n}: lab.protocols.{protocol} = {code}" for n, (protocol, code) in enumerate(cases)]
    lines = USER_CODE.splitlines() + claims
    (tmp_path / "mine.py").write_text("\n".join(lines))
    (tmp_path / "mypy.ini").write_text(MYPY_INI)
    out, _ = finish(python("-m", "mypy", "mine.py", cwd=tmp_path, env={"MYPYPATH": str(ROOT)}), status=1)
    rejected = {lines[int(number) - 1] for number in re.findall(r"^mine\.py:(\d+): error", out, re.M)}
    assert rejected == set(claims[len(RIGHT) :]), out
