"""The model `task`, which evolves a population of the agents that a user's task describes."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, PyTree

from evojax_lab import lanes
from evojax_lab.errors import InputError, unknown
from evojax_lab.evolution.caching import ByStructure, traced_cost
from evojax_lab.evolution.change import Periodic
from evojax_lab.evolution.crossover import AnyCrossover, NoCrossover, OnePointCrossover, UniformCrossover, UserCrossover
from evojax_lab.evolution.genes import as_rows, check_floats, count_agents, diversity, flattened, from_rows, gene_leaves
from evojax_lab.evolution.laned import LanedModel
from evojax_lab.evolution.metrics import COMMON_METRICS, Generation, Metric, Metrics, choose_metrics
from evojax_lab.evolution.model import State
from evojax_lab.evolution.mutation import GaussianMutation, UserMutation, WeightMutation
from evojax_lab.evolution.runnable import Footprint
from evojax_lab.evolution.search import Search
from evojax_lab.evolution.selection import Ranking, Selection, selection_slot
from evojax_lab.evolution.spatial import structure_slot
from evojax_lab.evolution.strategy import search_slot
from evojax_lab.evolution.structure import Mixed, Structure
from evojax_lab.numerics import draws
from evojax_lab.numerics.cost import size_in_bytes
from evojax_lab.numerics.draws import substreams
from evojax_lab.numerics.hints import computed_once
from evojax_lab.numerics.jitted import jitted
from evojax_lab.numerics.reductions import MOST_TERMS, finite_mean_as_float32, fittest, mean_without_nan
from evojax_lab.settings.declarations import Setting, count, flag
from evojax_lab.settings.part import Part
from evojax_lab.settings.slots import slot
from evojax_lab.task.agent import Outcome, UserTask
from evojax_lab.task.culture import Culture
from evojax_lab.task.groups import Groups
from evojax_lab.usercode.dtypes import counts_as_floats
from evojax_lab.usercode.naming import Code, short_name
from evojax_lab.usercode.probes import fixed_keys
from evojax_lab.usercode.values import for_users

_TRIAL_LANES = 253  # two blocks, one of them not full
_MOST_TRIAL_AGENTS = 2**14  # so that large groups take fewer lanes
_COPIES_OF_STATE = 12  # that planning allows for at the peak of a generation


@final
class Inheritance(Part):
    """Whether children inherit their parents' genomes, or what those parents learned."""

    kind: ClassVar[str] = "own"
    prefix: ClassVar[str] = "learner."
    lamarckian: bool = flag(False, "our control", "Children inherit what was learned, in place of the genome")


@final
class _FewGenes(WeightMutation):
    """A task's default mutation. Unless `weights` is set it moves five genes, or all of a shorter genome."""

    weights: int | None = count(
        None, "assumed", "Distinct genes that move in each child; unset, five or all", low=0, high=10**6
    )


