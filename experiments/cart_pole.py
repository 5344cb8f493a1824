"""A task of one's own: balance a pole on a cart, and learn within a lifetime by trying nearby weights."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

import evojax_lab as lab


class CartPole(eqx.Module):
    episodes: int = 5
    steps: int = 200
    exploration: float = 0.3  # the spread of each episode's trial around the best weights so far

    def genome(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        weights = jax.random.normal(key, (5, 6))
        return weights[:4], weights[4]

    def live(self, key: jax.Array, genome: Any, environment: None) -> lab.Outcome:
        def episode(best: Any, key: jax.Array) -> tuple[Any, jax.Array]:
            trying, starting = jax.random.split(key)
            tried = jax.tree.map(lambda old, step: old + self.exploration * step, best[0], self.genome(trying))
            score = self.balanced(tried, jax.random.uniform(starting, (4,), minval=-0.1, maxval=0.1))
            return jax.tree.map(lambda new, old: jnp.where(score > best[1], new, old), (tried, score), best), score

        (learned, _), scores = jax.lax.scan(episode, (genome, 0.0), jax.random.split(key, self.episodes))
        return lab.Outcome(scores.mean(), learned, self.episodes, {"first": scores[0], "last": scores[-1]})

    def balanced(self, network: Any, start: jax.Array) -> jax.Array:
        """The share of the steps that the pole stays up, by the equations of Barto, Sutton & Anderson (1983)."""

        def step(carry: Any, _: None) -> tuple[Any, None]:
            state, is_up, count = carry
            (_, speed, angle, spin), push = state, 10 * jnp.tanh(jnp.tanh(state @ network[0]) @ network[1])
            shove = (push + 0.05 * spin**2 * jnp.sin(angle)) / 1.1
            turn = (9.8 * jnp.sin(angle) - jnp.cos(angle) * shove) / (0.5 * (4 / 3 - jnp.cos(angle) ** 2 / 11))
            moved = state + 0.02 * jnp.stack([speed, shove - turn * jnp.cos(angle) / 22, spin, turn])
            is_up &= (jnp.abs(moved[0]) < 2.4) & (jnp.abs(moved[2]) < 0.21)
            return (jnp.where(is_up, moved, state), is_up, count + is_up), None

        return jax.lax.scan(step, (start, True, 0), length=self.steps)[0][2] / self.steps


def main(out: str = "runs/cart-pole", **changes: Any) -> None:
    study = lab.load(
        "task", settings={"task.kind": CartPole}, sweep={"learner.lamarckian": [False, True]}, generations=15
    )
    results = lab.run(study, out=out, **changes)
    print(lab.compare(results, "fitness_mean", {"learner.lamarckian": False}, above=0.8).to_string(index=False))


if __name__ == "__main__":
    main()
