"""The `task` model."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from evojax_lab.errors import InputError, unknown
from evojax_lab.evolution.change import Periodic
from evojax_lab.evolution.crossover import Crossover, OnePointCrossover, OwnCrossover, UniformCrossover
from evojax_lab.evolution.genes import as_rows, diversity, from_rows, split_keys
from evojax_lab.evolution.laned import LanedModel
from evojax_lab.evolution.metrics import COMMON_METRICS, Generation, Metric, Metrics, choose_metrics
from evojax_lab.evolution.model import State
from evojax_lab.evolution.mutation import OwnMutation, WeightMutation
from evojax_lab.evolution.runnable import ByStructure, Footprint, by_path, traced_cost
from evojax_lab.evolution.selection import (
    Ranking,
    Selection,
    best_first,
    selection_slot,
)
from evojax_lab.kernels import draws, lanes
from evojax_lab.kernels.cost import size_in_bytes
from evojax_lab.kernels.draws import substreams
from evojax_lab.kernels.hints import computed_once
from evojax_lab.kernels.jitted import jitted
from evojax_lab.kernels.reductions import (
    MOST_TERMS,
    finite_mean_as_float32,
    finite_or_lowest,
    fittest,
    mean_without_nan,
)
from evojax_lab.parts.dtypes import counts_as_floats
from evojax_lab.parts.own import Code, fixed_keys, for_users, short_name
from evojax_lab.parts.part import Part, slot
from evojax_lab.parts.settings import Setting, count, flag
from evojax_lab.task.agent import Outcome, OwnTask

_TRIAL_AGENTS = 253  # two blocks, one of them not full


class Inheritance(Part):
    """What children get of their parents' lives."""

    kind: ClassVar[str] = "own"
    prefix: ClassVar[str] = "learner."
    lamarckian: bool = flag(False, "our control", "Children inherit what was learned, in place of the genome")


class Culture(Part):
    """Each pupil is taught by a random one of the last generation's best."""

    kind: ClassVar[str] = "best"
    prefix: ClassVar[str] = "culture."
    teachers: int = count(0, "assumed", "How many of the best teach; with 0, nobody is taught", low=0, high=MOST_TERMS)


class _FewGenes(WeightMutation):
    weights: int | None = count(
        None, "assumed", "Distinct genes that move in each child; unset, five or all", low=0, high=10**6
    )


