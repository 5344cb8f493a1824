"""The parts work without the runner: evosax optimises an animat and a bit string, with them as fitness functions."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from evosax.algorithms import SimpleES
from jaxtyping import PyTree

from evojax_lab.bits import NK
from evojax_lab.forage import Forage, Network


def optimise(fitness: Callable[[jax.Array, jax.Array], jax.Array], genes: int, generations: int) -> jax.Array:
    """Maximise `fitness(key, genomes)`, which scores each row of `genes` floats. Returns each generation's mean."""
    strategy = SimpleES(population_size=64, solution=jnp.zeros(genes))
    params = strategy.default_params

    def generation(state: PyTree, key: jax.Array) -> tuple[PyTree, jax.Array]:
        ask_key, life_key, tell_key = jax.random.split(key, 3)
        genomes, state = strategy.ask(ask_key, state, params)
        scores = fitness(life_key, genomes)
        state, _ = strategy.tell(tell_key, genomes, -scores, state, params)  # evosax minimises
        return state, scores.mean()

    start = strategy.init(jax.random.key(0), jnp.zeros(genes), params)
    _, means = jax.lax.scan(generation, start, jax.random.split(jax.random.key(1), generations))
    return means


def main(generations: int = 100) -> tuple[jax.Array, jax.Array]:
    """Run both searches. Returns the mean food per life and the mean NK fitness, each by generation."""
    model = Forage(network=Network(hidden=0))
    worlds = model.world.init(jax.random.key(2))
    food = optimise(lambda key, genomes: model.evaluate(key, genomes, worlds).fitness, model.genes, generations)

    landscape = NK(n=20, k=3)
    table = landscape.init(jax.random.key(3))
    height = optimise(lambda key, genomes: landscape.fitness(table, genomes > 0), landscape.n, generations)

    print(f"food per life {food[0]:.2f} -> {food[-1]:.2f}; NK fitness {height[0]:.3f} -> {height[-1]:.3f}")
    return food, height


if __name__ == "__main__":
    main()
