"""A recurrent forager must learn, by a Hebbian rule, which of two kinds of item is food today and which poison."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

import evojax_lab as lab

WORLD, UNITS = lab.forage.World(side=8, food=6, count=2, edges="torus"), 4  # a "world" for each kind of item


class Forager(eqx.Module):
    moves: int = 150
    plasticity: float = 0.2

    def genome(self, key: jax.Array) -> dict[str, jax.Array]:
        weights, rates, motor = jax.random.normal(key, (3, 6 + UNITS, UNITS))
        return {"weights": weights, "rates": rates, "motor": motor[:4]}

    def environment(self, key: jax.Array) -> jax.Array:
        return WORLD.init(key)

    def live(self, key: jax.Array, genome: dict[str, jax.Array], items: jax.Array) -> lab.Outcome:
        placing, tasting = jax.random.split(key)
        worth = jnp.where(jax.random.bernoulli(tasting), 1.0, -1.0) * jnp.array([1.0, -1.0])
        start = jax.random.randint(placing, (), 0, 4 * WORLD.side**2)

        def move(carry: Any, _: None) -> tuple[Any, None]:
            scenes, weights, units, taste = carry
            senses = jnp.stack([value for scene in scenes for value in WORLD.sense(scene)])
            inputs = jnp.concatenate([senses, jnp.stack([taste, 1.0]), units])
            units = jnp.tanh(inputs @ weights)
            after = [WORLD.step(scene, (genome["motor"] @ units).argmax()) for scene in scenes]
            taste = worth @ jnp.stack([(new.eaten - old.eaten).sum() for new, old in zip(after, scenes, strict=True)])
            return (
                after,
                weights + self.plasticity * taste * genome["rates"] * jnp.outer(inputs, units),
                units,
                taste,
            ), None

        born = [WORLD.enter(kind, start) for kind in items], genome["weights"], jnp.zeros(UNITS), 0.0
        eaten = jnp.stack([scene.eaten.sum() for scene in jax.lax.scan(move, born, length=self.moves)[0][0]])
        return lab.Outcome(fitness=worth @ eaten, measures={"poison": (worth < 0) @ eaten})


def main(out: str = "runs/hebbian-forager", **changes: Any) -> None:
    study = lab.load("task", settings={"task.kind": Forager}, sweep={"task.plasticity": [0, 0.2]})
    print(lab.summary(lab.run(study, out=out, **changes), "poison_mean").to_string(index=False))


if __name__ == "__main__":
    main()
