"""An example of a task: agents balance a pole on a cart, and learn within a lifetime by trying nearby weights."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

import evojax_lab as lab

Network = tuple[jax.Array, jax.Array]  # the weights of the hidden layer, [4, 6], and of the output, [6]
Best = tuple[Network, jax.Array]  # the best network so far, and its score
Episode = tuple[jax.Array, jax.Array, jax.Array]  # the state, whether the pole is still up, and the steps that it was

# The constants of Barto, Sutton & Anderson (1983), in SI units.
GRAVITY = 9.8
GREATEST_FORCE = 10
TOTAL_MASS = 1.1
HALF_LENGTH = 0.5  # of the pole
POLE_MOMENT = 0.05  # the pole's mass times its half length
TOTAL_OVER_POLE_MASS = 11
TOTAL_OVER_POLE_MOMENT = 22
TIME_STEP = 0.02
GREATEST_POSITION = 2.4
GREATEST_ANGLE = 0.21


class CartPole(eqx.Module):
    """In each episode an agent tries weights near its best so far, and keeps them if they do better.

    Attributes:
        episodes: The episodes in a life.
        steps: The length of an episode.
        exploration: The standard deviation of a trial around the best weights so far.
    """

    episodes: int = 5
    steps: int = 200
    exploration: float = 0.3

    def genome(self, key: jax.Array) -> Network:
        """Draw a network with standard normal weights."""
        weights = jax.random.normal(key, (5, 6))
        return weights[:4], weights[4]

    def live(self, key: jax.Array, genome: Network, environment: None) -> lab.Outcome:
        """Return the mean score of all episodes as fitness, and the best network as what was learned."""

        def episode(best: Best, key: jax.Array) -> tuple[Best, jax.Array]:
            best_network, best_score = best
            noise_key, start_key = jax.random.split(key)
            noise = self.genome(noise_key)
            tried = jax.tree.map(lambda old, step: old + self.exploration * step, best_network, noise)
            score = self.balanced(tried, jax.random.uniform(start_key, (4,), minval=-0.1, maxval=0.1))
            best = jax.tree.map(lambda new, old: jnp.where(score > best_score, new, old), (tried, score), best)
            return best, score

        (learned, _), scores = jax.lax.scan(episode, (genome, 0.0), jax.random.split(key, self.episodes))
        return lab.Outcome(
            scores.mean(), learned, evaluations=self.episodes, measures={"first": scores[0], "last": scores[-1]}
        )

    def balanced(self, network: Network, start: jax.Array) -> jax.Array:
        """Return the share of an episode's steps for which a network keeps the pole up.

        A state, such as `start`, holds the cart's position and speed, then the pole's angle and angular speed.
        """
        hidden_weights, output_weights = network

        def step(carry: Episode, _: None) -> tuple[Episode, None]:
            state, is_up, steps_up = carry
            force = GREATEST_FORCE * jnp.tanh(jnp.tanh(state @ hidden_weights) @ output_weights)
            _, speed, angle, spin = state
            push = (force + POLE_MOMENT * spin**2 * jnp.sin(angle)) / TOTAL_MASS
            torque = GRAVITY * jnp.sin(angle) - jnp.cos(angle) * push
            angular_acceleration = torque / (HALF_LENGTH * (4 / 3 - jnp.cos(angle) ** 2 / TOTAL_OVER_POLE_MASS))
            acceleration = push - angular_acceleration * jnp.cos(angle) / TOTAL_OVER_POLE_MOMENT
            moved = state + TIME_STEP * jnp.stack([speed, acceleration, spin, angular_acceleration])
            is_up &= (jnp.abs(moved[0]) < GREATEST_POSITION) & (jnp.abs(moved[2]) < GREATEST_ANGLE)
            return (jnp.where(is_up, moved, state), is_up, steps_up + is_up), None

        (_, _, steps_up), _ = jax.lax.scan(step, (start, True, 0), length=self.steps)
        return steps_up / self.steps


def main(out: str = "runs/cart-pole", **changes: Any) -> None:
    """Run the study in `out`, with `changes` as keywords of `lab.run`.

    Then compare how soon mean fitness reaches 0.8, with Lamarckian inheritance and without.
    """
    study = lab.load(
        "task", settings={"task.kind": CartPole}, sweep={"learner.lamarckian": [False, True]}, generations=15
    )
    results = lab.run(study, out=out, **changes)
    print(lab.compare(results, "fitness_mean", {"learner.lamarckian": False}, above=0.8).to_string(index=False))


if __name__ == "__main__":
    main()
