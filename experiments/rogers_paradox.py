"""Rogers' paradox: social learning spreads because it is cheap, but does the population gain by it?

The right behaviour changes now and then. An individual learner pays to find it out. A social learner copies, for free,
what another member of its group did a step before, which may be out of date.
"""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

import evojax_lab as lab


class Learners(eqx.Module):
    """The one gene says whether an agent learns socially. A step pays 1, and 1 more for the right behaviour."""

    steps: int = 100
    change: float = 0.1  # the chance in each step that another behaviour becomes right
    cost: float = 0.2  # of learning individually, in each step
    copying: bool = True  # without it, the gene is silent and all learn individually

    def genome(self, key: jax.Array) -> jax.Array:
        """Draw the gene. A tenth of the first generation learn socially."""
        return jax.random.bernoulli(key, 0.1)

    def live_together(self, key: jax.Array, genomes: jax.Array, environment: None) -> lab.Outcome:
        """Return each member's mean payoff for a step, with whether it learned socially as a measure."""
        is_social = genomes & self.copying
        size = len(genomes)

        def step(was_right: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
            change_key, copy_key = jax.random.split(key)
            still_right = was_right & ~jax.random.bernoulli(change_key, self.change)
            another = (jnp.arange(size) + jax.random.randint(copy_key, (size,), 1, size)) % size
            is_right = ~is_social | still_right[another]
            return is_right, is_right

        _, is_right = jax.lax.scan(step, ~is_social, jax.random.split(key, self.steps))
        fitness = 1 + is_right.mean(axis=0) - jnp.where(is_social, 0, self.cost)
        return lab.Outcome(fitness, measures={"social": is_social})


def switch_strategy(key: jax.Array, genome: jax.Array, rate: float = 0.001) -> jax.Array:
    """Mutate a genome: with chance `rate`, the child learns in the other way."""
    return genome ^ jax.random.bernoulli(key, rate)


def study() -> lab.Study:
    """Return the study. Its sizes and rates were fixed before it was first run."""
    settings = {"task.kind": Learners, "population": 1000, "group.size": 20}
    # Offspring are in proportion to payoff, as in the theory.
    settings |= {"selection.kind": "proportional", "crossover.kind": "none", "mutation.kind": switch_strategy}
    return lab.load("task", settings=settings, sweep={"task.copying": [False, True]}, replicates=20, generations=400)


def main(out: str = "runs/rogers-paradox", **changes: Any) -> None:
    """Run the study in `out`, with `changes` as keywords of `lab.run`.

    Then print the share of social learners and the gain in fitness, early and late.
    """
    results = lab.run(study(), out=out, **changes)
    last = int(results.generation[-1])
    last_quarter = (last * 3 // 4 + 1, last)
    for window in ((0, 0), last_quarter):
        for table in (
            lab.summary(results, "social_mean", window=window),
            lab.compare(results, "fitness_mean", {"task.copying": False}, window=window),
        ):
            print(table.attrs["measure"], table.to_string(index=False), sep="\n")


if __name__ == "__main__":
    main()
