"""Loops and branches on lanes: random nests against plain JAX, and what must stay shared, skipped or dead."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from evojax_lab.lanes import control_flow
from evojax_lab.lanes.program import Branch, Loop
from tests.lanes.mapping import AGENTS, assert_as_plain_jax, program_of
from tests.support import keys, slow_except

pytestmark = pytest.mark.usefixtures("lenient")


def random_nest(random, depth):
    """A random function from a state of four whole numbers and a row of three to another such state.

    Some of the numbers begin shared, so a nest mixes shared and differing carries, tests and branches.
    """
    a, b, c = (int(place) for place in random.integers(4, size=3))
    kind = random.choice(["scan", "fori", "while", "cond", "switch", "call", "both"] if depth else ["mix", "row"])
    first, second = (random_nest(random, depth - 1) for _ in range(2)) if depth else (None, None)
    reverse, unroll = bool(random.integers(2)), int(random.integers(1, 3))

    def with_number(state, number):
        return (*state[:a], number % 97, *state[a + 1 :])

    def nest(state):
        match kind:
            case "mix":
                return with_number(state, 3 * state[b] + state[c] + 1)
            case "row":
                return (*with_number(state, state[a] + state[4][state[b] % 3])[:4], state[4].at[state[c] % 3].add(1))
            case "scan":
                step = lambda state, x: (first(with_number(state, state[a] + x)), state[b])  # noqa: E731
                state, seen = lax.scan(step, state, state[4], reverse=reverse, unroll=unroll)
                return with_number(state, state[a] + seen[0])
            case "fori":
                return lax.fori_loop(0, 2, lambda number, state: first(with_number(state, state[a] + number)), state)
            case "while":
                return lax.while_loop(lambda c: c[0] > 0, lambda c: (c[0] - 1, first(c[1])), (state[b] % 3, state))[1]
            case "cond":
                return lax.cond(state[b] % 2 == 0, first, second, state)
            case "switch":
                return lax.switch(state[b] % 4 - 1, [first, second, lambda state: state], state)
            case "call":
                return jax.checkpoint(jax.jit(first))(state)
        return second(first(state))

    return nest


@pytest.mark.lengthy
@pytest.mark.parametrize("seed", slow_except({str(seed): seed for seed in range(16)}, "0", "1"))
def test_random_nests(seed, form, monkeypatch):
    if seed % 2:  # so that even a cheap branch is a real one
        monkeypatch.setattr(control_flow, "_WORTH_A_SHARED_BRANCH", 0)
        monkeypatch.setattr(control_flow, "_WORTH_A_GUARD", 0)
    random = np.random.default_rng(seed)
    nests = [random_nest(random, 3) for _ in range(3)]

    def life(shared, own):
        row = shared[1:] if seed % 4 < 2 else own[1:]
        return [
            lax.fori_loop(
                0, 2, lambda _, state, nest=nest: nest(state), (shared[0], own[0], shared[1], jnp.int32(5), row)
            )
            for nest in nests
        ]

    shared, own = (random.integers(9, size=shape, dtype=np.int32) for shape in (4, (AGENTS, 4)))
    assert_as_plain_jax(life, form, own, shared=[shared])


def walk(stride):
    """It never ends for a stride of 0."""
    return lax.while_loop(lambda x: x < 1, lambda x: x + stride, 0.0)


NEVER_TAKEN = {
    "by anyone": lambda gene, day: lax.cond(day > 0, lambda: walk(day * (gene + 0.25)), lambda: 0.0),
    "by some": lambda gene, day: lax.cond(gene > 0, lambda: walk(gene), lambda: 0.0),
    "after the last iteration": lambda gene, day: lax.while_loop(
        lambda c: c[0] > 0, lambda c: (c[0] - 0.25, c[1] + walk(c[0])), (gene, 0.0)
    )[1],
}


@pytest.mark.parametrize("day", NEVER_TAKEN.values(), ids=NEVER_TAKEN)
def test_a_loop_is_not_run_for_an_agent_that_never_reaches_it(day, form):
    def life(gene):
        return lax.scan(lambda total, number: (total + day(gene, number), None), 0.0, jnp.arange(3))[0]

    assert_as_plain_jax(life, form, jnp.arange(AGENTS) % 3 / 4)


def test_a_vmap_of_a_while_loop_within_a_life(form):
    def life(strides):
        return lax.fori_loop(0, 2, lambda number, total: total + jax.vmap(walk)(strides + number), jnp.zeros(3))

    assert_as_plain_jax(life, form, jnp.linspace(0.1, 0.9, 3 * AGENTS).reshape(-1, 3))


def test_loops_of_no_iterations_and_empty_carries(form):
    def life(x):
        nothing = lax.scan(lambda x, row: (x + row, x), x[0], x[:0])
        return nothing, lax.scan(lambda c, row: ((c[0] * 2, c[1] + row), c[0]), (x[:0], x[0]), x)

    assert_as_plain_jax(life, form, jnp.arange(3.0 * AGENTS).reshape(-1, 3))


@jax.jit
def weather(field):
    return jnp.tanh(jnp.roll(field, 1) + 0.1)


@pytest.mark.parametrize(
    "repeat",
    [
        lambda step, first: lax.fori_loop(0, 3, lambda _, carry: step(carry), first),
        lambda step, first: lax.while_loop(lambda carry: carry[0][0] < 0.5, step, first),
    ],
)
def test_what_is_the_same_for_all_agents_stays_shared_through_a_loop(repeat):
    def life(x):
        return repeat(
            jax.jit(lambda c: (weather(c[0]), c[1], c[2] + c[0][0] * c[1][0])), (jnp.zeros(5), jnp.ones(7), x)
        )

    outputs = program_of(life, "tiles", jnp.ones(3)).outputs
    assert [value.varies for value in outputs] == [False, False, True]


def test_a_costly_branch_that_all_agents_take_alike_stays_a_branch():
    def life(x):
        def day(x, number):
            return lax.cond(number % 4 == 0, lambda: lax.fori_loop(0, 50, lambda _, x: weather(x), x), lambda: x), None

        return lax.scan(day, x, jnp.arange(9))[0]

    [branch] = [step for step in program_of(life, "tiles", jnp.ones((3, 5))).every_step() if isinstance(step, Branch)]
    assert not branch.selector.varies
    assert [any(isinstance(step, Loop) for step in body.steps) for body in branch.bodies] == [False, True]


@pytest.mark.parametrize(("noise", "ciphers"), [(False, 0), (True, 3)])
def test_draws_that_nothing_reads_are_not_made(noise, ciphers):
    def life(key):
        def step(carry, key):
            total, unread, spare = carry
            used, unused = jax.random.split(key)
            total += jax.random.uniform(used) if noise else 1
            return (total, unread + jax.random.normal(unused), jax.random.split(spare)[0]), jax.random.bits(unused)

        return lax.scan(step, (0.0, 0.0, key), jax.random.split(key, 100))[0][0]

    steps = [step for step in program_of(life, "tiles", keys(3)).every_step() if not isinstance(step, Loop)]
    assert sum(step.name == "lanes_threefry" for step in steps) == ciphers
    assert max(step.output.size for step in steps) <= 2  # so no row of 100 keys is made either
