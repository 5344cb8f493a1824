"""The package's workloads, and those with parts as a user would write them."""

from typing import Any

import evojax_lab as lab
from benchmarks.lives import FITTED, UNSEEN
from evojax_lab.bench.workloads import WORKLOADS

_MLP, _DEEP = "benchmarks.users_parts:mlp", "benchmarks.users_parts:deep"
_LAYERS, _TEN = "benchmarks.users_parts:Layers", {"network.hidden": 10}
_UNSCALED = {"landscape.normalise": False}
_LEARNS = {"learner.task": "predict"}
_ADAM = _LEARNS | {"learner.kind": "optax:adam", "learner.rate": 0.01}
ALL_WORKLOADS = WORKLOADS | {
    "own": ("forage-learning", {"network.kind": _MLP}),
    "own-learning": ("forage-learning", _LEARNS | {"network.kind": _MLP}),
    "ten-units": ("forage-learning", _TEN),
    "ten-units-learning": ("forage-learning", _LEARNS | _TEN),
    "own-layers": ("forage-learning", {"network.kind": _LAYERS}),
    "own-layers-learning": ("forage-learning", _LEARNS | {"network.kind": _LAYERS}),
    "sgd": ("forage-learning", _LEARNS | {"learner.kind": "optax:sgd"}),
    "rmsprop": ("forage-learning", _LEARNS | {"learner.kind": "optax:rmsprop", "learner.rate": 0.01}),
    "small-adam": ("forage-learning", _ADAM | {"network.hidden": 4}),
    "cart-pole": ("task", {"task.kind": "experiments.cart_pole:CartPole"}),
    "deep-adam": ("forage-learning", _ADAM | {"network.kind": _DEEP}),
}


OTHER_WORKLOADS = {
    "nk-32": ("nk-diversity", _UNSCALED | {"landscape.n": 32, "landscape.k": 4}),
    "nk-96": ("nk-diversity", _UNSCALED | {"landscape.n": 96, "landscape.k": 8}),
    "nk-400": ("nk-diversity", _UNSCALED | {"landscape.n": 400, "landscape.k": 4}),
    "nk-bias": ("nk-diversity", {"learner.kind": "bias"}),
    "own-learner": ("nk-diversity", {"learner.kind": "benchmarks.users_parts:guess"}),
    "own-landscape": ("nk-diversity", {"landscape.kind": "benchmarks.users_parts:spin_glass"}),
    "many-foods": ("forage-learning", {"world.side": 30, "world.food": 90}),
}
LIVES = {name: ("task", settings) for name, settings in (FITTED | UNSEEN).items()}


def metrics_of(base: str, settings: Any = ()) -> list[str]:
    """The study's, but for one that neither the C program nor version 0.1 has."""
    return [name for name in lab.load(base, settings=settings).metrics if name != "innate_selection"]


def study_of(workload: str, **settings: Any) -> lab.Study:
    """The workload as a study of one cell."""
    base, cell = (LIVES | ALL_WORKLOADS | OTHER_WORKLOADS)[workload]
    study = lab.load(base, settings=cell | settings, metrics=metrics_of(base, cell))
    return lab.load(study, settings={axis: study.declared[axis].default for axis in study.sweep})


def model_of(workload: str, **settings: Any) -> Any:
    return study_of(workload, **settings).model()
