"""One job for `benchmarks.wide`, done twice in a process of its own. It uses only what every version has.

Prints the process's CPU seconds up to the end of the first time, and those of the quickest later time.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import evojax_lab as lab


def through_run(study: Any) -> Callable[[], object]:
    return lambda: lab.run(study, quiet=True)


def through_own_jit(study: Any, vector_bits: int = 512) -> Callable[[], object]:
    model = study.model()

    def evolve(replicate: jax.Array) -> Any:
        def step(state: Any, generation: jax.Array) -> Any:
            return model.step(lab.step_key(0, replicate, generation), state)

        return jax.lax.scan(step, model.init(lab.init_key(0, replicate)), np.arange(study.generations))[1]

    batch = jax.jit(jax.vmap(evolve), compiler_options={"xla_cpu_prefer_vector_width": vector_bits})
    return lambda: jax.block_until_ready(batch(np.arange(study.replicates)))


def main() -> None:
    way, base, changes = json.loads(sys.argv[1])
    ways = {"run": through_run, "jit": through_own_jit, "plain-jit": lambda study: through_own_jit(study, 256)}
    job, ends = ways[way](lab.load(base, **changes)), []
    for _ in range(3):
        job()
        ends.append(time.process_time())
    print(json.dumps([ends[0], min(np.diff(ends))]))


if __name__ == "__main__":
    main()
