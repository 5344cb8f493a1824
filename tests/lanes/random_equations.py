"""Random uses of each primitive that lanes rewrite, over its parameters and dtypes.

Each maker takes a NumPy generator and a dtype. It returns a function, and the shape and dtype of each operand.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

INDEX_DTYPES = ["int32", "uint32", "int8", "uint8"]
MODES = ["clip", "fill"]


def choice(random, options):
    return options[random.integers(len(options))]


def shape_of(random, rank=None, long=False):
    """With `long`, an array of it is past the size up to which lanes index by selects."""
    shape = [int(size) for size in random.integers(1, 4, random.integers(1, 4) if rank is None else rank)]
    if long:
        shape[random.integers(len(shape))] = 140
    return tuple(shape)


def some_axes(random, rank, least=0):
    return tuple(int(axis) for axis in random.permutation(rank)[: random.integers(least, rank + 1)])


def reduction(random, dtype, large):
    shape = shape_of(random, long=large)
    axes = some_axes(random, len(shape), 1)
    logical = [lax.reduce_and, lax.reduce_or, lax.reduce_xor] * (dtype.kind != "f")
    arithmetic = [lax.reduce_sum, *[lax.reduce_prod] * (not large)] * (dtype.kind != "b")
    index = choice(random, ["int32", "uint32"])

    def function(x):
        places = [extreme(x, axes[0], index) for extreme in (lax.argmax, lax.argmin)]
        return [reduce(x, axes) for reduce in (lax.reduce_min, lax.reduce_max, *logical, *arithmetic)], places

    return function, [(shape, dtype)]


def cumulative(random, dtype, large):
    shape, reverse = shape_of(random), bool(random.integers(2))
    axis, ways = int(random.integers(len(shape))), (lax.cumsum, lax.cumprod, lax.cummin, lax.cummax)
    return lambda x: [way(x, axis, reverse) for way in ways], [(shape, "int32" if dtype.kind == "b" else dtype)]


def product(random, dtype, large):
    dtype = np.dtype("int32") if dtype.kind == "b" else dtype
    sizes = dict(zip("bckmn", shape_of(random, 5), strict=True)) | ({"k": choice(random, [40, 70])} if large else {})
    kept = [letter for letter in sizes if random.random() < 0.7]
    left, right = ([str(a) for a in random.permutation([a for a in kept if a != other])] for other in "nm")
    numbers = [[tuple(side.index(a) for a in group if a in kept) for side in (left, right)] for group in ("ck", "b")]
    precision = choice(random, [None, "highest"])
    operands = [(tuple(sizes[letter] for letter in side), dtype) for side in (left, right)]
    return lambda x, y: lax.dot_general(x, y, numbers, precision), operands


def rearrangement(random, dtype, large):
    shape = shape_of(random)
    rank, axis = len(shape), int(random.integers(len(shape)))
    order, flipped = tuple(map(int, random.permutation(rank))), some_axes(random, rank)
    starts, strides = [int(random.integers(size + 1)) for size in shape], shape_of(random, rank)
    padding = [(int(random.integers(-1, 3)), int(random.integers(3)), int(random.integers(2))) for _ in shape]
    repeats = tuple(int(copies) for copies in random.integers(1, 3, rank))
    spread = tuple(sorted(map(int, random.permutation(rank + 1)[:rank])))
    wider = [shape[spread.index(place)] if place in spread else 2 for place in range(rank + 1)]

    def function(x, y, filler):
        joined = lax.concatenate([x, y, x], axis)
        return (
            [lax.transpose(x, order), lax.reshape(x, (x.size,), order), lax.rev(x, flipped), jnp.tile(x, repeats)],
            [lax.slice(x, starts, shape, strides), lax.pad(x, filler, padding), lax.broadcast_in_dim(x, wider, spread)],
            [
                jnp.stack([x, y], axis),
                jnp.unstack(x, axis=axis),
                jnp.split(joined, 3, axis),
                jnp.split(joined, [1], axis),
            ],
            lax.clamp(filler, x, y),
        )

    return function, [(shape, dtype), (shape, dtype), ((), dtype)]


def dynamic_window(random, dtype, large):
    shape, index = shape_of(random, long=large), choice(random, INDEX_DTYPES)
    sizes = tuple(int(random.integers(1, min(size, 3) + 1)) for size in shape)

    def function(x, update, *starts):
        written = lax.dynamic_update_slice(x, update, starts, allow_negative_indices=False)
        return [lax.dynamic_slice(a, starts, sizes, allow_negative_indices=False) for a in (x, written)], written

    return function, [(shape, dtype), (sizes, dtype), *[((), index)] * len(shape)]


def _windows(random, large):
    """The shapes and axes that a gather and a scatter have in common."""
    shape, batch = list(shape_of(random, long=large)), shape_of(random, random.integers(3))
    indexed = some_axes(random, len(shape), 1)
    paired = [axis for axis in range(len(shape)) if axis not in indexed][: int(bool(batch) and random.random() < 0.5)]
    for axis in paired:
        shape[axis] = batch[0]
    dropped = tuple(axis for axis in range(len(shape)) if axis not in paired and random.random() < 0.5)
    sizes = [1 if a in (*dropped, *paired) else int(random.integers(1, min(n, 3) + 1)) for a, n in enumerate(shape)]
    window = [size for axis, size in enumerate(sizes) if axis not in (*dropped, *paired)]
    rank = len(batch) + len(window)
    offsets = tuple(sorted(map(int, random.permutation(rank)[: len(window)])))
    of_window, of_batch = iter(window), iter(batch)
    windows = tuple(next(of_window if axis in offsets else of_batch) for axis in range(rank))
    numbers = offsets, dropped, indexed, tuple(paired), (0,) * len(paired)
    return tuple(shape), ((*batch, len(indexed)), choice(random, INDEX_DTYPES)), tuple(sizes), windows, numbers


def gather(random, dtype, large):
    shape, indices, sizes, _, numbers = _windows(random, large)
    mode, filler = choice(random, MODES), choice(random, [None, dtype.type(1).item()])

    def function(x, indices):
        return lax.gather(x, indices, lax.GatherDimensionNumbers(*numbers), sizes, mode=mode, fill_value=filler)

    return function, [(shape, dtype), indices]


def scatter(random, dtype, large):
    shape, indices, _, windows, numbers = _windows(random, large)
    mode, is_one = choice(random, MODES), set(indices[0][:-1]) <= {1}
    # Which of several updates to one place wins is not defined.
    ways = [lax.scatter_min, lax.scatter_max] + [lax.scatter] * is_one
    way = choice(random, ways + [lax.scatter_add, lax.scatter_sub, lax.scatter_mul] * (dtype.kind != "b"))

    def function(x, indices, updates):
        return way(x, indices, updates, lax.ScatterDimensionNumbers(*numbers), mode=mode)

    return function, [(shape, dtype), indices, (windows, dtype)]


def elementwise(random, dtype, large):
    names = {"b": "and or xor", "f": "add sub mul div rem"}.get(dtype.kind, "add sub mul div rem and or xor")
    ways = [getattr(lax, name, None) or getattr(lax, f"bitwise_{name}") for name in names.split()]
    ways += [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic] * (dtype.kind in "iu")
    ways += [lax.min, lax.max, lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge]
    shape, other = shape_of(random, 1), choice(random, ["bool", "int32", "float32"])

    def function(x, y, which):
        chosen = lax.select_n(which % 3, x, y, x), lax.select_n(which > 0, x, y)
        return [way(x, y) for way in ways], x.astype(other), chosen, jnp.searchsorted(y, x) if large else None

    return function, [(shape, dtype), (shape, dtype), (choice(random, [(), shape]), "int32")]


def draws(random, dtype, large):
    shape, count = shape_of(random, random.integers(3)), choice(random, [1, 2, 3, 5, (2, 2)])
    width = f"uint{min(32, 8 * dtype.itemsize)}" if dtype.kind != "b" else "uint32"

    def function(seed, data):
        keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), data), count).ravel()
        picked = lax.dynamic_index_in_dim(keys[::-1], data, keepdims=False)
        return jax.random.key_data(keys), jax.vmap(lambda key: jax.random.bits(key, shape, width))(
            jnp.stack([picked] * 2)
        )

    return function, [((), "int32"), ((), "int32")]


MAKERS = [reduction, cumulative, product, rearrangement, dynamic_window, gather, scatter, elementwise, draws]


def drawn(random, shape, dtype):
    """Small numbers, so that indices are often within range and often not, and extremes have ties."""
    dtype = np.dtype(dtype)
    numbers = random.integers(0 if dtype.kind in "bu" else -2, 2 if dtype.kind == "b" else 5, shape)
    if dtype.kind in "iu":
        numbers = np.where(random.random(shape) < 0.2, random.integers(100, 150, shape), numbers)
    return (numbers / 4 if dtype.kind == "f" else numbers).astype(dtype)
