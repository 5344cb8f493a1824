import jax
import jax.numpy as jnp
import numpy as np
import pytest

from evojax_lab.forage import Animat, Backprop, Forage, Life, Network, World, population, trace_animat
from evojax_lab.lanes import mapped
from tests.reference import forage as reference
from tests.support import slow_except

KEY = jax.random.key(0)
VARIANTS = {
    "learning": {"learner": Backprop(task="predict")},
    "forgetting": {
        "learner": Backprop(task="predict", forget=True),
        "world": World(count=2, edges="walls", tie="first"),
    },
    "activations": {
        "learner": Backprop(task="predict"),
        "network": Network(hidden=3, bias=False, feedback="activations"),
    },
    "multi-layer": {"world": World(count=2, side=4, food=3, edges="torus", tie="smallest_angle")},
    "perceptron": {"network": Network(hidden=0)},
}
variants = pytest.mark.parametrize("parts", slow_except(VARIANTS, "learning", "multi-layer", "perceptron"))


def lively_genomes(model, count):
    """The best eaters among many large random networks. Most others only halt or spin."""
    genomes = jnp.asarray(np.random.default_rng(0).uniform(-3, 3, (300, model.genes)), jnp.float32)
    environment = model.world.init(KEY)
    lives = model.evaluate(KEY, genomes, environment)
    return genomes, environment, lives, np.argsort(-lives.fitness)[:count]


def trace(model, genome, foods, starts):
    """The animat before and after every move of a lifetime, with its action and error, as one lane of a tile."""
    lifetime = model.lifetime

    def move(animat, _):
        after, action, error = lifetime.move(animat)
        return after, (animat, after, action, error)

    def live(genome):
        def life(mind, place):
            begun = Animat.beginning(model.world, mind, model.world.enter(*place))
            animat, moves = jax.lax.scan(move, begun, length=model.life.moves)
            return lifetime.born(genome) if model.learner.forget else animat.mind, moves

        return jax.lax.scan(life, lifetime.born(genome), (foods, starts))[1]

    moves = jax.jit(mapped(live, "tiles"))(genome[None])
    return jax.tree.map(lambda x: np.asarray(x).reshape(-1, *x.shape[3:]), moves)


def place_of(scene):
    food = [cell for cell, gone in zip(scene.food.tolist(), scene.eaten, strict=True) if not gone]
    return food, int(scene.x), int(scene.y), int(scene.heading)


@pytest.mark.lengthy
@variants
def test_a_whole_lifetime_matches_the_reference_move_by_move(parts):
    model = Forage(**parts)
    genomes, environment, lives, [best] = lively_genomes(model, 1)
    foods, starts, _ = drawn = model.draw_lives(KEY, environment, len(genomes))
    moves = trace(model, genomes[best], foods, starts[:, best])
    _, afters, actions, errors = moves

    for index in range(model.moves):
        before, after, action, error = jax.tree.map(lambda x, i=index: x[i], moves)
        inputs = np.array([*reference.sense(model.world, *place_of(before.scene)), *before.feedback])
        nets = reference.motor_nets(before.mind.weights, inputs)
        assert action == 2 * (nets[0] > 0) + (nets[1] > 0) or np.abs(nets).min() < 1e-5
        assert place_of(after.scene) == reference.step(model.world, *place_of(before.scene), action)
        fed_back = reference.logistic(nets) if model.network.feedback == "activations" else (action >> 1, action & 1)
        assert np.allclose(after.feedback, fed_back, atol=1e-5)
        assert index % model.life.moves or before.feedback == (0, 0)
        weights, expected_error = before.mind.weights, 0
        if model.learner.outputs:
            target = reference.sense(model.world, *place_of(after.scene))
            weights, expected_error = reference.learn(weights, inputs, target, 0.6)
        assert error == pytest.approx(expected_error, abs=1e-5)
        for actual, expected in zip(jax.tree.leaves(after.mind.weights), jax.tree.leaves(weights), strict=True):
            assert np.abs(actual - expected).max() < 1e-5

    # A replay, and the population's kernel, lived the same lifetime.
    np.testing.assert_array_equal(
        jax.jit(trace_animat)(model.lifetime, genomes[best], drawn.of(best)).action.ravel(), actions
    )
    at_death = np.concatenate([weights[-1].ravel() for weights in jax.tree.leaves(afters.mind)])
    np.testing.assert_allclose(lives.learned[best], at_death, atol=1e-5)  # each kernel has its own logistic
    eaten = afters.scene.eaten[model.life.moves - 1 :: model.life.moves].sum()
    assert eaten > len(foods) / 2
    assert lives.fitness[best] == np.float32(eaten / len(foods))
    assert (lives.lefts[best], lives.rights[best]) == ((actions == 2).sum(), (actions == 1).sum())
    expected_error = errors.mean(dtype=float) if model.learner.outputs else np.nan
    assert lives.prediction_error[best] == pytest.approx(expected_error, rel=1e-5, nan_ok=True)


@pytest.mark.lengthy
@variants
def test_free_running_lives_match_the_reference_on_both_paths(parts):
    model = Forage(**{"world": World(count=2)} | parts, life=Life(count=2, moves=30))
    genomes, environment, lives, chosen = lively_genomes(model, 20)
    foods, starts, _ = drawn = model.draw_lives(KEY, environment, len(genomes))
    _, (eaten, turns, _) = jax.jit(population.tally_lifetimes, static_argnums=(3, 4))(
        model.lifetime, genomes, drawn, len(environment), "arrays"
    )
    matches, lefts = np.zeros(2), turns >> 16
    for animat in chosen:
        weights = jax.tree.map(np.float64, model.network.weights(genomes[animat], model.learner.outputs))
        expected = reference.lifetime(model, weights, foods, starts[:, animat])
        matches[0] += expected == (lives.fitness[animat] * len(foods), lives.lefts[animat], lives.rights[animat])
        matches[1] += expected == tuple(counts[animat].sum() for counts in (eaten, lefts, (turns & 0xFFFF) - lefts))
    assert (matches >= 19).all()  # float32 may tip a rare threshold


def test_turn_metrics_describe_the_best_animat():
    model = Forage(population=2, network=Network(hidden=0), life=Life(count=2))
    state = model.init(KEY)
    for biases, one_way, left in [
        ((1, -1), 1, 1),
        ((-1, 1), 1, 0),
        ((-1, -1), np.nan, np.nan),
        ((1, 1), np.nan, np.nan),
    ]:
        genomes = jnp.zeros((2, 10)).at[:, 8:].set(jnp.array([biases] * 2, jnp.float32))
        _, metrics = model.step(KEY, state._replace(genomes=genomes))
        np.testing.assert_array_equal((metrics["one_way"], metrics["left"]), (one_way, left))


@pytest.mark.lengthy
@pytest.mark.parametrize("derivative", [jax.grad, pytest.param(jax.jacfwd, marks=pytest.mark.slow)])
def test_a_steps_prediction_error_has_its_true_gradient_in_the_rate(derivative):
    def error(rate):
        model = Forage(
            population=4, world=World(count=1), life=Life(count=1, moves=4), learner=Backprop(task="predict", rate=rate)
        )
        return model.step(KEY, model.init(KEY))[1]["prediction_error"]

    assert float(derivative(error)(0.3)) == pytest.approx(float(error(0.305) - error(0.295)) / 0.01, rel=0.01)
