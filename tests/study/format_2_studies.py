"""The studies whose folders version 0.2.0 wrote in `tests/data/format-2`, by the folders' names."""

import numpy as np

import evojax_lab as lab
from tests import own_models, own_parts
from tests.support import SMALL_BITS, SMALL_FORAGE

SIZE = {"replicates": 2, "generations": 3}
_ONE_CELL = {"mutation.rate": 0.5}
_BITS = lab.load(
    SMALL_BITS,
    arms={"ranked": {}, "truncated": {"selection.kind": "truncation", "selection.elite": 2}},
    sweep={"mutation.rate": np.arange(1, 17) / 20},
    metrics=["fitness_mean", "innate_selection"],
    **SIZE,
)
STUDIES = {
    "bits": _BITS,
    "forage": lab.load(SMALL_FORAGE, settings={"selection.elite": 1}, metrics=["fitness_mean", "parent_mean"], **SIZE),
    "task": lab.load(
        "task",
        settings={"task.kind": own_models.Sphere, "population": 7},
        arms={"darwin": {}, "taught": {"culture.teachers": 2, "learner.lamarckian": True}},
        sweep={"task.step": np.arange(1, 17) / 20},
        **SIZE,
    ),
    "counts": lab.load(
        "task",
        settings={"task.kind": own_models.Counting, "mutation.kind": own_models.count_up, "population": 7},
        metrics=["fitness_mean", own_parts.Overflowing],
        **SIZE,
    ),
    "model": lab.load(own_models.Nested, record_every=2, **SIZE),
    "rule": lab.load(SMALL_BITS, settings=_ONE_CELL | {"selection.kind": own_parts.only_the_best}, **SIZE),
    "started": lab.load(_BITS, settings=_ONE_CELL, start_from="bits"),
}
