"""What is benchmarked: a cell of a bundled study for each model and part."""

from evojax_lab.bits import Bits, Needle
from evojax_lab.evolution import Model
from evojax_lab.forage import Forage
from evojax_lab.settings.declarations import SettingValue

# By name: a bundled study, and the settings that are changed in it.
WORKLOADS: dict[str, tuple[str, dict[str, SettingValue]]] = {
    "nk-0": ("nk-diversity", {"learner.guesses": 0}),
    "nk-10": ("nk-diversity", {}),
    "nk-30": ("nk-diversity", {"learner.guesses": 30}),
    "nk-climbing": ("nk-diversity", {"learner.kind": "hill_climbing"}),
    "nk-64": ("nk-diversity", {"landscape.n": 64, "landscape.k": 4, "landscape.wiring": "adjacent"}),
    "needle": ("hinton-nowlan", {"learner.guesses": 1000}),
    "bias": ("bias-shift", {}),
    "multi-layer": ("forage-learning", {}),
    "perceptron": ("forage-perceptron", {"network.hidden": 0}),
    "learning": ("forage-learning", {"learner.task": "predict"}),
    "xor": ("forage-xor", {"learner.task": "xor"}),
    "self-selection": ("forage-self-selection", {}),
    "lifetime": ("forage-lifetime", {}),
    "culture": ("culture-games", {"culture.teachers": 10}),
}


def work_per_generation(model: Model) -> tuple[int, str]:
    """Return the work of one replicate in one generation, and its unit. Further lives for metrics are not counted."""
    if isinstance(model, Forage):
        return model.population * model.moves, "moves"
    if not isinstance(model, Bits) or isinstance(model.landscape, Needle):  # whose guesses are not made one by one
        return model.population, "agents"
    return model.population * model.learner.evaluations, "evaluations"
