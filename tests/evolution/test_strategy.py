"""evosax's algorithms as a model's search."""

import operator
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from evosax.algorithms import SNES, DifferentialEvolution, Open_ES, algorithms

import evojax_lab as lab
from evojax_lab.numerics.draws import substream, substreams
from tests import own_models
from tests.support import SMALL_FORAGE, compilations, keys, slow_except

# evosax's PGPE calls a function that optax has deprecated.
pytestmark = [pytest.mark.usefixtures("lenient"), pytest.mark.filterwarnings("ignore:optax.global_norm")]
SPHERE = lab.load("task", settings={"task.kind": own_models.Sphere, "population": 12}, replicates=2, generations=6)
NEED_A_FACTORY = ("RandomSearch", "SV_CMA_ES", "SV_Open_ES")


def with_adam(population, genome, rate=0.1):
    return Open_ES(population, genome, optimizer=optax.adam(rate), std_schedule=optax.constant_schedule(0.2))


def by_evosax_alone(algorithm, changes, first_genomes, centre, lamarckian):
    """evosax's own loop on the task, with the keys of replicate 0. Returns each generation's mean fitness."""
    params, genomes, state, means = algorithm.default_params.replace(**changes), first_genomes, None, []
    live = jax.vmap(lambda genome: own_models.Sphere().live(jax.random.key(0), genome, centre))
    for generation in range(SPHERE.generations):
        init_key, tell_key, ask_key = substreams(substream(lab.step_key(0, 0, generation), 2), 3)
        lives = live(genomes)
        told, losses = lives.learned if lamarckian else genomes, -lives.fitness
        if generation:
            state, _ = algorithm.tell(tell_key, told, losses, state, params)
        elif isinstance(algorithm, DifferentialEvolution):
            state = algorithm.init(init_key, told, losses, params)
        else:
            state = algorithm.init(init_key, jax.tree.map(operator.itemgetter(losses.argmin()), told), params)
        genomes, state = algorithm.ask(ask_key, state, params)
        means.append(lives.fitness.mean())
    return means


@pytest.mark.lengthy
@pytest.mark.parametrize(
    "case",
    slow_except(
        {
            "SNES, Lamarckian": ("evosax:SNES", SNES, {"std_init": 0.3, "lr_std_init": 0.1}, True),
            "SNES": ("evosax:snes", SNES, {}, False),
            "one that keeps a population": (
                "evosax:DifferentialEvolution",
                DifferentialEvolution,
                {"crossover_rate": 0.5, "elitism": False},
                False,
            ),
            "a user's factory": (with_adam, with_adam, {}, False),
        },
        "SNES, Lamarckian",
    ),
)
def test_a_strategy_gives_the_numbers_of_evosaxs_own_loop(case):
    kind, factory, changes, lamarckian = case
    settings = {"search.kind": kind, "learner.lamarckian": lamarckian, "search": changes}
    study = lab.load(SPHERE, settings=settings)
    first = study.model().init(lab.init_key(0, 0))
    algorithm = factory(12, jax.tree.map(lambda rows: rows[0], first.genomes))
    expected = by_evosax_alone(algorithm, changes, first.genomes, first.environment, lamarckian)
    np.testing.assert_allclose(lab.run(study, quiet=True).fitness_mean[0], expected, rtol=1e-4)


@pytest.mark.slow
def test_a_genetic_search_and_a_strategy_are_arms_on_the_same_environments():
    arms = {"ga": {"mutation.kind": "gaussian"}, "snes": {"search.kind": "evosax:SNES"}}
    settings = {"change.every": 2, "selection.elite": 1, "structure.kind": "islands", "structure.islands": 2}
    results = lab.run(SPHERE, settings=settings, arms=arms, quiet=True)
    np.testing.assert_array_equal(*results.centre_best)
    np.testing.assert_array_equal(*results.fitness_mean[..., 0])
    assert (results.fitness_mean[0, :, 1:] != results.fitness_mean[1, :, 1:]).all()


