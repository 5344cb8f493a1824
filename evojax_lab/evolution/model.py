"""The generation step that every model with a population shares.

A generation lives, parents are chosen, children are bred, and metrics are recorded. Inside the step, genomes are
*packed*: in whichever form the model computes with, such as 32 alleles to a word. Users and folders see them unpacked.
"""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int32, PRNGKeyArray, PyTree, UInt32

from evojax_lab.errors import InputError
from evojax_lab.evolution import evaluations, user_metrics
from evojax_lab.evolution.breeding_checks import BREEDING_SLOTS, bad_values, check_strategy
from evojax_lab.evolution.caching import ByStructure, traced_cost
from evojax_lab.evolution.change import Periodic
from evojax_lab.evolution.crossover import AnyCrossover, Crossover
from evojax_lab.evolution.genes import as_rows
from evojax_lab.evolution.genetic import GENETIC_SLOTS
from evojax_lab.evolution.metrics import Generation, Metric, Metrics, choose_metrics, finite_median
from evojax_lab.evolution.runnable import Footprint, Runnable
from evojax_lab.evolution.search import Evaluated, Search
from evojax_lab.evolution.selection import Selection
from evojax_lab.evolution.strategy import Strategy
from evojax_lab.evolution.structure import Mixed, Parents, Structure
from evojax_lab.numerics import draws
from evojax_lab.numerics.cost import size_in_bytes
from evojax_lab.numerics.draws import substreams
from evojax_lab.numerics.hints import computed_once
from evojax_lab.numerics.jitted import jitted
from evojax_lab.numerics.paths import Arrays, by_path, from_paths
from evojax_lab.numerics.reductions import finite_max, finite_mean_as_float32, fittest
from evojax_lab.settings.part import Part
from evojax_lab.settings.tracing import Domain
from evojax_lab.settings.user_part import UserPart
from evojax_lab.usercode.naming import Code, short_name
from evojax_lab.usercode.probes import Probe, fixed_keys, identified, scrambled

# Rough costs for planning. Selection takes so much for each rival that it draws.
_BYTES_PER_RIVAL = 12
_OPERATIONS_PER_RIVAL = 40
_COPIES_OF_STRATEGY_STATE = 4  # that are alive at the peak of a generation


class State(NamedTuple):
    """One replicate, just before a generation is evaluated.

    Attributes:
        genomes: The agents' genes, with a leading population axis on each array.
        environment: What the agents share, such as a landscape.
        generation: The number of the generation that is to be evaluated, from 0.
        environment_seed: The key data from which a changing environment is drawn again.
        teachers: What the last generation's best agents had learned, or None without culture.
        search: The state of an evolution strategy, or None under the genetic search.
    """

    genomes: PyTree
    environment: PyTree
    generation: Int32[Array, "..."]
    environment_seed: UInt32[Array, "..."]
    teachers: PyTree = None
    search: PyTree = None


