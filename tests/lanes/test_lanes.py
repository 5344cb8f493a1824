"""Lanes, in every form, against plain JAX."""

import functools
import math
import re

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.special
from jax import lax

from evojax_lab.lanes import mapped, primitives, reading, rewrites
from evojax_lab.lanes.mapping import without_fallback
from evojax_lab.lanes.program import NotOnLanesError
from tests.lanes.mapping import AGENTS, assert_as_plain_jax, in_a_loop, program_of
from tests.support import interpreted, keys, slow_except, with_mosaic

pytestmark = pytest.mark.usefixtures("lenient")
TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)
EDGES = [0, -0.0, 1, -1, 0.5, -2.5, 1.5, 3, 1e-6, -1e-9, 40, -70, np.inf, -np.inf, np.nan, 0.3, -0.7, 2, 7.25]


def drawn(key, x):
    first, second, *others = jax.random.split(key, 5)
    return (
        *(jax.random.uniform(first, (2,)), jax.random.normal(second, (3,)), jax.random.bernoulli(others[0], 0.3)),
        *(jax.random.randint(others[1], (), 0, 7), jax.random.categorical(others[2], x[0]), jax.random.key_data(first)),
        jax.random.choice(others[0], 4, p=jax.nn.softmax(x[0])),
        jax.random.truncated_normal(second, -1, 2),
        lax.scan(lambda key, other: (jax.random.split(key)[0], jax.random.bits(other)), key, jax.random.split(first))[
            1
        ],
    )


@jax.jit
def handing_on(carry):
    """The first is left as it is, and the next two change places."""
    table, first, second, total, count = jax.jit(lambda *parts: parts)(*carry)
    return table, second, first, total * table[0] + first, count + 1


def settled(x):
    return lax.fori_loop(0, 300, lambda _, x: 0.99 * x + 0.01, x)


def handed_on(x):
    return jnp.asarray(TABLE.T), x[0], x[1], x[2], 0