@pytest.mark.slow
def test_values_of_a_parameter_share_a_compilation_and_a_run_starts_from_given_genomes():
    start = {"x": np.full((12, 2), 50.0), "y": np.full(12, -20.0)}
    study = lab.load(SPHERE, settings={"search.kind": "evosax:SNES"}, start_from=start, generations=2)
    lab.run(study, sweep={"search.std_init": [0.5, 0.7]}, quiet=True)
    with compilations() as seen:
        results = lab.run(study, sweep={"search.std_init": [0.01, 1.0]}, quiet=True).sel(generation=1)
    assert not [message for message in seen if "_advance" in message]
    np.testing.assert_allclose(results.gene_diversity[1] / results.gene_diversity[0], 100, rtol=1e-2)
    np.testing.assert_allclose(results.y_mean[0], -20, atol=0.02)


@pytest.mark.slow
def test_a_strategy_improves_animats():
    settings = {"search.kind": "evosax:Sep_CMA_ES", "population": 40, "learner.task": "none", "learner.rate": 0.6}
    fitness = lab.run(SMALL_FORAGE, settings=settings, generations=30, quiet=True).fitness_mean.mean("replicate")
    assert fitness[-1] > 2 * fitness[0]


class Fragile:
    """Half of all lives diverge, in fitness and in what they learn."""

    def genome(self, key):
        return {"x": jax.random.normal(key, (3,), jnp.bfloat16), "key": key}

    def live(self, key, genome, environment):
        harm = jnp.where(jax.random.bernoulli(key), jnp.nan, 0)
        return lab.Outcome(harm - ((genome["x"] - 3) ** 2).sum(), genome | {"x": genome["x"] + harm})


@pytest.mark.slow
def test_diverged_lives_do_not_reach_the_strategy():
    settings = {"task.kind": Fragile, "search.kind": "evosax:PGPE", "learner.lamarckian": True, "population": 30}
    results = lab.run("task", settings=settings, replicates=2, generations=30, quiet=True)
    assert 10 < results.diverged.mean() < 20
    assert (results.fitness_mean[:, -1] > results.fitness_mean[:, 1]).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(algorithms.keys() - set(NEED_A_FACTORY)))
def test_every_algorithm_of_evosax_keeps_the_form_of_its_state(name):
    model, key = SPHERE.model({"search.kind": f"evosax:{name}"}), keys(1)[0]
    before = jax.eval_shape(model.init, key)
    after, _ = jax.eval_shape(model.step, key, before)
    assert after == before


def test_settings_of_the_genetic_search_have_no_effect_under_another():
    snes = {"search.kind": "evosax:SNES"}
    genetic = {"mutation.kind": "gaussian", "selection.kind": "truncation", "structure.kind": "lattice"}
    assert jax.tree.structure(SPHERE.model(snes | genetic)) == jax.tree.structure(SPHERE.model(snes))
    with pytest.raises(lab.InputError, match=r'mutation\.sigma is swept.*since search\.kind = "evosax:SNES"'):
        lab.load(SPHERE, settings=snes | genetic, sweep={"mutation.sigma": [0.1, 0.2]})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"search.kind": "SNES"}, 'must be "genetic" or "evosax:NAME" or "module:Name"'),
        ({"search.kind": "evosax:SNESS"}, "did you mean evosax:SNES"),
        ({"search.kind": "evosax:Open_ES", "population": 7}, "population = 7.*Open_ES.*must be even"),
        ({"search.kind": "evosax:SNES", "search.std": 1}, "unknown setting 'search.std'"),
        ({"search.kind": "evosax:SNES", "task.kind": own_models.Counting}, r"genome is int32, and search\.kind"),
        ({"search.kind": "evosax:RandomSearch"}, "sampling_fn.*Give a function"),
        ({"search.kind": lambda population, genome: None}, "must return an evosax algorithm"),
    ],
)
def test_what_a_strategy_cannot_take_is_refused(settings, message):
    with pytest.raises(lab.InputError, match=message):
        lab.load(SPHERE, settings=settings)


def test_without_evosax_the_refusal_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "evosax.algorithms", None)
    with pytest.raises(lab.InputError, match=r"search\.kind.*needs evosax.*evojax-lab\[evosax\]"):
        lab.load(SPHERE, settings={"search.kind": "evosax:SNES"})
