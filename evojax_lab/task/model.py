"""The `task` model."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from evojax_lab import lanes
from evojax_lab.errors import InputError, unknown
from evojax_lab.evolution.caching import ByStructure, traced_cost
from evojax_lab.evolution.change import Periodic
from evojax_lab.evolution.crossover import AnyCrossover, NoCrossover, OnePointCrossover, UniformCrossover, UserCrossover
from evojax_lab.evolution.genes import as_rows, check_floats, diversity, from_rows, split_keys
from evojax_lab.evolution.laned import LanedModel
from evojax_lab.evolution.metrics import COMMON_METRICS, Generation, Metric, Metrics, choose_metrics
from evojax_lab.evolution.model import State
from evojax_lab.evolution.mutation import GaussianMutation, UserMutation, WeightMutation
from evojax_lab.evolution.runnable import Footprint
from evojax_lab.evolution.search import Search
from evojax_lab.evolution.selection import (
    Ranking,
    Selection,
    selection_slot,
)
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
from evojax_lab.settings.part import Part, slot
from evojax_lab.task.agent import Outcome, UserTask
from evojax_lab.task.culture import Culture
from evojax_lab.task.groups import Groups
from evojax_lab.usercode.dtypes import counts_as_floats
from evojax_lab.usercode.naming import Code, short_name
from evojax_lab.usercode.probes import fixed_keys
from evojax_lab.usercode.values import for_users

_TRIAL_LANES = 253  # two blocks, one of them not full
_MOST_TRIAL_AGENTS = 2**14  # so that large groups take fewer lanes


class Inheritance(Part):
    """What children get of their parents' lives."""

    kind: ClassVar[str] = "own"
    prefix: ClassVar[str] = "learner."
    lamarckian: bool = flag(False, "our control", "Children inherit what was learned, in place of the genome")


class _FewGenes(WeightMutation):
    weights: int | None = count(
        None, "assumed", "Distinct genes that move in each child; unset, five or all", low=0, high=10**6
    )


