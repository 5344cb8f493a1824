"""A search by one of evosax's algorithms, or by anything else with their `init`, `ask` and `tell`."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, cast, final

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from evojax_lab.errors import InputError
from evojax_lab.evolution.genes import check_floats, common_float, count_agents, split_keys
from evojax_lab.evolution.genetic import GeneticSearch
from evojax_lab.evolution.protocols import Algorithm, AlgorithmParams, SearchFactory
from evojax_lab.evolution.search import Evaluated, Offspring, Search, Searched
from evojax_lab.evolution.structure import NOBODY, Parents
from evojax_lab.numerics.draws import substreams
from evojax_lab.numerics.reductions import fittest
from evojax_lab.settings.declarations import LARGEST_FLOAT32, Setting, as_it_runs
from evojax_lab.settings.slots import slot
from evojax_lab.settings.user_part import UserPart
from evojax_lab.usercode.dtypes import counts_as_floats
from evojax_lab.usercode.naming import Code
from evojax_lab.usercode.probes import fixed_keys, scrambled

if TYPE_CHECKING:
    from evojax_lab.evolution.model import Model

# Two populations and genome lengths. A parameter whose default differs between them is derived from those sizes.
_SAMPLE_SIZES = ((16, 8), (40, 21))
_LARGEST_INT32 = 2**31 - 1
_JUST_WORSE = 2.0**-20  # a relative step that float32 does not round away


class StrategyState(NamedTuple):
    """What an evolution strategy carries between generations.

    Attributes:
        has_begun: False until generation 0 has been evaluated, since the algorithm's `init` needs its fitness.
        algorithm: The algorithm's state, which holds only zeros until then.
    """

    has_begun: Bool[Array, ""]
    algorithm: PyTree


@final
class Strategy(UserPart, Search):
    """Runs the algorithm that `factory(population, genome)` returns. Each of evosax's classes is such a factory.

    Generation 0 is the model's own first population. An algorithm that keeps a distribution is then centred on the
    fittest agent, and one that keeps a population begins with all of it. Every later generation is one `ask`, and its
    outcome one `tell`. The three keys of a generation are `substreams(key, 3)`, for `init`, `tell` and `ask`.
    """

    spellings: ClassVar[tuple[str, ...]] = ("evosax:NAME", "module:Name")

    @classmethod
    def parameters(cls, code: Code) -> dict[str, tuple[str, Setting]]:
        """Return the settings: the factory's keyword defaults, and the numbers in the algorithm's `default_params`."""
        of_algorithm = {cls.prefix + name.lower(): (name, s) for name, s in _algorithm_settings(code).items()}
        return of_algorithm | super().parameters(code)

    def check_genomes(self, genomes: PyTree) -> None:
        """Raise an `InputError` if the algorithm cannot take a population with these shapes and dtypes."""
        self._algorithm(genomes)

    def initial_state(self, genomes: PyTree) -> StrategyState:
        """Return zeros in the form of the algorithm's state. The first `offspring` replaces them."""
        # Some of an algorithm's first values are Python numbers, which take their lasting dtypes only in `tell`.
        shapes = jax.eval_shape(lambda strategy, genomes: strategy._two_generations(genomes)[1], self, genomes)
        return StrategyState(jnp.bool(False), jax.tree.map(lambda like: jnp.zeros(like.shape, like.dtype), shapes))

    def choose_parents(
        self, model: Searched, keys: tuple[PRNGKeyArray, PRNGKeyArray], fitness: Array, may_diverge: bool
    ) -> Parents:
        """Return every agent and no elite, since the algorithm is told of the whole population."""
        everyone = jnp.arange(len(fitness), dtype=jnp.int32)
        return Parents(everyone, everyone, None)

    def offspring(
        self, model: Searched, key: PRNGKeyArray, evaluated: Evaluated, chosen: Parents, state: PyTree
    ) -> Offspring:
        """Tell the algorithm of this generation, or begin it from the first, and ask it for the next."""
        algorithm, params = self._algorithm(evaluated.genomes)
        init_key, tell_key, ask_key = substreams(key, 3)
        solutions = _as_solutions(_without_diverged(evaluated))
        losses = _as_losses(evaluated.fitness)

        def as_carried(new: PyTree) -> PyTree:
            return jax.tree.map(lambda old, new: jnp.full(old.shape, new, old.dtype), state.algorithm, new)

        told = jax.lax.cond(
            state.has_begun,
            lambda: as_carried(algorithm.tell(tell_key, solutions, losses, state.algorithm, params)[0]),
            lambda: as_carried(_begin(algorithm, init_key, solutions, losses, params)),
        )
        asked, after = algorithm.ask(ask_key, told, params)
        genes, random_keys = split_keys(evaluated.genomes)
        genomes = eqx.combine(jax.tree.map(lambda old, new: new.astype(old.dtype), genes, asked), random_keys)
        nobody = jnp.full(model.population, NOBODY, jnp.int32)
        return Offspring(genomes, nobody, nobody, StrategyState(jnp.bool(True), as_carried(after)))

    def probe(self, model: "Model") -> PyTree:
        """Return what the algorithm asks for after two generations of fixed fitness, which identifies its code."""
        return self._two_generations(model.example_genomes(model.population))[0]

    def _two_generations(self, genomes: PyTree) -> tuple[PyTree, PyTree]:
        """Begin from these genomes, with fixed keys and fitness. Returns the second population and the state."""
        algorithm, params = self._algorithm(genomes)
        solutions = _as_solutions(genomes)
        keys = fixed_keys(4)
        losses = scrambled(jax.ShapeDtypeStruct((count_agents(genomes),), jnp.float32))
        asked, state = algorithm.ask(keys[1], _begin(algorithm, keys[0], solutions, losses, params), params)
        wanted, found = (jax.tree.map(jnp.shape, tree) for tree in (solutions, asked))
        if found != wanted:
            raise InputError(f'search.kind = "{self.code.name}": must ask for genomes of shape {wanted}, not {found}')
        return algorithm.ask(keys[3], algorithm.tell(keys[2], asked, losses, state, params)[0], params)

    def _algorithm(self, genomes: PyTree) -> tuple[Algorithm, AlgorithmParams]:
        """Build the algorithm for a population like this one. Returns it, and its parameters with the settings."""
        check_floats(genomes, f'search.kind = "{self.code.name}" moves floats; use search.kind = "genetic"')
        genes = split_keys(genomes)[0]
        population = count_agents(genomes)
        genome = jax.tree.map(lambda rows: np.zeros(rows.shape[1:], common_float(genes)), genes)
        of_factory = self.code.defaults | self.code.compound_defaults
        keywords = {name: value for name, value in self.arguments.items() if name in of_factory}
        try:
            algorithm, params = _built(self.code, population, genome, keywords)
        except AssertionError as error:  # which is how evosax refuses
            raise InputError(
                f'population = {population}: search.kind = "{self.code.name}" refuses it, or one of its own settings: '
                f"{error}"
            ) from None
        changes = {}
        for name, setting in _algorithm_settings(self.code).items():
            # A setting that is left at its default keeps the algorithm's own value, which may follow from a keyword.
            if name not in keywords and (value := self.arguments[name]) is not None:
                is_default = False if setting.default is None else value == setting.default
                changes[name] = jnp.where(is_default, getattr(params, name), value)
        return algorithm, dataclasses.replace(params, **changes) if changes else params


