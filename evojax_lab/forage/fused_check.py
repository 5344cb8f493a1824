"""The quick check that the fused kernel must pass on a card before it is chosen."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np

from evojax_lab.evolution.streams import substreams
from evojax_lab.forage import fused, portable
from evojax_lab.forage.life import Lifetime, Lives, Tally
from evojax_lab.kernels import draws

_OLDEST_CARD = 9  # Hopper's compute capability
_LIVES_PER_WORLD, _MOVES = 2, 30
_AGREEING = 0.98  # float32 rounding tips a rare threshold, and the lives then part


def fault(lifetime: Lifetime, interpret: bool = False) -> str | None:
    """Why the fused kernel should not run these settings on the default device, or None if it may."""
    device = jax.local_devices()[0]
    capability = str(getattr(device, "compute_capability", "")).partition(".")[0]
    if not interpret and not (capability.isdigit() and int(capability) >= _OLDEST_CARD):
        return f"it needs an NVIDIA card of compute capability {_OLDEST_CARD}.0 or more, not {device.device_kind}"
    try:
        share = agreement(lifetime, interpret)
    except Exception as error:  # Pallas is experimental, and fails in many ways
        return f"it failed on this card: {type(error).__name__}: {str(error)[:200]}"
    return None if share >= _AGREEING else f"only {share:.0%} of its trial lifetimes agree with the portable kernel"


def agreement(lifetime: Lifetime, interpret: bool) -> float:
    """The share of short random lifetimes on which the two paths agree, in every tally and learned weight."""
    world = dataclasses.replace(lifetime.world, count=2)
    # The trial's rate is fixed, so that a study's own cannot hide a fault or diverge.
    learner = dataclasses.replace(lifetime.learner, rate=0.3)
    lifetime = dataclasses.replace(lifetime, learner=learner, moves=min(lifetime.moves, _MOVES))
    gene_key, world_key, start_key = substreams(jax.random.key(0), 3)
    animats = 2 * fused.BLOCK - 3
    genes = 3 * draws.signed_unit(draws.words(gene_key, (lifetime.network.genes(learner.outputs), animats)))
    food = jnp.repeat(world.init(world_key), _LIVES_PER_WORLD, axis=0)
    starts = jax.vmap(lambda key, food: world.draw_starts(key, food, (animats,)))(
        substreams(start_key, len(food)), food
    )
    arguments = lifetime, genes, Lives(food, starts, jnp.zeros(starts.shape, jnp.uint32))
    on_card = functools.partial(fused.live, lives_per_world=_LIVES_PER_WORLD, interpret=interpret)
    return float(_same(jax.jit(portable.live)(*arguments), jax.jit(on_card)(*arguments)).mean())


def _same(expected: tuple[jax.Array, Tally], actual: tuple[jax.Array, Tally]) -> np.ndarray:
    pairs = zip(jax.tree.leaves(expected), jax.tree.leaves(actual), strict=True)
    return np.all([np.isclose(a, b, rtol=0, atol=1e-3).all(axis=0) for a, b in pairs], axis=0)
