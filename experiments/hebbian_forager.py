"""An example of a task: a recurrent forager learns, by a Hebbian rule, which of two kinds of item is food.

The other kind is poison. A coin decides which is which in each life, so evolution alone cannot know.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

import evojax_lab as lab

# Each kind of item has a world of its own. The animat starts at the same place in both, and moves in both at once.
WORLD = lab.forage.World(side=8, food=6, count=2, edges="torus")
HEADINGS = 4
ACTIONS = 4
INPUTS = 6  # the angle and the distance of the nearest item of each kind, the last taste, and a bias
UNITS = 4  # which are recurrent


class Animat(NamedTuple):
    """What changes from move to move.

    Attributes:
        scenes: The animat's place and what it has eaten, in the world of each kind of item.
        weights: From the inputs and the units to the units.
        units: Their last activations.
        taste: Of the last move: 1 for food, -1 for poison, and 0 for neither or both.
    """

    scenes: list[lab.forage.Scene]
    weights: jax.Array
    units: jax.Array
    taste: jax.Array | float


class Forager(eqx.Module):
    """Fitness is the food eaten less the poison.

    Attributes:
        moves: The length of a life.
        plasticity: Scales every weight's own learning rate. With 0, no weight changes.
    """

    moves: int = 150
    plasticity: float = 0.2

    def genome(self, key: jax.Array) -> dict[str, jax.Array]:
        """Draw the inborn weights, a learning rate for each, and the motor weights, which do not learn."""
        weights, rates, motor = jax.random.normal(key, (3, INPUTS + UNITS, UNITS))
        return {"weights": weights, "rates": rates, "motor": motor[:ACTIONS]}

    def environment(self, key: jax.Array) -> jax.Array:
        """Draw the x and y of the items, as [kind, item, 2]."""
        return WORLD.init(key)

    def live(self, key: jax.Array, genome: dict[str, jax.Array], items: jax.Array) -> lab.Outcome:
        """Return the fitness of one life, with the poison eaten as a measure."""
        start_key, worth_key = jax.random.split(key)
        worth = jnp.where(jax.random.bernoulli(worth_key), 1.0, -1.0) * jnp.array([1.0, -1.0])  # of each kind
        start = jax.random.randint(start_key, (), 0, HEADINGS * WORLD.side**2)

        def move(animat: Animat, _: None) -> tuple[Animat, None]:
            senses = jnp.stack([value for scene in animat.scenes for value in WORLD.sense(scene)])
            inputs = jnp.concatenate([senses, jnp.stack([animat.taste, 1.0]), animat.units])
            units = jnp.tanh(inputs @ animat.weights)
            scenes = [WORLD.step(scene, (genome["motor"] @ units).argmax()) for scene in animat.scenes]
            just_eaten = [(new.eaten - old.eaten).sum() for new, old in zip(scenes, animat.scenes, strict=True)]
            taste = worth @ jnp.stack(just_eaten)
            weights = animat.weights + self.plasticity * taste * genome["rates"] * jnp.outer(inputs, units)
            return Animat(scenes, weights, units, taste), None

        born = Animat([WORLD.enter(kind, start) for kind in items], genome["weights"], jnp.zeros(UNITS), 0.0)
        last, _ = jax.lax.scan(move, born, length=self.moves)
        eaten = jnp.stack([scene.eaten.sum() for scene in last.scenes])
        return lab.Outcome(fitness=worth @ eaten, measures={"poison": (worth < 0) @ eaten})


def main(out: str = "runs/hebbian-forager", **changes: Any) -> None:
    """Run the study in `out`, with `changes` as keywords of `lab.run`.

    Then print the poison eaten, with plasticity and without.
    """
    study = lab.load("task", settings={"task.kind": Forager}, sweep={"task.plasticity": [0, 0.2]})
    results = lab.run(study, out=out, **changes)
    print(lab.summary(results, "poison_mean").to_string(index=False))


if __name__ == "__main__":
    main()
