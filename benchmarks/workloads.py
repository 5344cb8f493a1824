"""The package's workloads, and those with parts as a user would write them."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

import evojax_lab as lab
from evojax_lab.bench.workloads import WORKLOADS
from experiments.cart_pole import CartPole


def mlp(key: jax.Array, outputs: int) -> eqx.nn.MLP:
    """The paper's network."""
    return eqx.nn.MLP(4, outputs, 7, depth=1, activation=jax.nn.sigmoid, key=key)


def deep(key: jax.Array, outputs: int) -> eqx.nn.MLP:
    return eqx.nn.MLP(4, outputs, 8, depth=2, activation=jnp.tanh, key=key)


_LEARNS = {"learner.task": "predict"}
_ADAM = _LEARNS | {"learner.kind": "optax:adam", "learner.rate": 0.01}
ALL_WORKLOADS = WORKLOADS | {
    "own": ("forage-learning", {"network.kind": mlp}),
    "own-learning": ("forage-learning", _LEARNS | {"network.kind": mlp}),
    "sgd": ("forage-learning", _LEARNS | {"learner.kind": "optax:sgd"}),
    "rmsprop": ("forage-learning", _LEARNS | {"learner.kind": "optax:rmsprop", "learner.rate": 0.01}),
    "small-adam": ("forage-learning", _ADAM | {"network.hidden": 4}),
    "cart-pole": ("task", {"task.kind": CartPole}),
    "deep-adam": ("forage-learning", _ADAM | {"network.kind": deep}),
}


def study_of(workload: str, **settings: Any) -> lab.Study:
    """The workload as a study of one cell."""
    base, cell = ALL_WORKLOADS[workload]
    study = lab.load(base, settings=cell | settings)
    return lab.load(study, settings={axis: study.declared[axis].default for axis in study.sweep})


def model_of(workload: str, **settings: Any) -> Any:
    return study_of(workload, **settings).model()