@final
class Task(LanedModel):
    """A population of a user's agents.

    The setting `task` is a `protocols.Task` or a `protocols.GroupTask`: it has `genome`, and either `live` or
    `live_together`. It may also have `environment` and `teach`. Genomes are never packed.

    >>> class Centre:
    ...     def genome(self, key):
    ...         return jax.random.normal(key, (3,))
    ...
    ...     def live(self, key, genome, environment):
    ...         return -(genome**2).sum()
    >>> model = Task(task=Centre, population=10)
    >>> model.step(jax.random.key(1), model.init(jax.random.key(0)))[0].genomes.shape
    (10, 3)
    """

    kind: ClassVar[str] = "task"
    version: ClassVar[int] = 1
    known_metrics: ClassVar[Mapping[str, Metric]] = COMMON_METRICS | {
        "gene_diversity": Metric("Standard deviation of a gene, averaged over genes"),
        "untaught_mean": Metric("Mean fitness in the same lives without teaching", default=False),
    }

    population: int = count(100, "assumed", "Agents in a generation", low=2, high=MOST_TERMS)
    task: UserTask = slot(adapter=UserTask, status="your own", meaning="One agent's genome and life")
    change: Periodic = slot(Periodic, status="our control", meaning="When the environment changes")
    learner: Inheritance = slot(Inheritance, status="assumed", meaning="Agents learn as their task says")
    culture: Culture = slot(Culture, status="assumed", meaning="Who teaches")
    group: Groups = slot(Groups, status="assumed", meaning="Who meets in `live_together`", before="random")
    search: Search = search_slot()
    structure: Structure = structure_slot()
    selection: Selection = selection_slot(Ranking, "assumed")
    crossover: AnyCrossover = slot(
        UniformCrossover,
        OnePointCrossover,
        NoCrossover,
        adapter=UserCrossover,
        status="assumed",
        meaning="How a pair is crossed",
    )
    mutation: WeightMutation | GaussianMutation | UserMutation = slot(
        _FewGenes, GaussianMutation, adapter=UserMutation, status="assumed", meaning="How a child mutates"
    )

    def __check_init__(self) -> None:
        if self.culture.teachers > (most := self.structure.pool_size(self.population)):
            raise InputError(
                f"culture.teachers = {self.culture.teachers}: must be from 0 to {self.structure.pool_name} = {most}"
            )
        if self.task.lives_in_groups:
            self.structure.check_groups(self.group.size, self.population)
        if self.culture.teachers and not self.task.has("teach"):
            raise InputError(
                f'culture.teachers = {self.culture.teachers}: "{self.task.code.name}" needs teach(key, genome, teacher)'
            )

    @classmethod
    def declared(cls, in_use: Mapping[str, Sequence[str | Code | None]] | None = None) -> dict[str, Setting]:
        """Return every setting by name. No paper states a task's defaults, so those of shared parts are assumed."""
        return {
            name: dataclasses.replace(setting, status="assumed") if setting.status == "stated" else setting
            for name, setting in super().declared(in_use).items()
        }

    @classmethod
    def choose_metrics(cls, asked: Sequence[str | Code]) -> tuple[str | Code, ...]:
        """Return the metrics to record. Any name that could be a measure's passes here, and `recorded` checks it.

        Every one of the task's measures is recorded, listed or not.
        """
        measures = {m: Metric(m) for m in asked if isinstance(m, str) and m.endswith(("_mean", "_best"))}
        others = {name: measures[name] for name in sorted(measures) if name not in cls.known_metrics}
        return choose_metrics(asked, {**cls.known_metrics, **others})

    @property
    def recorded(self) -> dict[str, Metric]:
        """The built-in metrics that `step` gives, and the mean and the best of each of the task's measures."""
        measures = _measures(ByStructure(self.task))
        user_names = {short_name(code.name) for code in self.user_metric_codes}
        if taken := measures.keys() & {*self.known_metrics, *user_names}:
            raise InputError(
                f'"{self.task.code.name}" has a measure that would be recorded as {min(taken)}, which is taken'
            )
        asked = {metric for metric in self.metrics if isinstance(metric, str)}
        if missing := asked - {*self.known_metrics, *map(str.lower, measures)}:
            raise unknown("metric", min(missing), [*self.known_metrics, *measures])
        return {name: metric for name, metric in self.known_metrics.items() if name in self.metrics} | measures

    @property
    def genome_rest(self) -> PyTree:
        """What the task's genome holds beside its arrays."""
        return self.task.genome_rest

    @property
    def agents_per_lane(self) -> int:
        """The size of a group, or 1 if agents live alone."""
        return self.group.size if self.task.lives_in_groups else 1

    def inactive_settings(self) -> dict[str, str]:
        """Return the settings without effect, such as those of groups for a task whose agents live alone."""
        inactive = []
        if not self.task.has("environment"):
            inactive.append("change.every")
        if not self.task.lives_in_groups:
            inactive += ["group.kind", *self.group.settings()]
        if not self.culture.teachers and not _returns_learned(ByStructure(self.task)):
            inactive.append("learner.lamarckian")
        return super().inactive_settings() | dict.fromkeys(inactive, "task.kind")

    def coordinates(self) -> dict[str, Sequence[float]]:
        """Number the genes, and the positions along each axis of a measure that is an array."""
        measures = self.task.outcome_shapes.measures.items()
        labels = {f"{name}_{axis}": range(size) for name, value in measures for axis, size in enumerate(value.shape)}
        genes = sum(leaf.size for leaf in gene_leaves(self.task.genome_shapes))
        return {"gene": range(genes), **labels}

    @jitted
    def evaluate(self, key: PRNGKeyArray, genomes: PyTree, environment: PyTree) -> Outcome:
        """Let a population of any size live, untaught and without breeding.

        Args:
            key: The key from which the lives, and any groups, are drawn.
            genomes: The task's genome, with a leading population axis on each array. For `live_together`, `group.size`
                must divide its length. Unless that is the model's `population`, any agent can meet any other.
            environment: What the agents share, as `State.environment` holds it.

        Returns:
            An `Outcome` with a row for each agent.
        """
        live = functools.partial(self._lives, key, genomes, environment, None, False)
        return self.in_chosen_form(live, count_agents(genomes))

    def mutate_packed(self, key: PRNGKeyArray, children: PyTree) -> PyTree:
        """Flatten the genes, mutate them as rows, and restore their form. Genes that are no floats are refused."""
        check_floats(children, "the built-in mutation moves floats; give your own mutation.kind")
        return from_rows(self.mutation(key, computed_once(as_rows(computed_once(children)))), children)

    def traced_life(self) -> lanes.TracedLife:
        """Trace the life of one agent or group, with its teacher if there is culture."""
        key = fixed_keys(1)[0]
        state = self.init(key)
        rows = state.genomes, self.culture.assign(key, self.structure, state.teachers, self.population)
        if self.task.lives_in_groups:
            rows = jax.tree.map(lambda each: each.reshape(-1, self.group.size, *each.shape[1:]), rows)
        keys = substreams(key, self.population // self.agents_per_lane)
        return lanes.trace_life(self._life(state.environment, state.generation > 0), (keys, *rows))[0]

    def trial(self, form: lanes.Form) -> tuple[Outcome, Outcome | None]:
        """Return the outcomes of untaught lives, and of the same lives with teachers or else None."""
        task = UserTask.around(
            self.task.code, {f"task.{name.lower()}": value for name, value in self.task.static_values}
        )
        model = dataclasses.replace(self, task=task)  # whose traced floats are at the task's defaults
        genome_key, environment_key, life_key = fixed_keys(3)
        lane_count = min(_TRIAL_LANES, max(2, _MOST_TRIAL_AGENTS // self.agents_per_lane))
        genomes = jax.vmap(task.genome)(substreams(genome_key, lane_count * self.agents_per_lane))
        environment = task.environment(environment_key)
        untaught = model._lives(life_key, genomes, environment, None, False, form)
        if not self.culture.teachers:
            return untaught, None
        return untaught, model._lives(life_key, genomes, environment, untaught.learned, True, form)

    def _fit_parts(self) -> None:
        super()._fit_parts()
        if self.task.lives_in_groups:
            object.__setattr__(self, "task", dataclasses.replace(self.task, group_size=self.group.size))

    def _life(self, environment: PyTree, taught: Array | bool) -> Callable[[PRNGKeyArray, PyTree, PyTree], Outcome]:
        """Return what runs on one lane: the life of an agent or of a group, given its key, genes and teacher."""
        return lambda key, genes, teacher: self.task.live(key, genes, environment, teacher, taught)

    def _lives(
        self,
        key: PRNGKeyArray,
        genomes: PyTree,
        environment: PyTree,
        teachers: PyTree,
        taught: Array | bool,
        form: lanes.Form,
    ) -> Outcome:
        """Let a population of any size live, in this form. Returns an outcome with a row for each agent."""
        agents = count_agents(genomes)
        life_key = draws.substream(key, 0)
        structure = self.structure if agents == self.population else Mixed()
        teachers = self.culture.assign(draws.substream(key, 1), structure, teachers, agents)

        def live(key: PRNGKeyArray, genes: PyTree, teachers: PyTree, is_first_round: Array | bool = True) -> Outcome:
            life = self._life(environment, taught if is_first_round is True else taught & is_first_round)
            return lanes.mapped(life, form)(substreams(key, count_agents(genes)), genes, teachers)

        if not self.task.lives_in_groups:
            return live(life_key, genomes, teachers)
        structure.check_groups(self.group.size, agents)
        like = self.task.outcome_shapes
        if self.group.rounds > 1:
            self.task.check_like_genome(like.learned, f"for group.rounds = {self.group.rounds}, learned")
        return self.group.play_rounds(life_key, structure, live, genomes, teachers, like)

    def _footprint(self) -> Footprint:
        stored = size_in_bytes(self.stored_shapes())
        cost = traced_cost(ByStructure(self))
        return Footprint(stored, _COPIES_OF_STATE * stored + cost.working_bytes, cost.operations, self.population)

    def _draw_environment(self, key: PRNGKeyArray) -> PyTree:
        return self.task.environment(key)

    def _draw_genomes(self, key: PRNGKeyArray) -> PyTree:
        return jax.vmap(self.task.genome)(substreams(key, self.population))

    def _no_teachers(self) -> PyTree:
        if not self.culture.teachers:
            return None
        kept = self.culture.kept_count(self.structure, self.population)
        return jax.tree.map(lambda one: jnp.zeros((kept, *one.shape), one.dtype), self.task.outcome_shapes.learned)

    def _teachers(self, generation: Generation) -> PyTree:
        if not self.culture.teachers:
            return None
        best = self.culture.choose_teachers(draws.substream(generation.key, 2), self.structure, generation.fitness)
        return jax.tree.map(lambda rows: rows[best], generation.lives.learned)

    def _live(self, key: PRNGKeyArray, packed: State) -> Outcome:
        taught = packed.generation > 0
        live = functools.partial(self._lives, key, packed.genomes, packed.environment, packed.teachers, taught)
        return self.in_chosen_form(live, self.population)

    def _heritable(self, packed: PyTree, lives: Outcome) -> PyTree:
        if not self.learner.lamarckian:
            return packed
        self.task.check_like_genome(self.task.outcome_shapes.learned, "for Lamarckian inheritance, learned")
        return jax.tree.map(lambda genes, learned: learned.astype(genes.dtype), packed, lives.learned)

    def _measure(self, generation: Generation) -> Metrics:
        metrics = {"gene_diversity": diversity(generation.genomes)}
        for name, values in generation.lives.measures.items():
            means = jax.vmap(mean_without_nan, 1)(flattened(values)).reshape(values.shape[1:])
            metrics |= {f"{name}_mean": means, f"{name}_best": values[fittest(generation.fitness)]}
        if "untaught_mean" in self.metrics:
            fitness = generation.fitness
            if self.culture.teachers:
                fitness = self.evaluate(generation.key, generation.genomes, generation.environment).fitness
            metrics["untaught_mean"] = finite_mean_as_float32(fitness)
        return metrics

    def _for_users(self, generation: Generation) -> Generation:
        lives = generation.lives
        lives = lives._replace(fitness=counts_as_floats(lives.fitness), evaluations=counts_as_floats(lives.evaluations))
        return generation._replace(genomes=for_users(generation.genomes, self.genome_rest), lives=lives)


@functools.lru_cache(256)
def _returns_learned(task: ByStructure[UserTask]) -> bool:
    """Return `UserTask.returns_learned`, with one trace for all tasks of the same structure."""
    return task.model.returns_learned()


@functools.lru_cache(256)
def _measures(task: ByStructure[UserTask]) -> dict[str, Metric]:
    """Declare the metrics `NAME_mean` and `NAME_best` for each of a task's measures."""
    measures: dict[str, Metric] = {}
    for name, value in task.model.outcome_shapes.measures.items():
        dims = tuple(f"{name}_{axis}" for axis in range(value.ndim))
        measures |= {
            f"{name}_mean": Metric(f"Mean {name}", dims),
            f"{name}_best": Metric(f"The fittest agent's {name}", dims),
        }
    return measures
