"""Which form a life gets. `benchmarks.lives` shows that these are the fast ones."""

import functools

import jax
import jax.numpy as jnp
import pytest

from benchmarks.lives import networks, tables
from evojax_lab import lanes
from tests.support import keys, with_mosaic

pytestmark = pytest.mark.usefixtures("lenient")


def choice_for(task, platform, agents=100):
    found, key = [], keys(1)[0]

    def trace(environment):
        arguments = keys(1), jax.eval_shape(jax.vmap(task.genome), keys(1))
        life = functools.partial(lanes.trace_life, lambda key, genome: task.live(key, genome, environment), arguments)
        found.append(lanes.choose(lambda: life()[0], platform, agents))

    jax.eval_shape(trace, jax.eval_shape(task.environment, key) if hasattr(task, "environment") else None)
    return found[0]


@pytest.mark.parametrize(
    ("task", "agents", "form"),
    [
        (tables.Bandit(), 100, "tiles"),
        (tables.QLearner(256), 100, "tiles"),
        (networks.Median(8), 100, "tiles"),
        (networks.Median(8), 4, "vmap"),
        (networks.Controller(32), 100, "vmap"),
        (networks.Controller(32), 1000, "small blocks"),
        (networks.Controller(256), 100, "one at a time"),
        (networks.Median(48), 100, "one at a time"),
        (tables.Weather(64), 1000, "vmap"),
    ],
    ids=repr,
)
def test_a_cpu_takes_the_form_that_suits_the_life_and_the_population(task, agents, form):
    choice = choice_for(task, "cpu", agents)
    assert (choice.form, choice.fallback_reason) == (form, None)


@with_mosaic
@pytest.mark.parametrize(
    ("task", "form", "reason"),
    [
        (networks.Controller(16), "threads", ""),
        (networks.Sleeper(), "threads", ""),
        (tables.Grazer(8), "threads", ""),
        (tables.Reader(64), "threads", ""),
        (networks.Controller(32), "float32 vmap", "state is 1,544 numbers"),
        (tables.Grazer(64), "float32 vmap", "large array"),
        (networks.Classifier(), "float32 vmap", ""),
    ],
    ids=repr,
)
def test_a_gpu_fuses_small_lives_that_loop(task, form, reason):
    choice = choice_for(task, "gpu")
    assert choice.form == form
    assert reason in (choice.fallback_reason or "")
    assert bool(reason) == bool(choice.fallback_reason)


def test_replicates_share_tiles_only_without_opaque_steps_or_much_shared_work():
    assert choice_for(tables.Bandit(), "cpu").joins_replicates
    assert not choice_for(networks.Median(8, steps=50), "cpu").joins_replicates
    assert not choice_for(tables.Weather(4), "cpu").joins_replicates


def test_a_large_table_is_not_gone_through_at_each_step():
    def largest_in_loop(task):
        arguments = keys(1), jnp.zeros((1, task.states, 4))
        life = lanes.trace_life(lambda key, genome: task.live(key, genome, None), arguments)[0]
        [loop] = (step for step in life.program("tiles").steps if hasattr(step, "body"))
        return max(step.output.size for step in loop.body.steps if step.name != "put")

    assert largest_in_loop(tables.QLearner(4096)) == largest_in_loop(tables.QLearner(256)) == 4
