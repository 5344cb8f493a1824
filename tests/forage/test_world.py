import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from evojax_lab.forage import Scene, World
from evojax_lab.forage.senses import REACH
from tests.reference import forage as reference
from tests.support import keys

TIES = ("greatest_angle", "smallest_angle", "first")
EDGES = ("open", "walls", "torus")


def scenes(foods, x, y, heading, eaten=None):
    foods = np.array(foods, np.int32)
    eaten = np.zeros(foods.shape[:2], np.int32) if eaten is None else eaten
    return Scene(foods, eaten, *(np.broadcast_to(np.int32(v), len(foods)) for v in (x, y, heading)))


def remaining(scene):
    return [cell for cell, gone in zip(scene.food.tolist(), scene.eaten, strict=True) if not gone]


def each(batch):
    return (Scene(*fields) for fields in zip(*map(np.asarray, batch), strict=True))


def assert_sensed_as_reference(world, batch):
    expected = [reference.sense(world, remaining(s), int(s.x), int(s.y), int(s.heading)) for s in each(batch)]
    np.testing.assert_allclose(np.transpose(jax.vmap(world.sense)(batch)), expected, atol=1.5e-7, rtol=2e-7)


@pytest.mark.parametrize("tie", TIES)
@pytest.mark.parametrize("reach", [63, 64, 90, 91, 127, 128, REACH])
def test_sensing_at_every_offset_and_heading(tie, reach):
    span = range(-63, 64) if reach == 63 else [*range(-9, 10), reach, -reach, reach - 1]
    offsets = [offset for offset in itertools.product(span, repeat=2) if offset != (0, 0)]
    x, y = -120, 1023  # whose products overflow
    foods = np.repeat(offsets, 4, axis=0)[:, None] + (x, y)
    assert_sensed_as_reference(World(tie=tie, reach=reach), scenes(foods, x, y, np.tile(range(4), len(offsets))))


@pytest.mark.parametrize("tie", TIES)
@pytest.mark.parametrize("reach", [8, REACH])
def test_every_tie_between_two_foods(tie, reach):
    near = [offset for offset in itertools.product(range(-8, 9), repeat=2) if offset != (0, 0)]
    pairs = [(a, b) for a, b in itertools.permutations(near, 2) if np.dot(a, a) == np.dot(b, b)]
    assert_sensed_as_reference(
        World(tie=tie, reach=reach), scenes(np.repeat(pairs, 4, axis=0), 0, 0, np.tile(range(4), len(pairs)))
    )


def test_eighths_of_a_turn_are_exact():
    around = np.array([(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)])
    foods = np.concatenate([around * distance for distance in range(1, 60)])[:, None]
    assert jax.vmap(World().sense)(scenes(foods, 0, 0, 0)).angle.tolist() == [i / 8 for i in range(8)] * 59


@pytest.mark.parametrize(("side", "food"), [(4, 3), (7, 40)])
@pytest.mark.parametrize(
    ("edges", "tie"), [*zip(EDGES, TIES, strict=True), ("open", "first"), ("torus", "greatest_angle")]
)
def test_stepping_and_sensing_in_random_scenes(side, food, edges, tie):
    world, random = World(side=side, food=food, count=400, edges=edges, tie=tie), np.random.default_rng(0)
    before = jax.vmap(world.reset)(keys(400), world.init(jax.random.key(1)))
    before = before._replace(eaten=np.int32(random.random((400, food)) < random.random((400, 1))))
    actions = random.integers(0, 4, 400, np.int32)
    after = jax.vmap(world.step)(before, actions)
    for old, action, new in zip(each(before), actions, each(after), strict=True):
        expected = reference.step(world, remaining(old), int(old.x), int(old.y), int(old.heading), action)
        assert (remaining(new), new.x, new.y, new.heading) == expected
    assert_sensed_as_reference(world, after)
    assert_sensed_as_reference(world.for_lives_of(1), after)


def test_food_lies_evenly_on_distinct_cells():
    food = np.asarray(World(side=3, food=8, count=3000).init(jax.random.key(0)))
    cells = food[..., 0] + 3 * food[..., 1]
    assert all(len(set(row)) == 8 for row in cells.tolist())
    assert scipy.stats.chisquare(np.bincount(cells[:, 0], minlength=9)).pvalue > 1e-4


def test_lives_start_evenly_on_empty_cells():
    food = jnp.array([(2, 2), (0, 0), (1, 0), (1, 1)], jnp.int32)
    starts = jax.vmap(World(side=3, food=4).reset, (0, None))(keys(8000), food)
    places, counts = np.unique(np.transpose([starts.x, starts.y, starts.heading]), axis=0, return_counts=True)
    empty = [(0, 1), (0, 2), (1, 2), (2, 0), (2, 1)]
    assert places.tolist() == [[x, y, heading] for x, y in empty for heading in range(4)]
    assert scipy.stats.chisquare(counts).pvalue > 1e-4


@pytest.mark.parametrize("moves", [54, 55, 118, 119])
def test_sensing_for_short_lives_reaches_as_far_as_one_can_walk(moves):
    farthest = scenes([[(0, 0), (0, 1), (1, 0)]] * 4, 9 + moves, 9, np.arange(4))
    assert_sensed_as_reference(World().for_lives_of(moves), farthest)
