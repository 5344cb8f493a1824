"""All that the runner asks of a model."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from evojax_lab.errors import InputError
from evojax_lab.evolution.metrics import Metric, Metrics
from evojax_lab.kernels.cost import Cost, cost_of
from evojax_lab.kernels.digest import CALLS_BACK, digest
from evojax_lab.parts.dtypes import is_key
from evojax_lab.parts.own import Code, fixed_keys
from evojax_lab.parts.part import Part

Arrays: TypeAlias = dict[str, Any]  # by path
_DEFINED_OUTSIDE_NUMPY = 2  # the value of `dtype.isbuiltin` for bfloat16, float8, int4 and the like


class Footprint(NamedTuple):
    """What one replicate needs, roughly, for planning."""

    stored_bytes: int
    working_bytes: int  # at the peak of a generation
    operations: int  # arithmetic operations in a generation
    threads: int  # of a card, that it keeps busy


class Batching(NamedTuple):
    """How a model's replicates may be batched, if their numbers are not to depend on the batch.

    Attributes:
        fixed: How many replicates the compiler must always see at once, or None if any number gives the same results.
        always_vmapped: Whether even a single replicate must be compiled as a batch.
    """

    fixed: int | None
    always_vmapped: bool = False


class Probe(NamedTuple):
    """A user's code in a model, and the function of that model which shows what the code computes."""

    code: Code
    outputs: Callable[[Any], Any]


class Runnable(Part):
    """A pytree whose leaves are its rates, so that models which differ only in those share a compilation.

    A replicate is in two halves: what is `fixed` once it has begun, and what is `carried` between generations.
    """

    prefix: ClassVar[str] = ""
    version: ClassVar[int]  # changes whenever the same settings and seed would give other results
    known_metrics: ClassVar[Mapping[str, Metric]]
    metrics: eqx.AbstractVar[Sequence[Any]]

    @abc.abstractmethod
    def begin(self, key: PRNGKeyArray, generation: ArrayLike) -> tuple[Any, Any]:
        """Fixed and carried. Whatever is not `stored` must be as it is in this generation."""

    @abc.abstractmethod
    def advance(
        self, key: PRNGKeyArray, fixed: Any, carried: Any, generation: Array, measuring: Array | None
    ) -> tuple[Any, Metrics]:
        """One generation. Where `measuring` is false, of the metrics only `evaluations` need be right.

        That metric may have any form that `total_evaluations` reads.
        """

    def total_evaluations(self, recorded: np.ndarray) -> np.ndarray:
        """Convert what `advance` gave as `evaluations`, for any leading axes, into float64 on the host."""
        return recorded.astype(np.float64)

    @abc.abstractmethod
    def stored(self, carried: Any) -> Arrays:
        """What a folder keeps of it."""

    @abc.abstractmethod
    def restored(self, carried: Any, arrays: Arrays) -> Any:
        """With these stored arrays, or some of them, in place of its own."""

    @abc.abstractmethod
    def footprint(self) -> Footprint: ...

    @abc.abstractmethod
    def probes(self) -> dict[str, Probe]:
        """One for each place that holds a user's code."""

    @classmethod
    def choose_metrics(cls, asked: Sequence[str | Code]) -> tuple[str | Code, ...]:
        """What is recorded when these are asked for, as far as the class can tell."""
        return tuple(asked)

    def measured(self) -> tuple[dict[str, Metric], dict[str, Sequence[float]]]:
        """Each recorded metric, and the labels of each dimension that one adds."""
        metrics, labels = {}, dict[str, Sequence[float]]()
        for name, value in self.metric_shapes().items():
            dims = [f"{name}_{axis}" for axis in range(value.ndim)]
            metrics[name] = Metric(name, tuple(dims))
            labels |= {dim: range(size) for dim, size in zip(dims, value.shape, strict=True)}
        return metrics, labels

    def generic(self, platform: str) -> Self:
        """The same model, in a structure that it shares with as many others as can share a compilation."""
        return self.with_traced(self.traceable(platform))

    def batching(self, platform: str) -> Batching:
        """Return how replicates may be batched on this platform. By default a CPU takes them one at a time."""
        return Batching(fixed=1 if platform == "cpu" else None)

    def costly_environment(self) -> Hashable | None:
        """Identify what `begin` gives as fixed, if that is slow to make, and otherwise return None.

        Models with equal answers must give the same for the same key. A run then makes it once for all of them.
        """
        return None

    def replicates_together(self, replicates: int) -> int:
        """How many of its replicates a core should take at a time, so that its vectors are full."""
        return 1

    def check_start(self, path: str, rows: np.ndarray) -> None:
        """Raise an `InputError` if replicates cannot start from these values of a stored array."""

    def stored_shapes(self) -> Arrays:
        return jax.eval_shape(lambda model: model.stored(model.begin(fixed_keys(1)[0], 0)[1]), self)

    def metric_shapes(self) -> Arrays:
        return jax.eval_shape(first_generation, self)[1]