# Each takes floats of shape (3, 4), and a whole number from -6 to 5.
RULES = {
    "products": lambda x, n: (
        x @ x.T,
        x[0] @ x[1],
        jnp.einsum("ab,ac->cab", x, x),
        jnp.einsum("ab,ab->", x, x),
        TABLE @ x,
    ),
    "reductions": lambda x, n: (
        *(x.sum(), x.prod(0), x.max(1), x.min(), (x > 0).all(0), (x > 1).any(), x.argmax(1), x.round().argmin()),
        *(
            jnp.tile(x, (2, 3)).sum(),
            jnp.tile(x, (2, 3)).min(),
            x.cumsum(1),
            lax.cumsum(x, 0, reverse=True),
            x.var(),
            jax.nn.softmax(x),
        ),
    ),
    "rearranging": lambda x, n: (
        *(x.T, x[::-1, 1::2], x.reshape(2, 6), lax.reshape(x, (12,), (1, 0)), jnp.roll(x, 1), jnp.split(x, [1], 1)),
        *(jnp.stack([x, TABLE.T], 1), jnp.unstack(x, axis=1), lax.pad(x, x[0, 0], [(1, -1, 0), (-1, 2, 1)])),
        *(jnp.eye(3) * x[0, 0], jnp.tril(x), lax.stop_gradient(x), jax.checkpoint(jnp.sin)(x), jnp.ones(2)),
    ),
    "indexing": lambda x, n: (
        *(x[n], x[:, n], x[n, n // 2], jnp.asarray(TABLE)[n], x[np.array([2, 0])], x[:, jnp.stack([n, 1])]),
        *(jnp.take(x, n, 1), lax.dynamic_slice(x, (n, n), (2, 2)), lax.dynamic_update_index_in_dim(x, x[0], n, 0)),
        *(x.at[n].set(1), x.at[:, n].add(x[:, 0]), x.at[n, 1].set(0, mode="clip"), x.at[jnp.stack([n, 1])].add(1)),
        *(x.at[1:3].set(0), x.at[n].subtract(1), lax.dynamic_update_slice(x, x[1:, 2:], (n, n))),
    ),
    "branches": lambda x, n: (
        lax.cond(n > 0, lambda: (x, n), lambda: (-x, 2)),
        lax.switch(n, [jnp.sin, jnp.cos, jnp.abs], x),
        lax.clamp(-1.0, x, x[0, 0]),
    ),
    "costly branches": lambda x, n: lax.scan(
        lambda x, day: (lax.cond(n > day, lambda: lax.cond(day == 1, settled, jnp.negative, x), lambda: x), None),
        x[0],
        jnp.arange(3),
    ),
    "loops": lambda x, n: (
        lax.scan(lambda total, row: (total * 2 + row, (total > 0, n)), x[0], x, reverse=True),
        lax.fori_loop(0, 4, lambda i, total: total + x[:, i] * jnp.asarray(TABLE)[i], jnp.zeros(3)),
        lax.scan(lambda total, row: lax.scan(lambda t, cell: (t + cell, t), total, row), 0.0, x),
        lax.scan(lambda count, step: (count + step, count), 0, jnp.arange(1, 4)),
        lax.scan(lambda carry, _: (handing_on(carry), carry[0]), handed_on(x), length=3),
    ),
    "while": lambda x, n: (
        lax.while_loop(lambda c: c[0] < n, lambda c: (c[0] + 1, c[1] * 1.5), (0, x[0])),
        lax.fori_loop(0, n, lambda i, total: total + i, 0),
        lax.while_loop(lambda carry: carry[-1] * carry[0][0, 1] < n, handing_on, handed_on(x)),
    ),
    "random": lambda x, n: drawn(jax.random.fold_in(jax.random.key(n), 3), x),
    "table": lambda x, n: jnp.asarray(np.arange(300.0, dtype=np.float32).reshape(100, 3))[8 * abs(n)],
    "integers": lambda x, n: (
        *(n // 3, n % 4, lax.div(7, n), lax.rem(7, n), lax.div(n, -2), n << 3, 1 << 7 * n, -99 >> 7 * n, n**2, ~n, -n),
        *(
            lax.shift_right_logical(n, 7 * n),
            abs(n),
            jnp.sign(n),
            n & 5 | 8 ^ n,
            n.astype(bool),
            n.astype(jnp.uint32) > 9,
        ),
        *(jnp.where(n > 0, -3, n) < 0, (n > 0) & (n < 3) | ~(n > -2), jnp.maximum(n > 0, n < -3), x.astype(jnp.int32)),
    ),
}
UNARY = "neg abs sign floor ceil round exp exp2 expm1 log log1p square sqrt rsqrt logistic tanh sin cos erf erf_inv"
UNARY += " tan asin acos atan"


def arithmetic(x, y):
    return (
        [getattr(lax, name)(x) for name in (*UNARY.split(), "is_finite")],
        [
            getattr(lax, name)(x, y)
            for name in [
                "add",
                "sub",
                "mul",
                "div",
                "max",
                "min",
                "pow",
                "atan2",
                "eq",
                "ne",
                "lt",
                "le",
                "gt",
                "ge",
                "rem",
            ]
        ],
        [jnp.log2(x), *(x**power for power in (-2, -1, 0, 1, 3))],
    )


def agents():
    random = np.random.default_rng(0)
    return jnp.asarray(random.normal(size=(AGENTS, 3, 4)), jnp.float32), jnp.arange(AGENTS, dtype=jnp.int32) % 12 - 6


@pytest.mark.parametrize("rule", RULES)
def test_each_kind_of_rule(rule, form):
    if form == "arrays" and rule not in ("indexing", "loops", "table"):
        pytest.skip("tiles run the same code")
    assert_as_plain_jax(in_a_loop(RULES[rule]), form, *agents())


@pytest.mark.parametrize("form", ["one at a time", "small blocks", "large blocks", "vmap", "float32 vmap"])
def test_the_forms_that_rewrite_nothing(form):
    x, n = agents()

    def life(scale):
        return lambda x, n: (jnp.sort(scale * x @ x.T), RULES["while"](x, n), jax.random.key(n) == jax.random.key(1))

    with without_fallback():
        actual = jax.jit(jax.vmap(lambda scale: mapped(life(scale), form)(x, n)))(jnp.arange(2.0))
    expected = jax.vmap(lambda scale: jax.vmap(life(scale))(x, n))(jnp.arange(2.0))
    jax.tree.map(lambda ours, theirs: np.testing.assert_allclose(ours, theirs, 1e-5, 1e-5), actual, expected)


@pytest.mark.lengthy
def test_arithmetic_at_its_edges(form):
    x, y = (jnp.asarray(grid.ravel(), jnp.float32) for grid in np.meshgrid(EDGES, EDGES))

    def with_signs(x, y):
        results = arithmetic(x, y)
        signed = [lax.pow(x, y), lax.rem(x, y), lax.sin(x), lax.ceil(x), lax.floor(x), lax.tan(x)]
        return results, [(result == 0) & (result.view(jnp.int32) < 0) for result in signed]

    assert_as_plain_jax(in_a_loop(with_signs), form, x, y, tolerance=1e-6)


def test_the_logistic_is_accurate_everywhere(form):
    x = np.concatenate([np.linspace(-100, 100, 4001), np.geomspace(1e-30, 1e38, 50), [np.inf, -np.inf, np.nan]])
    x = x.astype(np.float32)
    with without_fallback():
        logistic = jax.jit(mapped(in_a_loop(lax.logistic), form))(x)[:, 0]
    np.testing.assert_allclose(logistic, scipy.special.expit(np.float64(x)), atol=2e-7, rtol=0)
    np.testing.assert_allclose(logistic, scipy.special.expit(np.float64(x)), atol=1e-37, rtol=1e-5)


def test_what_only_xla_has_of_arithmetic():
    def life(x, n):
        return lax.cbrt(x), lax.erfc(x), lax.nextafter(x, x + n), lax.population_count(n), lax.clz(n)

    assert_as_plain_jax(in_a_loop(life), "tiles", *agents())


def test_the_tests_use_every_primitive_that_lanes_know(monkeypatch):
    seen, apply = set(), reading.Reader.apply
    monkeypatch.setattr(reading.Reader, "apply", lambda self, e, v: seen.add(e.primitive.name) or apply(self, e, v))
    for rule in RULES.values():
        program_of(rule, "tiles", *agents())
    program_of(lambda x: (arithmetic(x, x), jax.grad(lambda x: jnp.tanh(x) * x)(x)), "tiles", jnp.ones(1))
    of_xla_alone = {"cbrt", "erfc", "nextafter", "population_count", "clz"}
    in_random_equations = {"cummax", "cummin", "cumprod", "reduce_xor", "scatter-max", "scatter-min", "scatter-mul"}
    of_some_versions = {"one_minus_square", "stack", "unstack", "empty", "log2", "call_hi_primitive", "le_to", "lt_to"}
    unseen = {*primitives.ELEMENTWISE, *primitives.REARRANGING, *rewrites.REWRITES} - seen
    assert unseen <= of_xla_alone | in_random_equations | of_some_versions


@with_mosaic
@pytest.mark.parametrize("rule", slow_except(RULES, "loops", "while", "random", "table", "costly branches"))
def test_each_kind_of_rule_lowers_for_a_gpu(rule):
    def with_arithmetic(x, n):
        return rule(x, n), arithmetic(x[0, 0], x[0, 1])

    def life(shared, *agents):
        def step(carry, number):
            return (arithmetic(carry, shared)[1][-1], with_arithmetic(number * agents[0], number + agents[1]))

        return lax.scan(step, shared, jnp.arange(2))

    with without_fallback():
        traced = jax.jit(lambda shared, *agents: mapped(functools.partial(life, shared), "threads")(*agents))
        lowered = traced.trace(jnp.float32(2), *agents()).lower(lowering_platforms=("cuda",))
    assert "mosaic_gpu" in lowered.as_text()


@interpreted
@pytest.mark.slow
@pytest.mark.parametrize("rule", ["loops", "while", "costly branches"])
def test_loops_under_mosaics_interpreter(rule):
    assert_as_plain_jax(RULES[rule], "interpreted", *agents())


ACTIVATIONS = [jnp.tanh, jax.nn.sigmoid, jax.nn.relu, jax.nn.gelu, jax.nn.softplus, jax.nn.elu, jax.nn.silu]
OPTIMISERS = [
    lambda rate: optax.adam(rate, eps=1e-3),  # a smaller one magnifies the rounding of a gradient near 0
    lambda rate: optax.sgd(rate, momentum=0.9, nesterov=True),
    lambda rate: optax.chain(optax.clip_by_global_norm(0.3), optax.adamw(rate, eps=1e-3)),
    lambda rate: optax.rmsprop(rate, eps=1e-4),
    optax.adagrad,
    lambda rate: optax.sgd(optax.cosine_decay_schedule(rate, 4)),
]


@pytest.mark.lengthy
@pytest.mark.parametrize("seed", slow_except({str(seed): seed for seed in range(18)}, "0", "1"))
def test_random_networks_and_optimisers(seed, form):
    random = np.random.default_rng(seed)
    inputs, width, outputs, depth = map(int, random.integers([1, 2, 1, 0], [4, 4, 3, 3]))
    activation, normalises = ACTIVATIONS[random.integers(len(ACTIVATIONS))], random.random() < 0.3
    lessons = jnp.asarray(random.normal(size=(AGENTS, 5, inputs + outputs)), jnp.float32)

    def make(key):
        network = eqx.nn.MLP(inputs, outputs, width, depth, activation, use_bias=seed % 4 > 0, key=key)
        return eqx.nn.Sequential([*[eqx.nn.LayerNorm(inputs, eps=0.1)] * normalises, network])

    weights, rest = eqx.partition(eqx.filter_vmap(make)(keys(AGENTS, seed)), eqx.is_array)

    def live(weights, rate, lessons):
        optimiser = OPTIMISERS[seed % len(OPTIMISERS)](rate)

        def learn(mind, lesson):
            error, slopes = jax.value_and_grad(
                lambda weights: ((eqx.combine(weights, rest)(lesson[:inputs]) - lesson[inputs:]) ** 2).sum()
            )(mind[0])
            changes, memory = optimiser.update(slopes, mind[1], mind[0])
            return (optax.apply_updates(mind[0], changes), memory), error

        return lax.scan(learn, (weights, optimiser.init(weights)), lessons)

    assert_as_plain_jax(live, form, weights, jnp.linspace(0, 0.05, AGENTS), lessons, tolerance=2e-5)


def decay(rate):
    return lambda x: lax.scan(lambda x, _: (jnp.tanh(x * rate), None), x, length=3)[0].sum()


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)])
def test_under_vmap_whatever_is_batched(form, axes):
    rates, x = jnp.array([0.5, 2.0]), jnp.stack([agents()[0], -2 * agents()[0]])
    arguments = [array if axis == 0 else array[0] for array, axis in zip((rates, x), axes, strict=True)]
    with without_fallback():
        actual = jax.jit(jax.vmap(lambda rate, x: mapped(decay(rate), form)(x), axes))(*arguments)
    np.testing.assert_allclose(actual, jax.vmap(lambda rate, x: jax.vmap(decay(rate))(x), axes)(*arguments), atol=1e-5)