class Task(LanedModel):
    """A population of a user's agents.

    `task` has `genome`, and either `live` or `live_together`. It may have `environment` and `teach`.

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
    def declared(cls, in_use: Mapping[str, Sequence[Any]] | None = None) -> dict[str, Setting]:
        """No paper states a task's defaults, though it shares parts with models that have one."""
        return {
            name: dataclasses.replace(setting, status="assumed") if setting.status == "stated" else setting
            for name, setting in super().declared(in_use).items()
        }

    @classmethod
    def choose_metrics(cls, asked: Sequence[str | Code]) -> tuple[str | Code, ...]:
        """Every one of the task's measures is recorded, listed or not."""
        measures = {m: Metric(m) for m in asked if isinstance(m, str) and m.endswith(("_mean", "_best"))}
        return choose_metrics(asked, dict(cls.known_metrics) | dict(sorted(measures.items())) | dict(cls.known_metrics))

    @property
    def recorded(self) -> dict[str, Metric]:
        measures = _measures(ByStructure(self.task))
        for name in measures.keys() & {
            *self.known_metrics,
            *(short_name(m.name) for m in self.metrics if isinstance(m, Code)),
        }:
            raise InputError(f'"{self.task.code.name}" has a measure that would be recorded as {name}, which is taken')
        for name in {m for m in self.metrics if isinstance(m, str)} - {*self.known_metrics, *map(str.lower, measures)}:
            raise unknown("metric", name, [*self.known_metrics, *measures])
        return {name: metric for name, metric in self.known_metrics.items() if name in self.metrics} | measures

    @property
    def genome_rest(self) -> Any:
        return self.task.genome_rest

    @property
    def agents_per_lane(self) -> int:
        return self.group.size if self.task.lives_in_groups else 1

    def inactive_settings(self) -> dict[str, str]:
        idle = {} if self.task.has("environment") else {"change.every": "task.kind"}
        if not self.task.lives_in_groups:
            idle |= dict.fromkeys(["group.kind", *self.group.settings()], "task.kind")
        inherits = self.culture.teachers or _returns_learned(ByStructure(self.task))
        return super().inactive_settings() | idle | ({} if inherits else {"learner.lamarckian": "task.kind"})

    def coordinates(self) -> dict[str, Sequence[float]]:
        measures = self.task.outcome_shapes.measures.items()
        labels = {f"{name}_{axis}": range(size) for name, value in measures for axis, size in enumerate(value.shape)}
        genes = split_keys(self.task.genome_shapes)[0]
        return {"gene": range(sum(leaf.size for leaf in jax.tree.leaves(genes))), **labels}

    @jitted
    def evaluate(self, key: PRNGKeyArray, genomes: Any, environment: Any) -> Outcome:
        """Let a population of any size live, untaught and without breeding.

        For `live_together`, `group.size` must divide it. Unless it has the model's size, any agent can meet any other.
        """
        live = functools.partial(self._lives, key, genomes, environment, None, False)
        return self.in_chosen_form(live, len(jax.tree.leaves(genomes)[0]))

    def mutate_packed(self, key: PRNGKeyArray, children: Any) -> Any:
        check_floats(children, "the built-in mutation moves floats; give your own mutation.kind")
        return from_rows(self.mutation(key, computed_once(as_rows(computed_once(children)))), children)

    def traced_life(self) -> lanes.TracedLife:
        key = fixed_keys(1)[0]
        state = self.init(key)
        rows = state.genomes, self.culture.assign(key, self.structure, state.teachers, self.population)
        if self.task.lives_in_groups:
            rows = jax.tree.map(lambda each: each.reshape(-1, self.group.size, *each.shape[1:]), rows)
        keys = substreams(key, self.population // self.agents_per_lane)
        return lanes.trace_life(self._life(state.environment, state.generation > 0), (keys, *rows))[0]

    def trial(self, form: lanes.Form) -> Any:
        task = UserTask.around(self.task.code, {f"task.{name.lower()}": value for name, value in self.task.sizes})
        model, (birth, place, life) = dataclasses.replace(self, task=task), fixed_keys(3)
        agents = min(_TRIAL_LANES, max(2, _MOST_TRIAL_AGENTS // self.agents_per_lane)) * self.agents_per_lane
        genomes, environment = jax.vmap(task.genome)(substreams(birth, agents)), task.environment(place)
        untaught = model._lives(life, genomes, environment, None, False, form)
        return untaught, model._lives(
            life, genomes, environment, untaught.learned, True, form
        ) if self.culture.teachers else None

    def _fit_parts(self) -> None:
        super()._fit_parts()
        if self.task.lives_in_groups:
            object.__setattr__(self, "task", dataclasses.replace(self.task, group_size=self.group.size))

    def _life(self, environment: Any, taught: Any) -> Callable[[PRNGKeyArray, Any, Any], Outcome]:
        """Return what runs on one lane: the life of an agent or of a group, given its key, genes and teacher."""
        return lambda key, genes, teacher: self.task.live(key, genes, environment, teacher, taught)

    def _lives(
        self, key: PRNGKeyArray, genomes: Any, environment: Any, teachers: Any, taught: Any, form: lanes.Form
    ) -> Outcome:
        """Let a population of any size live, in this form. Returns an outcome with a row for each agent."""
        agents, life_key = len(jax.tree.leaves(genomes)[0]), draws.substream(key, 0)
        structure = self.structure if agents == self.population else Mixed()
        teachers = self.culture.assign(draws.substream(key, 1), structure, teachers, agents)

        def live(key: PRNGKeyArray, genes: Any, teachers: Any, is_first_round: Any = True) -> Outcome:
            life = self._life(environment, taught if is_first_round is True else taught & is_first_round)
            return lanes.mapped(life, form)(substreams(key, len(jax.tree.leaves(genes)[0])), genes, teachers)

        if not self.task.lives_in_groups:
            return live(life_key, genomes, teachers)
        structure.check_groups(self.group.size, agents)
        like = self.task.outcome_shapes
        if self.group.rounds > 1:
            self.task.check_like_genome(like.learned, f"for group.rounds = {self.group.rounds}, learned")
        return self.group.play_rounds(life_key, structure, live, genomes, teachers, like)

    def _footprint(self) -> Footprint:
        stored, cost = size_in_bytes(self.stored_shapes()), traced_cost(ByStructure(self))
        return Footprint(stored, 12 * stored + cost.working_bytes, cost.operations, self.population)

    def _draw_environment(self, key: PRNGKeyArray) -> Any:
        return self.task.environment(key)

    def _draw_genomes(self, key: PRNGKeyArray) -> Any:
        return jax.vmap(self.task.genome)(substreams(key, self.population))

    def _no_teachers(self) -> Any:
        if not self.culture.teachers:
            return None
        kept = self.culture.kept_count(self.structure, self.population)
        return jax.tree.map(lambda one: jnp.zeros((kept, *one.shape), one.dtype), self.task.outcome_shapes.learned)

    def _teachers(self, generation: Generation) -> Any:
        if not self.culture.teachers:
            return None
        best = self.culture.choose_teachers(draws.substream(generation.key, 2), self.structure, generation.fitness)
        return jax.tree.map(lambda rows: rows[best], generation.lives.learned)

    def _live(self, key: PRNGKeyArray, packed: State) -> Outcome:
        population = packed.genomes, packed.environment, packed.teachers, packed.generation > 0
        return self.in_chosen_form(functools.partial(self._lives, key, *population), self.population)

    def _heritable(self, packed: Any, lives: Outcome) -> Any:
        if not self.learner.lamarckian:
            return packed
        self.task.check_like_genome(self.task.outcome_shapes.learned, "for Lamarckian inheritance, learned")
        return jax.tree.map(lambda genes, learned: learned.astype(genes.dtype), packed, lives.learned)

    def _measure(self, generation: Generation) -> Metrics:
        metrics = {"gene_diversity": diversity(generation.genomes)}
        for name, values in generation.lives.measures.items():
            means = jax.vmap(mean_without_nan, 1)(values.reshape(len(values), -1)).reshape(values.shape[1:])
            metrics |= {f"{name}_mean": means, f"{name}_best": values[fittest(generation.fitness)]}
        if "untaught_mean" in self.metrics:
            arguments = generation.key, generation.genomes, generation.environment
            metrics["untaught_mean"] = finite_mean_as_float32(
                self.evaluate(*arguments).fitness if self.culture.teachers else generation.fitness
            )
        return metrics

    def _for_users(self, generation: Generation) -> Generation:
        lives = generation.lives
        lives = lives._replace(fitness=counts_as_floats(lives.fitness), evaluations=counts_as_floats(lives.evaluations))
        return generation._replace(genomes=for_users(generation.genomes, self.genome_rest), lives=lives)


@functools.lru_cache(256)
def _returns_learned(task: ByStructure) -> bool:
    return task.model.returns_learned()


@functools.lru_cache(256)
def _measures(task: ByStructure) -> dict[str, Metric]:
    measures: dict[str, Metric] = {}
    for name, value in task.model.outcome_shapes.measures.items():
        dims = tuple(f"{name}_{axis}" for axis in range(value.ndim))
        measures |= {
            f"{name}_mean": Metric(f"Mean {name}", dims),
            f"{name}_best": Metric(f"The fittest agent's {name}", dims),
        }
    return measures
