"""A user's task, as the functions of one agent that the model maps over a population."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from evojax_lab.errors import InputError
from evojax_lab.evolution.constants import closed_over_tracers
from evojax_lab.evolution.genes import split_keys
from evojax_lab.evolution.metrics import as_metric
from evojax_lab.evolution.runnable import by_path
from evojax_lab.parts.dtypes import lossless_dtype
from evojax_lab.parts.own import check_not_truncated, fixed_keys, genome_path, shaped
from evojax_lab.parts.part import OwnPart


class Outcome(NamedTuple):
    """What one agent's life came to.

    Args:
        fitness: One number, to be maximised.
        learned: What it could teach, and what Lamarckian children inherit. By default, what it began with.
        evaluations: What the life cost, for comparisons at an equal budget.
        measures: Further numbers by name. Each is recorded as `NAME_mean` and, of the fittest agent, `NAME_best`.

    >>> Outcome(fitness=1.0, measures={"steps": 12}).evaluations
    1
    """

    fitness: Any
    learned: Any = None
    evaluations: Any = 1
    measures: Mapping[str, Any] = {}


class OwnTask(OwnPart):
    """Its methods take and give only arrays. The rest of a pytree, such as an activation function, is put back."""

    prefix: ClassVar[str] = "task."

    def __check_init__(self) -> None:
        for method in ("genome", "live"):
            if not self.has(method):
                raise InputError(
                    f'"{self.code.name}" is no task: it needs genome(key) and live(key, genome, environment), '
                    f"and lacks {method}"
                )

    def has(self, method: str) -> bool:
        return hasattr(getattr(self.code.target, "func", self.code.target), method)

    def genome(self, key: PRNGKeyArray) -> Any:
        genome = self._whole_genome(key)
        genes = eqx.filter(genome, eqx.is_array)
        if not jax.tree.leaves(split_keys(genes)[0]):
            raise InputError(f'the genome of "{self.code.name}" must hold arrays, but is {genome!r:.100}')
        for name in (name for name, rate in self.rates.items() if any(leaf is rate for leaf in jax.tree.leaves(genes))):
            raise InputError(
                f'the genome of "{self.code.name}" holds the setting {name}, which would evolve as a gene. '
                f"Read self.{name} in live instead, or for a gene that starts at it, write 1 * self.{name}"
            )
        return genes

    def environment(self, key: PRNGKeyArray) -> Any:
        return eqx.filter(self._whole_environment(key), eqx.is_array)

    def live(
        self,
        key: PRNGKeyArray,
        genes: Any,
        environment: Any,
        teacher: Any = None,
        taught: Any = True,
        *,
        dtype_of: Callable[[Any], Any] = lossless_dtype,
    ) -> Outcome:
        """Let one agent live. With a teacher, and where `taught`, it first learns from that.

        `dtype_of` chooses the dtype in which its fitness and its evaluations are kept.
        """
        teaching, living = jax.random.fold_in(key, 0), jax.random.fold_in(key, 1)
        genome = eqx.combine(genes, self.genome_rest)
        if teacher is not None:
            rest = _rest_of(
                lambda key: self._whole_life(key, self._whole_genome(key), self._whole_environment(key)).learned
            )
            pupil = _floats_as_arrays(self.instance.teach(teaching, genome, eqx.combine(teacher, rest)))
            pupil = eqx.filter(pupil, eqx.is_array)
            self.check_like_genome(pupil, "what teach returns")
            chosen = jax.tree.map(lambda new, old: jnp.where(taught, new.astype(old.dtype), old), pupil, genes)
            genome = eqx.combine(chosen, self.genome_rest)
        outcome = self._whole_life(
            living, genome, eqx.combine(environment, _rest_of(self._whole_environment)), dtype_of
        )
        return outcome._replace(learned=eqx.filter(outcome.learned, eqx.is_array))

    def returns_learned(self) -> bool:
        found = []

        def live(task: OwnTask) -> None:
            key = fixed_keys(1)[0]
            result = task.instance.live(key, task._whole_genome(key), task._whole_environment(key))
            found.append(isinstance(result, Outcome) and result.learned is not None)

        with contextlib.suppress(Exception):  # the user's fault is explained where the code is checked
            jax.eval_shape(live, self)
        return all(found)

    def check_like_genome(self, genes: Any, what: str) -> None:
        wanted, found = (
            {p: a.shape for p, a in jax.eval_shape(by_path, tree).items()} for tree in (self.genome_shapes, genes)
        )
        if wanted != found:
            raise InputError(
                f'{what} in "{self.code.name}" must have the form of its genome, {wanted}, but has {found}'
            )
        for (path, old), new in zip(jax.tree.leaves_with_path(self.genome_shapes), jax.tree.leaves(genes), strict=True):
            check_not_truncated(self.code, new, old, f"{genome_path(path)} in {what}")

    @property
    def genome_shapes(self) -> Any:
        return jax.eval_shape(lambda task: task.genome(fixed_keys(1)[0]), self)

    @property
    def genome_rest(self) -> Any:
        return _rest_of(self._whole_genome)

    @property
    def outcome_shapes(self) -> Outcome:
        return jax.eval_shape(
            lambda task: task.live(key := fixed_keys(1)[0], task.genome(key), task.environment(key)), self
        )

    def probe(self, model: Any) -> Any:
        def as_float(value: Any) -> Any:
            """Stored folders know a task by a probe in which whole numbers become float32."""
            return jnp.float64 if lossless_dtype(value) == jnp.float64 else jnp.float32

        live = functools.partial(self.live, dtype_of=as_float)

        def lives(key: PRNGKeyArray) -> Any:
            genes, environment = self.genome(key), self.environment(key)
            teacher = live(key, genes, environment)
            pupil = jax.random.fold_in(key, 2)
            return (
                genes,
                teacher,
                model.culture.teachers and live(pupil, self.genome(pupil), environment, teacher.learned),
            )

        return jax.lax.map(lives, fixed_keys(3))

    def _whole_genome(self, key: PRNGKeyArray) -> Any:
        return _floats_as_arrays(self.instance.genome(key))

    def _whole_environment(self, key: PRNGKeyArray) -> Any:
        return self.instance.environment(key) if self.has("environment") else None

    def _whole_life(
        self, key: PRNGKeyArray, genome: Any, environment: Any, dtype_of: Callable[[Any], Any] = lossless_dtype
    ) -> Outcome:
        result = self.instance.live(key, genome, environment)
        outcome = result if isinstance(result, Outcome) else Outcome(result)
        return Outcome(
            shaped(self.code, outcome.fitness, (), dtype_of(outcome.fitness), "an Outcome or one fitness"),
            genome if outcome.learned is None else _floats_as_arrays(outcome.learned),
            shaped(self.code, outcome.evaluations, (), dtype_of(outcome.evaluations), "one count of evaluations"),
            {name: as_metric(self.code, f"{name}_mean", value) for name, value in outcome.measures.items()},
        )


def _floats_as_arrays(genome: Any) -> Any:
    """Make genes of Python floats. Those in an equinox module, such as a dropout rate, are constants by convention."""
    return jax.tree.map(
        lambda leaf: jnp.asarray(leaf, float) if type(leaf) is float else leaf,
        genome,
        is_leaf=lambda node: isinstance(node, eqx.Module),
    )


def _rest_of(make: Any) -> Any:
    """All but the arrays of what a function makes from a key. It is the same for every agent and replicate."""

    def traced() -> Any:
        return eqx.filter_eval_shape(lambda: eqx.filter(make(fixed_keys(1)[0]), eqx.is_array, inverse=True))

    rest = traced()
    for path, tracers in closed_over_tracers(rest).items():
        # A setting is the same object in a second trace, and may be closed over. What `make` computed is not.
        again = closed_over_tracers(traced())[path]
        if any(one is not other for one, other in zip(tracers, again, strict=True)):
            raise InputError(
                f"the function at {path} closes over an array that the task computed. "
                "Keep the array beside it, or wrap both in jax.tree_util.Partial"
            )
    return rest
