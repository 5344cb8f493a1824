"""XOR, and the metrics that cost nothing unless asked for."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from evojax_lab.evolution import Generation
from evojax_lab.forage import Animat, Forage, trace_animat
from evojax_lab.forage.metrics import measure
from evojax_lab.forage.stimuli import is_appropriate
from evojax_lab.numerics.draws import substreams
from tests.reference import forage as reference
from tests.support import SMALL_FORAGE, assert_share

KEY = jax.random.key(0)
LIFE_KEY = substreams(KEY, 1)[0]
PATTERNS = [([a, b, 0, 0], [a ^ b]) for a in (0, 1) for b in (0, 1)]


def layers(model, genome):
    return jax.tree.map(np.float64, model.network.weights(genome, model.learner.outputs))


@pytest.fixture(scope="module")
def xor():
    """One generation with every metric, and its lives."""
    model = SMALL_FORAGE.model({"learner.task": "xor", "population": 40, "metrics": list(Forage.known_metrics)})
    state = model.init(KEY)
    state = state._replace(genomes=3 * state.genomes)
    return (
        model,
        state,
        jax.device_get(model.step(KEY, state)[1]),
        model.evaluate(LIFE_KEY, state.genomes, state.environment),
    )


@pytest.mark.lengthy
def test_each_move_trains_on_one_even_xor_pattern(xor):
    model, state, _, _ = xor
    born = Animat.beginning(
        model.world, model.lifetime.born(state.genomes[0]), model.world.reset(KEY, state.environment[0])
    )
    after, _, errors = jax.vmap(model.lifetime.move, (None, None, 0))(born, 7, jnp.arange(2000))
    matched = 0
    for pattern in PATTERNS:
        weights, error = reference.learn(layers(model, state.genomes[0]), *pattern, 0.6)
        same = np.abs(after.mind.weights.hidden - np.float32(weights.hidden)[None]).max(axis=(1, 2)) < 1e-6
        np.testing.assert_allclose(errors[same], error, rtol=1e-4)
        assert_share(same, 0.25)
        matched += same.sum()
    assert matched == 2000


def test_xor_errors_at_birth_and_death(xor):
    model, state, metrics, lives = xor
    birth, death = (
        [
            np.mean([reference.learn(layers(model, genome), *pattern, 0)[1] for pattern in PATTERNS])
            for genome in genomes
        ]
        for genomes in (state.genomes, lives.learned)
    )
    measured = [metrics[name] for name in ("xor_error_birth", "xor_error_death", "xor_correlation")]
    np.testing.assert_allclose(
        measured, [np.mean(birth), np.mean(death), np.corrcoef(death, lives.fitness)[0, 1]], atol=2e-5
    )


def test_innate_fitness_is_that_of_the_same_lives_without_learning(xor):
    model, state, metrics, lives = xor
    foods, starts, _ = model.draw_lives(LIFE_KEY, state.environment, 40)
    innate = [
        reference.lifetime(model, layers(model, g), foods, starts[:, i])[0] / 6 for i, g in enumerate(state.genomes)
    ]
    assert (metrics["innate_mean"], metrics["innate_best"]) == pytest.approx((np.mean(innate), max(innate)))
    assert np.mean(innate) != pytest.approx(lives.fitness.mean())


def test_metrics_by_life_and_weight_diversity(xor):
    _, state, metrics, lives = xor
    np.testing.assert_allclose(metrics["food_by_life"], np.mean(np.asarray(lives.eaten_by_life), axis=0), rtol=1e-6)
    assert metrics["food_by_life"].mean() == pytest.approx(metrics["fitness_mean"])
    assert metrics["error_by_life"].mean() == pytest.approx(metrics["prediction_error"])
    assert metrics["weight_diversity"] == pytest.approx(np.std(np.asarray(state.genomes), axis=0).mean())
    assert metrics["evaluations"] == 40 * 6


@pytest.mark.lengthy
def test_parents_are_measured_unmutated():
    model = SMALL_FORAGE.model(
        {
            "metrics": ["parent_mean", "parent_innate_mean"],
            "world.side": 2,
            "world.food": 3,
            "world.edges": "torus",
            "life.moves": 1,
        }
    )
    # Only animat 3 advances, which on this torus always finds food. It alone is kept.
    genomes = jnp.full((7, model.genes), -1.0).at[3].set(1.0)
    _, metrics = model.step(KEY, model.init(KEY)._replace(genomes=genomes))
    assert (metrics["parent_mean"], metrics["parent_innate_mean"]) == (1, 1)


def test_the_parents_live_the_same_fresh_lives_with_learning_and_without():
    keys = []

    def forage(key, genomes, environment, learning):
        """An animat eats as much as its one gene says, and 100 more if it learns."""
        keys.append(jax.random.key_data(key).tolist())
        return SimpleNamespace(fitness=genomes[:, 0] + 100 * learning)

    model = SimpleNamespace(forage=forage, lifetime=Forage().lifetime, draw_lives=Forage().draw_lives)
    genomes, parents = jnp.array([[1.0], [2.0], [4.0], [8.0]]), jnp.array([3, 3, 3, 1])
    metrics = measure(model, Generation(jnp.int32(0), KEY, genomes, None, None, parents, parents), ["parent_mean"])
    assert metrics == {"parent_mean": 106.5, "parent_innate_mean": 6.5}
    assert keys[0] == keys[1] != jax.random.key_data(KEY).tolist()


def test_appropriate_actions_match_their_definition_at_every_offset():
    world = Forage().world
    cases = [(x, y, action) for x in range(-6, 7) for y in range(-6, 7) if x or y for action in range(4)]
    angles = jnp.array([reference.sense(world, [(x, y)], 0, 0, 0)[0] for x, y, _ in cases], jnp.float32)
    judged = is_appropriate(angles, jnp.array([action for *_, action in cases], jnp.int32))
    assert judged.tolist() == [reference.is_appropriate(world, (x, y), action) for x, y, action in cases]


@pytest.mark.lengthy
@pytest.mark.parametrize("suffix", ["", "_replaced"])
def test_angles_met_and_appropriate_actions_are_the_best_animats(xor, suffix):
    model, state, metrics, lives = xor
    best = int(lives.fitness.argmax())
    drawn = model.draw_lives(LIFE_KEY, state.environment, 40).of(best)
    trace = jax.jit(trace_animat, static_argnums=3)(model.lifetime, state.genomes[best], drawn, bool(suffix))
    seen = np.asarray(trace.distance > 0)
    sectors = ((np.asarray(trace.angle)[seen] * 360 + 22.5) // 45 % 8).astype(int)
    good = np.asarray(is_appropriate(trace.angle, trace.action))[seen]
    np.testing.assert_allclose(
        metrics[f"angles_met{suffix}"], np.bincount(sectors, minlength=8) / seen.sum(), rtol=1e-6
    )
    expected = [good[sectors == sector].mean() if sector in sectors else np.nan for sector in range(8)]
    np.testing.assert_allclose(metrics[f"appropriate{suffix}"], expected, rtol=1e-6)
    assert (np.abs(np.diff(trace.x)).max() > 1) == bool(suffix)


def test_further_metrics_change_no_result_and_cost_nothing_unless_asked_for(xor):
    model, state, metrics, _ = xor
    plain = SMALL_FORAGE.model({"learner.task": "xor", "population": 40})
    assert all(metrics[name] == value for name, value in plain.step(KEY, state)[1].items())
    lives_in = [str(jax.make_jaxpr(m.step)(KEY, state)).count("length=20") for m in (plain, model)]
    assert lives_in[0] <= 2 < lives_in[1]  # one loop over moves for the CPU, and one for accelerators
