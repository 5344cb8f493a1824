import re
import shutil
import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.store.status import status
from evojax_lab.study.show import as_toml
from tests import own_parts
from tests.support import SMALL_BITS, SMALL_FORAGE, assert_same_results

KEY = jax.random.key(0)
MODULE = """
import jax.numpy as jnp
WEIGHT = 1.0
def weighed(string):
    return WEIGHT * string.astype(jnp.float32)
def hill(key, string, scale=1.0):
    return scale * weighed(string).sum()
def best(generation):
    return generation.fitness.max()
"""
STUDY = """
model = "bits"
population = 21
replicates = 3
generations = 5
metrics = ["fitness_best", "my_parts:best"]
landscape.kind = "my_parts:hill"
sweep.landscape.scale = [1, 2]
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "my_parts.py").write_text(MODULE)
    (tmp_path / "mine.toml").write_text(STUDY)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    sys.modules.pop("my_parts", None)


@pytest.mark.lengthy
def test_a_part_beside_its_study_file_is_swept_resumed_guarded_and_read_without_it(folder):
    study, out = folder / "mine.toml", folder / "run"
    lab.run(study, generations=3, out=out, quiet=True)
    results = lab.run(study, out=out, quiet=True).load()
    assert_same_results(results, lab.run(study, quiet=True))
    np.testing.assert_array_equal(results.best, results.fitness_best)
    np.testing.assert_array_equal(results.best[1], 2 * results.best[0])
    (folder / "shown.toml").write_text(as_toml(lab.load(study)))
    assert lab.load(folder / "shown.toml").resolved() | {"name": "mine"} == lab.load(study).resolved()

    sys.modules["my_parts"].WEIGHT = 2.0
    with pytest.raises(lab.InputError, match="the code of my_parts:hill computes something else"):
        lab.run(study, out=out)

    del sys.modules["my_parts"]
    (folder / "my_parts.py").write_text("raise SystemExit('imported')")
    assert "6 of 6 finished" in status(out)["replicates"]
    assert lab.final_population(out, {"landscape.scale": 2}).shape == (21, 20)
    assert lab.compare(lab.open_results(out), "best", {"landscape.scale": 1}).difference[0] > 0
    assert "my_parts:hill" in lab.report(out).path.read_text()
    assert "my_parts" not in sys.modules


def test_two_modules_of_one_name_are_refused(folder):
    lab.load(folder / "mine.toml")
    shutil.copytree(folder, other := folder.with_name(folder.name + "-other"))
    with pytest.raises(lab.InputError, match="the module my_parts could be"):
        lab.load(other / "mine.toml")


def test_a_users_landscape_is_sized_by_what_it_draws():
    sizes = [
        SMALL_BITS.model({"landscape.kind": own_parts.Target, "landscape.n": n}).landscape.costs()[0]
        for n in (10, 1000)
    ]
    assert sizes[1] == 100 * sizes[0] >= 4000


@pytest.mark.parametrize(
    ("part", "settings", "expected"),
    [
        (
            own_parts.ones,
            {"landscape.scale": 0.5, "landscape.power": 2},
            lambda strings, _: strings.sum(axis=1) ** 2 / 2,
        ),
        (own_parts.Target, {"landscape.bonus": 1}, lambda strings, target: (strings == target).mean(axis=1) + 1),
        ("tests.own_parts:GIVEN", {}, lambda strings, _: (strings & np.roll(strings, 1, axis=1)).mean(axis=1)),
    ],
)
def test_a_function_a_module_or_an_object_is_a_landscape(part, settings, expected):
    landscape = SMALL_BITS.model({"landscape.kind": part} | settings).landscape
    strings, environment = np.random.default_rng(0).integers(0, 2, (20, 10)), landscape.init(KEY)
    np.testing.assert_allclose(
        landscape.fitness(environment, strings), expected(strings, np.asarray(environment)), rtol=1e-6
    )


def test_a_learner_selection_mutation_and_metric_do_what_they_say():
    parts = {
        "landscape.kind": own_parts.ones,
        "learner.kind": own_parts.all_or_nothing,
        "selection.kind": own_parts.only_the_best,
    }
    model = SMALL_BITS.model(
        parts | {"mutation.kind": own_parts.reverse, "metrics": [own_parts.first_locus, own_parts.Overflowing]}
    )
    state = model.init(KEY)
    genomes, (children, metrics) = np.asarray(state.genomes), model.step(KEY, state)
    assert (np.asarray(children.genomes) == genomes[(genomes > 0).sum(axis=1).argmax()][::-1]).all()
    assert (metrics["evaluations"], metrics["first_locus"]) == pytest.approx((42, (genomes[:, 0] > 0).mean()))
    assert metrics["Overflowing"] == 200


def test_a_diverging_landscape_never_wins_or_leaks():
    settings = {"landscape.kind": own_parts.cliff, "learner.guesses": 0, "mutation.rate": 0, "crossover.rate": 0}
    results = lab.run(SMALL_BITS, settings=settings, sweep={"landscape.edge": [5, 99, -1]}, quiet=True)
    some, none, every = results.diverged.values
    assert some[:, 0].all()
    assert not some[:, 1:].any()
    assert not none.any()
    assert (every == 21).all()
    assert np.isfinite(results.fitness_mean[:2]).all()
    assert np.isnan(results.fitness_mean[2]).all()


@pytest.mark.parametrize(
    ("slot", "part", "problem"),
    [
        ("landscape", own_parts.Target, None),
        ("landscape", own_parts.branches, "own_parts.py, line .*use jnp.where"),
        ("landscape", own_parts.uses_numpy_random, "differs from call to call"),
        ("landscape", own_parts.unreduced, r"must return one fitness, of shape \(\), but returned shape \(10,\)"),
        ("landscape", own_parts.misspelt, "own_parts.py, line .*AttributeError"),
        ("landscape", own_parts.never_finite, "21 agents got a NaN"),
        ("landscape", own_parts.takes_n, r"landscape\.n is taken"),
        ("landscape", own_parts.first_locus, "takes 1 positional argument"),
        ("landscape", lambda key, string: 0.0, None),
        ("learner", own_parts.scores_its_genome, "scores a string that is not all 0 and 1"),
        ("crossover", own_parts.sums_parents, "cannot hold"),
        ("landscape", "tests.own_parts:Missing", "cannot be imported"),
        ("selection", own_parts.off_by_one, "indices run from 1 to 21"),
        ("mutation", own_parts.counts_up, "cannot hold"),
        ("learner", own_parts.keeps_plastic, "phenotype not all 0 and 1"),
        ("learner", own_parts.reverse, "takes 2 positional arguments"),
    ],
)
def test_the_conformance_check_says_what_is_wrong(slot, part, problem):
    found = lab.check_part(SMALL_BITS, slot, part)
    assert len(found) == bool(problem)
    assert not problem or re.search(problem, found[0]), found


def test_a_faulty_part_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(lab.InputError, match="uses_numpy_random cannot be used"):
        lab.run(SMALL_BITS, settings={"landscape.kind": own_parts.uses_numpy_random}, out=tmp_path)
    assert not list(tmp_path.iterdir())


def as_mlp_genomes(model, genomes):
    """The paper's genomes, laid out as `own_parts.mlp`'s."""
    hidden, motor, predictor = model.network.weights(genomes.T, 2)
    top = jnp.concatenate([motor, predictor], axis=1)
    pieces = [hidden[:-1].swapaxes(0, 1), hidden[-1], top[:-1].swapaxes(0, 1), top[-1]]
    return jnp.concatenate([piece.reshape(-1, len(genomes)) for piece in pieces]).T


@pytest.mark.parametrize(
    "general",
    [
        pytest.param({"network.kind": own_parts.mlp}, marks=pytest.mark.slow),
        pytest.param({"learner.kind": "optax:sgd"}, marks=pytest.mark.slow),
        {"network.kind": own_parts.mlp, "learner.kind": "optax:sgd"},
    ],
)
def test_the_general_path_agrees_with_the_tuned_one(general):
    tuned, model = SMALL_FORAGE.model(), SMALL_FORAGE.model(general)
    genomes, environment = 3 * tuned.network.draw_genomes(KEY, 200, 2), tuned.world.init(KEY)
    layout = (
        (lambda genomes: as_mlp_genomes(tuned, genomes)) if "network.kind" in general else (lambda genomes: genomes)
    )
    expected, actual = tuned.evaluate(KEY, genomes, environment), model.evaluate(KEY, layout(genomes), environment)
    same = (actual.eaten_by_life == expected.eaten_by_life).all(axis=1) & (actual.lefts == expected.lefts)
    same &= (jnp.abs(actual.learned - layout(expected.learned)) < 1e-3).all(axis=1)
    assert expected.fitness.sum() > 5
    assert same.sum() >= 197


@pytest.mark.slow
def test_an_optimiser_with_state_learns_as_it_would_alone_and_runs_in_a_study(tmp_path, lenient):
    import optax

    study = lab.load(
        SMALL_FORAGE,
        settings={
            "network.kind": own_parts.mlp,
            "network.width": 3,
            "learner.kind": "optax:adam",
            "learner.b1": 0.5,
            "learner.rate": 0.01,
        },
    )
    model = study.model()
    genome = model.init(KEY).genomes[0]
    mind = model.lifetime.born(genome)
    weights, optimiser, inputs, target = mind.weights, optax.adam(0.01, b1=0.5), jnp.arange(4.0), jnp.array([0.2, 0.9])
    rest, state = eqx.filter(own_parts.mlp(KEY, 4, 3), eqx.is_array, inverse=True), optimiser.init(weights)
    for _ in range(3):
        gradients = jax.grad(lambda w: 0.5 * jnp.sum((jax.nn.sigmoid(eqx.combine(w, rest)(inputs))[2:] - target) ** 2))(
            weights
        )
        changes, state = optimiser.update(gradients, state)
        weights, mind = (
            optax.apply_updates(weights, changes),
            model.learner.train(model.network, *mind, inputs, target)[:2],
        )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), mind[0], weights)

    results = lab.run(study, replicates=1, out=tmp_path, quiet=True)
    with pytest.raises(lab.InputError, match="results never import code"):
        lab.replay(tmp_path)
    eaten = lab.replay(tmp_path, study=study).eaten.isel(move=-1).sum("food").mean()
    assert eaten == pytest.approx(results.fitness_best[0, -1])
