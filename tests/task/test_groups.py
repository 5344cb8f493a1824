"""Tasks whose agents live together."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.evolution import Islands, Lattice, Mixed
from evojax_lab.evolution.placement import placed, with_kernel
from evojax_lab.lanes.mapping import without_fallback
from evojax_lab.task import Culture, Groups
from tests import own_models
from tests.evolution.test_structure import steps_apart
from tests.support import assert_share, interpreted, keys, slow_except
from tests.task.test_fused import two_generations

pytestmark = pytest.mark.usefixtures("lenient")
FIRST, SECOND = keys(2)


class HawkDove(eqx.Module):
    prize: float = 1.0
    injury: float = 4.0

    def genome(self, key):
        return jax.random.uniform(key, (1,))

    def live_together(self, key, genomes, environment):
        hawk = genomes[:, 0] > 0.5
        other, fight = hawk[::-1], (self.prize - self.injury) / 2
        payoff = jnp.where(hawk, jnp.where(other, fight, self.prize), jnp.where(other, 0, self.prize / 2))
        return lab.Outcome(self.injury / 2 + payoff, measures={"hawks": hawk})


def test_hawks_settle_at_prize_over_injury():
    # Offspring are in proportion to payoff, as the theory assumes, and no mutation pulls the share toward a half.
    settings = {"task.kind": HawkDove, "population": 1000, "selection.kind": "proportional"}
    settings |= {"crossover.kind": "none", "mutation.weights": 0}
    results = lab.run(
        "task", settings=settings, sweep={"task.prize": [1, 3]}, replicates=8, generations=200, quiet=True
    )
    shares = results.hawks_mean.sel(generation=slice(80, None)).mean(["replicate", "generation"])
    np.testing.assert_allclose(shares, [1 / 4, 3 / 4], atol=0.025)


def test_a_round_deals_everyone_once_and_any_two_meet_equally_often():
    deals = np.asarray(jax.vmap(lambda key: Groups(size=3).deal(key, Mixed(), 6))(keys(4000)))
    assert (np.sort(deals.reshape(-1, 6)) == np.arange(6)).all()
    for other in range(1, 6):
        assert_share(((deals == 0).any(axis=2) & (deals == other).any(axis=2)).any(axis=1), 2 / 5)
    assert_share((deals[:, :, 0] == 0).any(axis=1), 1 / 3)


def test_groups_come_from_one_island():
    deals = np.asarray(jax.vmap(lambda key: Groups(size=2).deal(key, Islands(islands=3), 12))(keys(20)))
    assert (deals[..., 0] // 4 == deals[..., 1] // 4).all()


@pytest.mark.parametrize(("size", "radius", "furthest"), [(2, 1, 1), (3, 2, 2), (3, 1, 2)])
def test_groups_on_a_lattice_are_neighbours_in_every_direction(size, radius, furthest):
    deals = np.asarray(jax.vmap(lambda key: Groups(size=size).deal(key, Lattice(radius=radius), 36))(keys(2000)))
    assert (np.sort(deals.reshape(-1, 36)) == np.arange(36)).all()
    met_by_the_corner = np.unique(deals[(deals == 0).any(axis=2)])
    assert met_by_the_corner.tolist() == np.flatnonzero(steps_apart(np.arange(36), 0, 6) <= furthest).tolist()


@pytest.mark.parametrize("structure", slow_except({"islands": Islands(islands=4), "lattice": Lattice()}, "lattice"))
def test_a_teacher_is_one_of_the_best_of_the_pupils_own_island_or_neighbourhood(structure):
    fitness = jax.random.permutation(FIRST, jnp.arange(16.0)).at[5].set(jnp.inf)
    choose = jax.vmap(lambda key: Culture(teachers=2).choose_teachers(key, structure, fitness))
    teachers, places = np.asarray(jax.jit(choose)(keys(50))), np.arange(16)
    for pupil in places:
        is_near = places // 4 == pupil // 4 if structure.kind == "islands" else steps_apart(places, pupil, 4) <= 1
        best = np.argsort(np.where(is_near & (places != 5), -fitness, np.inf))[:2]
        assert set(teachers[:, pupil]) == set(best)


def each(name):
    """A metric that records a field of every agent's outcome."""

    def metric(generation):
        lives = generation.lives
        return ({"fitness": lives.fitness, "cost": lives.evaluations} | lives.learned | lives.measures)[name]

    metric.__qualname__ = f"each_{name}"
    return metric


