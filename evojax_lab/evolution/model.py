"""The generation step that every model shares."""

import abc
import inspect
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int32, PRNGKeyArray, UInt32

from evojax_lab.evolution.change import Periodic
from evojax_lab.evolution.metrics import Generation, Metric, Metrics, choose_metrics
from evojax_lab.evolution.selection import Selection
from evojax_lab.evolution.streams import substreams
from evojax_lab.kernels.jitted import jitted
from evojax_lab.kernels.reductions import finite_max, finite_mean
from evojax_lab.parts.own import Code, shaped, short_name
from evojax_lab.parts.part import Part


class State(NamedTuple):
    """One replicate, before `generation` is evaluated. Genomes have a leading population axis."""

    genomes: Any
    environment: Any
    generation: Int32[Array, "..."]
    environment_seed: UInt32[Array, "..."]  # from which a changing environment is drawn


class Footprint(NamedTuple):
    """What one replicate needs, roughly, for planning."""

    genome_bytes: int  # of the whole population
    working_bytes: int  # at the peak of a generation
    operations: int  # arithmetic operations in a generation
    threads: int  # of a card, that it keeps busy


class Model(Part):
    """A population that lives, is selected and varies. Subclasses say how.

    `init` and `step` are pure and already jitted. A model is a pytree whose leaves are its rates, so
    models that differ only in rates share a compilation and can be stacked under `vmap`.
    """

    prefix: ClassVar[str] = ""
    version: ClassVar[int]  # changes whenever the same settings and seed would give other results
    known_metrics: ClassVar[Mapping[str, Metric]]

    population: eqx.AbstractVar[int]
    selection: eqx.AbstractVar[Selection]
    change: eqx.AbstractVar[Periodic]
    metrics: Sequence[str | Code] = eqx.field(default=(), static=True, kw_only=True)  # empty for the defaults

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "metrics", choose_metrics(self.metrics, self.known_metrics))
        self.selection.check_population(self.population)

    @jitted
    def init(self, key: PRNGKeyArray, generation: ArrayLike = 0) -> State:
        """Draw random genomes, and the environment as it is in `generation`."""
        # The environment has a stream of its own, which pairs replicates across the cells of a sweep.
        environment_key, genome_key = substreams(key, 2)
        seed, number = jax.random.key_data(environment_key), jnp.asarray(generation, jnp.int32)
        return State(self._draw_genomes(genome_key), self._environment_at(seed, number), number, seed)

    @jitted
    def step(self, key: PRNGKeyArray, state: State) -> tuple[State, Metrics]:
        """Evaluate and measure one generation, then breed the next."""
        if len(state.genomes) != self.population:
            raise ValueError(f"the state has {len(state.genomes)} genomes, but population = {self.population}")
        state, metrics = self.step_packed(key, state._replace(genomes=self.pack(state.genomes)))
        return state._replace(genomes=self.unpack(state.genomes)), metrics

    def step_packed(self, key: PRNGKeyArray, state: State) -> tuple[State, Metrics]:
        """`step` on genomes as `pack` gives them, so that a loop need pack only once."""
        life_key, selection_key, variation_key = substreams(key, 3)
        lives = self._live(life_key, state.genomes, state.environment)
        parents, elite = self.selection.choose(selection_key, lives.fitness, self._parent_count)
        heritable = self._heritable(state.genomes, lives)
        children = self._breed(variation_key, jax.tree.map(lambda genes: genes[parents], heritable))
        if self.selection.elite:
            children = jax.tree.map(lambda old, new: new.at[: len(elite)].set(old[elite]), heritable, children)
        metrics = self._record(Generation(state.generation, life_key, state.genomes, state.environment, lives, parents))

        following, environment = state.generation + 1, state.environment
        if self.change.every:
            environment = jax.lax.cond(
                following % self.change.every == 0,
                lambda: self._environment_at(state.environment_seed, following),
                lambda: state.environment,
            )
        return State(children, environment, following, state.environment_seed), metrics

    @property
    def recorded(self) -> dict[str, Metric]:
        """The metrics that `step` gives, by name."""
        built_in = {name: self.known_metrics[name] for name in self.metrics if isinstance(name, str)}
        return built_in | {short_name(c.name): Metric(short_name(c.name)) for c in self.metrics if isinstance(c, Code)}

    def coordinates(self) -> dict[str, Sequence[float]]:
        """The labels of each dimension that a metric adds."""
        return {}

    def pack(self, genomes: Any) -> Any:
        """Genomes in the form that the kernels work on."""
        return genomes

    def unpack(self, packed: Any) -> Any:
        """The inverse of `pack`."""
        return packed

    @abc.abstractmethod
    def footprint(self) -> Footprint:
        """The memory and work of one replicate."""

    def _environment_at(self, seed: UInt32[Array, " words"], generation: Int32[Array, ""]) -> Any:
        return self._draw_environment(self.change.key_at(seed, generation))

    def _record(self, generation: Generation) -> Metrics:
        metrics = self._measure(generation) | {
            "fitness_mean": finite_mean(generation.fitness),
            "fitness_best": finite_max(generation.fitness),
            "diverged": (~jnp.isfinite(generation.fitness)).sum(dtype=jnp.int32).astype(jnp.float32),
        }
        for code in (metric for metric in self.metrics if isinstance(metric, Code)):
            function: Any = code.target() if inspect.isclass(code.target) else code.target
            value = function(self._for_users(generation))
            metrics[short_name(code.name)] = shaped(code, value, (), jnp.float32, "one number")
        return {name: metrics[name] for name in self.recorded}

    def _for_users(self, generation: Generation) -> Generation:
        return generation

    @property
    def _parent_count(self) -> int:
        return self.population

    @abc.abstractmethod
    def _draw_environment(self, key: PRNGKeyArray) -> Any: ...

    @abc.abstractmethod
    def _draw_genomes(self, key: PRNGKeyArray) -> Any: ...

    @abc.abstractmethod
    def _live(self, key: PRNGKeyArray, packed: Any, environment: Any) -> Any:
        """What the agents' lives came to. It has a field `fitness`."""

    @abc.abstractmethod
    def _heritable(self, packed: Any, lives: Any) -> Any:
        """What agents pass on: their genomes, unless inheritance is Lamarckian."""

    @abc.abstractmethod
    def _breed(self, key: PRNGKeyArray, parents: Any) -> Any:
        """A population of packed children."""

    @abc.abstractmethod
    def _measure(self, generation: Generation) -> Metrics:
        """At least the model's own metrics that are recorded."""
