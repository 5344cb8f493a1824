"""Seeded differential tests: each rewritten primitive, in every form of lanes, against plain JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from evojax_lab.lanes import mosaic
from tests.lanes import random_equations
from tests.lanes.mapping import AGENTS, assert_as_plain_jax
from tests.support import slow_except

pytestmark = pytest.mark.usefixtures("lenient")
IN_A_KERNEL = ["float32", "int32", "uint32", "bool"]
OTHERS = ["int8", "uint8", "int16", "uint16"]
# Where an operand comes from: a row of a loop, an agent's own array, one that all share, or a constant.
SOURCES = ["row", "own", "shared", "shared row", "constant"]


def random_life(random, makers, dtypes, large):
    """One loop that uses each maker once. Returns the life, the shared arguments and the agents' arguments."""
    cases, arrays = [], {source: {} for source in SOURCES}
    for number, (maker, dtype) in enumerate(zip(makers, dtypes, strict=True)):
        function, operands = maker(random, np.dtype(dtype), large)
        sources = [random_equations.choice(random, SOURCES) for _ in operands]
        if large and maker is random_equations.gather and random.random() < 0.7:
            sources = [random_equations.choice(random, ["shared", "constant"]), "row"]
        cases.append((function, len(operands)))
        for place, (source, (shape, kind)) in enumerate(zip(sources, operands, strict=True)):
            leading = {"row": (AGENTS, 2), "own": (AGENTS,), "shared row": (2,)}.get(source, ())
            arrays[source][number, place] = random_equations.drawn(random, (*leading, *shape), kind)

    def life(shared, shared_rows, own, rows, _):
        def step(_, row):
            operands = shared | own | row | jax.tree.map(jnp.asarray, arrays["constant"])
            return None, [use(*(operands[n, place] for place in range(count))) for n, (use, count) in enumerate(cases)]

        return lax.scan(step, None, rows | shared_rows, length=2)[1]

    return life, (arrays["shared"], arrays["shared row"]), (arrays["own"], arrays["row"], np.zeros(AGENTS, np.int32))


@pytest.mark.lengthy
@pytest.mark.parametrize("seed", slow_except({str(seed): seed for seed in range(12)}, "0", "1"))
def test_random_equations(seed, form, monkeypatch):
    random, makers = np.random.default_rng(seed), random_equations.MAKERS
    monkeypatch.setattr(random_equations, "INDEX_DTYPES", ["int32", "uint32", *["int8", "uint8"] * (form != "threads")])
    monkeypatch.setattr(mosaic, "MOST_STATE", 10**6)
    monkeypatch.setattr(mosaic, "_MOST_OPERATIONS", 10**6)
    large = seed % 2 == 1
    if form == "threads" and large:  # a kernel has no other large arrays than tables, which it only reads
        makers = [random_equations.gather] * 3
    dtypes = IN_A_KERNEL + OTHERS * (form != "threads")
    life, shared, agents = random_life(
        random, makers, [dtypes[(seed // 2 + n) % len(dtypes)] for n in range(len(makers))], large
    )
    assert_as_plain_jax(life, form, *agents, shared=shared)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_random_equations_in_64_bits(seed):
    random, makers = np.random.default_rng(seed), random_equations.MAKERS
    with jax.enable_x64():
        dtypes = [["float64", "int64", "uint64"][(seed + number) % 3] for number in range(len(makers))]
        life, shared, agents = random_life(random, makers, dtypes, large=seed == 1)
        assert_as_plain_jax(life, "tiles", *agents, shared=shared, tolerance=1e-13)
