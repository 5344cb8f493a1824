"""A loop of your own around `step`. With the runner's keys, it gives the runner's replicates exactly."""

from typing import Any

import jax
import jax.numpy as jnp

import evojax_lab as lab
from evojax_lab.evolution import State

WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}  # XLA uses only half of an AVX-512 register by default


def main(**changes: Any) -> dict[str, jax.Array]:
    """Evolve the default cell of `nk-diversity`, with `changes` as keywords of `lab.load`.

    Returns each metric as an array [replicate, generation].
    """
    study = lab.load("nk-diversity", **changes)
    model = study.model()

    def evolve(replicate: jax.Array) -> dict[str, jax.Array]:
        def step(state: State, _: None) -> tuple[State, dict[str, jax.Array]]:
            return model.step(lab.step_key(study.seed, replicate, state.generation), state)

        first = model.init(lab.init_key(study.seed, replicate))
        _, metrics = jax.lax.scan(step, first, length=study.generations)
        return metrics

    metrics = jax.jit(jax.vmap(evolve), compiler_options=WIDE_VECTORS)(jnp.arange(study.replicates))
    print(f"final fitness {metrics['fitness_mean'][:, -1].mean():.3f}")
    return metrics


if __name__ == "__main__":
    main()
