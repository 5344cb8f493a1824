"""Models and tasks as a user would write them."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

import evojax_lab as lab


class Drift(eqx.Module):
    """Neutral Wright-Fisher drift."""

    size: int = 25

    def init(self, key):
        return jnp.arange(self.size, dtype=jnp.int32) % 2

    def step(self, key, state):
        share = state.astype(jnp.float32).mean()
        return jax.random.choice(key, state, state.shape), {"heterozygosity": 2 * share * (1 - share)}


class Walker(NamedTuple):
    place: jax.Array
    key: jax.Array


class Nested(eqx.Module):
    pull: float = 0.1

    def init(self, key):
        walker = Walker(jax.random.normal(key, (3,), jnp.float32), jax.random.fold_in(key, 7))
        return {"walkers": [walker], "steps": 0, "rough": jnp.ones(2, jnp.bfloat16), "squash": jnp.tanh}

    def step(self, key, state):
        [walker] = state["walkers"]
        mine, later = jax.random.split(walker.key)
        place = state["squash"](walker.place * self.pull) + jax.random.normal(mine, (3,), jnp.float32)
        after = state | {"walkers": [Walker(place, later)], "steps": state["steps"] + 1, "rough": state["rough"] * 1.1}
        return after, {
            "place": place,
            "steps": state["steps"],
            "luck": jax.random.uniform(key),
            "evaluations": 2**24 - 1,
        }


class Sphere(eqx.Module):
    """Learning takes one step toward the centre, and a pupil starts at its teacher's place."""

    step: float = 0.5

    def genome(self, key):
        return {
            "x": jax.random.normal(key, (2,), jnp.float32),
            "y": jax.random.normal(jax.random.fold_in(key, 1), (), jnp.float32),
        }

    def environment(self, key):
        return jax.random.normal(key, (2,), jnp.float32)

    def teach(self, key, genome, teacher):
        return teacher

    def live(self, key, genome, centre):
        learned = genome | {"x": genome["x"] + self.step * (centre - genome["x"])}
        measures = {"y": genome["y"], "luck": jax.random.uniform(key), "centre": centre}
        return lab.Outcome(-((learned["x"] - centre) ** 2).sum(), learned, 3, measures)


class Network(eqx.Module):
    def genome(self, key):
        return eqx.nn.MLP(2, "scalar", 2, 1, jnp.tanh, key=key)

    def live(self, key, genome, environment):
        return genome(jnp.ones(2, jnp.float32))


class Counting(eqx.Module):
    def genome(self, key):
        return jax.random.randint(key, (6,), 0, 3, jnp.int32)

    def live(self, key, genome, environment):
        return genome.sum()


def count_up(key, genome):
    return genome + jax.random.bernoulli(key, 0.2, genome.shape).astype(jnp.int32)


class Homing(eqx.Module):
    """Noisy steps toward a place that each replicate draws. Every draw names its dtype, as the built-in models' do."""

    pace: float = 0.5

    def genome(self, key):
        # A normal draw ends in a product, whose rounding XLA may fuse with a sum that follows in the same program.
        return jax.random.uniform(key, (3,), jnp.float32)

    def environment(self, key):
        return jax.random.uniform(key, (3,), jnp.float32)

    def live(self, key, genome, home):
        def stride(place, key):
            return place + self.pace * (home - place + jax.random.uniform(key, (3,), jnp.float32)), None

        place, _ = jax.lax.scan(stride, genome, jax.random.split(key, 4))
        return lab.Outcome(1 / (1 + abs(place - home).sum()), place, evaluations=4)


class Meeting(eqx.Module):
    """Agents that live together. Each counts its meetings, and is known to the others by a gene."""

    def genome(self, key):
        return {"name": jax.random.uniform(key, (), jnp.float32), "meetings": jnp.float32(0)}

    def teach(self, key, genome, teacher):
        return genome | {"meetings": genome["meetings"] + teacher["meetings"]}

    def live_together(self, key, genomes, environment):
        names = genomes["name"]

        def chat(heard, key):
            return heard + jax.random.uniform(key, names.shape, jnp.float32) * names[::-1], None

        heard, _ = jax.lax.scan(chat, names, jax.random.split(key, 8))
        learned = genomes | {"meetings": genomes["meetings"] + 1}
        measures = {"own": names, "others": names.sum() - names, "heard": heard}
        return lab.Outcome(names + genomes["meetings"], learned, 2, measures)
