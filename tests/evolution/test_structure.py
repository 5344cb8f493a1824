"""Islands and lattices, against what population genetics says of them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.evolution import Islands, Lattice, Proportional, Ranking, Tournament, Truncation
from evojax_lab.evolution.structure import NOBODY
from tests.evolution.test_ancestry import LABELLED, one_generation
from tests.support import SMALL_BITS, SMALL_FORAGE, assert_share, keys, slow_except

pytestmark = pytest.mark.usefixtures("lenient")


def best_listed_first(key, fitness, parents):
    """A rule whose entries are in no random order: the best five in turn."""
    return jnp.argsort(-fitness)[jnp.arange(parents) % 5]


RULES = {
    "ranking": Ranking(),
    "tournament": Tournament(size=3),
    "proportional": Proportional(),
    "truncation": Truncation(keep=3),
    "a user's": lab.bits.Bits(selection=best_listed_first).selection,
}


def draw_parents(structure, rule, fitness, generations, in_couples=False):
    """The parents that each of many keys gives, as [generation, breeder]."""

    def choose(key):
        return structure.choose_parents(tuple(jax.random.split(key)), rule, fitness, in_couples, True)

    return jax.device_get(jax.jit(jax.vmap(choose))(keys(generations)))


def founders(parents):
    """Follow pedigrees of [..., generation, place] back, and return each last place's ancestor in the first."""
    ancestors = np.broadcast_to(np.arange(parents.shape[-1]), parents[..., 0, :].shape)
    for generation in np.moveaxis(parents, -2, 0):
        ancestors = np.take_along_axis(ancestors, generation, axis=-1)
    return ancestors


def steps_apart(first, second, side):
    """The steps between places of a torus, along whichever axis has more."""
    gaps = np.abs(np.subtract(np.divmod(first, side), np.divmod(second + 0 * first, side)))
    return np.minimum(gaps, side - gaps).max(axis=0)


