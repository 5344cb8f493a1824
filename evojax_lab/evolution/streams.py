"""The keys of a run. They depend on the seed, the replicate, the generation and the stage, and nothing else."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from evojax_lab.numerics.draws import as_key, substream
from evojax_lab.settings.declarations import Setting

SEED = Setting(int, 0, "assumed", "Fixes every random draw of the study", 0, 2**32 - 1)
LAST_STAGE = 2**32 - 1  # the greatest `stage` that `step_key` takes


def init_key(seed: ArrayLike, replicate: ArrayLike) -> PRNGKeyArray:
    """Return the key that the runner gives `model.init` for this replicate.

    Args:
        seed: The study's seed.
        replicate: The replicate's number, from 0. It may be traced.

    >>> jax.vmap(init_key, (None, 0))(0, jnp.arange(3)).shape
    (3,)
    """
    return substream(_replicate_key(seed, replicate), 0)


def step_key(seed: ArrayLike, replicate: ArrayLike, generation: ArrayLike, stage: ArrayLike = 0) -> PRNGKeyArray:
    """Return the key that the runner gives `model.step` for this replicate and generation.

    Args:
        seed: The study's seed.
        replicate: The replicate's number, from 0. It may be traced.
        generation: The generation that the step evaluates, from 0. It may be traced.
        stage: 0 for a run that begins at random. A run with `start_from` has another, which its results give as the
            attribute `stage`, so that it does not repeat the draws of the run before it.

    >>> bool(step_key(0, 1, 5) == step_key(0, 2, 5))
    False
    """
    return substream(_replicate_key(seed, replicate), _word("generation", generation) + 1, _word("stage", stage))


def _replicate_key(seed: ArrayLike, replicate: ArrayLike) -> PRNGKeyArray:
    """Return the key from which all of a replicate's keys derive. Its two words are the seed and the replicate."""
    return as_key(jnp.stack([_word("seed", seed), _word("replicate", replicate)]))


def _word(name: str, value: ArrayLike) -> jax.Array:
    """Return a number as uint32. Unless it is a JAX array, one that does not fit raises an `InputError`."""
    if isinstance(value, jax.Array):
        return value.astype(jnp.uint32)
    return jnp.asarray(np.uint32(SEED.check(name, value)))
