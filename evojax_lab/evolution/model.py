"""The generation step that every model with a population shares."""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int32, PRNGKeyArray, UInt32

from evojax_lab.errors import InputError
from evojax_lab.evolution import evaluations
from evojax_lab.evolution.breeding_checks import BREEDING_SLOTS, bad_values
from evojax_lab.evolution.caching import ByStructure, traced_cost
from evojax_lab.evolution.change import Periodic
from evojax_lab.evolution.crossover import AnyCrossover, Crossover
from evojax_lab.evolution.genes import as_rows
from evojax_lab.evolution.genetic import GENETIC_SLOTS
from evojax_lab.evolution.metrics import Generation, Metric, Metrics, as_metric, choose_metrics, finite_median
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
from evojax_lab.settings.part import Part, UserPart
from evojax_lab.settings.tracing import Domain
from evojax_lab.usercode.naming import Code, short_name
from evojax_lab.usercode.probes import Probe, fixed_keys, identified, scrambled


class State(NamedTuple):
    """One replicate, before `generation` is evaluated. Genomes have a leading population axis."""

    genomes: Any
    environment: Any
    generation: Int32[Array, "..."]
    environment_seed: UInt32[Array, "..."]  # from which a changing environment is drawn
    teachers: Any = None  # what the last generation's best had learned, where there is culture
    search: Any = None  # the state of an evolution strategy


