"""The keys of a run. They depend on the seed, the replicate and the generation, and nothing else."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from evojax_lab.parts.settings import Setting

SEED = Setting(int, 0, "assumed", "Fixes every random draw of the study", 0, 2**32 - 1)


def init_key(seed: ArrayLike, replicate: ArrayLike) -> PRNGKeyArray:
    """The key that the runner gives `model.init` for this replicate."""
    return jax.random.fold_in(_replicate_key(seed, replicate), 0)


def step_key(seed: ArrayLike, replicate: ArrayLike, generation: ArrayLike) -> PRNGKeyArray:
    """The key that the runner gives `model.step` for this replicate and generation."""
    return jax.random.fold_in(_replicate_key(seed, replicate), _word("generation", generation) + 1)


def substreams(key: PRNGKeyArray, count: int) -> jax.Array:
    """`count` independent keys. Unlike `jax.random.split`, no JAX option changes them."""
    return jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.arange(count, dtype=jnp.uint32))


def as_key(words: jax.Array) -> PRNGKeyArray:
    """Two words as a key, whatever JAX's default generator is."""
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def _replicate_key(seed: ArrayLike, replicate: ArrayLike) -> PRNGKeyArray:
    return as_key(jnp.stack([_word("seed", seed), _word("replicate", replicate)]))


def _word(name: str, value: ArrayLike) -> jax.Array:
    if isinstance(value, jax.Array):
        return value.astype(jnp.uint32)
    return jnp.asarray(np.uint32(SEED.check(name, value)))
