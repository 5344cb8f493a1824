"""An example of a model: an evosax strategy evolves a forager, and gets sweeps, resuming and statistics."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from evosax.algorithms import SimpleES
from jaxtyping import ArrayLike, PyTree

import evojax_lab as lab

FORAGE = lab.forage.Forage(network=lab.forage.Network(hidden=0), life=lab.forage.Life(count=4))


class Strategy(eqx.Module):
    """A model whose state is evosax's, beside the replicate's worlds. `size` is that of the population."""

    size: int = 32

    @property
    def strategy(self) -> SimpleES:
        """The algorithm, which searches a perceptron's weights."""
        return SimpleES(population_size=self.size, solution=jnp.zeros(FORAGE.genes))

    def init(self, key: jax.Array) -> PyTree:
        """Return a replicate's first state."""
        search = self.strategy.init(key, jnp.zeros(FORAGE.genes), self.strategy.default_params)
        return {"search": search, "worlds": FORAGE.world.init(key)}

    def step(self, key: jax.Array, state: PyTree) -> tuple[PyTree, dict[str, ArrayLike]]:
        """Run one generation, and return the next state and the metrics."""
        params = self.strategy.default_params
        ask_key, life_key, tell_key = jax.random.split(key, 3)
        genomes, search = self.strategy.ask(ask_key, state["search"], params)
        food = FORAGE.evaluate(life_key, genomes, state["worlds"]).fitness
        search, _ = self.strategy.tell(tell_key, genomes, -food, search, params)  # evosax minimises
        return state | {"search": search}, {"food": food.mean(), "evaluations": self.size}


def main(out: str = "runs/evosax", **changes: Any) -> None:
    """Run the study in `out`, with `changes` as keywords of `lab.run`.

    Then compare two sizes of population at equal evaluations.
    """
    results = lab.run(lab.load(Strategy, sweep={"size": [16, 64]}), out=out, **changes)
    budget = float(results["evaluations"].sum("generation").min())  # all that the smaller population spends
    print(lab.compare(results, "food", {"size": 16}, budget=budget).to_string(index=False))


if __name__ == "__main__":
    main()
