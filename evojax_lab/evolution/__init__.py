"""What every model with a population shares: the generation step, and the parts that search, select and vary.

The models inherit in one line. `runnable.Runnable` is what the runner needs, `model.Model` adds a population and the
generation step, `placement.FusableModel` the choice of a kernel, and `laned.LanedModel` lives that may hold a user's
code. `user_model.UserModel` is the other `Runnable`, around a user's `init` and `step`.
"""

from evojax_lab.evolution.change import Periodic
from evojax_lab.evolution.crossover import NoCrossover, OnePointCrossover, UniformCrossover
from evojax_lab.evolution.metrics import Generation
from evojax_lab.evolution.model import Model, State
from evojax_lab.evolution.mutation import GaussianMutation, WeightMutation
from evojax_lab.evolution.selection import Proportional, Ranking, Selection, Tournament, Truncation
from evojax_lab.evolution.spatial import Islands, Lattice
from evojax_lab.evolution.streams import init_key, step_key
from evojax_lab.evolution.structure import Mixed

__all__ = [
    "GaussianMutation",
    "Generation",
    "Islands",
    "Lattice",
    "Mixed",
    "Model",
    "NoCrossover",
    "OnePointCrossover",
    "Periodic",
    "Proportional",
    "Ranking",
    "Selection",
    "State",
    "Tournament",
    "Truncation",
    "UniformCrossover",
    "WeightMutation",
    "init_key",
    "step_key",
]