class ByStructure:
    """A model as the key of a cache, where those that differ only in rates count as one."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._structure: object = jax.tree.structure(model)

    def __hash__(self) -> int:
        return hash(self._structure)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByStructure) and self._structure == other._structure


def first_generation(model: Runnable) -> tuple[Any, Metrics]:
    """With fixed keys."""
    birth, life = fixed_keys(2)
    return model.advance(life, *model.begin(birth, 0), jnp.int32(0), None)


@functools.lru_cache(256)
def traced_cost(key: ByStructure) -> Cost:
    """Of beginning a replicate and one generation."""
    return cost_of(first_generation, key.model)


def identified(model: Runnable) -> dict[str, Code]:
    """By place, the model's code that has no digest yet, with one. An edit then compiles anew, and no edit does not."""
    if all(isinstance(probe.code.identity, str) for probe in model.probes().values()):
        return {}
    return _identified(jax.tree.structure(model))


@functools.lru_cache(256)
def _identified(structure: Any) -> dict[str, Code]:
    model, found = jax.tree.unflatten(structure, [np.zeros((), np.float32)] * structure.num_leaves), {}
    for place, (code, outputs) in model.probes().items():
        try:
            identity = digest(outputs, model)
        except Exception:  # the user's fault is explained where the code is checked or run
            identity = CALLS_BACK
        # A compiled program keeps the callback that it was traced with, so no later one may share it.
        found[place] = dataclasses.replace(code, identity=str(code.identity) if CALLS_BACK in identity else identity)
    return found


def by_path(tree: Any, root: str = "") -> Arrays:
    """A pytree's arrays as NumPy can store them: keys as their words, and exotic floats as float32."""

    def plain(leaf: Any) -> Array:
        leaf = jnp.asarray(leaf)
        if is_key(leaf):
            return jax.random.key_data(leaf)
        return leaf.astype(jnp.float32 if leaf.dtype.isbuiltin == _DEFINED_OUTSIDE_NUMPY else leaf.dtype)

    return dict(zip(_paths(tree, root), map(plain, jax.tree.leaves(tree)), strict=True))


def from_paths(like: Any, arrays: Arrays, root: str = "") -> Any:
    """The inverse of `by_path`. Leaves that `arrays` lacks stay as they are."""

    def restored(path: str, leaf: Any) -> Any:
        if path not in arrays:
            return leaf
        if is_key(leaf):
            return jax.random.wrap_key_data(arrays[path], impl=jax.random.key_impl(jnp.zeros((), leaf.dtype)))
        return arrays[path].astype(leaf.dtype)

    return jax.tree.unflatten(jax.tree.structure(like), map(restored, _paths(like, root), jax.tree.leaves(like)))


def _paths(tree: Any, root: str) -> list[str]:
    inner = (jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in jax.tree.leaves_with_path(tree))
    paths = [".".join(filter(None, (root, path))) or "state" for path in inner]
    if len(set(paths)) < len(paths):
        raise InputError(f"two arrays of the state have the path {max(paths, key=paths.count)}; rename one")
    return paths