def test_isolated_islands_each_keep_a_founder_of_their_own():
    parents = draw_parents(Islands(islands=4, migration=0), Ranking(), jnp.zeros(24), 200).breeders
    ancestors = founders(parents).reshape(4, 6)
    assert (ancestors == ancestors[:, :1]).all()
    assert (ancestors[:, 0] // 6).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("rule", slow_except({n: RULES[n] for n in ("ranking", "proportional")}, "ranking"))
def test_identity_within_and_between_islands_follows_its_recursion(rule):
    islands, size, migration, generations, replicates = 4, 10, 0.1, 12, 2000
    structure = Islands(islands=islands, migration=migration)
    parents = draw_parents(structure, rule, jnp.ones(islands * size), replicates * generations).breeders
    ancestors = founders(parents.reshape(replicates, generations, -1))
    is_identical = ancestors[:, :, None] == ancestors[:, None, :]
    is_one_island = np.kron(np.eye(islands), np.ones((size, size))) == 1

    # The chances that the parents of two children lived on one island, if the children do and if they do not.
    of_neighbours = (1 - migration) ** 2 + migration**2 / (islands - 1)
    of_strangers = (1 - of_neighbours) / (islands - 1)
    within = between = 0.0
    for _ in range(generations):
        of_one_island = 1 / size + (1 - 1 / size) * within
        within, between = (same * of_one_island + (1 - same) * between for same in (of_neighbours, of_strangers))

    for pairs, expected in ((is_one_island & ~np.eye(islands * size, dtype=bool), within), (~is_one_island, between)):
        found = is_identical[:, pairs].mean(axis=1)
        assert abs(found.mean() - expected) < 4.5 * found.std() / np.sqrt(replicates) < 0.05 * expected


@pytest.mark.parametrize("rule", slow_except(RULES, "ranking", "truncation"))
def test_a_couple_comes_from_another_island_with_the_chance_of_migration_and_evenly(rule):
    fitness = jnp.arange(1.0, 21.0)  # the last island's agents are the fittest, which must not matter
    breeders = draw_parents(Islands(islands=4, migration=0.3), rule, fitness, 1000, in_couples=True).breeders
    first, second = np.moveaxis(breeders.reshape(1000, 2, 4, 3) // 5, 1, 0)
    np.testing.assert_array_equal(first, second)
    for home in range(4):
        for source in range(4):
            assert_share(first[:, home] == source, 0.7 if source == home else 0.1)


@pytest.mark.parametrize("radius", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_on_a_lattice_a_gene_spreads_no_faster_than_the_radius(radius):
    side, generations = 15, 3
    parents = draw_parents(Lattice(radius=radius), Ranking(), jnp.zeros(side**2), 20 * generations).breeders
    ancestors = founders(parents.reshape(20, generations, -1))
    assert steps_apart(ancestors, np.arange(side**2), side).max() == generations * radius


@pytest.mark.parametrize(
    "case",
    slow_except(
        {
            "ranking": ("ranking", np.arange(9) / 36),
            "tournament": ("tournament", np.diff(np.arange(10) ** 3) / 9**3),
            "proportional": ("proportional", np.array([1, 2, 5, 6, 7, 10, 21, 22, 25]) / 99),
            "truncation": ("truncation", np.array([0, 0, 0, 0, 0, 0, 1, 1, 1]) / 3),
            "a user's": ("a user's", np.array([0, 0, 0, 0, 1, 2, 2, 2, 2]) / 9),
        },
        "ranking",
        "a user's",
    ),
)
def test_a_place_on_a_lattice_applies_the_rule_to_its_neighbourhood(case):
    name, chances = case
    breeders = draw_parents(Lattice(), RULES[name], jnp.arange(1.0, 26.0), 4000, in_couples=True).breeders
    for parents_of_the_corner in (breeders[:, 0], breeders[:, 25]):
        for place, chance in zip([0, 1, 4, 5, 6, 9, 20, 21, 24], chances, strict=True):
            assert_share(parents_of_the_corner == place, chance)


@pytest.mark.parametrize(
    "structure", slow_except({"islands": Islands(islands=4, migration=0.2), "lattice": Lattice()}, "islands")
)
def test_a_diverged_agent_neither_breeds_nor_changes_another_replicates_parents(structure):
    sound = jnp.arange(16.0)
    diverged = sound.at[::3].set(jnp.nan).at[1].set(jnp.inf)

    def choose(fitness):
        return structure.choose_parents(tuple(keys(2)), Ranking(pressure=1.2, elite=3), fitness, True, True)

    beside = jax.jit(jax.vmap(choose))(jnp.stack([sound, diverged]))
    np.testing.assert_array_equal(beside.breeders[0], jax.jit(choose)(sound).breeders)
    assert jnp.isfinite(diverged[beside.breeders[1]]).all()
    assert jnp.isfinite(diverged[beside.elite[1][beside.elite[1] != NOBODY]]).all()


ISLANDS = {"structure.kind": "islands", "structure.islands": 3, "structure.migration": 0}
LATTICE = {"structure.kind": "lattice", "population": 25}


@pytest.mark.parametrize("rule", slow_except({"ranking": "ranking", "a user's": best_listed_first}, "ranking"))
def test_genes_stay_on_their_island_through_crossover_and_each_island_has_its_elite(rule):
    before, after, first, second = one_generation(LABELLED, ISLANDS | {"selection.kind": rule, "selection.elite": 2})
    assert ((after == before[first]) | (after == before[second])).all()
    assert (first // 7).tolist() == (second // 7).tolist() == (np.arange(21) // 7).tolist()
    assert (first != second).any()
    best = np.argsort(-before[:, 0].reshape(3, 7))[:, :2] + [[0], [7], [14]]
    np.testing.assert_array_equal(after.reshape(3, 7, -1)[:, :2], before[best])


def test_on_a_lattice_both_parents_are_neighbours_and_the_elite_stay_in_place():
    before, after, first, second = one_generation(LABELLED, LATTICE | {"selection.elite": 2})
    assert ((after == before[first]) | (after == before[second])).all()
    assert steps_apart(np.stack([first, second]), np.arange(25), 5).max() == 1
    assert (after != before[first]).any()
    best = np.argsort(-before[:, 0])[:2]
    np.testing.assert_array_equal(after[best], before[best])


@pytest.mark.parametrize(
    "case",
    slow_except(
        {
            "bits": (SMALL_BITS, {"mutation.rate": 0, "crossover.kind": "none"}),
            "forage": (SMALL_FORAGE, {"mutation.size": 0}),
        },
        "bits",
    ),
)
def test_every_model_has_a_lattice(case):
    study, unvaried = case
    before, after, first, second = one_generation(study, unvaried | LATTICE)
    np.testing.assert_array_equal(after, before[first])
    np.testing.assert_array_equal(first, second)
    assert steps_apart(first, np.arange(25), 5).max() == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (LATTICE | {"population": 24}, "population = 24: must be a square.*such as 16 or 25"),
        (LATTICE | {"structure.radius": 3}, r"structure\.radius = 3: must be from 1 to 2"),
        (ISLANDS | {"population": 20}, r"structure\.islands = 3: must divide population = 20"),
        (ISLANDS | {"population": 3}, "islands of 2 or more"),
        (ISLANDS | {"selection.elite": 7}, r"selection\.elite = 7: must be from 0 to 6, below population / structure"),
        (LATTICE | {"selection.kind": "truncation", "selection.keep": 10}, r"selection\.keep = 10.*radius.* = 9"),
    ],
)
def test_a_population_that_does_not_fit_its_structure_is_refused(settings, message):
    with pytest.raises(lab.InputError, match=message):
        lab.load(SMALL_BITS, settings=settings)