class Task(LanedModel):
    """A population of a user's agents. `task` has `genome` and `live`, and may have `environment` and `teach`.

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
    task: OwnTask = slot(own=OwnTask, status="your own", meaning="One agent's genome and life")
    change: Periodic = slot(Periodic, status="our control", meaning="When the environment changes")
    learner: Inheritance = slot(Inheritance, status="assumed", meaning="Agents learn as their task says")
    culture: Culture = slot(Culture, status="assumed", meaning="Who teaches")
    selection: Selection = selection_slot(Ranking, "assumed")
    crossover: Crossover | OwnCrossover = slot(
        UniformCrossover, OnePointCrossover, own=OwnCrossover, status="assumed", meaning="How a pair is crossed"
    )
    mutation: WeightMutation | OwnMutation = slot(
        _FewGenes, own=OwnMutation, status="assumed", meaning="How a child mutates"
    )

    def __check_init__(self) -> None:
        if self.culture.teachers > self.population:
            raise InputError(
                f"culture.teachers = {self.culture.teachers}: must be from 0 to population = {self.population}"
            )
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

    def idle_settings(self) -> dict[str, str]:
        idle = {} if self.task.has("environment") else {"change.every": "task.kind"}
        inherits = self.culture.teachers or _returns_learned(ByStructure(self.task))
        return super().idle_settings() | idle | ({} if inherits else {"learner.lamarckian": "task.kind"})

    def coordinates(self) -> dict[str, Sequence[float]]:
        measures = self.task.outcome_shapes.measures.items()
        labels = {f"{name}_{axis}": range(size) for name, value in measures for axis, size in enumerate(value.shape)}
        genes = split_keys(self.task.genome_shapes)[0]
        return {"gene": range(sum(leaf.size for leaf in jax.tree.leaves(genes))), **labels}

    @jitted
    def evaluate(self, key: PRNGKeyArray, genomes: Any, environment: Any) -> Outcome:
        """Let a population of any size live, untaught and without breeding."""
        live = functools.partial(self._lives, key, genomes, environment, None, False)
        return self.in_chosen_form(live, len(jax.tree.leaves(genomes)[0]))

    def traced_life(self) -> lanes.TracedLife:
        key = fixed_keys(1)[0]
        state = self.init(key)
        return lanes.trace_life(*self._agents(key, *state[:2], state.teachers, state.generation > 0))[0]

    def trial(self, form: lanes.Form) -> Any:
        task = OwnTask.around(self.task.code, {f"task.{name.lower()}": value for name, value in self.task.sizes})
        model, (birth, place, life) = dataclasses.replace(self, task=task), fixed_keys(3)
        genomes, environment = jax.vmap(task.genome)(substreams(birth, _TRIAL_AGENTS)), task.environment(place)
        untaught = model._lives(life, genomes, environment, None, False, form)
        return untaught, model._lives(
            life, genomes, environment, untaught.learned, True, form
        ) if self.culture.teachers else None

    def _agents(self, key: PRNGKeyArray, genomes: Any, environment: Any, teachers: Any, taught: Any) -> tuple[Any, Any]:
        """The life of one agent, and its arguments for all of them."""
        agents = len(jax.tree.leaves(genomes)[0])
        words = draws.words(draws.substream(key, 1), (agents,))
        own = jax.tree.map(lambda rows: rows[draws.below(words, len(rows))], teachers)

        def live(key: PRNGKeyArray, genes: Any, teacher: Any) -> Outcome:
            return self.task.live(key, genes, environment, teacher, taught)

        return live, (substreams(draws.substream(key, 0), agents), genomes, own)

    def _lives(
        self, key: PRNGKeyArray, genomes: Any, environment: Any, teachers: Any, taught: Any, form: lanes.Form
    ) -> Any:
        live, agents = self._agents(key, genomes, environment, teachers, taught)
        return lanes.mapped(live, form)(*agents)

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
        return jax.tree.map(
            lambda one: jnp.zeros((self.culture.teachers, *one.shape), one.dtype), self.task.outcome_shapes.learned
        )

    def _teachers(self, generation: Generation) -> Any:
        if not self.culture.teachers:
            return None
        sound = jnp.isfinite(generation.fitness)
        order = best_first(draws.substream(generation.key, 2), finite_or_lowest(generation.fitness))
        # Where too few have a finite fitness, those teach twice.
        best = order[jnp.arange(self.culture.teachers, dtype=jnp.int32) % jnp.maximum(sound.sum(dtype=jnp.int32), 1)]
        return jax.tree.map(lambda rows: rows[best], generation.lives.learned)

    def _live(self, key: PRNGKeyArray, packed: State) -> Outcome:
        population = packed.genomes, packed.environment, packed.teachers, packed.generation > 0
        return self.in_chosen_form(functools.partial(self._lives, key, *population), self.population)

    def _heritable(self, packed: Any, lives: Outcome) -> Any:
        if not self.learner.lamarckian:
            return packed
        self.task.check_like_genome(self.task.outcome_shapes.learned, "for Lamarckian inheritance, learned")
        return jax.tree.map(lambda genes, learned: learned.astype(genes.dtype), packed, lives.learned)

    @property
    def _crossover(self) -> Crossover | OwnCrossover:
        return self.crossover

    def _breed(self, key: PRNGKeyArray, parents: Any) -> Any:
        crossover_key, mutation_key = substreams(key, 2)
        parents = computed_once(parents)  # or XLA picks each gene's parent inside one loop that it cannot vectorise
        if isinstance(self.crossover, OwnCrossover):
            children = self.crossover(crossover_key, parents, self.genome_rest)
        else:
            children = self.crossover.across_leaves(crossover_key, parents)
        children = self._in_places(children)
        if isinstance(self.mutation, OwnMutation):
            return self.mutation(mutation_key, children, self.genome_rest)
        for path, genes in by_path(split_keys(children)[0], "genome").items():
            if not jnp.issubdtype(genes.dtype, jnp.floating):
                raise InputError(
                    f"{path} is {genes.dtype}, and the built-in mutation moves floats; give your own mutation.kind"
                )
        return from_rows(self.mutation(mutation_key, computed_once(as_rows(computed_once(children)))), children)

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
