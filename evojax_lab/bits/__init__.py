"""The `bits` model: bit strings that learn by guessing (Curran, O'Riordan & Sorensen 2007).

`Bits` joins a landscape, which scores strings, with a learner, which searches for a good string near a genome.
"""

from evojax_lab.bits.bias import BiasedGuessing
from evojax_lab.bits.genomes import PLASTIC
from evojax_lab.bits.given_nk import GivenNK
from evojax_lab.bits.guessing import Guessing, HillClimbing
from evojax_lab.bits.learner import Guesses
from evojax_lab.bits.model import Bits
from evojax_lab.bits.mutation import AlleleMutation
from evojax_lab.bits.needle import Needle
from evojax_lab.bits.nk import NK, NKTable
from evojax_lab.evolution.crossover import OnePointCrossover, UniformCrossover

__all__ = [
    "NK",
    "PLASTIC",
    "AlleleMutation",
    "BiasedGuessing",
    "Bits",
    "GivenNK",
    "Guesses",
    "Guessing",
    "HillClimbing",
    "NKTable",
    "Needle",
    "OnePointCrossover",
    "UniformCrossover",
]
