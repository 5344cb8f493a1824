"""JAX's typed Threefry keys on lanes, where a key is a last axis of two words. The draws are JAX's own."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from evojax_lab.kernels.draws import threefry_pair
from evojax_lab.kernels.lanes.program import NotOnLanesError


def is_key(aval: Any) -> bool:
    return str(getattr(aval, "dtype", None)) == "key<fry>"


def wordwise(*arrays: Array, primitive: Any, keys: Sequence[bool], params: Sequence[tuple[str, Any]]) -> list[Array]:
    """A primitive that only moves keys about, applied to each of their words."""

    def on_word(word: int) -> Any:
        operands = (array[..., word] if key else array for array, key in zip(arrays, keys, strict=True))
        return jax.tree.leaves(primitive.bind(*operands, **dict(params)))

    return [jnp.stack(pair, axis=-1) for pair in zip(on_word(0), on_word(1), strict=True)]


def _counted(keys: Array, shape: Sequence[int]) -> tuple[Array, Array]:
    if not jax.config.jax_threefry_partitionable:
        raise NotOnLanesError("it draws random numbers while jax_threefry_partitionable is off")
    full = (*keys.shape[:-1], *shape)
    first, second = (jnp.broadcast_to(keys[..., w].reshape(keys.shape[:-1] + (1,) * len(shape)), full) for w in (0, 1))
    counts = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    return threefry_pair((first, second), 0, jnp.broadcast_to(counts, full))


def _bits(keys: Array, *, bit_width: int, shape: Sequence[int], **_: Any) -> Array:
    if bit_width > 32:
        raise NotOnLanesError("it draws 64-bit random numbers")
    return jnp.bitwise_xor(*_counted(keys, shape)).astype(f"uint{bit_width}")


def _fold_in(keys: Array, data: Array) -> Array:
    first, second, data = jnp.broadcast_arrays(keys[..., 0], keys[..., 1], data.astype(jnp.uint32))
    return jnp.stack(threefry_pair((first, second), 0, data), axis=-1)


def _seed(seeds: Array, **_: Any) -> Array:
    if seeds.dtype.itemsize > 4:
        raise NotOnLanesError("it makes a key from a 64-bit seed")
    return jnp.stack([jnp.zeros(seeds.shape, jnp.uint32), seeds.astype(jnp.uint32)], axis=-1)


KEY_REWRITES: dict[str, Callable[..., Array]] = {
    "random_bits": _bits,
    "random_fold_in": _fold_in,
    "random_seed": _seed,
    "random_split": lambda keys, *, shape, **_: jnp.stack(_counted(keys, shape), axis=-1),
}