@pytest.mark.parametrize("derivative", [jax.grad, jax.jacfwd])
def test_derivatives_are_those_of_vmap_and_keep_custom_rules(form, derivative):
    doubled_slope = jax.custom_jvp(lambda x: x)
    doubled_slope.defjvp(lambda x, slope: (x[0], 2 * slope[0]))

    def total(mapping):
        return lambda rate, x: mapping(lambda x: decay(rate)(doubled_slope(x)))(x).sum()

    ours, theirs = (derivative(total(m), (0, 1))(0.7, agents()[0][:2]) for m in (lambda f: mapped(f, form), jax.vmap))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5), ours, theirs)


def test_tiles_hold_any_number_of_agents():
    x = jnp.linspace(-1, 1, 300)[:, None]
    np.testing.assert_allclose(mapped(decay(2.0), "tiles")(x), jax.vmap(decay(2.0))(x), atol=1e-6)


def wanderer(terrain, series):
    """It reads its replicate's arrays in each way that could make a copy of one."""

    def life(place):
        def step(place, row):
            return (place + terrain.T[place % 30, place % 7] + terrain[2][place % 30] + row[1]) % 101, terrain[1, 1]

        return lax.scan(step, place, series)

    return life


def test_each_replicates_large_environment_is_read_where_it_lies(form):
    random = np.random.default_rng(0)
    terrains, series, places = (
        random.integers(9, size=(2, 3, *shape), dtype=np.int32) for shape in ((7, 30), (70, 2), (5,))
    )

    def over_replicates(mapping):
        return jax.jit(jax.vmap(jax.vmap(lambda terrain, series, places: mapping(wanderer(terrain, series))(places))))

    with without_fallback():
        traced = over_replicates(lambda life: mapped(life, form)).trace(terrains, series, places)
    expected = over_replicates(jax.vmap)(terrains, series, places)
    jax.tree.map(np.testing.assert_array_equal, traced.lower().compile()(terrains, series, places), expected)
    if form != "tiles":  # whose lanes alone outnumber the agents
        sizes = [math.prod(map(int, shape.split(","))) for shape in re.findall(r"i32\[([\d,]+)\]", str(traced.jaxpr))]
        assert max(sizes) == expected[1].size < places.size * min(terrains[0, 0].size, series[0, 0].size)


