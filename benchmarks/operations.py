"""Each kernel's arithmetic as XLA counts it, and the least time that would take.

python -m benchmarks.operations
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

import evojax_lab as lab
from evojax_lab.bench.workloads import WORKLOADS
from evojax_lab.forage import Animat
from evojax_lab.kernels import draws

LANES = 1024
TRANSCENDENTAL = 20  # operations in a vectorised exponential or square root, roughly
# Operations a second if each lane did two a cycle and none waited. The core has four pipes of 16 lanes.
PEAKS = {"a 3 GHz core": 4 * 16 * 2 * 3e9, "an H100": 132 * 128 * 2 * 1.98e9}


def operations(function: Callable[..., Any], *arguments: Any) -> float:
    cost = jax.jit(function).lower(*arguments).cost_analysis()
    return (cost["flops"] + TRANSCENDENTAL * cost.get("transcendentals", 0)) / LANES


def move(workload: str) -> float:
    study, settings = WORKLOADS[workload]
    model = lab.load(study).model(settings)
    scene = model.world.enter(model.world.init(jax.random.key(0))[0], jnp.zeros(LANES, jnp.int32))
    animat = Animat.beginning(model.world, model.lifetime.born(jnp.zeros((model.genes, LANES))), scene)
    return operations(model.lifetime.move, animat)


def guess(key: jax.Array, table: jax.Array, ones: jax.Array, plastic: jax.Array, best: jax.Array) -> Any:
    strings = ones | draws.words(key, (LANES,)) & plastic
    return jnp.maximum(table[strings], best), jnp.where(table[strings] > best, strings, ones)


if __name__ == "__main__":
    words = jnp.zeros(LANES, jnp.uint32)
    counts = {f"{name} move": move(name) for name in ("perceptron", "multi-layer", "learning")}
    counts["NK guess"] = operations(guess, jax.random.key(0), jnp.zeros(2**20), words, words, jnp.zeros(LANES))
    for name, count in counts.items():
        print(
            f"{name:<18}{count:5.0f} operations; at most",
            *(f"{peak / count / 1e6:,.0f} M/s on {on};" for on, peak in PEAKS.items()),
        )