class Model(Runnable):
    """A population that lives, is selected and varies.

    `init` and `step` are pure and already jitted. A model is a pytree whose leaves are its traced floats, so models
    that differ only in those share a compilation and can be stacked under `vmap`.

    A subclass declares the attributes below, and must implement `_draw_genomes`, `_draw_environment`, `_live`,
    `_heritable`, `mutate_packed`, `_measure`, `coordinates` and `_footprint`. The other hooks have defaults: `pack`,
    `unpack`, `cross_packed` and `genome_rest` for genomes that are not plain arrays, `_no_teachers` and `_teachers` for
    culture, and `_fit_parts`, `_for_users`, `_evaluations` and `_may_diverge`.

    Attributes:
        population: The number of agents in a generation.
        search: How each generation is made from the last.
        structure, selection, crossover, mutation: The parts of the genetic search.
        change: When the environment is drawn again.
        metrics: Given as names and user functions, or empty for the defaults. A built model holds all that it records,
            with each user function as a `Code`.
    """

    population: eqx.AbstractVar[int]
    search: eqx.AbstractVar[Search]
    structure: eqx.AbstractVar[Structure]
    selection: eqx.AbstractVar[Selection]
    crossover: eqx.AbstractVar[AnyCrossover]
    mutation: eqx.AbstractVar[Part]
    change: eqx.AbstractVar[Periodic]
    metrics: Sequence[Any] = eqx.field(default=(), static=True, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        asked = [user_metrics.name_or_code(metric) for metric in self.metrics]
        object.__setattr__(self, "metrics", self.choose_metrics(asked))
        self._fit_parts()
        self.structure.check_population(self.population)
        self.structure.check_selection(self.selection, self.population)
        self._fingerprint_user_code()

    def __check_init__(self) -> None:
        if isinstance(self.search, Strategy):
            check_strategy(ByStructure(self))

    @classmethod
    def choose_metrics(cls, asked: Sequence[str | Code]) -> tuple[str | Code, ...]:
        """Return the metrics that are recorded when these are asked for: built-in ones first, and then a user's."""
        return choose_metrics(asked, cls.known_metrics)

    @jitted
    def init(self, key: PRNGKeyArray, generation: ArrayLike = 0) -> State:
        """Draw the first state of one replicate.

        Args:
            key: The replicate's key, as `init_key` gives it.
            generation: The generation to begin at. It decides the environment, if that changes.

        Returns:
            A state with random genomes.
        """
        # The environment has a stream of its own, which pairs replicates across the cells of a sweep.
        environment_key, genome_key = substreams(key, 2)
        seed = jax.random.key_data(environment_key)
        number = jnp.asarray(generation, jnp.int32)
        genomes = self._draw_genomes(genome_key)
        environment = self._environment_at(seed, number)
        return State(genomes, environment, number, seed, self._no_teachers(), self.search.initial_state(genomes))

    @jitted
    def step(self, key: PRNGKeyArray, state: State) -> tuple[State, Metrics]:
        """Evaluate and measure one generation, then breed the next.

        Args:
            key: The generation's key, as `step_key` gives it.
            state: What `init` or the last `step` returned.

        Returns:
            state: The next generation, not yet evaluated.
            metrics: Those of the generation that was evaluated, by name.
        """
        if (size := len(jax.tree.leaves(state.genomes)[0])) != self.population:
            raise ValueError(f"the state has {size} genomes, but population = {self.population}")
        state, metrics, spent = self._step_packed(key, state._replace(genomes=self.pack(state.genomes)), None)
        state = state._replace(genomes=self.unpack(state.genomes))
        return state, metrics | {"evaluations": evaluations.total(spent, self.population)}

    def begin(self, key: PRNGKeyArray, generation: ArrayLike) -> tuple[PyTree, State]:
        """Return the environment as fixed if it never changes, and the rest of a packed `State` as carried."""
        state = self.init(key, generation)
        state = state._replace(genomes=self.pack(state.genomes))
        if self.change.ever_happens:
            return None, state
        # Kept out of the loop's carry, an environment is not copied in each iteration.
        return state.environment, state._replace(environment=None)

    def advance(
        self, key: PRNGKeyArray, fixed: PyTree, carried: State, generation: Array, measuring: Array | None
    ) -> tuple[State, Metrics]:
        """Run `step` on packed genomes. `evaluations` is an exact tally, which `total_evaluations` reads."""
        # The generation is not taken from the state, so that `vmap` knows it to be the same for all.
        environment = carried.environment if self.change.ever_happens else fixed
        state, metrics, spent = self._step_packed(
            key, carried._replace(environment=environment, generation=generation), measuring, self._may_diverge
        )
        metrics["evaluations"] = evaluations.tally(spent, self.population)
        if not self.change.ever_happens:
            state = state._replace(environment=None)
        return state, metrics

    def total_evaluations(self, recorded: np.ndarray) -> np.ndarray:
        """Convert the tallies that `advance` gave into float64 totals."""
        return evaluations.total_on_host(recorded, self.population)

    def stored(self, carried: State) -> Arrays:
        """Return the arrays of a checkpoint. The environment is left out, since it follows from the replicate's key."""
        return by_path(self._checkpointed(carried))

    def restored(self, carried: State, arrays: Arrays) -> State:
        """Return the state with a checkpoint's genomes, teachers and search state, as far as `arrays` has them."""
        kept = from_paths(self._checkpointed(carried), arrays)
        return carried._replace(**kept | {"genomes": self.pack(kept["genomes"])})

    def inactive_settings(self) -> dict[str, str]:
        """Return the settings without effect, which under an evolution strategy include those of the genetic search."""
        if not isinstance(self.search, Strategy):
            return super().inactive_settings()
        genetic = (name for name in self.declared() if name.partition(".")[0] in GENETIC_SLOTS)
        return super().inactive_settings() | dict.fromkeys(genetic, "search.kind")

    def generic(self, platform: str) -> Any:  # `Self`, which the tests' run-time checker refuses on a method
        """Return the model with its counts traced, unless a user's metric reads `generation.model`.

        Such a metric must find the cell's settings there as Python values.
        """
        if self.user_metric_codes and user_metrics.any_reads_model(ByStructure(self)):
            return self
        return super().generic(platform)

    def traceable(self, platform: str) -> dict[str, Domain]:
        """Return the settings that need not be compiled in: those of the parts, and the size of any elite."""
        traceable = super().traceable(platform)
        if not self.selection.max_elite:  # a program without an elite is spared the sort
            return traceable
        return traceable | {"selection.elite": range(1, self.structure.most_elite(self.population) + 1)}

    def check_start(self, path: str, rows: np.ndarray) -> None:
        """Raise an `InputError` if these rows of a starting population hold a gene that is not finite."""
        if not np.isfinite(rows).all():
            raise InputError(f"{path} holds {rows[~np.isfinite(rows)][0]}: every gene must be finite")

    def breeding_problems(self) -> list[str]:
        """Run a user's selection, crossover and mutation on real values, and describe any invalid results."""
        return list(bad_values(self)) if BREEDING_SLOTS & self.probes().keys() else []

    def probes(self) -> dict[str, Probe]:
        """Return a probe for each of a user's parts, by slot, and for each of a user's metrics, by its full name."""

        def probe_part(name: str, model: Model) -> PyTree:
            return getattr(model, name).probe(model)

        probes = {}
        for name in self.slots():
            if isinstance(part := getattr(self, name), UserPart):
                probes[name] = Probe(part.code, functools.partial(probe_part, name))
        for code in self.user_metric_codes:
            probes[code.name] = Probe(code, functools.partial(user_metrics.probe, code))
        return probes

    @property
    def user_metric_codes(self) -> list[Code]:
        """The user's functions among the metrics."""
        return [metric for metric in self.metrics if isinstance(metric, Code)]

    @property
    def recorded(self) -> dict[str, Metric]:
        """The built-in metrics that `step` gives, by name."""
        return {name: self.known_metrics[name] for name in self.metrics if isinstance(name, str)}

    def measured(self) -> tuple[dict[str, Metric], dict[str, Sequence[float]]]:
        """Return every recorded metric, a user's included, and the labels of the dimensions that they add."""
        metrics = self.recorded
        labels = self.coordinates()
        if self.user_metric_codes:  # whose shapes only a trace can tell
            traced_metrics, traced_labels = super().measured()
            metrics = metrics | {name: metric for name, metric in traced_metrics.items() if name not in metrics}
            labels = traced_labels | labels
        return metrics, {dim: labels[dim] for metric in metrics.values() for dim in metric.dims}

    @property
    def genome_rest(self) -> PyTree:
        """What a genome holds beside its arrays, such as an activation function, or None if there is nothing.

        The engine carries only arrays, and puts the rest back with `equinox.combine` before it calls a user's code.
        """
        return None

    def example_genomes(self, count: int) -> PyTree:
        """Return `count` fixed, patternless genomes, unpacked, on which to probe a user's code."""
        shapes = jax.eval_shape(self._draw_genomes, fixed_keys(1)[0])
        shapes = jax.tree.map(lambda rows: jax.ShapeDtypeStruct((count, *rows.shape[1:]), rows.dtype), shapes)
        return scrambled(shapes, 3)  # whole-number genes are 0, 1 or 2, as alleles are

    def first_generation_for_users(self) -> Generation:
        """Return generation 0 under fixed keys, as a user's metric sees it but without its ancestry or its model."""
        init_key, step_key = fixed_keys(2)
        state = self.init(init_key)
        generation, _ = self._live_and_select(step_key, state._replace(genomes=self.pack(state.genomes)))
        return self._for_users(generation)

    def footprint(self) -> Footprint:
        """Estimate what a replicate needs: `_footprint`, plus selection, a strategy's state and a user's code."""
        base = self._footprint()
        rivals = self.population * self.selection.draws_for_each_parent()
        if not isinstance(self.structure, Mixed):  # a rule may see each pool written out, and select twice as many
            members = self.structure.pool_count(self.population) * self.structure.pool_size(self.population)
            rivals = 2 * rivals + 3 * members
        stored = base.stored_bytes
        working = base.working_bytes + _BYTES_PER_RIVAL * rivals
        if self.probes():
            working = max(working, traced_cost(ByStructure(self)).working_bytes)
        if isinstance(self.search, Strategy):
            stored = size_in_bytes(self.stored_shapes())
            working += _COPIES_OF_STRATEGY_STATE * (stored - base.stored_bytes)
        return Footprint(stored, working, base.operations + _OPERATIONS_PER_RIVAL * rivals, base.threads)

    def pack(self, genomes: PyTree) -> PyTree:
        """Convert genomes to the form that the step computes with. By default they stay as they are.

        Args:
            genomes: A population's genomes, as `State.genomes` holds them.

        Returns:
            A pytree of arrays that keep the leading population axis.
        """
        return genomes

    def unpack(self, packed: PyTree) -> PyTree:
        """Undo `pack`.

        Args:
            packed: The packed genomes of a population, or of one agent without the population axis.

        Returns:
            The genomes as users and folders see them.
        """
        return packed

    def cross_packed(self, key: PRNGKeyArray, couples: PyTree) -> PyTree:
        """Apply the built-in crossover. By default the genes of all leaves count as one string.

        Args:
            key: The crossover's key, from which `Crossover.is_crossed` must also tell which couples were crossed.
            couples: An even number of packed genomes. Row i of the first half mates with row i of the second.

        Returns:
            As many packed children, each in the row of its first parent.
        """
        assert isinstance(self.crossover, Crossover)
        # Without the barrier, XLA picks each gene's parent inside one loop that it cannot vectorise.
        return self.crossover.across_leaves(key, computed_once(couples))

    @abc.abstractmethod
    def mutate_packed(self, key: PRNGKeyArray, children: PyTree) -> PyTree:
        """Apply the built-in mutation. This is not called if the mutation is a user's.

        Args:
            key: One key for the whole population.
            children: The packed genomes of the next generation, before the elite take their places.

        Returns:
            The mutated genomes, with the same shapes and dtypes.
        """

    @abc.abstractmethod
    def coordinates(self) -> dict[str, Sequence[float]]:
        """Label the dimensions of the metrics that are arrays.

        Returns:
            For each name in the `Metric.dims` of a known metric, such as "gene", one label for each position.
        """

    def _fit_parts(self) -> None:
        """Make the parts agree with each other, while the model is being built.

        Under a strategy, the parts of the genetic search become the defaults. Whatever was given for them can then
        neither be refused, nor reach a result, nor cause a further compilation.
        """
        if isinstance(self.search, Strategy):
            for name, slot in self.slots().items():
                if name in GENETIC_SLOTS:
                    object.__setattr__(self, name, slot.filled(slot.setting.default))

    def _fingerprint_user_code(self) -> None:
        """Give each user function its digest. That is part of the jit cache key, so only edited code recompiles."""
        codes = identified(self)
        for name in codes.keys() & self.slots():
            object.__setattr__(self, name, dataclasses.replace(getattr(self, name), code=codes[name]))
        metrics = (codes.get(metric.name, metric) if isinstance(metric, Code) else metric for metric in self.metrics)
        object.__setattr__(self, "metrics", tuple(metrics))

    def _checkpointed(self, carried: State) -> dict[str, PyTree]:
        """Return the fields of a state that a folder keeps."""
        return {"genomes": self.unpack(carried.genomes), "teachers": carried.teachers, "search": carried.search}

    def _live_and_select(self, key: PRNGKeyArray, state: State, may_diverge: bool = True) -> tuple[Generation, Parents]:
        """Evaluate the population and select parents.

        Returns:
            generation: The evaluated generation, as yet without `parents` and `mates`.
            chosen: The parents and the elite, for `Search.offspring`.
        """
        life_key, selection_key = substreams(key, 2)
        mating_key = draws.substream(draws.substream(key, 2), 2)
        lives = self._live(life_key, state)
        chosen = self.search.choose_parents(self, (selection_key, mating_key), lives.fitness, may_diverge)
        return Generation(state.generation, life_key, state.genomes, state.environment, lives, chosen.selected), chosen

    def _step_packed(
        self, key: PRNGKeyArray, state: State, measuring: Array | None, may_diverge: bool = True
    ) -> tuple[State, Metrics, Array]:
        """Run one generation on packed genomes. Both `step` and `advance` come here.

        Args:
            key: The generation's key. Its substreams 0, 1 and 2 are for lives, selection and breeding.
            state: The replicate, with packed genomes.
            measuring: A traced boolean, where False gives zeros in place of the metrics. None always measures.
            may_diverge: False if every fitness is known to be finite.

        Returns:
            state: The next state, with packed genomes.
            metrics: All that are recorded, apart from `evaluations`.
            evaluations: What each agent spent, or one number for all.
        """
        generation, chosen = self._live_and_select(key, state, may_diverge)
        evaluated = Evaluated(state.genomes, self._heritable(state.genomes, generation.lives), generation.fitness)
        offspring = self.search.offspring(self, draws.substream(key, 2), evaluated, chosen, state.search)
        generation = generation._replace(parents=offspring.parents, mates=offspring.mates)

        record = jax.jit(lambda: self._record(generation))
        if measuring is None:
            metrics = self._record(generation)
        else:
            blank = jax.tree.map(jnp.zeros_like, record.eval_shape())
            metrics = jax.lax.cond(measuring, record, lambda: blank)

        following = state.generation + 1
        environment = state.environment
        if self.change.ever_happens:
            environment = jax.lax.cond(
                following % self.change.every == 0,
                lambda: self._environment_at(state.environment_seed, following),
                lambda: state.environment,
            )
        teachers = self._teachers(generation)
        after = State(offspring.genomes, environment, following, state.environment_seed, teachers, offspring.search)
        return after, metrics, self._evaluations(generation.lives)

    def _environment_at(self, seed: UInt32[Array, " words"], generation: Int32[Array, ""]) -> PyTree:
        """Draw the environment that a replicate with this seed has in this generation."""
        return self._draw_environment(self.change.key_at(seed, generation))

    def _record(self, generation: Generation) -> Metrics:
        """Compute the recorded metrics, apart from `evaluations`: the common ones, the subclass's and a user's."""
        metrics = self._measure(generation) | {
            "fitness_mean": finite_mean_as_float32(generation.fitness),
            "fitness_best": finite_max(generation.fitness),
            "diverged": (~jnp.isfinite(generation.fitness)).sum(dtype=jnp.int32).astype(jnp.float32),
        }
        if "fitness_median" in self.recorded:
            metrics["fitness_median"] = finite_median(generation.fitness)
        if "best_genome" in self.recorded:
            best = self.unpack(jax.tree.map(lambda genes: genes[fittest(generation.fitness)], generation.genomes))
            metrics["best_genome"] = as_rows(jax.tree.map(lambda genes: genes[None], best))[0].astype(jnp.float32)
        recorded = {name: metrics[name] for name in self.recorded if name != "evaluations"}
        for code in self.user_metric_codes:
            for_user = self._for_users(generation)._replace(model=self)
            recorded[short_name(code.name)] = user_metrics.measure(code, for_user)
        return recorded

    def _for_users(self, generation: Generation) -> Generation:
        """Convert a generation for a user's metric. By default it stays as it is.

        Args:
            generation: The generation as the step holds it, with packed genomes.

        Returns:
            The same, with its genomes and lives in the form that the manual describes.
        """
        return generation

    def _evaluations(self, lives: PyTree) -> Array:
        """Count what a generation's lives cost.

        Args:
            lives: What `_live` returned.

        Returns:
            The evaluations of each agent, or one number if that is the same for all.
        """
        return lives.evaluations

    def _no_teachers(self) -> PyTree:
        """Return `State.teachers` for generation 0: zeros in the form that `_teachers` gives, or by default None."""
        return None

    def _teachers(self, generation: Generation) -> PyTree:
        """Choose what one generation leaves for the next to learn from.

        Args:
            generation: The generation that has just lived.

        Returns:
            The next `State.teachers`, which is None by default.
        """
        return None

    @property
    def _may_diverge(self) -> bool:
        """Whether a run, whose first genomes are checked, can meet a fitness that is not finite."""
        return True

    @abc.abstractmethod
    def _footprint(self) -> Footprint:
        """Estimate what one replicate's genomes, environment and lives need. `footprint` adds the rest."""

    @abc.abstractmethod
    def _draw_environment(self, key: PRNGKeyArray) -> PyTree:
        """Draw what a replicate's agents share.

        Args:
            key: A key that depends only on the replicate and on how many times its environment has changed.

        Returns:
            A pytree of arrays, for `State.environment`.
        """

    @abc.abstractmethod
    def _draw_genomes(self, key: PRNGKeyArray) -> PyTree:
        """Draw generation 0.

        Args:
            key: One key for the whole population.

        Returns:
            Unpacked genomes, with a leading axis of `population` on each array.
        """

    @abc.abstractmethod
    def _live(self, key: PRNGKeyArray, packed: State) -> PyTree:
        """Let every agent live.

        Args:
            key: One key for the whole population. Metrics find it again as `Generation.key`.
            packed: The replicate, with packed genomes.

        Returns:
            A named tuple, for `Generation.lives`. Its field `fitness` has one number for each agent. So has
                `evaluations`, unless `_evaluations` is overridden.
        """

    @abc.abstractmethod
    def _heritable(self, packed: PyTree, lives: PyTree) -> PyTree:
        """Decide what agents pass on.

        Args:
            packed: The packed genomes that they were born with.
            lives: What `_live` returned.

        Returns:
            Packed genomes of the same form: the inborn ones, or under Lamarckian inheritance what was learned.
        """

    @abc.abstractmethod
    def _measure(self, generation: Generation) -> Metrics:
        """Compute the subclass's metrics.

        Args:
            generation: The evaluated generation, with packed genomes and with its ancestry.

        Returns:
            Float32 values by name, for at least those of `recorded` that are not in `COMMON_METRICS`. Any that are not
                recorded are dropped.
        """