class Model(Runnable):
    """A population that lives, is selected and varies. Subclasses say how.

    `init` and `step` are pure and already jitted. A model is a pytree whose leaves are its rates, so
    models that differ only in rates share a compilation and can be stacked under `vmap`.
    """

    population: eqx.AbstractVar[int]
    search: eqx.AbstractVar[Search]
    structure: eqx.AbstractVar[Structure]
    selection: eqx.AbstractVar[Selection]
    crossover: eqx.AbstractVar[AnyCrossover]
    mutation: eqx.AbstractVar[Part]
    change: eqx.AbstractVar[Periodic]
    metrics: Sequence[Any] = eqx.field(default=(), static=True, kw_only=True)  # names or functions; empty for defaults

    def __post_init__(self) -> None:
        super().__post_init__()
        asked = [
            Code.named(m) if isinstance(m, str) and ":" in m else m if isinstance(m, str) else Code.of(m)
            for m in self.metrics
        ]
        object.__setattr__(self, "metrics", self.choose_metrics(asked))
        self._fit_parts()
        self.structure.check_population(self.population)
        self.structure.check_selection(self.selection, self.population)
        codes = identified(self)
        for name in codes.keys() & self.slots():
            object.__setattr__(self, name, dataclasses.replace(getattr(self, name), code=codes[name]))
        object.__setattr__(
            self, "metrics", tuple(codes.get(m.name, m) if isinstance(m, Code) else m for m in self.metrics)
        )

    def __check_init__(self) -> None:
        if isinstance(self.search, Strategy):
            _check_strategy(ByStructure(self))

    @classmethod
    def choose_metrics(cls, asked: Sequence[str | Code]) -> tuple[str | Code, ...]:
        return choose_metrics(asked, cls.known_metrics)

    @jitted
    def init(self, key: PRNGKeyArray, generation: ArrayLike = 0) -> State:
        """Draw random genomes, and the environment as it is in `generation`."""
        # The environment has a stream of its own, which pairs replicates across the cells of a sweep.
        environment_key, genome_key = substreams(key, 2)
        seed, number = jax.random.key_data(environment_key), jnp.asarray(generation, jnp.int32)
        genomes, environment = self._draw_genomes(genome_key), self._environment_at(seed, number)
        return State(genomes, environment, number, seed, self._no_teachers(), self.search.initial_state(genomes))

    @jitted
    def step(self, key: PRNGKeyArray, state: State) -> tuple[State, Metrics]:
        """Evaluate and measure one generation, then breed the next."""
        if (size := len(jax.tree.leaves(state.genomes)[0])) != self.population:
            raise ValueError(f"the state has {size} genomes, but population = {self.population}")
        state, metrics, spent = self._step_packed(key, state._replace(genomes=self.pack(state.genomes)), None)
        return state._replace(genomes=self.unpack(state.genomes)), metrics | {
            "evaluations": evaluations.total(spent, self.population)
        }

    def begin(self, key: PRNGKeyArray, generation: ArrayLike) -> tuple[Any, State]:
        state = self.init(key, generation)
        state = state._replace(genomes=self.pack(state.genomes))
        # An environment that is not carried is not copied.
        return (None, state) if self.change.ever_happens else (state.environment, state._replace(environment=None))

    def advance(
        self, key: PRNGKeyArray, fixed: Any, carried: State, generation: Array, measuring: Array | None
    ) -> tuple[State, Metrics]:
        # The generation is not taken from the state, so that `vmap` knows it to be the same for all.
        environment = carried.environment if self.change.ever_happens else fixed
        state, metrics, spent = self._step_packed(
            key, carried._replace(environment=environment, generation=generation), measuring, self._may_diverge
        )
        metrics["evaluations"] = evaluations.tally(spent, self.population)
        return state if self.change.ever_happens else state._replace(environment=None), metrics

    def total_evaluations(self, recorded: np.ndarray) -> np.ndarray:
        return evaluations.total_on_host(recorded, self.population)

    def stored(self, carried: State) -> Arrays:
        """The environment follows from the replicate's key."""
        return by_path(self._checkpointed(carried))

    def restored(self, carried: State, arrays: Arrays) -> State:
        kept = from_paths(self._checkpointed(carried), arrays)
        return carried._replace(**kept | {"genomes": self.pack(kept["genomes"])})

    def inactive_settings(self) -> dict[str, str]:
        if not isinstance(self.search, Strategy):
            return super().inactive_settings()
        genetic = (name for name in self.declared() if name.partition(".")[0] in GENETIC_SLOTS)
        return super().inactive_settings() | dict.fromkeys(genetic, "search.kind")

    def generic(self, platform: str) -> Any:
        """A metric that reads `generation.model` must find the cell's own counts there, so none is traced."""
        has_user_metric = any(isinstance(metric, Code) for metric in self.metrics)
        return self if has_user_metric and _metrics_read_model(ByStructure(self)) else super().generic(platform)

    def traceable(self, platform: str) -> dict[str, Domain]:
        elite = range(1, self.structure.most_elite(self.population) + 1)
        return super().traceable(platform) | ({"selection.elite": elite} if self.selection.max_elite else {})

    def check_start(self, path: str, rows: np.ndarray) -> None:
        if not np.isfinite(rows).all():
            raise InputError(f"{path} holds {rows[~np.isfinite(rows)][0]}: every gene must be finite")

    def breeding_problems(self) -> list[str]:
        return list(bad_values(self)) if BREEDING_SLOTS & self.probes().keys() else []

    def probes(self) -> dict[str, Probe]:
        def of_part(name: str, model: Model) -> Any:
            return getattr(model, name).probe(model)

        def of_metric(code: Code, model: Model) -> Any:
            return _own_metric(code, model._example_generation()._replace(model=model))

        parts = {name: part for name in self.slots() if isinstance(part := getattr(self, name), UserPart)}
        return {name: Probe(part.code, functools.partial(of_part, name)) for name, part in parts.items()} | {
            code.name: Probe(code, functools.partial(of_metric, code))
            for code in self.metrics
            if isinstance(code, Code)
        }

    @property
    def recorded(self) -> dict[str, Metric]:
        """The engine's own metrics that `step` gives, by name."""
        return {name: self.known_metrics[name] for name in self.metrics if isinstance(name, str)}

    def measured(self) -> tuple[dict[str, Metric], dict[str, Sequence[float]]]:
        metrics, labels = self.recorded, self.coordinates()
        if any(isinstance(metric, Code) for metric in self.metrics):
            traced, found = super().measured()
            metrics, labels = metrics | {n: m for n, m in traced.items() if n not in metrics}, found | labels
        return metrics, {dim: labels[dim] for metric in metrics.values() for dim in metric.dims}

    @property
    def genome_rest(self) -> Any:
        """What a genome holds beside its arrays, if anything."""
        return None

    def example_genomes(self, count: int) -> Any:
        """Fixed ones, to try a user's code on."""
        shapes = jax.eval_shape(self._draw_genomes, fixed_keys(1)[0])
        return scrambled(
            jax.tree.map(lambda rows: jax.ShapeDtypeStruct((count, *rows.shape[1:]), rows.dtype), shapes), 3
        )

    def footprint(self) -> Footprint:
        """The subclass's, with selection, the search's state and a user's code added."""
        own, rivals = self._footprint(), self.population * self.selection.draws_for_each_parent()
        if not isinstance(self.structure, Mixed):  # a rule may see each pool written out, and select twice as many
            members = self.structure.pool_count(self.population) * self.structure.pool_size(self.population)
            rivals = 2 * rivals + 3 * members
        stored, working = own.stored_bytes, own.working_bytes + 12 * rivals
        if self.probes():
            working = max(working, traced_cost(ByStructure(self)).working_bytes)
        if isinstance(self.search, Strategy):
            stored = size_in_bytes(self.stored_shapes())
            working += 4 * (stored - own.stored_bytes)
        return Footprint(stored, working, own.operations + 40 * rivals, own.threads)

    def pack(self, genomes: Any) -> Any:
        """Genomes in the form that the kernels work on."""
        return genomes

    def unpack(self, packed: Any) -> Any:
        """The inverse of `pack`."""
        return packed

    def cross_packed(self, key: PRNGKeyArray, couples: Any) -> Any:
        """Apply the built-in crossover to packed genomes, whose first half mates with the second."""
        assert isinstance(self.crossover, Crossover)
        # Without the barrier, XLA picks each gene's parent inside one loop that it cannot vectorise.
        return self.crossover.across_leaves(key, computed_once(couples))

    @abc.abstractmethod
    def mutate_packed(self, key: PRNGKeyArray, children: Any) -> Any:
        """Apply the built-in mutation to a population of packed genomes."""

    @abc.abstractmethod
    def coordinates(self) -> dict[str, Sequence[float]]:
        """The labels of each dimension that a metric adds."""

    def _fit_parts(self) -> None:
        """Make the parts agree with each other, while the model is being built.

        Under a strategy, the parts of the genetic search become the defaults. Whatever was given for them can then
        neither be refused, nor reach a result, nor cause a further compilation.
        """
        if isinstance(self.search, Strategy):
            for name, slot in self.slots().items():
                if name in GENETIC_SLOTS:
                    object.__setattr__(self, name, slot.filled(slot.setting.default))

    def _checkpointed(self, carried: State) -> dict[str, Any]:
        """Return the fields of a state that a folder keeps."""
        return {"genomes": self.unpack(carried.genomes), "teachers": carried.teachers, "search": carried.search}

    def _first(self) -> tuple[PRNGKeyArray, State]:
        birth, life = fixed_keys(2)
        state = self.init(birth)
        return life, state._replace(genomes=self.pack(state.genomes))

    def _example_generation(self) -> Generation:
        """Return a generation of fixed, patternless numbers, without its model, to try a user's metric on."""
        rest = []  # what is no number, such as a genome's activation function

        def first_generation(model: Model) -> Generation:
            generation = model._for_users(model._live_and_select(*model._first())[0])
            rest.append(eqx.filter(generation, eqx.is_array_like, inverse=True))
            return eqx.filter(generation, eqx.is_array_like)

        shapes = jax.eval_shape(first_generation, self)
        example = scrambled(shapes)._replace(selected=scrambled(shapes.selected, self.population))
        # As constants, these enter the digest of only those metrics that read them.
        places = np.arange(self.population, dtype=np.int32)
        with jax.ensure_compile_time_eval():
            parents, mates = jnp.asarray(places[::-1] // 2), jnp.asarray(places // 3)
        return eqx.combine(example, rest[0])._replace(parents=parents, mates=mates)

    def _live_and_select(self, key: PRNGKeyArray, state: State, may_diverge: bool = True) -> tuple[Generation, Parents]:
        """Evaluate the population and select parents. Returns the `Generation`, without its ancestry, and those."""
        life_key, selection_key = substreams(key, 2)
        mating_key = draws.substream(draws.substream(key, 2), 2)
        lives = self._live(life_key, state)
        chosen = self.search.choose_parents(self, (selection_key, mating_key), lives.fitness, may_diverge)
        return Generation(state.generation, life_key, state.genomes, state.environment, lives, chosen.selected), chosen

    def _step_packed(
        self, key: PRNGKeyArray, state: State, measuring: Array | None, may_diverge: bool = True
    ) -> tuple[State, Metrics, Array]:
        """Returns the next state, the metrics but for `evaluations`, and the evaluations of each agent."""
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

        following, environment = state.generation + 1, state.environment
        if self.change.ever_happens:
            environment = jax.lax.cond(
                following % self.change.every == 0,
                lambda: self._environment_at(state.environment_seed, following),
                lambda: state.environment,
            )
        teachers = self._teachers(generation)
        after = State(offspring.genomes, environment, following, state.environment_seed, teachers, offspring.search)
        return after, metrics, self._evaluations(generation.lives)

    def _environment_at(self, seed: UInt32[Array, " words"], generation: Int32[Array, ""]) -> Any:
        return self._draw_environment(self.change.key_at(seed, generation))

    def _record(self, generation: Generation) -> Metrics:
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
        own = (code for code in self.metrics if isinstance(code, Code))
        return {name: metrics[name] for name in self.recorded if name != "evaluations"} | {
            short_name(code.name): _own_metric(code, self._for_users(generation)._replace(model=self)) for code in own
        }

    def _for_users(self, generation: Generation) -> Generation:
        return generation

    def _evaluations(self, lives: Any) -> Array:
        """Return what each agent's life cost, or one number if that is the same for all."""
        return lives.evaluations

    def _no_teachers(self) -> Any:
        """The form of `State.teachers`."""
        return None

    def _teachers(self, generation: Generation) -> Any:
        return None

    @property
    def _may_diverge(self) -> bool:
        """Whether a run, whose first genomes are checked, can meet a fitness that is not finite."""
        return True

    @abc.abstractmethod
    def _footprint(self) -> Footprint: ...

    @abc.abstractmethod
    def _draw_environment(self, key: PRNGKeyArray) -> Any: ...

    @abc.abstractmethod
    def _draw_genomes(self, key: PRNGKeyArray) -> Any: ...

    @abc.abstractmethod
    def _live(self, key: PRNGKeyArray, packed: State) -> Any:
        """What the agents' lives came to. It has a field `fitness`."""

    @abc.abstractmethod
    def _heritable(self, packed: Any, lives: Any) -> Any:
        """What agents pass on: their genomes, unless inheritance is Lamarckian."""

    @abc.abstractmethod
    def _measure(self, generation: Generation) -> Metrics:
        """At least the model's own metrics that are recorded."""


@functools.lru_cache(256)
def _check_strategy(key: ByStructure) -> None:
    """Raise an `InputError` if a model's strategy cannot take its population."""

    def check(model: Any) -> None:
        model.search.check_genomes(model._draw_genomes(fixed_keys(1)[0]))

    try:
        jax.eval_shape(check, key.model)
    except InputError as error:
        raise InputError(str(error)) from None  # without the frames of JAX's tracing
    except Exception:  # a fault in a user's code is explained where the code is checked
        return


@functools.lru_cache(256)
def _metrics_read_model(key: ByStructure) -> bool:
    """Whether any of a user's metrics needs `generation.model`, which shows in its failing without one."""

    def measure_without_model(model: Model) -> list[Array]:
        example = model._example_generation()
        return [_own_metric(code, example) for code in model.metrics if isinstance(code, Code)]

    try:
        jax.eval_shape(measure_without_model, key.model)
    except Exception:  # if the cause is another, it is explained where the code is checked
        return True
    return False


def _own_metric(code: Code, generation: Generation) -> Array:
    function: Any = code.target() if code.is_class else code.target
    return as_metric(code, short_name(code.name), function(generation))
