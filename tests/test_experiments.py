"""Every script in experiments/, run small."""

import runpy

import numpy as np
import pytest

from evojax_lab.study.bundled import bundled
from tests.support import ROOT, SMALL_BITS, SMALL_FORAGE, slow_except

pytestmark = pytest.mark.usefixtures("lenient")
FEW = {"replicates": 2, "generations": 3}


def without(settings, *names):
    return {name: value for name, value in settings.items() if name not in names}


BITS = without(SMALL_BITS.settings, "learner.guesses")
FORAGE = without(SMALL_FORAGE.settings, "learner.task")
TWO_ARMS = {"learner.guesses": [0, 4]}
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
    return runpy.run_path(str(ROOT / "experiments" / f"{name}.py"))["main"]


def test_every_script_is_tested():
    scripts = {path.stem for path in ROOT.glob("experiments/*.py")}
    assert scripts == {*RUNS, "own_scan", "claim_survival", "findings", "with_evosax", "gymnax_world"}


@pytest.mark.parametrize("name", slow_except({name: name for name in RUNS}, "nk_diversity", "foraging"))
def test_a_study_script(name, tmp_path, capsys):
    changes, expected = RUNS[name]
    script(name)(str(tmp_path), **FEW | changes)
    assert expected in capsys.readouterr().out


@pytest.mark.slow
def test_a_gymnax_world(tmp_path, capsys):
    pytest.importorskip("gymnax")
    script("gymnax_world")(str(tmp_path), **FEW, settings={"task.steps": 20})
    assert "control_reached" in capsys.readouterr().out


def test_own_scan_gives_the_runners_replicates(bits_results):
    metrics = script("own_scan")(settings=SMALL_BITS.settings, replicates=9, generations=12, seed=3)
    np.testing.assert_array_equal(metrics["diversity"], bits_results.diversity[0])


@pytest.mark.slow
def test_claim_survival(tmp_path, capsys):
    papers = {"bits": (["nk-diversity"], {"selection.pressure": [1.5]}, 9)}
    script("claim_survival")(str(tmp_path), papers, settings=BITS, generations=3)
    assert "Learners start fitter" in capsys.readouterr().out
    assert (tmp_path / "survival-bits.png").exists()


def test_the_findings_cover_every_bundled_study_at_the_sizes_fixed_beforehand():
    studies = runpy.run_path(str(ROOT / "experiments/findings.py"))["STUDIES"].values()
    assert {study.name for study in studies} == set(bundled())
    sizes = {(study.model_type.kind, study.replicates, study.seed) for study in studies}
    assert sizes == {("bits", 500, 0), ("forage", 256, 0), ("task", 256, 0)}


@pytest.mark.slow
def test_findings(tmp_path, capsys):
    script("findings")(str(tmp_path), {"small": SMALL_BITS}, sweep={"learner.guesses": [0, 10, 30]}, generations=2)
    assert "Learners start fitter [mutation.rate = 0.02]: holds" in capsys.readouterr().out
    assert (tmp_path / "small/report.html").exists()


def test_evosax_improves_on_both_tasks():
    food, height = script("with_evosax")(generations=25)
    assert food[-1] > food[0] + 0.5
    assert height[-1] > height[0] + 0.1
