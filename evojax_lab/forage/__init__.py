"""The `forage` model: animats that gather food on a grid, and learn by backprop (Williams & Bounds 1993).

An *animat* is a simulated animal with a neural network. A *life* is a number of moves in one world, and a *lifetime* is
all of an animat's lives in a generation.
"""

from evojax_lab.evolution.mutation import WeightMutation
from evojax_lab.forage.evaluation import Foraging
from evojax_lab.forage.learning import Backprop
from evojax_lab.forage.life import Animat, Life, Lifetime, Lives, Mind
from evojax_lab.forage.model import Forage
from evojax_lab.forage.network import Network, Weights
from evojax_lab.forage.policies import HandCoded, OneWayTurner, RandomActions, food_per_life
from evojax_lab.forage.recording import Trace, trace_animat, trace_policy
from evojax_lab.forage.senses import Senses
from evojax_lab.forage.world import ADVANCE, HALT, LEFT, RIGHT, Scene, World

__all__ = [
    "ADVANCE",
    "HALT",
    "LEFT",
    "RIGHT",
    "Animat",
    "Backprop",
    "Forage",
    "Foraging",
    "HandCoded",
    "Life",
    "Lifetime",
    "Lives",
    "Mind",
    "Network",
    "OneWayTurner",
    "RandomActions",
    "Scene",
    "Senses",
    "Trace",
    "WeightMutation",
    "Weights",
    "World",
    "food_per_life",
    "trace_animat",
    "trace_policy",
]
