"""Labels say what ran."""

import dataclasses

import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.store.folder import Folder
from evojax_lab.sweep.plan import Plan
from tests import own_parts
from tests.support import SMALL_BITS


@pytest.mark.parametrize(
    ("study", "settings", "sweep", "cause"),
    [
        ("bits", {}, {"selection.size": [2, 8]}, 'selection.kind = "ranking"'),
        ("bits", {"learner.guesses": 0}, {"learner.cost": [0, 1]}, "learner.guesses = 0"),
        ("bits", {"mutation.rate": 0}, {"mutation.per": ["genome", "locus"]}, "mutation.rate = 0.0"),
        ("bits", {"crossover.rate": 0}, {"crossover.kind": ["uniform", "one_point"]}, "crossover.rate = 0.0"),
        ("bits", {"landscape.k": 0}, {"landscape.wiring": ["random", "adjacent"]}, "landscape.k = 0"),
        ("hinton-nowlan", {}, {"change.every": [0, 5]}, 'landscape.kind = "needle"'),
        ("bits", {"learner.kind": own_parts.all_or_nothing}, {"learner.guesses": [0, 5]}, 'learner.kind = "tests.own'),
        ("forage", {}, {"learner.rate": [0.1, 0.6]}, 'learner.task = "none"'),
        ("forage", {}, {"learner.kind": ["backprop", "optax:sgd"]}, 'learner.task = "none"'),
    ],
)
def test_an_axis_with_no_effect_is_refused_with_its_cause(study, settings, sweep, cause):
    with pytest.raises(
        lab.InputError, match=f"{next(iter(sweep))} is swept, but has no effect in any cell, since {cause}"
    ):
        lab.load(study, settings=settings, sweep=sweep)


def test_an_axis_with_an_effect_somewhere_stays_and_so_does_a_bases_inactive_one():
    assert lab.load("bits", sweep={"mutation.rate": [0, 0.1], "mutation.per": ["genome", "locus"]}).shape == (2, 2)
    assert "learner.forget" in lab.load("forage-learning", settings={"learner.task": "none"}).sweep


def test_a_bases_axis_that_the_chosen_part_lacks_is_dropped():
    assert list(lab.load("nk-diversity", settings={"learner.kind": own_parts.all_or_nothing}).sweep) == ["mutation.per"]


def test_labels_are_the_float32_that_ran():
    results = lab.run(SMALL_BITS, sweep={"mutation.rate": np.linspace(0, 0.3, 4)}, replicates=2, quiet=True)
    assert results["mutation.rate"].values.tolist() == [0, 0.1, 0.2, 0.3]
    assert len(lab.compare(results, "fitness_mean", {"mutation.rate": np.linspace(0, 0.3, 4)[1]})) == 3
    with pytest.raises(lab.InputError, match=r"has 0\.1 twice"):
        lab.load(SMALL_BITS, sweep={"mutation.rate": [0.1, 0.1 + 1e-12]})


def test_a_cells_name_does_not_follow_the_defaults(tmp_path, monkeypatch):
    def name(**settings):
        return Plan(
            lab.load("bits", settings={f"crossover.{n}": v for n, v in settings.items()}), Folder(tmp_path)
        ).contents.cells[0]

    default, other = name(), name(rate=0.9)
    assert default == name(rate=0.6) == "6e7ea787277c0669"  # or every stored folder would lose its pieces
    settings = lab.bits.OnePointCrossover._field_settings()
    monkeypatch.setitem(settings, "rate", dataclasses.replace(settings["rate"], default=0.9))
    assert (name(rate=0.6), name(rate=0.9)) == (default, other)
