"""A flax network balances gymnax's pole. Does a genetic algorithm or SNES, an evolution strategy, get there sooner?

It needs gymnax, flax and evosax: pip install "evojax-lab[lives,evosax]"
"""

from typing import Any

import equinox as eqx
import flax.linen as nn
import gymnax
import jax
import jax.numpy as jnp
from jaxtyping import PyTree

import evojax_lab as lab

WORLD, PARAMS = gymnax.make("CartPole-v1")


class Balancer(eqx.Module):
    """The genome is the parameters of a policy, and fitness is the return of one episode."""

    hidden: int = 8
    steps: int = 500

    @property
    def policy(self) -> nn.Module:
        """A network from an observation to a score for each action."""
        return nn.Sequential([nn.Dense(self.hidden), jnp.tanh, nn.Dense(WORLD.num_actions)])

    def genome(self, key: jax.Array) -> PyTree:
        """Draw the parameters as flax does."""
        return self.policy.init(key, jnp.zeros(WORLD.obs_shape))

    def live(self, key: jax.Array, genome: PyTree, environment: None) -> jax.Array:
        """Return the summed rewards of the first episode."""

        def step(carry: PyTree, key: jax.Array) -> tuple[PyTree, None]:
            seen, state, is_alive, total = carry
            action = jnp.argmax(self.policy.apply(genome, seen))
            seen, state, reward, ended, timed_out, _ = WORLD.step(key, state, action, PARAMS)
            # gymnax begins another episode by itself, so later rewards are masked.
            return (seen, state, is_alive & ~(ended | timed_out), total + is_alive * reward), None

        reset_key, step_key = jax.random.split(key)
        start = (*WORLD.reset(reset_key, PARAMS), True, 0.0)
        (*_, total), _ = jax.lax.scan(step, start, jax.random.split(step_key, self.steps))
        return total


def study() -> lab.Study:
    """Return the study. Its sizes and rates were fixed before it was first run."""
    arms = {
        "ga": {"mutation.kind": "gaussian", "mutation.sigma": 0.1},
        "snes": {"search.kind": "evosax:SNES", "search.std_init": 0.1},
    }
    return lab.load(
        "task", settings={"task.kind": Balancer, "population": 64}, arms=arms, replicates=50, generations=50
    )


def main(out: str = "runs/gymnax-world", **changes: Any) -> None:
    """Run the study in `out`, with `changes` as keywords of `lab.run`.

    Then compare the last mean return, and how soon it reaches 400.
    """
    results = lab.run(study(), out=out, **changes)
    for table in (
        lab.compare(results, "fitness_mean", {"arm": "ga"}),
        lab.compare(results, "fitness_mean", {"arm": "ga"}, above=400),
    ):
        print(table.attrs["measure"], table.to_string(index=False), sep="\n")


if __name__ == "__main__":
    main()
