"""The forage model's metrics. Those that need more lives, or a trace, are computed only when recorded."""

from collections.abc import Callable, Collection
from typing import Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from evojax_lab.evolution.genes import diversity
from evojax_lab.evolution.metrics import COMMON_METRICS, Generation, Metric, Metrics
from evojax_lab.forage.evaluation import Foraging
from evojax_lab.forage.learning import xor_lesson
from evojax_lab.forage.life import Lifetime, Lives
from evojax_lab.forage.population import on_portable_lanes
from evojax_lab.forage.recording import trace_animat
from evojax_lab.forage.stimuli import stimulus_metrics
from evojax_lab.lanes import mapped
from evojax_lab.numerics.division import ratio
from evojax_lab.numerics.draws import substream
from evojax_lab.numerics.reductions import correlation, finite_max, finite_mean, fittest

_PARENTS_STREAM = 2**32 - 2  # beyond the streams of any worlds
_XOR_PATTERNS = 4


@runtime_checkable
class _Model(Protocol):
    """What the metrics need of `Forage`, which imports this module."""

    @property
    def lifetime(self) -> Lifetime: ...

    def draw_lives(self, key: PRNGKeyArray, environment: Array, animats: int) -> Lives: ...

    def forage(self, key: PRNGKeyArray, genomes: Array, environment: Array, learning: bool) -> Foraging: ...


def _optional(meaning: str, *dims: str) -> Metric:
    """Declare a metric that is recorded only on request, and has these further dimensions."""
    return Metric(meaning, dims, default=False)


def _tallies(model: _Model, generation: Generation) -> Metrics:
    """Measure what follows from the lifetime totals: the best animat's turns, and the mean food and error."""
    lives = generation.lives
    best = fittest(generation.fitness)
    lefts, rights = lives.lefts[best], lives.rights[best]
    eaten = ratio(lives.eaten_by_life.sum(axis=1, dtype=jnp.int32), lives.eaten_by_life.shape[1])
    return {
        "fitness_before_cost": finite_mean(jnp.where(jnp.isfinite(lives.fitness), eaten, jnp.nan)),
        "one_way": ratio(jnp.maximum(lefts, rights), lefts + rights),
        "left": ratio(lefts, lefts + rights),
        "left_turns": lefts.astype(jnp.float32),
        "right_turns": rights.astype(jnp.float32),
        "prediction_error": finite_mean(lives.prediction_error),
    }


def _by_life(model: _Model, generation: Generation) -> Metrics:
    """Measure the mean food and error in each life, over the animats that did not diverge."""
    eaten = jnp.where(
        jnp.isfinite(generation.fitness)[:, None], generation.lives.eaten_by_life.astype(jnp.float32), jnp.nan
    )
    over_animats = jax.vmap(finite_mean, 1)
    return {"food_by_life": over_animats(eaten), "error_by_life": over_animats(generation.lives.error_by_life)}


def _innate(model: _Model, generation: Generation) -> Metrics:
    """Measure fitness without learning. For learners, that takes living the same lives again."""
    fitness = generation.fitness
    if model.lifetime.learns:
        fitness = model.forage(generation.key, generation.genomes, generation.environment, learning=False).fitness
    return {"innate_mean": finite_mean(fitness), "innate_best": finite_max(fitness)}


def _parents(model: _Model, generation: Generation) -> Metrics:
    """Measure the parents with and without learning, in fresh lives, since those that chose them flatter them."""
    key = substream(generation.key, _PARENTS_STREAM)
    parents = generation.genomes[generation.selected]
    learning = model.forage(key, parents, generation.environment, learning=True).fitness
    innate = model.forage(key, parents, generation.environment, learning=False).fitness
    return {"parent_mean": finite_mean(learning), "parent_innate_mean": finite_mean(innate)}