@pytest.mark.lengthy
def test_fitness_and_measures_are_means_over_the_rounds_and_learning_carries_on():
    metrics = [each(name) for name in ("fitness", "cost", "meetings", "own", "others")]
    settings = {"task.kind": own_models.Meeting, "population": 6, "group.size": 6, "group.rounds": 3}
    model = lab.load("task", settings=settings, metrics=metrics).model({"culture.teachers": 1})
    first = model.init(FIRST)
    second, found = model.step(FIRST, first)
    names = first.genomes["name"]
    np.testing.assert_array_equal(found["each_meetings"], 3)
    np.testing.assert_array_equal(found["each_cost"], 6)
    np.testing.assert_allclose(found["each_fitness"], names + (0 + 1 + 2) / 3, rtol=1e-6)
    np.testing.assert_allclose(found["each_own"], names, rtol=1e-6)
    np.testing.assert_allclose(found["each_others"], names.sum() - names, rtol=1e-5)
    # A pupil is taught once, before its first round, and so adds its teacher's three meetings to its own.
    taught = model.step(SECOND, second)[1]
    np.testing.assert_allclose(taught["each_meetings"], second.genomes["meetings"] + 3 + 3, rtol=1e-6)


def test_a_group_has_a_lane_and_gives_the_numbers_of_vmap():
    settings = {"task.kind": own_models.Meeting, "population": 192, "group.size": 3, "group.rounds": 2}
    model = lab.load("task", settings=settings).model()
    assert placed(model, jax.devices("cpu")[0]).form == "tiles"
    genomes = model.init(FIRST).genomes
    with without_fallback():
        on_lanes = model.evaluate(SECOND, genomes, None)
    plain = with_kernel(model, "vmap").evaluate(SECOND, genomes, None)
    jax.tree.map(lambda one, other: np.testing.assert_allclose(one, other, rtol=1e-5), on_lanes, plain)
    with pytest.raises(lab.InputError, match=r"group\.size = 3: must divide population = 4"):
        model.evaluate(SECOND, jax.tree.map(lambda rows: rows[:4], genomes), None)


class Both(HawkDove):
    def live(self, key, genome, environment):
        return genome[0]


class OneFitness(HawkDove):
    def live_together(self, key, genomes, environment):
        return genomes.sum()


class Forgetful(HawkDove):
    rows: int = 2

    def live_together(self, key, genomes, environment):
        return lab.Outcome(genomes[:, 0], learned=jnp.zeros((self.rows, 5)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"population": 7}, r"group\.size = 2: must divide population = 7"),
        ({"structure.kind": "islands", "structure.islands": 4}, r"group\.size = 2: must divide .*islands = 25"),
        ({"structure.kind": "lattice", "population": 25}, r"group\.size = 2: on a lattice"),
        ({"task.kind": Both}, "both live and live_together"),
        ({"task.kind": OneFitness}, r"a fitness for each of group\.size = 2.*returned shape \(\)"),
        ({"task.kind": Forgetful, "task.rows": 3}, r"learned a row for each of group\.size = 2"),
        ({"task.kind": Forgetful, "group.rounds": 2}, r"group\.rounds = 2, learned.*form of its genome"),
    ],
)
def test_what_cannot_live_together_is_refused(settings, message):
    with pytest.raises(lab.InputError, match=message):
        lab.run("task", settings={"task.kind": HawkDove} | settings)


def test_groups_are_not_swept_for_agents_that_live_alone():
    with pytest.raises(lab.InputError, match=r"group\.size is swept, but has no effect.*task\.kind"):
        lab.load("task", settings={"task.kind": own_models.Sphere}, sweep={"group.size": [2, 4]})


@pytest.mark.slow
@interpreted
def test_groups_have_a_fused_kernel_that_evolves_as_plain_vmap_does():
    settings = {"task.kind": own_models.Meeting, "population": 12, "group.size": 3, "group.rounds": 2}
    model = lab.load("task", settings=settings | {"culture.teachers": 2}).model()
    assert model.choice("gpu").form == "threads"
    assert "mosaic_gpu" in two_generations("threads", model)[0].lower(lowering_platforms=("cuda",)).as_text()
    fused, plain = (
        traced.lower().compile()(*arguments)
        for traced, arguments in (two_generations(form, model) for form in ("interpreted", "vmap"))
    )
    jax.tree.map(lambda ours, theirs: np.testing.assert_allclose(ours, theirs, rtol=1e-4), fused, plain)
