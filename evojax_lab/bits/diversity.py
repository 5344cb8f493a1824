"""Phenotypic diversity: Hamming distances between a population's distinct strings."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, UInt32

from evojax_lab.bits.genomes import WORD
from evojax_lab.evolution.metrics import Metrics
from evojax_lab.kernels.division import ratio
from evojax_lab.kernels.reductions import finite_mean


def diversity_metrics(strings: UInt32[Array, "population words"], n: int) -> Metrics:
    """`unique`, `diversity` and `diversity_scaled` of packed strings of n bits."""
    population, words = strings.shape
    ordered = jnp.stack(jax.lax.sort(tuple(strings.T), num_keys=words, is_stable=False))
    is_new = jnp.concatenate([jnp.ones(1, bool), (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)])
    unique = is_new.sum(dtype=jnp.int32).astype(jnp.float32)
    places = jnp.arange(min(n, WORD), dtype=jnp.uint32)[None, :, None]
    bits = jnp.where(is_new[None], ordered, 0)[:, None, :] >> places & 1
    ones = bits.sum(axis=2, dtype=jnp.uint32).ravel()[:n].astype(jnp.float32)
    # At each locus, ones x zeros pairs differ, so no pair need be visited.
    twice_total = finite_mean(ones * (unique - ones)) * (2 * n)
    return {
        "unique": unique,
        "diversity": ratio(twice_total, jnp.maximum(unique * (unique - 1), 1)),
        "diversity_scaled": ratio(twice_total, float(population * (population - 1))),
    }
