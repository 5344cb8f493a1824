"""The parts and metrics of the further experiments, through the runner."""

import numpy as np
import pandas as pd
import pytest

import evojax_lab as lab
from evojax_lab.store.export import export_csv
from evojax_lab.sweep import chunks, programs
from tests.support import SMALL_FORAGE, assert_same_results, slow_except

BRIEF = {name: SMALL_FORAGE.settings[name] for name in ("population", "world.count", "life.count", "life.moves")}
CELLS = {
    "hinton-nowlan": {"population": 21, "landscape.n": 8, "learner.guesses": 50},
    "bias-shift": {"population": 21, "landscape.n": 33, "learner.guesses": 3},
    "forage-xor": BRIEF | {"learner.task": "xor"},
    "forage-self-selection": BRIEF | {"world.tie": "first"},
    "forage-lifetime": BRIEF,
}


@pytest.mark.lengthy
@pytest.mark.parametrize("name", slow_except({name: name for name in CELLS}, "bias-shift"))
def test_a_study_resumes_exactly_and_is_the_same_under_vmap(name, tmp_path, monkeypatch):
    study = lab.load(name, settings=CELLS[name], replicates=3, generations=5)
    lab.run(study, generations=2, out=tmp_path, quiet=True)
    resumed, vmapped = lab.run(study, out=tmp_path, quiet=True), programs.Programs("gpu", 32)
    monkeypatch.setattr(chunks, "programs_for", lambda *_: vmapped)
    assert_same_results(resumed, lab.run(study, chunk=3, quiet=True))


@pytest.mark.slow
def test_a_metrics_own_dimension_is_padded_exported_and_drawn(tmp_path):
    settings = {"learner.rate": 0.6, "metrics": ["fitness_mean", "food_by_life"]}
    results = lab.run(SMALL_FORAGE, settings=settings, sweep={"life.count": [1, 3]}, out=tmp_path, quiet=True)
    assert results.food_by_life.notnull().all(["replicate", "generation"]).sum("life").values.tolist() == [2, 6]
    np.testing.assert_allclose(results.food_by_life.mean("life"), results.fitness_mean, rtol=1e-5)
    export_csv(results, tmp_path / "table.csv")
    column = pd.read_csv(tmp_path / "table.csv")["food_by_life[life=5]"]
    np.testing.assert_array_equal(np.float32(column), results.food_by_life.sel(life=5).values.ravel())
    lab.report(tmp_path)
    assert (tmp_path / "figures/food_by_life.png").exists()
