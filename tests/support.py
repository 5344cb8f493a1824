"""Small studies that many tests share, so that they share compilations too."""

import contextlib
import logging
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import evojax_lab as lab
from tests.own_models import Homing

ROOT = Path(__file__).parent.parent
SMALL_BITS = lab.load(
    "nk-diversity",
    settings={"population": 21, "landscape.n": 10, "landscape.k": 3, "learner.guesses": 4, "mutation.per": "genome"},
    sweep={"mutation.rate": [0.02, 0.5]},
    metrics=["fitness_mean", "fitness_best", "innate_mean", "plastic", "unique", "diversity", "diversity_scaled"],
    replicates=9,
    generations=12,
    seed=3,
)
SMALL_FORAGE = lab.load(
    "forage-learning",
    settings={"population": 7, "world.count": 2, "life.count": 3, "life.moves": 20, "world.tie": "greatest_angle"}
    | {"learner.task": "predict", "learner.forget": False},
    sweep={"learner.rate": [0.6, 0.1]},
    replicates=9,
    generations=6,
    seed=3,
)
SMALL_TASK = lab.load(
    "task",
    settings={"task.kind": Homing, "population": 7},
    sweep={"task.pace": [0.5, 0.1]},
    replicates=9,
    generations=6,
    seed=3,
)
with_mosaic = pytest.mark.skipif(jax.__version_info__ < (0, 11), reason="older JAX has the portable kernel only")
interpreted = pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="Mosaic's interpreter needs JAX 0.12")


def slow_except(cases, *quick):
    """Parameters from a mapping of names to cases, of which only these run under `make test`."""
    return [
        pytest.param(case, id=name, marks=[] if name in quick else pytest.mark.slow) for name, case in cases.items()
    ]


def assert_same_results(actual, expected):
    """Bit for bit, with NaN equal to NaN."""
    assert set(actual.data_vars) == set(expected.data_vars)
    for name in expected.data_vars:
        np.testing.assert_array_equal(actual[name].values, expected[name].values, err_msg=name, strict=True)


def assert_share(hits, expected, trials=None):
    """Within 4.5 binomial standard errors."""
    trials = trials or np.size(hits)
    share = np.sum(hits) / trials
    assert abs(share - expected) <= 4.5 * np.sqrt(expected * (1 - expected) / trials), (share, expected)


def keys(count, seed=0):
    return jax.random.split(jax.random.key(seed), count)


@contextlib.contextmanager
def compilations():
    """A list that gains an entry for each program that JAX lowers, on any thread."""
    seen = []
    handler, logger = logging.Handler(), logging.getLogger("jax")

    def emit(record):
        # The first use of a compiler option in a process tries it on an empty program.
        if (message := record.getMessage()).startswith("Compiling") and "option_probe" not in message:
            seen.append(message)

    handler.emit = emit
    logger.addHandler(handler)
    jax.config.update("jax_log_compiles", True)
    try:
        yield seen
    finally:
        jax.config.update("jax_log_compiles", False)
        logger.removeHandler(handler)


def python(*args, env=None, **options):
    """Start this Python, able to import the tests' helpers."""
    environment = os.environ | (env or {})
    paths = [(env or {}).get("PYTHONPATH"), str(ROOT), os.environ.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *map(str, args)], env=environment, **pipes | options)


def finish(process, status=0):
    """A process's standard output and error, once it has ended with this status."""
    try:
        out, err = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == status, err
    return out, err
