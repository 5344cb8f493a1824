"""Under every search, structure and group, a study that is done in parts has the numbers of one that is not."""

import jax
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.sweep import schedule
from tests import own_models
from tests.support import SMALL_BITS, SMALL_FORAGE, SMALL_TASK, assert_same_results, slow_except

pytestmark = pytest.mark.usefixtures("lenient")
ISLANDS = {"structure.kind": "islands", "structure.islands": 3, "structure.migration": 0.2, "selection.elite": 1}
LATTICE = {"structure.kind": "lattice", "population": 16, "selection.elite": 2}
GROUPS = {"task.kind": own_models.Meeting, "group.rounds": 2, "culture.teachers": 2, "mutation.kind": "gaussian"}
TAUGHT = {"task.kind": own_models.Sphere, "culture.teachers": 2, "change.every": 2, "learner.lamarckian": True}
CASES = {
    "bits on islands": (SMALL_BITS, ISLANDS),
    "bits on a lattice": (SMALL_BITS, LATTICE | {"selection.kind": "proportional", "crossover.kind": "none"}),
    "forage on islands": (SMALL_FORAGE, ISLANDS | {"population": 9, "mutation.kind": "gaussian"}),
    "forage by CMA-ES": (SMALL_FORAGE, {"search.kind": "evosax:CMA_ES", "learner.lamarckian": True}),
    "a task by SNES": ("task", TAUGHT | {"search.kind": "evosax:SNES", "population": 7}),
    "a task by a swarm": (SMALL_TASK, {"search.kind": "evosax:PSO"}),
    "groups on a lattice": ("task", GROUPS | LATTICE),
    "groups on islands": ("task", GROUPS | ISLANDS | {"population": 12, "learner.lamarckian": True}),
}


@pytest.mark.lengthy
@pytest.mark.parametrize("case", slow_except(CASES, "a task by SNES", "groups on a lattice"))
def test_it_extends_shards_and_resumes_exactly(case, tmp_path, monkeypatch):
    base, settings = case
    study = lab.load(base, settings=settings, replicates=4, generations=6)
    whole = lab.run(study, quiet=True)
    assert np.isfinite(whole.fitness_mean).all()
    monkeypatch.setattr(schedule, "CHECKPOINT_SECONDS", 0)  # so that each generation resumes from the folder
    lab.run(study, generations=1, replicates=3, out=tmp_path, quiet=True)
    lab.run(study, generations=3, out=tmp_path, quiet=True)
    for number in range(2):
        lab.run(study, out=tmp_path, shard=(number, 2), quiet=True)
    assert_same_results(lab.open_results(tmp_path), whole)
    cell = {name: values[0] for name, values in study.sweep.items()}
    assert {len(rows) for rows in jax.tree.leaves(lab.final_population(tmp_path, cell))} == {
        study.settings["population"]
    }