def search_slot() -> Any:
    """Declare a model's field `search`, which is the genetic search by default."""
    meaning = "How each generation is made from the last"
    return slot(GeneticSearch, adapter=Strategy, status="our control", meaning=meaning, before="genetic")


def _built(
    code: Code, population: int, genome: PyTree, keywords: Mapping[str, object]
) -> tuple[Algorithm, AlgorithmParams]:
    """Call a factory. Returns the algorithm and its default parameters."""
    is_callable_class = code.is_class and not hasattr(getattr(code.target, "func", code.target), "ask")
    factory = cast(
        SearchFactory, code.target(**keywords) if is_callable_class else functools.partial(code.target, **keywords)
    )
    try:
        inspect.signature(factory).bind(population, genome)
    except TypeError as error:
        raise InputError(
            f'search.kind = "{code.name}" cannot be called with only a population and a genome ({error}). '
            "Give a function f(population, genome) that returns the algorithm"
        ) from None
    # Some algorithms read numbers that they compute from the sizes, which they could not do with traced ones.
    with jax.ensure_compile_time_eval():
        algorithm = factory(population, jax.tree.map(jnp.asarray, genome))
        for name in ("init", "ask", "tell", "default_params"):
            if not hasattr(algorithm, name):
                raise InputError(
                    f'search.kind = "{code.name}" must return an evosax algorithm, '
                    f"but returned {type(algorithm).__name__}, which has no {name}"
                )
        return algorithm, algorithm.default_params


