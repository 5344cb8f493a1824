"""The metrics of the `bits` model. Those of diversity count alleles at each locus, so none compares pairs of agents."""

from collections.abc import Collection

import jax
import jax.numpy as jnp
from jaxtyping import Array, UInt32

from evojax_lab.bits.bias import BiasedGuessing
from evojax_lab.bits.landscape import Landscape
from evojax_lab.bits.learner import Learner
from evojax_lab.evolution.metrics import COMMON_METRICS, Generation, Metric, Metrics
from evojax_lab.numerics.bitsets import WORD, count_ones, to_words
from evojax_lab.numerics.division import ratio
from evojax_lab.numerics.grouping import like_with_like, unlike_the_last
from evojax_lab.numerics.reductions import finite_deviation, finite_mean, in_one_pass

_ON_REQUEST = {
    "correct": "Share of 1 alleles",
    "incorrect": "Share of 0 alleles",
    "strength": "Mean bias strength",
    "direction_diversity": "Mean Hamming distance between distinct direction genes",
    "genotype_diversity": "Mean Hamming distance over all pairs of genomes, with ? as a third allele",
    "pairwise_distance": "Mean Hamming distance over all pairs of phenotypes",
    "optimum_distance": "Mean Hamming distance from a phenotype to the optimum, where one is known",
    "fitness_before_cost": "Mean fitness before the cost of learning",
    "innate_selection": "The parents' mean innate fitness less the population's, over its standard deviation",
}
METRICS = {
    **{name: metric for name, metric in COMMON_METRICS.items() if metric.default},
    "innate_mean": Metric("Mean fitness of the first guess"),
    "plastic": Metric("Share of ? alleles"),
    "unique": Metric("Distinct phenotypes"),
    "diversity": Metric("Mean Hamming distance between distinct phenotypes"),
    "diversity_scaled": Metric("Summed distance between distinct phenotypes, per pair of agents"),
    **{name: Metric(meaning, default=False) for name, meaning in _ON_REQUEST.items()},
    "plastic_by_locus": Metric("Share of ? alleles at each locus", ("locus",), default=False),
    **COMMON_METRICS,
}


def measure(landscape: Landscape, learner: Learner, generation: Generation, recorded: Collection[str]) -> Metrics:
    """Return the model's metrics of one generation, whose genomes and phenotypes are packed.

    The three of `diversity_metrics` are always there, and any other only if it is in `recorded`. A metric that does not
    apply to this learner or landscape is NaN.
    """
    genomes, lives = generation.genomes, generation.lives
    n = landscape.n
    population = len(generation.fitness)
    alleles = population * n
    absent = jnp.float32(jnp.nan)
    ones, plastic = in_one_pass([count_ones(genomes.ones), count_ones(genomes.plastic)])

    def optimum_distance() -> Array:
        optimum = landscape.optimum(generation.environment)
        if optimum is None:
            return absent
        return finite_mean(count_ones(lives.phenotypes ^ to_words(optimum, n)[None]).astype(jnp.float32))

    def innate_selection() -> Array:
        differential = finite_mean(lives.innate[generation.selected]) - finite_mean(lives.innate)
        return ratio(differential, finite_deviation(lives.innate))

    def strength() -> Array:
        if not isinstance(learner, BiasedGuessing):
            return absent
        return jnp.where(learner.guesses > 0, finite_mean(jax.vmap(finite_mean, 1)(genomes.strengths)), absent)

    biased = genomes.strengths is not None
    ways = {
        "innate_mean": lambda: finite_mean(lives.innate),
        "plastic": lambda: ratio(plastic, alleles),
        "correct": lambda: ratio(ones, alleles),
        "incorrect": lambda: ratio(alleles - ones - plastic, alleles),
        "strength": strength,
        "direction_diversity": lambda: diversity_metrics(genomes.ones, n)["diversity"] if biased else absent,
        "genotype_diversity": lambda: _mean_distance(n, genomes.ones, genomes.plastic),
        "pairwise_distance": lambda: _mean_distance(n, lives.phenotypes),
        "optimum_distance": optimum_distance,
        "fitness_before_cost": lambda: finite_mean(lives.fitness + learner.price(genomes, n)),
        "innate_selection": innate_selection,
        "plastic_by_locus": lambda: ratio(_ones_by_locus(genomes.plastic.T, n), population),
    }
    return diversity_metrics(lives.phenotypes, n) | {name: way() for name, way in ways.items() if name in recorded}


def diversity_metrics(strings: UInt32[Array, "population words"], n: int) -> Metrics:
    """Return the metrics `unique`, `diversity` and `diversity_scaled` of a population of packed strings of n bits."""
    population = len(strings)
    ordered = like_with_like(strings)
    is_new = jnp.concatenate([jnp.ones(1, bool), unlike_the_last(ordered)])
    unique = is_new.sum(dtype=jnp.int32).astype(jnp.float32)
    ones = _ones_by_locus(jnp.where(is_new[None], ordered, 0), n)
    # At each locus, ones x zeros pairs differ, so no pair need be visited.
    twice_total = finite_mean(ones * (unique - ones)) * (2 * n)
    return {
        "unique": unique,
        "diversity": ratio(twice_total, jnp.maximum(unique * (unique - 1), 1)),
        "diversity_scaled": ratio(twice_total, float(population * (population - 1))),
    }


def _mean_distance(n: int, *carriers: UInt32[Array, "population words"]) -> Array:
    """Return the mean Hamming distance over all pairs of agents.

    For each allele but one, `carriers` has the packed loci at which each agent has it. Every other locus has the last.
    """
    population = len(carriers[0])
    counts = [_ones_by_locus(words.T, n) for words in carriers]
    unlike = jnp.concatenate([count * (population - count) for count in (*counts, population - sum(counts))])
    return ratio(finite_mean(unlike) * len(unlike), float(population * (population - 1)))


def _ones_by_locus(words: UInt32[Array, "words population"], n: int) -> Array:
    """Count the strings that have a 1 at each of the n loci."""
    # The two halves of a word are counted as two arrays, since `in_one_pass` is fast only for several.
    half = -(-min(n, WORD) // 2)
    places = jnp.arange(half, dtype=jnp.uint32)[None, :, None]
    halves = in_one_pass([words[:, None, :] >> (first + places) & 1 for first in (0, half)])
    return jnp.concatenate(halves, axis=1).ravel()[:n].astype(jnp.float32)
