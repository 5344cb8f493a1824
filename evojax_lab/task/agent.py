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
from evojax_lab.evolution.genes import split_keys
from evojax_lab.evolution.metrics import as_metric
from evojax_lab.numerics.draws import substreams
from evojax_lab.numerics.hints import branch
from evojax_lab.numerics.paths import by_path
from evojax_lab.settings.part import UserPart
from evojax_lab.usercode.constants import closed_over_tracers
from evojax_lab.usercode.dtypes import lossless_dtype
from evojax_lab.usercode.probes import fixed_keys
from evojax_lab.usercode.values import check_not_truncated, genome_path, shaped


class Outcome(NamedTuple):
    """What one agent's life came to. From `live_together`, each array has a row for each member of the group.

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


class UserTask(UserPart):
    """Its methods take and give only arrays. The rest of a pytree, such as an activation function, is put back.

    Attributes:
        group_size: For a task with `live_together`, the members of a group. The model sets it.
    """

    prefix: ClassVar[str] = "task."
    group_size: int = eqx.field(default=1, static=True, kw_only=True)

    def __check_init__(self) -> None:
        if not self.has("genome") or not (self.has("live") or self.lives_in_groups):
            raise InputError(
                f'"{self.code.name}" is no task: it needs genome(key), and live(key, genome, environment) or '
                f"live_together(key, genomes, environment), and lacks {'live' if self.has('genome') else 'genome'}"
            )
        if self.has("live") and self.lives_in_groups:
            raise InputError(f'task.kind = "{self.code.name}" has both live and live_together; keep one')

    @property
    def lives_in_groups(self) -> bool:
        return self.has("live_together")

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
        """Let one agent live, or one group. With a teacher, and where `taught`, an agent first learns from that.

        For a group, each array of `genes`, of `teacher` and of the outcome has a row for each member.
        `dtype_of` chooses the dtype in which fitness and evaluations are kept.
        """
        teaching, living = jax.random.fold_in(key, 0), jax.random.fold_in(key, 1)

        def after_teaching() -> Any:
            if self.lives_in_groups:
                pupil = jax.vmap(self._teach)(jax.random.split(teaching, self.group_size), genes, teacher)
            else:
                pupil = self._teach(teaching, genes, teacher)
            return jax.tree.map(lambda new, old: jnp.where(taught, new.astype(old.dtype), old), pupil, genes)

        beginning = genes
        if teacher is not None:
            # A group takes a branch, so that only the first of several rounds pays for teaching.
            beginning = branch(taught, after_teaching, lambda: genes) if self.lives_in_groups else after_teaching()
        genome = eqx.combine(beginning, self.genome_rest)
        outcome = self._whole_life(
            living, genome, eqx.combine(environment, _rest_of(self._whole_environment)), dtype_of
        )
        return outcome._replace(learned=eqx.filter(outcome.learned, eqx.is_array))

    def returns_learned(self) -> bool:
        found = []

        def live(task: UserTask) -> None:
            key = fixed_keys(1)[0]
            result = task._users_life(key, task._whole_lane(key), task._whole_environment(key))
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
        """The shapes and dtypes of one agent's outcome, in one round."""

        def live(task: UserTask) -> Outcome:
            key = fixed_keys(1)[0]
            outcome = task.live(key, task._lane_genes(key), task.environment(key))
            return jax.tree.map(lambda rows: rows[0], outcome) if task.lives_in_groups else outcome

        return jax.eval_shape(live, self)

    def probe(self, model: Any) -> Any:
        def as_float(value: Any) -> Any:
            """Stored folders know a task by a probe in which whole numbers become float32."""
            return jnp.float64 if lossless_dtype(value) == jnp.float64 else jnp.float32

        live = functools.partial(self.live, dtype_of=as_float)

        def lives(key: PRNGKeyArray) -> Any:
            genes, environment = self._lane_genes(key), self.environment(key)
            teacher = live(key, genes, environment)
            pupil = jax.random.fold_in(key, 2)
            return (
                genes,
                teacher,
                model.culture.teachers and live(pupil, self._lane_genes(pupil), environment, teacher.learned),
            )

        return jax.lax.map(lives, fixed_keys(3))

    def _teach(self, key: PRNGKeyArray, genes: Any, teacher: Any) -> Any:
        """Return the genes with which one pupil begins its life."""
        rest = _rest_of(lambda key: self._whole_life(key, self._whole_lane(key), self._whole_environment(key)).learned)
        pupil = self.instance.teach(key, eqx.combine(genes, self.genome_rest), eqx.combine(teacher, rest))
        pupil = eqx.filter(_floats_as_arrays(pupil), eqx.is_array)
        self.check_like_genome(pupil, "what teach returns")
        return pupil

    def _lane_genes(self, key: PRNGKeyArray) -> Any:
        """Draw the genes that one call of `live` takes: an agent's, or a group's."""
        return jax.vmap(self.genome)(substreams(key, self.group_size)) if self.lives_in_groups else self.genome(key)

    def _whole_lane(self, key: PRNGKeyArray) -> Any:
        """Draw what the user's `live` or `live_together` takes as its genomes."""
        return eqx.combine(self._lane_genes(key), self.genome_rest)

    def _users_life(self, key: PRNGKeyArray, genome: Any, environment: Any) -> Any:
        return (self.instance.live_together if self.lives_in_groups else self.instance.live)(key, genome, environment)

    def _whole_genome(self, key: PRNGKeyArray) -> Any:
        return _floats_as_arrays(self.instance.genome(key))

    def _whole_environment(self, key: PRNGKeyArray) -> Any:
        return self.instance.environment(key) if self.has("environment") else None

    def _whole_life(
        self, key: PRNGKeyArray, genome: Any, environment: Any, dtype_of: Callable[[Any], Any] = lossless_dtype
    ) -> Outcome:
        result = self._users_life(key, genome, environment)
        outcome = result if isinstance(result, Outcome) else Outcome(result)
        shape: tuple[int, ...] = ()
        what = "an Outcome or one fitness"
        if self.lives_in_groups:
            shape, what = (self.group_size,), f"an Outcome or a fitness for each of group.size = {self.group_size}"
            outcome = self._with_a_row_each(outcome)
        return Outcome(
            shaped(self.code, outcome.fitness, shape, dtype_of(outcome.fitness), what),
            genome if outcome.learned is None else _floats_as_arrays(outcome.learned),
            shaped(self.code, outcome.evaluations, shape, dtype_of(outcome.evaluations), "one count of evaluations"),
            {name: as_metric(self.code, f"{name}_mean", value) for name, value in outcome.measures.items()},
        )

    def _with_a_row_each(self, outcome: Outcome) -> Outcome:
        """Check that a group's outcome has a row for each member. A single count or measure stands for all of them."""

        def for_each(value: Any) -> Any:
            is_single = eqx.is_array_like(value) and not jnp.ndim(value)
            return jnp.full(self.group_size, value, lossless_dtype(value)) if is_single else value

        measures = {name: for_each(value) for name, value in outcome.measures.items()}
        arrays = eqx.filter({"learned": _floats_as_arrays(outcome.learned), "measures": measures}, eqx.is_array)
        for path, rows in jax.tree.leaves_with_path(arrays):
            if rows.shape[:1] != (self.group_size,):
                raise InputError(
                    f'"{self.code.name}" must give {jax.tree_util.keystr(path, simple=True, separator=".")} a row for '
                    f"each of group.size = {self.group_size}, but its shape is {rows.shape}"
                )
        return outcome._replace(evaluations=for_each(outcome.evaluations), measures=measures)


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
