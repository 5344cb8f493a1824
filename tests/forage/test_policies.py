"""The benchmark table, with figures that were computed independently of this package."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from evojax_lab.forage import (
    ADVANCE,
    LEFT,
    RIGHT,
    HandCoded,
    Life,
    OneWayTurner,
    RandomActions,
    Senses,
    World,
    food_per_life,
)

KEY = jax.random.key(0)


def assert_eats(policy, world, expected, their_error):
    eaten = np.asarray(food_per_life(policy, KEY, world, Life(), World(count=1500).init(jax.random.key(1))))
    assert abs(eaten.mean() - expected) < their_error + 4 * eaten.std() / np.sqrt(len(eaten))


@pytest.mark.parametrize(("edges", "expected"), [("open", 0.647), ("walls", 0.809), ("torus", 1.018)])
def test_random_actions(edges, expected):
    assert_eats(RandomActions(), World(edges=edges), expected, 0.001)


@pytest.mark.parametrize(
    ("tie", "error", "column"),
    [
        ("greatest_angle", 0.1, (0.78, 5.47, 5.84, 6.13)),
        ("smallest_angle", 0.06, (0.93, 8.70, 9.52, 9.80)),
        ("first", 0.04, (0.93, 9.43, 9.69, 9.79)),
    ],
)
def test_the_hand_coded_forager(tie, error, column):
    for arc, expected in zip((40.0, 90.0, 140.0, 160.0), column, strict=True):
        assert_eats(HandCoded(arc), World(tie=tie), expected, error)


def test_the_arc_includes_its_edges_and_behind_is_right():
    angles = jnp.array([0, 0.125, 0.875, 0.13, 0.87, 0.5])
    assert HandCoded(90.0)(KEY, Senses(angles, angles)).tolist() == [ADVANCE, ADVANCE, ADVANCE, RIGHT, LEFT, RIGHT]


@pytest.mark.parametrize("turn", [RIGHT, LEFT])
def test_the_turner_advances_if_that_brings_the_food_nearer_and_otherwise_turns_its_one_way(turn):
    offsets = [(aside, ahead) for aside in range(-4, 5) for ahead in range(-4, 5) if aside or ahead]
    angles = jnp.array([math.atan2(*offset) / math.tau % 1 for offset in offsets])
    nearer = [math.hypot(aside, ahead - 1) < math.hypot(aside, ahead) for aside, ahead in offsets]
    assert OneWayTurner(turn)(KEY, Senses(angles, angles)).tolist() == [ADVANCE if n else turn for n in nearer]
