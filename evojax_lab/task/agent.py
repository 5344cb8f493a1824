"""A user's task, as the functions of one agent that the model maps over a population."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, cast, final

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, DTypeLike, PRNGKeyArray, PyTree

from evojax_lab.errors import InputError
from evojax_lab.evolution.genes import gene_leaves
from evojax_lab.evolution.metrics import as_metric
from evojax_lab.numerics.draws import substreams
from evojax_lab.numerics.hints import branch
from evojax_lab.numerics.paths import by_path
from evojax_lab.settings.user_part import UserPart
from evojax_lab.usercode.constants import closed_over_tracers
from evojax_lab.usercode.dtypes import lossless_dtype
from evojax_lab.usercode.probes import fixed_keys
from evojax_lab.usercode.values import check_not_truncated, genome_path, shaped

if TYPE_CHECKING:  # both import this module
    from evojax_lab.task import protocols
    from evojax_lab.task.model import Task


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

    # The numbers are `Any` since a user may give Python's, while the engine's copy always holds arrays.
    fitness: Any
    learned: PyTree = None
    evaluations: Any = 1
    measures: Mapping[str, Any] = {}


@final
class UserTask(UserPart):
    """Runs a user's `protocols.Task` or `protocols.GroupTask`, and checks what it returns.

    The public methods take and give only arrays, which `vmap` and lanes can map over. A user's pytree may also hold a
    *rest*, such as an activation function. That is put back before the user's code is called, and the methods named
    `_whole_*` deal in such whole pytrees.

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
        """Whether the task has `live_together` in place of `live`."""
        return self.has("live_together")

    def has(self, method: str) -> bool:
        """Return whether the user's class or object has this method, without building an instance."""
        return hasattr(getattr(self.code.target, "func", self.code.target), method)

    def genome(self, key: PRNGKeyArray) -> PyTree:
        """Draw one agent's arrays. Raises an `InputError` if there are no genes, or if a setting is among them."""
        genome = self._whole_genome(key)
        genes = eqx.filter(genome, eqx.is_array)
        if not gene_leaves(genes):
            raise InputError(f'the genome of "{self.code.name}" must hold arrays, but is {genome!r:.100}')
        for name, traced_float in self.traced_values.items():
            if any(leaf is traced_float for leaf in jax.tree.leaves(genes)):
                raise InputError(
                    f'the genome of "{self.code.name}" holds the setting {name}, which would evolve as a gene. '
                    f"Read self.{name} in live instead, or for a gene that starts at it, write 1 * self.{name}"
                )
        return genes

    def environment(self, key: PRNGKeyArray) -> PyTree:
        """Draw the arrays of a replicate's environment, or return None if the task has none."""
        return eqx.filter(self._whole_environment(key), eqx.is_array)

    def live(
        self,
        key: PRNGKeyArray,
        genes: PyTree,
        environment: PyTree,
        teacher: PyTree = None,
        taught: Array | bool = True,
        *,
        dtype_of: Callable[[ArrayLike], DTypeLike] = lossless_dtype,
    ) -> Outcome:
        """Let one agent live, or one group. For a group, the genes, the teacher and the outcome have a row for each
        member.

        Args:
            key: The key of this life.
            genes: The arrays of the genome.
            environment: The arrays of the environment.
            teacher: What the agent's teacher had learned, or None without culture.
            taught: Whether the teacher counts. It is false in generation 0, and after a group's first round.
            dtype_of: Chooses the dtype in which fitness and evaluations are kept, given the user's value.

        Returns:
            An outcome in which every field is filled in, and holds only arrays.
        """
        teaching_key = jax.random.fold_in(key, 0)
        life_key = jax.random.fold_in(key, 1)

        def after_teaching() -> PyTree:
            if self.lives_in_groups:
                pupil = jax.vmap(self._teach)(jax.random.split(teaching_key, self.group_size), genes, teacher)
            else:
                pupil = self._teach(teaching_key, genes, teacher)
            return jax.tree.map(lambda new, old: jnp.where(taught, new.astype(old.dtype), old), pupil, genes)

        beginning = genes
        if teacher is not None:
            # A group takes a branch, so that only the first of several rounds pays for teaching.
            beginning = branch(taught, after_teaching, lambda: genes) if self.lives_in_groups else after_teaching()
        genome = eqx.combine(beginning, self.genome_rest)
        environment = eqx.combine(environment, _rest_of(self._whole_environment))
        outcome = self._whole_life(life_key, genome, environment, dtype_of)
        return outcome._replace(learned=eqx.filter(outcome.learned, eqx.is_array))

    def returns_learned(self) -> bool:
        """Return whether a life gives an `Outcome.learned`, without which Lamarckian inheritance has only teaching to
        pass on.

        A task that cannot be traced counts as giving one.
        """
        found = []

        def live(task: UserTask) -> None:
            key = fixed_keys(1)[0]
            result = task._users_life(key, task._whole_lane(key), task._whole_environment(key))
            found.append(isinstance(result, Outcome) and result.learned is not None)

        with contextlib.suppress(Exception):  # the user's fault is explained where the code is checked
            jax.eval_shape(live, self)
        return all(found)

    def check_like_genome(self, genes: PyTree, what: str) -> None:
        """Raise an `InputError` unless these arrays could serve as a genome. The message calls them `what`."""
        wanted, found = _shapes_by_path(self.genome_shapes), _shapes_by_path(genes)
        if wanted != found:
            raise InputError(
                f'{what} in "{self.code.name}" must have the form of its genome, {wanted}, but has {found}'
            )
        for (path, old), new in zip(jax.tree.leaves_with_path(self.genome_shapes), jax.tree.leaves(genes), strict=True):
            check_not_truncated(self.code, new, old, f"{genome_path(path)} in {what}")

    @property
    def genome_shapes(self) -> PyTree:
        """The shapes and dtypes of one agent's arrays."""
        return jax.eval_shape(lambda task: task.genome(fixed_keys(1)[0]), self)

    @property
    def genome_rest(self) -> PyTree:
        """What a genome holds beside its arrays, with None in place of each array."""
        return _rest_of(self._whole_genome)

    @property
    def outcome_shapes(self) -> Outcome:
        """The shapes and dtypes of one agent's outcome, in one round."""

        def live(task: UserTask) -> Outcome:
            key = fixed_keys(1)[0]
            outcome = task.live(key, task._lane_genes(key), task.environment(key))
            return jax.tree.map(lambda rows: rows[0], outcome) if task.lives_in_groups else outcome

        return jax.eval_shape(live, self)

    def probe(self, model: "Task") -> PyTree:
        """Return the genes and outcomes of three fixed lives, and of their pupils if any are taught, to identify the
        code.
        """

        def as_float(value: ArrayLike) -> DTypeLike:
            """Stored folders know a task by a probe in which whole numbers become float32."""
            return jnp.float64 if lossless_dtype(value) == jnp.float64 else jnp.float32

        live = functools.partial(self.live, dtype_of=as_float)

        def lives(key: PRNGKeyArray) -> PyTree:
            genes = self._lane_genes(key)
            environment = self.environment(key)
            teacher = live(key, genes, environment)
            pupil_key = jax.random.fold_in(key, 2)
            if not model.culture.teachers:
                return genes, teacher, 0  # the 0 is part of the fingerprints in stored folders
            return genes, teacher, live(pupil_key, self._lane_genes(pupil_key), environment, teacher.learned)

        return jax.lax.map(lives, fixed_keys(3))

    def _teach(self, key: PRNGKeyArray, genes: PyTree, teacher: PyTree) -> PyTree:
        """Return the genes with which one pupil begins its life."""
        rest = _rest_of(lambda key: self._whole_life(key, self._whole_lane(key), self._whole_environment(key)).learned)
        task = cast("protocols.WithTeaching", self.instance)
        pupil = task.teach(key, eqx.combine(genes, self.genome_rest), eqx.combine(teacher, rest))
        pupil = eqx.filter(_floats_as_arrays(pupil), eqx.is_array)
        self.check_like_genome(pupil, "what teach returns")
        return pupil

    def _lane_genes(self, key: PRNGKeyArray) -> PyTree:
        """Draw the genes that one call of `live` takes: an agent's, or a group's."""
        return jax.vmap(self.genome)(substreams(key, self.group_size)) if self.lives_in_groups else self.genome(key)

    def _whole_lane(self, key: PRNGKeyArray) -> PyTree:
        """Draw what the user's `live` or `live_together` takes as its genomes."""
        return eqx.combine(self._lane_genes(key), self.genome_rest)

    def _users_life(self, key: PRNGKeyArray, genome: PyTree, environment: PyTree) -> Outcome | ArrayLike:
        """Call the user's `live` or `live_together`, and return its result unchecked."""
        if self.lives_in_groups:
            return cast("protocols.GroupTask", self.instance).live_together(key, genome, environment)
        return cast("protocols.Task", self.instance).live(key, genome, environment)

    def _whole_genome(self, key: PRNGKeyArray) -> PyTree:
        """Call the user's `genome`, and make genes of its Python floats."""
        return _floats_as_arrays(cast("protocols.WithGenome", self.instance).genome(key))

    def _whole_environment(self, key: PRNGKeyArray) -> PyTree:
        """Call the user's `environment`, or return None if there is none."""
        if not self.has("environment"):
            return None
        return cast("protocols.WithEnvironment", self.instance).environment(key)

    def _whole_life(
        self,
        key: PRNGKeyArray,
        genome: PyTree,
        environment: PyTree,
        dtype_of: Callable[[ArrayLike], DTypeLike] = lossless_dtype,
    ) -> Outcome:
        """Run the user's life, and return a checked `Outcome` with its defaults filled in."""
        result = self._users_life(key, genome, environment)
        outcome = result if isinstance(result, Outcome) else Outcome(result)
        shape: tuple[int, ...] = ()
        what = "an Outcome or one fitness"
        if self.lives_in_groups:
            shape = (self.group_size,)
            what = f"an Outcome or a fitness for each of group.size = {self.group_size}"
            outcome = self._with_a_row_each(outcome)
        return Outcome(
            shaped(self.code, outcome.fitness, shape, dtype_of(outcome.fitness), what),
            genome if outcome.learned is None else _floats_as_arrays(outcome.learned),
            shaped(self.code, outcome.evaluations, shape, dtype_of(outcome.evaluations), "one count of evaluations"),
            {name: as_metric(self.code, f"{name}_mean", value) for name, value in outcome.measures.items()},
        )

    def _with_a_row_each(self, outcome: Outcome) -> Outcome:
        """Check that a group's outcome has a row for each member. A single count or measure stands for all of them."""

        def for_each(value: ArrayLike) -> ArrayLike:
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


def _shapes_by_path(tree: PyTree) -> dict[str, tuple[int, ...]]:
    """Return the shape of each array of a pytree, by its dotted path."""
    return {path: array.shape for path, array in jax.eval_shape(by_path, tree).items()}


def _floats_as_arrays(genome: PyTree) -> PyTree:
    """Make genes of Python floats. Those in an equinox module, such as a dropout rate, are constants by convention."""
    return jax.tree.map(
        lambda leaf: jnp.asarray(leaf, float) if type(leaf) is float else leaf,
        genome,
        is_leaf=lambda node: isinstance(node, eqx.Module),
    )


def _rest_of(make: Callable[[PRNGKeyArray], PyTree]) -> PyTree:
    """Return all but the arrays of what a function makes from a key. That is the same for every key."""

    def traced() -> PyTree:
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
