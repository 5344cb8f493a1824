"""What the choice of a fused GPU kernel needs from `bits`: one agent's traced life, and short lives for a trial."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from evojax_lab import lanes
from evojax_lab.bits.genomes import Packed
from evojax_lab.bits.guessing import Guessing
from evojax_lab.bits.landscape import Landscape
from evojax_lab.bits.learner import Guesses, Learner
from evojax_lab.bits.nk import LARGEST_TABULATED_N, NK, NKTable
from evojax_lab.lanes.program import NotOnLanesError
from evojax_lab.numerics import draws
from evojax_lab.numerics.bitsets import WORD, to_bits

_TRIAL_AGENTS = 127  # in each of two replicates, so that a block of threads holds some of both
_TRIAL_GUESSES = 9
# Random streams that no guess uses, since guess i takes stream i.
_GENOME_STREAM = _TRIAL_GUESSES
_FITNESS_STREAM = _TRIAL_GUESSES + 1


def traced_life(learner: Learner, landscape: Landscape) -> lanes.TracedLife:
    """Trace one agent's guessing. Raises `NotOnLanesError` for a learner or a landscape that has no fused kernel."""
    if not (isinstance(learner, Guessing) and isinstance(landscape, NK) and landscape.n <= LARGEST_TABULATED_N):
        raise NotOnLanesError(f"in bits, only guessing on an NK landscape of up to {LARGEST_TABULATED_N} loci is")
    key = draws.as_key(jnp.zeros(2, jnp.uint32))
    genomes, table = _random_replicate(landscape, key)
    return lanes.trace_life(functools.partial(learner.life, key, landscape, table), (genomes, genomes.ones))[0]


def trial(learner: Learner, landscape: Landscape, form: lanes.Form) -> Guesses:
    """Let two replicates guess on random tables in this form, so that a fused kernel can be compared with plain JAX.

    Each leaf of the result has a row for each agent of both.
    """
    short = Guessing(guesses=_TRIAL_GUESSES)
    if learner.is_traced("guesses"):  # the kernel then has a loop of unknown length
        short = short.with_traced(short.traceable("gpu"))

    def replicate(learner: Learner, key: PRNGKeyArray) -> Guesses:
        genomes, table = _random_replicate(landscape, key)
        guesses = learner.guess_packed(key, genomes, landscape, table, form)
        return guesses._replace(phenotypes=to_bits(guesses.phenotypes, landscape.n))

    keys = draws.substreams(draws.as_key(jnp.zeros(2, jnp.uint32)), 2)
    return jax.tree.map(lambda rows: jax.lax.collapse(rows, 0, 2), jax.jit(jax.vmap(replicate, (None, 0)))(short, keys))


def _random_replicate(landscape: Landscape, key: PRNGKeyArray) -> tuple[Packed, NKTable]:
    """Return random genomes, and a landscape with nothing in it but a random fitness for each string."""
    ones, plastic = draws.words(key, (2, _TRIAL_AGENTS, 1), row=_GENOME_STREAM) >> (WORD - landscape.n)
    fitness = draws.unit(draws.words(key, (2**landscape.n,), row=_FITNESS_STREAM))
    unused: Array = jnp.zeros(())
    return Packed(ones & ~plastic, plastic), NKTable(unused, unused, unused, fitness, unused)
