"""Why does learning raise mean fitness and lower the best? Harvey (1996) proposed that it repairs what mutation broke.

If so, mutated children gain more from learning than their unmutated parents do.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import evojax_lab as lab

LEARNING_RATE = 0.6


def gains(study: lab.Study, out: str, evolved_at: float, replicate: int) -> tuple[jax.Array, jax.Array]:
    """Return the food per life that learning adds to the parents of a last generation, and to their mutated children.

    The population is that of one replicate in the folder `out`, which evolved at the learning rate `evolved_at`.
    """
    learner = study.model({"learner.rate": LEARNING_RATE})
    innate = study.model({"learner.rate": 0})
    selection_key, mutation_key, life_key = jax.random.split(jax.random.key(replicate), 3)
    worlds = learner.init(lab.init_key(study.seed, replicate)).environment
    genomes = lab.final_population(out, {"learner.rate": evolved_at}, replicate)

    as_evolved = learner if evolved_at else innate
    fitness = as_evolved.evaluate(selection_key, genomes, worlds).fitness
    parents = jnp.asarray(genomes[learner.selection(selection_key, fitness, len(genomes))])
    children = learner.mutation(mutation_key, parents)

    def gain(animats: jax.Array) -> jax.Array:
        # One key gives both models the same fresh lives.
        with_learning = learner.evaluate(life_key, animats, worlds).fitness
        without = innate.evaluate(life_key, animats, worlds).fitness
        return (with_learning - without).mean()

    return gain(parents), gain(children)


def main(out: str = "runs/forage-lifetime", **changes: Any) -> None:
    """Run the study in `out`, with `changes` as keywords of `lab.load`, and print what learning adds."""
    study = lab.load("forage-lifetime", **changes)
    lab.run(study, out=out)
    for evolved_at in (LEARNING_RATE, 0):  # genomes that evolved with learning, and genomes that never met it
        by_replicate = [gains(study, out, evolved_at, replicate) for replicate in range(study.replicates)]
        for who, gain in zip(("parents", "children"), np.transpose(by_replicate), strict=True):
            print(f"evolved at rate {evolved_at}: {who} gain {lab.mean_interval(gain)} food per life from learning")


if __name__ == "__main__":
    main()
