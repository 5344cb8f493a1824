"""Meta-learning by the Baldwin effect, after Fernando et al. (2018): can evolution find weights that learn fast?

A network fits sine waves from a few points. Its first weights and its learning rate are genes. Darwinian agents do not
learn, Baldwinian ones learn and pass on what they were born with, and Lamarckian ones pass on what they learned.
"""

import itertools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import PyTree

import evojax_lab as lab

Layers = list[tuple[jax.Array, jax.Array]]  # the weights and the biases of each


def squared_error(layers: Layers, x: jax.Array, y: jax.Array) -> jax.Array:
    """Return the mean squared error of a ReLU network on these points."""
    for weights, biases in layers[:-1]:
        x = jax.nn.relu(x @ weights + biases)
    weights, biases = layers[-1]
    return ((x @ weights + biases - y) ** 2).mean()


class Sinusoids(eqx.Module):
    """For each wave, an agent starts from its inborn weights, learns from some points, and is tested on others."""

    hidden: int = 40
    waves: int = 5
    points: int = 10
    steps: int = 5  # of gradient descent, on each wave

    def genome(self, key: jax.Array) -> PyTree:
        """Draw the inborn weights. The gene `rate` starts at 0, which stands for a learning rate of 0.01."""
        shapes = itertools.pairwise((1, self.hidden, self.hidden, 1))
        layers = [
            (jax.random.normal(key, shape) / shape[0] ** 0.5, jnp.zeros(shape[1]))
            for key, shape in zip(jax.random.split(key, 3), shapes, strict=True)
        ]
        return {"layers": layers, "rate": jnp.zeros(())}

    def environment(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Return x and y, each as [wave, 2, point, 1]. The second axis has the points to learn from, then the test."""
        amplitude_key, phase_key, x_key = jax.random.split(key, 3)
        amplitude = jax.random.uniform(amplitude_key, (self.waves, 1, 1, 1), minval=0.1, maxval=5)
        phase = jax.random.uniform(phase_key, (self.waves, 1, 1, 1), maxval=jnp.pi)
        x = jax.random.uniform(x_key, (self.waves, 2, self.points, 1), minval=-5, maxval=5)
        return x, amplitude * jnp.sin(x + phase)

    def live(self, key: jax.Array, genome: PyTree, waves: tuple[jax.Array, jax.Array]) -> lab.Outcome:
        """Return the negative test error as fitness, and the weights after the last wave as what was learned."""
        # On this scale, a mutation of 0.02, which suits a weight, changes the rate by about a fifth.
        rate = 0.01 * jnp.exp(10 * genome["rate"])

        def meet(_: Layers, wave: tuple[jax.Array, jax.Array]) -> tuple[Layers, jax.Array]:
            x, y = wave

            def descend(_: int, layers: Layers) -> Layers:
                slopes = jax.grad(squared_error)(layers, x[0], y[0])
                return jax.tree.map(lambda weight, slope: weight - rate * slope, layers, slopes)

            learned = jax.lax.fori_loop(0, self.steps, descend, genome["layers"])
            return learned, squared_error(learned, x[1], y[1])

        after_the_last, errors = jax.lax.scan(meet, genome["layers"], waves)
        return lab.Outcome(-errors.mean(), genome | {"layers": after_the_last}, measures={"rate": rate})


def study() -> lab.Study:
    """Return the study. Its sizes and rates were fixed before it was first run."""
    settings = {"task.kind": Sinusoids, "population": 100, "change.every": 1}
    settings |= {"mutation.kind": "gaussian", "mutation.sigma": 0.02, "crossover.kind": "none", "search.std_init": 0.02}
    return lab.load(
        "task",
        settings=settings,
        arms={"darwin": {"task.steps": 0}, "baldwin": {}, "lamarck": {"learner.lamarckian": True}},
        sweep={"search.kind": ["genetic", "evosax:SNES"]},
        metrics=["fitness_median", "fitness_best"],
        replicates=8,
        generations=300,
    )


def main(out: str = "runs/sinusoids", **changes: Any) -> None:
    """Run the study in `out`, with `changes` as keywords of `lab.run`.

    Then print the arms' late fitness and learning rates, then their champions' held-out scores.
    """
    results = lab.run(study(), out=out, **changes)
    # Each generation has waves of its own, so one generation alone is noisy.
    last = int(results.generation[-1])
    late = (last * 5 // 6 + 1, last)  # the last sixth
    for table in (
        lab.summary(results, "fitness_median", window=late),
        lab.summary(results, "rate_best", window=late),
        lab.compare(results, "fitness_median", {"arm": "darwin"}, window=late),
    ):
        print(table.attrs["measure"], table.to_string(index=False), sep="\n")
    # Each replicate's champion, on waves that evolution never saw.
    tested = lab.retest(out, environments=200, study=study())
    print(lab.summary(tested, ["fitness_in_run", "fitness_mean"], text=True).to_string(index=False))
    print(lab.compare(tested, "fitness_mean", {"arm": "darwin"}).to_string(index=False))


if __name__ == "__main__":
    main()