@with_mosaic
@pytest.mark.parametrize(
    ("step", "size", "reason"),
    [
        (jnp.sin, 601, "state is 601 numbers"),
        (lambda x: x.astype(jnp.int8).astype(jnp.float32), 1, "computes in int8"),
        (jnp.sort, 3, "uses sort in a loop"),
        (lambda x: x.at[x.argmax()].set(0), 2000, "indexes a large array of its own"),
        (lambda x: x.at[5].set(0), 2000, "writes to a large array"),
    ],
)
def test_what_only_a_kernel_lacks(step, size, reason):
    def function(x):
        return lax.scan(lambda x, _: (step(x), None), x, length=2)[0]

    with pytest.raises(NotOnLanesError, match=reason):
        program_of(function, "threads", jnp.ones((2, size)))
    assert program_of(function, "tiles", jnp.ones((2, size))).steps


def test_a_remainder_is_exact(form):
    random = np.random.default_rng(0)
    divisors = np.float32(random.normal(size=20_000) * 10 ** random.uniform(-9, 9, 20_000))
    times = np.concatenate([random.integers(-999, 999, 10_000), 10 ** np.sort(random.uniform(-3, 28, 10_000))])
    dividends = np.float32(divisors * times)
    dividends[:2], divisors[:2] = 3.4e38, [2.1e38, 1.7e-20]
    with without_fallback():
        actual = jax.jit(mapped(in_a_loop(lax.rem), form))(dividends, divisors)[:, 0]
    np.testing.assert_array_equal(actual, np.fmod(dividends, divisors))


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_a_tiles_own_sine_and_cosine_are_as_good_as_float32(name):
    random = np.random.default_rng(0)
    angles = np.float32(random.normal(size=20_000) * 10 ** np.sort(random.uniform(-9, 7, 20_000)))
    actual, exact = jax.jit(mapped(getattr(jnp, name), "tiles"))(angles), getattr(np, name)(np.float64(angles))
    np.testing.assert_allclose(actual, exact, rtol=2e-7, atol=2e-10)
