"""The two compiled programs that evolve a batch of replicates: one starts them, one advances them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from evojax_lab.evolution import Model, State, init_key, step_key
from evojax_lab.evolution.metrics import Metrics

_COMPILER_OPTIONS: dict[str, dict[str, Any]] = {"cpu": {"xla_cpu_prefer_vector_width": 512}}
_LONGEST_BLOCK = 512
_PROGRAMS_KEPT = 16


class Batch(NamedTuple):
    """Replicates side by side. Those from `live` on are padding, which keeps the shapes fixed."""

    models: Model  # stacked
    seed: ArrayLike
    replicates: ArrayLike
    live: ArrayLike


class Block(NamedTuple):
    """The outcome of some generations."""

    measured: Any  # the genomes of the last of them
    state: State  # after them; its environment is None unless it changes, which saves a copy
    metrics: Metrics  # [replicate, generation of the block, ...]


class Programs:
    """A CPU takes a batch's replicates in turn, each in its cache. Other devices take them all at once."""

    def __init__(self, platform: str, block: int) -> None:
        self.block = block  # the most generations in one call
        self.seconds_per_generation: float | None = None  # of one replicate, as last measured
        self._map = _in_turn if platform == "cpu" else _all_at_once
        options = _COMPILER_OPTIONS.get(platform)
        self.start = jax.jit(self._start, compiler_options=options)
        self.advance = jax.jit(self._advance, compiler_options=options)

    def _start(self, batch: Batch, generation: ArrayLike) -> State:
        def start(model: Model, replicate: Array) -> State:
            return model.init(init_key(batch.seed, replicate), generation)

        return self._map(start, batch.live, batch.models, batch.replicates)

    def _advance(self, batch: Batch, state: State, first: Array, count: Array) -> Block:
        """Run generations `first` to `first + count - 1`, with no return to the host."""

        def advance(model: Model, replicate: Array, start: State) -> Block:
            # The generation is not taken from the state, so that `vmap` knows it to be the same for all.
            @jax.jit
            def step(state: State, generation: Array) -> tuple[State, Metrics]:
                environment = state.environment if model.change.every else start.environment
                key = step_key(batch.seed, replicate, generation)
                state, metrics = model.step_packed(key, state._replace(environment=environment, generation=generation))
                return carried(state), metrics

            def carried(state: State) -> State:
                return state if model.change.every else state._replace(environment=None)

            def generation(offset: Array, block: Block) -> Block:
                state, metrics = step(block.state, first + offset)
                return Block(block.state.genomes, state, _with_row(block.metrics, metrics, offset))

            state = carried(start._replace(genomes=model.pack(start.genomes)))
            begun = Block(state.genomes, state, _rows_of(step.eval_shape(state, first)[1], self.block))
            measured, state, history = jax.lax.fori_loop(jnp.int32(0), count, generation, begun)
            return Block(model.unpack(measured), state._replace(genomes=model.unpack(state.genomes)), history)

        return self._map(advance, batch.live, batch.models, batch.replicates, state)


def programs_for(model: Model, platform: str, generations: int) -> Programs:
    """The programs of this model's structure. Only recent ones are kept, so memory is flat in a sweep's cells."""
    return _programs(jax.tree.structure(model), platform, block_length(generations))


def block_length(generations: int) -> int:
    """A power of two, so that a somewhat longer run needs no new compilation."""
    return min(_LONGEST_BLOCK, max(32, 1 << (generations - 1).bit_length()))


@functools.lru_cache(_PROGRAMS_KEPT)
def _programs(structure: object, platform: str, block: int) -> Programs:
    return Programs(platform, block)


def _all_at_once(function: Callable[..., Any], live: ArrayLike, *args: Any) -> Any:
    return jax.vmap(function)(*args)


def _in_turn(function: Callable[..., Any], live: ArrayLike, *args: Any) -> Any:
    jitted = jax.jit(function)

    def row(index: Any) -> Any:
        return jax.tree.map(lambda rows: jax.lax.dynamic_index_in_dim(rows, index, keepdims=False), args)

    outputs = _rows_of(jitted.eval_shape(*row(0)), len(jax.tree.leaves(args)[0]))
    return jax.lax.fori_loop(jnp.int32(0), live, lambda i, outputs: _with_row(outputs, jitted(*row(i)), i), outputs)


def _rows_of(shapes: Any, count: int) -> Any:
    return jax.tree.map(lambda shape: jnp.zeros((count, *shape.shape), shape.dtype), shapes)


def _with_row(rows: Any, row: Any, index: Array) -> Any:
    return jax.tree.map(lambda many, one: jax.lax.dynamic_update_index_in_dim(many, one, index, 0), rows, row)
