import jax
import jax.numpy as jnp
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.bits import AlleleMutation, Bits
from evojax_lab.forage import World
from evojax_lab.models import MODELS
from tests.own_models import Sphere
from tests.support import compilations


@pytest.mark.parametrize(
    ("study", "settings", "message"),
    [
        ("nk-diversity", {"landscape.kk": 3}, "unknown setting 'landscape.kk'; did you mean landscape.k"),
        ("nk-diversity", {"guesses": 3}, "did you mean learner.guesses"),
        ("nk-diversity", {"replicate": 3}, "did you mean replicates"),
        ("nk-diversity", {"world.side": 3}, "unknown setting 'world.side'"),
        ("nk-diversity", {"landscape.k": 20}, "landscape.k = 20: must be from 0 to 19"),
        ("nk-diversity", {"landscape.n": 40}, "landscape.n = 40.*set landscape.normalise = false"),
        ("nk-diversity", {"landscape.k": 2.5}, "landscape.k = 2.5: must be a whole number"),
        ("nk-diversity", {"landscape.k": True}, "landscape.k = true"),
        ("nk-diversity", {"landscape.k": "3"}, 'landscape.k = "3"'),
        ("nk-diversity", {"landscape.k": [1, 2]}, r"landscape.k = \[1, 2\]"),
        ("nk-diversity", {"landscape.k": None}, "landscape.k = None"),
        ("nk-diversity", {"mutation.rate": float("nan")}, "mutation.rate = nan: must be a number from 0 to 1"),
        ("nk-diversity", {"mutation.rate": 1.5}, "mutation.rate = 1.5: must be a number from 0 to 1"),
        ("nk-diversity", {"mutation.rate": True}, "mutation.rate = true"),
        ("nk-diversity", {"mutation.per": "locos"}, 'did you mean "locus"'),
        ("nk-diversity", {"selection.pressure": 0.5}, "from 1 to 2"),
        ("nk-diversity", {"selection.kind": "rankng"}, 'did you mean "ranking"'),
        ("nk-diversity", {"replicates": 0}, "replicates = 0: must be a whole number from 1"),
        ("nk-diversity", {"population": 1}, "population = 1: must be a whole number from 2"),
        ("nk-diversity", {"seed": 2**32}, "seed = 4294967296"),
        ("nk-diversity", {"metrics": ["diversty"]}, "unknown metric 'diversty'; did you mean diversity"),
        ("forage-learning", {"world.food": 100}, "world.food = 100: must be from 1 to 99"),
        ("forage-learning", {"learner.rate": float("inf")}, "learner.rate = inf"),
        ("forage-learning", {"learner.forget": 1}, "must be true or false"),
        ("forage-learning", {"network.hidden": 0}, 'learner.task = "predict": must be "none"'),
        ("forage-learning", {"selection.keep": 101}, "selection.keep = 101: must be from 1 to population"),
        ("forage-learning", {"life.count": 10_000, "life.moves": 10_000, "world.count": 99}, "life.moves"),
        ("forage-perceptron", {"mutation.weights": 11}, "mutation.weights = 11: must be from 0 to 10"),
    ],
)
def test_a_bad_setting_is_refused_by_name_before_any_compilation(study, settings, message):
    with compilations() as seen, pytest.raises(lab.InputError, match=message):
        lab.run(study, settings=settings)
    assert not seen


def test_parts_built_in_python_are_checked_too():
    with pytest.raises(lab.InputError, match=r"mutation\.rate = -1"):
        AlleleMutation(rate=jnp.float32(-1))
    with pytest.raises(lab.InputError, match=r"world\.edges"):
        World(edges="wall")


def test_traced_rates_are_not_checked():
    assert jax.vmap(lambda rate: AlleleMutation(rate=rate))(jnp.array([0.5, 7.0])).rate.shape == (2,)


def test_harmless_spellings_give_the_same_model():
    spellings = {"population": 1e3, "landscape.n": np.int64(20), "landscape.wiring": "Random", "mutation.rate": 1}
    spelt = lab.load("nk-diversity").model(spellings)
    assert spelt.settings() == Bits(mutation=AlleleMutation(rate=1.0)).settings()
    assert type(spelt.population) is int


@pytest.mark.parametrize("model", MODELS.values())
def test_defaults_are_valid_and_rates_are_the_only_leaves(model):
    for name, setting in model.declared().items():
        assert setting.check(name, setting.default) == setting.default
    needed = {"task": Sphere} if "task" in model.slots() else {}
    assert all(leaf.dtype == np.float32 and leaf.shape == () for leaf in jax.tree.leaves(model(**needed)))
