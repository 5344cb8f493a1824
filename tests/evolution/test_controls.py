"""Lamarckian inheritance, elitism and change, each on one generation of both models."""

import jax
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.numerics.draws import substreams
from tests.support import SMALL_BITS, SMALL_FORAGE, assert_same_results

KEY = jax.random.key(0)
CONTROLS = {"learner.lamarckian": True, "selection.elite": 2, "change.every": 4, "learner.cost": 0.1}
STUDIES = {
    "bits": lab.load(
        SMALL_BITS,
        settings=CONTROLS | {"mutation.rate": 1, "selection.kind": "tournament", "crossover.kind": "uniform"},
    ),
    "forage": lab.load(SMALL_FORAGE, settings=CONTROLS | {"learner.rate": 0.6}),
}
both = pytest.mark.parametrize("study", STUDIES.values(), ids=STUDIES)


def lived(model):
    state = model.init(KEY)
    lives = model.evaluate(substreams(KEY, 1)[0], state.genomes, state.environment)
    return lives, np.asarray(lives.phenotypes if model.kind == "bits" else lives.learned), model.step(KEY, state)[0]


@pytest.mark.lengthy
@both
def test_lamarckian_children_inherit_what_was_learned(study):
    model = study.model(
        {"mutation.rate": 0, "crossover.rate": 0} if study.model_kind == "bits" else {"mutation.size": 0}
    )
    _, learned, children = lived(model)
    assert not np.array_equal(learned, model.init(KEY).genomes)
    assert set(map(tuple, children.genomes.tolist())) <= set(map(tuple, learned.tolist()))


@both
def test_the_elite_alone_pass_on_unchanged(study):
    lives, learned, children = lived(study.model())
    fitness = np.asarray(lives.fitness)
    for rank in range(2):
        assert (learned[fitness == np.sort(fitness)[-1 - rank]] == np.asarray(children.genomes[rank])).all(axis=1).any()
    assert not (learned[None] == np.asarray(children.genomes)[2:, None]).all(axis=2).any(axis=1).all()


@both
def test_the_environment_changes_on_schedule_and_can_be_drawn_for_any_generation(study):
    model = study.model()
    state, seen = model.init(KEY), []
    for generation in range(9):
        seen.append(np.asarray(jax.tree.leaves(state.environment)[0]).tobytes())
        jax.tree.map(np.testing.assert_array_equal, state.environment, model.init(KEY, generation).environment)
        state, _ = model.step(KEY, state)
    assert [seen.index(environment) for environment in seen] == [0, 0, 0, 0, 4, 4, 4, 4, 8]


def test_a_learner_pays_for_how_far_its_weights_moved():
    (costly, learned, _), (free, _, _) = (lived(STUDIES["forage"].model({"learner.cost": cost})) for cost in (2, 0))
    moved = np.abs(learned - STUDIES["forage"].model().init(KEY).genomes).mean(axis=1)
    np.testing.assert_allclose(free.fitness - costly.fitness, 2 * moved, atol=1e-6)


@both
@pytest.mark.slow
def test_a_run_with_every_control_resumes_exactly(study, tmp_path):
    lab.run(study, generations=6, out=tmp_path, quiet=True)
    assert_same_results(
        lab.run(study, generations=11, out=tmp_path, quiet=True), lab.run(study, generations=11, quiet=True)
    )