@functools.lru_cache(64)
def _algorithm_settings(code: Code) -> dict[str, Setting]:
    """Return a setting for each single number among an algorithm's parameters, by the name of its field.

    One whose default depends on the population or the genome is unset by default, and is not traced.
    """
    try:
        first, second = (
            _numbers(_built(code, population, np.zeros(genes, np.float32), {})[1])
            for population, genes in _SAMPLE_SIZES
        )
    except Exception:  # a factory may insist on its own sizes, and a fault in it is explained where it is checked
        return {}
    settings = {}
    for name, value in first.items():
        kind = type(value)
        is_fixed = value == second.get(name) and math.isfinite(value)
        default = None
        if is_fixed:
            default = as_it_runs(value) if kind is float else value
        limit = LARGEST_FLOAT32 if kind is float else _LARGEST_INT32
        meaning = f"A parameter of {code.name}" + ("" if is_fixed else "; unset, the algorithm's own")
        settings[name] = Setting(kind, default, "assumed", meaning, -limit, limit, traced=is_fixed and kind is float)
    return settings


def _numbers(params: AlgorithmParams) -> dict[str, bool | int | float]:
    """Return the fields of a dataclass that hold a single number, as Python's."""
    fields = {field.name: getattr(params, field.name) for field in dataclasses.fields(params)}
    return {name: np.asarray(x).item() for name, x in fields.items() if eqx.is_array_like(x) and not np.ndim(x)}


def _begin(
    algorithm: Algorithm, key: PRNGKeyArray, solutions: PyTree, losses: Array, params: AlgorithmParams
) -> PyTree:
    """Return the algorithm's first state, given a first population that has been evaluated."""
    if "fitness" in inspect.signature(algorithm.init).parameters:
        return algorithm.init(key, solutions, losses, params)
    return algorithm.init(key, jax.tree.map(lambda rows: rows[fittest(-losses)], solutions), params)


def _as_solutions(genomes: PyTree) -> PyTree:
    """Return a population's genes without its random keys, and all in one dtype of at least 32 bits."""
    genes = split_keys(genomes)[0]
    return jax.tree.map(lambda rows: rows.astype(common_float(genes)), genes)


def _without_diverged(evaluated: Evaluated) -> PyTree:
    """Return the heritable genes, but the inborn ones where fitness is not finite, since one NaN would spread."""
    is_finite = jnp.isfinite(evaluated.fitness)

    def chosen(inborn: Array, heritable: Array) -> Array:
        is_sound = is_finite.reshape(-1, *[1] * (inborn.ndim - 1))
        return inborn if heritable is inborn else jnp.where(is_sound, heritable, inborn)

    return jax.tree.map(chosen, split_keys(evaluated.genomes)[0], split_keys(evaluated.heritable)[0])


def _as_losses(fitness: Array) -> Float[Array, " population"]:
    """Return what the algorithm minimises. An agent without a finite fitness is just worse than the worst with one."""
    losses = -counts_as_floats(fitness)
    is_finite = jnp.isfinite(fitness)
    worst = jnp.where(is_finite.any(), jnp.where(is_finite, losses, -jnp.inf).max(), 0)
    return jnp.where(is_finite, losses, worst + _JUST_WORSE * jnp.maximum(jnp.abs(worst), 1))
