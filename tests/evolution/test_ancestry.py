"""Child i descends from `generation.parents[i]`, and where it was crossed also from `generation.mates[i]`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import evojax_lab as lab
from tests.support import SMALL_BITS, SMALL_FORAGE, keys, slow_except

pytestmark = pytest.mark.usefixtures("lenient")


def parents(generation):
    return generation.parents


def mates(generation):
    return generation.mates


class Labelled:
    """No two agents share the value of any gene, so each gene of a child says whose it was."""

    def genome(self, key):
        return jax.random.uniform(key, (40,))

    def live(self, key, genome, environment):
        return genome[0]


def islands_of_four(key, fitness, parents):
    places = jnp.arange(parents)
    return jnp.minimum(places // 4 * 4 + jax.random.randint(key, (parents,), 0, 4), len(fitness) - 1)


def one_generation(study, settings):
    model = study.model(settings | {"metrics": [parents, mates]})
    birth, life = keys(2)
    before = model.init(birth)
    after, metrics = model.step(life, before)
    return np.asarray(before.genomes), np.asarray(after.genomes), *np.int32([metrics["parents"], metrics["mates"]])


LABELLED = lab.load("task", settings={"task.kind": Labelled, "population": 21, "mutation.size": 0})
RULES = {
    "ranking": {},
    "truncation with an elite": {"selection.kind": "truncation", "selection.elite": 3},
    "a user's": {"selection.kind": islands_of_four},
}


@pytest.mark.lengthy
@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_each_gene_comes_from_the_parent_or_the_mate_and_a_mate_gives_some(rule):
    before, after, first, second = one_generation(LABELLED, rule)
    from_first, from_second = after == before[first], after == before[second]
    assert (from_first | from_second).all()
    assert (from_first.any(axis=1) & from_second.any(axis=1)).all()
    assert 0 < (first != second).sum() < 21
    elite = rule.get("selection.elite", 0)
    assert first[:elite].tolist() == second[:elite].tolist() == np.argsort(-before[:, 0])[:elite].tolist()


def test_islands_that_a_users_rule_keeps_apart_are_not_mixed_by_crossover():
    _, _, first, second = one_generation(LABELLED, RULES["a user's"])
    assert (first // 4).tolist() == (second // 4).tolist() == (np.arange(21) // 4).tolist()


@pytest.mark.parametrize(
    "case",
    slow_except(
        {
            "bits": (SMALL_BITS, {"mutation.rate": 0, "crossover.rate": 0}),
            "forage": (SMALL_FORAGE, {"mutation.size": 0}),
        },
        "bits",
    ),
)
def test_an_unvaried_child_is_a_copy_of_its_parent(case):
    study, unvaried = case
    before, after, first, second = one_generation(study, unvaried | RULES["truncation with an elite"])
    np.testing.assert_array_equal(after, before[first])
    np.testing.assert_array_equal(first, second)