def _xor(model: _Model, generation: Generation) -> Metrics:
    """Measure the error over all four XOR patterns, at birth and at death. It is NaN under any other task."""
    network, learner = model.lifetime.network, model.lifetime.learner

    def misses(genome: Array) -> Array:
        weights = network.weights(genome, learner.outputs)
        lessons = (xor_lesson(jnp.int32(pattern)) for pattern in range(_XOR_PATTERNS))
        return jnp.stack([network.predict(weights, inputs, 1)[0] - target[0] for inputs, target in lessons])

    def error(genomes: Array) -> Array:
        if learner.task != "xor":
            return jnp.full(len(genomes), jnp.nan, jnp.float32)
        each = on_portable_lanes(model.lifetime, lambda form: mapped(misses, form)(genomes))
        return 0.5 * jax.vmap(finite_mean)(each**2)

    at_death = error(generation.lives.learned)
    return {
        "xor_error_birth": finite_mean(error(generation.genomes)),
        "xor_error_death": finite_mean(at_death),
        "xor_correlation": correlation(at_death, generation.fitness),
    }


def _weight_diversity(model: _Model, generation: Generation) -> Metrics:
    return {"weight_diversity": diversity(generation.genomes)}


def _stimuli(model: _Model, generation: Generation) -> Metrics:
    """Trace the best animat as it lived, and again when placed at random after every move, and measure both."""
    best = fittest(generation.fitness)
    lives = model.draw_lives(generation.key, generation.environment, len(generation.genomes)).of(best)
    as_lived = trace_animat(model.lifetime, generation.genomes[best], lives)
    replaced = trace_animat(model.lifetime, generation.genomes[best], lives, replaced=True)
    return stimulus_metrics(as_lived) | stimulus_metrics(replaced, "_replaced")


# Each function, and the metrics for which it is called. "evaluations" is here only for its meaning in this model.
_MEASURED_BY: dict[Callable[[_Model, Generation], Metrics], dict[str, Metric]] = {
    _tallies: {
        "evaluations": Metric("Lives lived in the generation; always recorded"),
        "one_way": Metric("Share of the best animat's turns that go its commoner way; NaN if it never turns"),
        "left": Metric("Share of the best animat's turns that go left; NaN if it never turns"),
        "prediction_error": Metric("Half the summed squared error on the learning task, per move"),
        "fitness_before_cost": _optional("Mean fitness before the cost of learning"),
        "left_turns": _optional("The best animat's left turns"),
        "right_turns": _optional("The best animat's right turns"),
    },
    _by_life: {
        "food_by_life": _optional("Mean food eaten in each life", "life"),
        "error_by_life": _optional("Mean error per move in each life", "life"),
    },
    _innate: {
        "innate_mean": _optional("Mean fitness in the same lives with learning off"),
        "innate_best": _optional("Best fitness in the same lives with learning off"),
    },
    _parents: {
        "parent_mean": _optional("Mean fitness of the chosen parents, unmutated, in fresh lives"),
        "parent_innate_mean": _optional("The same with learning off"),
    },
    _xor: {
        "xor_error_birth": _optional("Mean XOR error at birth"),
        "xor_error_death": _optional("Mean XOR error at death"),
        "xor_correlation": _optional("Correlation of XOR error at death with fitness"),
    },
    _weight_diversity: {"weight_diversity": _optional("Standard deviation of a gene, averaged over genes")},
    _stimuli: {
        "angles_met": _optional("Share of the best animat's moves with the food at each angle", "angle"),
        "appropriate": _optional("Share of its actions that are appropriate at each angle", "angle"),
        "angles_met_replaced": _optional("Angles met when placed at random after every move", "angle"),
        "appropriate_replaced": _optional("Appropriate actions when placed at random after every move", "angle"),
    },
}
METRICS = COMMON_METRICS | {name: metric for metrics in _MEASURED_BY.values() for name, metric in metrics.items()}


def measure(model: _Model, generation: Generation, recorded: Collection[str]) -> Metrics:
    """Return the model's metrics of one generation: those in `recorded`, and any that are computed with them."""
    wanted = (function for function, names in _MEASURED_BY.items() if names.keys() & recorded)
    return {name: value for function in wanted for name, value in function(model, generation).items()}
