"""What every model shares: the generation step, selection, settings and random streams."""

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
