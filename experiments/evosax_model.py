"""A model of one's own: an evosax strategy evolves a forager, and gets sweeps, resuming and statistics."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from evosax.algorithms import SimpleES

import evojax_lab as lab

FORAGE = lab.forage.Forage(network=lab.forage.Network(hidden=0), life=lab.forage.Life(count=4))


class Strategy(eqx.Module):
    size: int = 32

    @property
    def strategy(self) -> SimpleES:
        return SimpleES(population_size=self.size, solution=jnp.zeros(FORAGE.genes))

    def init(self, key: jax.Array) -> dict[str, Any]:
        search = self.strategy.init(key, jnp.zeros(FORAGE.genes), self.strategy.default_params)
        return {"search": search, "worlds": FORAGE.world.init(key)}

    def step(self, key: jax.Array, state: dict[str, Any]) -> tuple[dict[str, Any], dict[str, jax.Array]]:
        (asking, living, telling), params = jax.random.split(key, 3), self.strategy.default_params
        genomes, search = self.strategy.ask(asking, state["search"], params)
        food = FORAGE.evaluate(living, genomes, state["worlds"]).fitness
        search, _ = self.strategy.tell(telling, genomes, -food, search, params)  # evosax minimises
        return state | {"search": search}, {"food": food.mean(), "evaluations": self.size}


def main(out: str = "runs/evosax", **changes: Any) -> None:
    results = lab.run(lab.load(Strategy, sweep={"size": [16, 64]}), out=out, **changes)
    budget = float(results["evaluations"].sum("generation").min())
    print(lab.compare(results, "food", {"size": 16}, budget=budget).to_string(index=False))


if __name__ == "__main__":
    main()
