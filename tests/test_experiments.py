"""Every script in experiments/ runs at a small size, and does what its docstrings and comments say."""

import runpy
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.study.bundled import bundled
from tests.support import ROOT, SMALL_BITS, SMALL_FORAGE, slow_except

pytestmark = pytest.mark.usefixtures("lenient")
FEW = {"replicates": 2, "generations": 3}


def without(settings, *names):
    return {name: value for name, value in settings.items() if name not in names}


BITS = without(SMALL_BITS.settings, "learner.guesses")
FORAGE = without(SMALL_FORAGE.settings, "learner.task")
TWO_ARMS = {"learner.guesses": [0, 4]}
# For each script, the keywords that make it small, and some text that it must print.
RUNS = {
    "nk_diversity": ({"settings": BITS, "sweep": TWO_ARMS}, "diversity at generation 2"),
    "foraging": ({"settings": FORAGE}, "best.gif"),
    "hinton_nowlan": ({}, "control_reached"),
    "bias_shift": ({"settings": {"population": 10}}, "direction_diversity over generations 0 to 2"),
    "xor": ({"settings": FORAGE, "sweep": {"learner.task": ["xor"]}}, "xor_error_death"),
    "self_selection": ({"settings": FORAGE}, "appropriate_replaced"),
    "repair": ({"settings": FORAGE, "metrics": SMALL_FORAGE.metrics}, "evolved at rate 0: children gain"),
    "cart_pole": ({"settings": {"task.steps": 20}}, "control_reached"),
    "hebbian_forager": ({"settings": {"task.moves": 10}}, "task.plasticity"),
    "sinusoids": ({"settings": {"task.hidden": 4, "population": 8}}, "fitness_in_run"),
    "diversity_in_space": (
        {"settings": {"population": 64, "landscape.n": 10, "landscape.k": 3}, "sweep": TWO_ARMS},
        "pairwise_distance at generation 2",
    ),
    "rogers_paradox": ({"settings": {"population": 40, "task.steps": 10}}, "social_mean"),
    "evosax_model": ({"generations": 5}, "replicates_needed"),
    "mutation_schedule": ({}, "half_life"),
    "mayley": ({"sweep": {"landscape.k": [2]}, "generations": 6}, "Assimilation: plastic at generation 5"),
    "learning_plane": (
        {"settings": without(BITS, "landscape.k"), "sweep": TWO_ARMS | {"landscape.k": [3]}, "generations": 8},
        "evaluations",
    ),
}


def script(name):
    """Return what a script defines, without running its `main`."""
    return SimpleNamespace(**runpy.run_path(str(ROOT / "experiments" / f"{name}.py")))


def test_every_script_is_tested():
    scripts = {path.stem for path in ROOT.glob("experiments/*.py")}
    assert scripts == {*RUNS, "own_scan", "claim_survival", "findings", "with_evosax", "gymnax_world"}


@pytest.mark.lengthy
@pytest.mark.parametrize("name", slow_except({name: name for name in RUNS}, "nk_diversity", "foraging"))
def test_a_study_script(name, tmp_path, capsys):
    changes, expected = RUNS[name]
    script(name).main(str(tmp_path), **FEW | changes)
    assert expected in capsys.readouterr().out


@pytest.mark.slow
def test_a_gymnax_world(tmp_path, capsys):
    pytest.importorskip("gymnax")
    script("gymnax_world").main(str(tmp_path), **FEW, settings={"task.steps": 20})
    assert "control_reached" in capsys.readouterr().out


@pytest.mark.lengthy
def test_own_scan_gives_the_runners_replicates(bits_results):
    metrics = script("own_scan").main(settings=SMALL_BITS.settings, replicates=9, generations=12, seed=3)
    np.testing.assert_array_equal(metrics["diversity"], bits_results.diversity[0])


@pytest.mark.slow
def test_claim_survival(tmp_path, capsys):
    survival = script("claim_survival")
    papers = {"bits": survival.Paper(["nk-diversity"], {"selection.pressure": [1.5]}, 9)}
    survival.main(str(tmp_path), papers, settings=BITS, generations=3)
    assert "Learners start fitter" in capsys.readouterr().out
    assert (tmp_path / "survival-bits.png").exists()


def test_claim_survival_tries_only_new_readings_and_holds_the_rest_at_their_defaults():
    survival = script("claim_survival")
    for paper in survival.PAPERS.values():
        for study in map(lab.load, paper.studies):
            assert not paper.readings.keys() & study.sweep.keys()
            for name in survival.DEFAULT_READINGS.keys() & study.sweep.keys():
                assert survival.DEFAULT_READINGS[name] == study.declared[name].default


def test_the_mutation_rate_halves_in_each_half_life():
    cooling = script("mutation_schedule").Cooling(first_rate=0.1, half_life=20.0)
    rates = [cooling.at(generation).mutation.rate for generation in (0, 20, 40)]
    np.testing.assert_allclose(rates, [0.1, 0.05, 0.025], rtol=1e-6)


def test_rogers_learners_are_paid_as_described():
    learners = script("rogers_paradox").Learners

    def fitness(is_social, **settings):
        return learners(steps=4, **settings).live_together(jax.random.key(0), jnp.array(is_social), None).fitness

    # An individual learner is always right, and pays for it. Its copier is right for free, unless the world changes.
    np.testing.assert_allclose(fitness([False, True], change=0.0), [1.8, 2], rtol=1e-6)
    np.testing.assert_allclose(fitness([False, True], change=1.0), [1.8, 1], rtol=1e-6)
    np.testing.assert_allclose(fitness([False, True], copying=False), [1.8, 1.8], rtol=1e-6)


def test_a_sinusoid_agent_has_the_rate_and_the_waves_described():
    task, key = script("sinusoids").Sinusoids(hidden=2, waves=3, points=4, steps=1), jax.random.key(0)

    @jax.jit
    def rate_after(mutation):
        genome = task.genome(key)
        return task.live(key, genome | {"rate": genome["rate"] + mutation}, task.environment(key)).measures["rate"]

    assert rate_after(0.0) == pytest.approx(0.01)
    assert rate_after(0.02) == pytest.approx(0.012, rel=0.03)
    assert [points.shape for points in jax.eval_shape(task.environment, key)] == [(3, 2, 4, 1)] * 2


def test_an_unpushed_pole_stays_up_only_if_it_starts_upright():
    balanced = jax.jit(script("cart_pole").CartPole().balanced)
    no_force = jnp.zeros((4, 6)), jnp.zeros(6)
    assert balanced(no_force, jnp.zeros(4)) == pytest.approx(1)
    assert 0 < balanced(no_force, jnp.array([0, 0, 0.1, 0])) < 0.2


def test_the_findings_cover_every_bundled_study_at_the_sizes_fixed_beforehand():
    studies = script("findings").STUDIES.values()
    assert {study.name for study in studies} == set(bundled())
    sizes = {(study.model_type.kind, study.replicates, study.seed) for study in studies}
    assert sizes == {("bits", 500, 0), ("forage", 256, 0), ("task", 256, 0)}


@pytest.mark.slow
def test_findings(tmp_path, capsys):
    script("findings").main(str(tmp_path), {"small": SMALL_BITS}, sweep={"learner.guesses": [0, 10, 30]}, generations=2)
    assert "Learners start fitter [mutation.rate = 0.02]: holds" in capsys.readouterr().out
    assert (tmp_path / "small/report.html").exists()


@pytest.mark.lengthy
def test_evosax_improves_on_both_tasks():
    food, height = script("with_evosax").main(generations=25)
    assert food[-1] > food[0] + 0.5
    assert height[-1] > height[0] + 0.1
