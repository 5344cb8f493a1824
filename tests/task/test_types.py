"""A user's numbers keep their type, or are refused with the path of the leaf."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.task import model as task_model
from tests.support import assert_same_results, keys

pytestmark = pytest.mark.usefixtures("lenient")
BIRTH, LIFE = keys(2)


def task(genome, live, settings=(), **methods):
    methods = {name: staticmethod(method) for name, method in (methods | {"genome": genome, "live": live}).items()}
    settings = {"task.kind": type("Mine", (), methods), "population": 8} | dict(settings)
    return lab.load("task", settings=settings, replicates=2, generations=3)


def stepped(study):
    model = study.model()
    return (before := model.init(BIRTH)), *model.step(LIFE, before)


def test_float64_genes_keep_their_digits_through_mutation_and_in_their_diversity():
    with jax.enable_x64(True):
        fine = task(
            lambda key: 1 + 1e-10 * jax.random.normal(key, (3,)), lambda key, x, _: x[0], {"mutation.size": 1e-10}
        )
        before, after, metrics = jax.device_get(stepped(fine))
    assert after.genomes.dtype == np.float64
    assert 0 < abs(after.genomes - 1).min() < abs(after.genomes - 1).max() < 1e-9
    assert metrics["gene_diversity"] == pytest.approx(before.genomes.std(axis=0).mean(), rel=1e-4, abs=0)


@pytest.mark.parametrize("rule", ["ranking", "tournament", "truncation"])
@pytest.mark.parametrize(("offset", "unit"), [(np.float64(1000), 1e-9), (np.int32(2**30), 1), (np.uint32(2**31), 1)])
def test_selection_sees_differences_that_float32_lacks(rule, offset, unit):
    ranks = np.random.default_rng(0).permutation(8)
    selection = lab.load("bits", settings={"selection.kind": rule, "selection.elite": 2}).model().selection
    with jax.enable_x64(offset.dtype == np.float64):
        wide = selection.choose(LIFE, jnp.asarray(offset + (unit * ranks).astype(offset.dtype)), 8)
    np.testing.assert_equal(jax.device_get(wide), jax.device_get(selection.choose(LIFE, jnp.float32(ranks), 8)))


def test_proportional_selection_takes_fitness_below_the_range_of_float32():
    with jax.enable_x64(True):
        assert lab.evolution.Proportional()(LIFE, jnp.array([0, 1e-200, 0]), 9).tolist() == [1] * 9


@pytest.mark.lengthy
@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_the_fittest_agent_is_found_in_the_type_of_the_tasks_fitness(dtype):
    def live(key, genes, _):
        return lab.Outcome(2**30 + (30 * genes[0]).astype(dtype), measures={"gene": (30 * genes[0]).astype(dtype)})

    with jax.enable_x64(dtype == "float64"):
        before, _, metrics = jax.device_get(stepped(task(lambda key: jax.random.uniform(key, (1,)), live)))
    assert metrics["gene_best"] == pytest.approx((30 * before.genomes.max()).astype(dtype))


def test_a_float64_landscape_is_refused_since_bits_would_round_it():
    with jax.enable_x64(True):
        [problem] = lab.check_part("bits", "landscape", lambda key, string: string.astype(float).sum())
    assert "returns a float64 fitness" in problem


def halved(genome):
    return {"count": genome["count"] / 2}


UNCHANGED = {"mutation.kind": lambda key, genome: genome}


@pytest.mark.parametrize(
    "settings",
    [
        {"mutation.kind": lambda key, genome: halved(genome)},
        UNCHANGED | {"crossover.kind": lambda key, first, second: halved(first)},
        UNCHANGED | {"learner.lamarckian": True},
        UNCHANGED | {"culture.teachers": 1},
    ],
    ids=["mutation", "crossover", "inheritance", "teaching"],
)
def test_floats_are_never_truncated_into_whole_genes(settings):
    study = task(
        lambda key: {"count": jnp.int32(9)},
        lambda key, genome, _: lab.Outcome(0.0, halved(genome)),
        settings,
        teach=lambda key, genome, teacher: teacher,
    )
    with pytest.raises(lab.InputError, match=r"gives float32 for genome\.count.*must be int32"):
        lab.run(study)


def test_floats_are_not_truncated_into_indices():
    [problem] = lab.check_part("bits", "selection", lambda key, fitness, parents: jnp.full(parents, 0.5))
    assert "float32 for the parents' indices" in problem


def test_a_python_float_evolves_and_a_key_is_inherited(tmp_path):
    def live(key, genome, _):
        return lab.Outcome(genome["rate"] + jax.random.uniform(genome["key"]) * genome["size"], genome)

    settings = {"metrics": ["fitness_mean", "best_genome", "gene_diversity"], "selection.elite": 1}
    settings |= {"learner.lamarckian": True}
    study = task(lambda key: {"rate": 0.1, "key": key, "size": 2}, live, settings)
    lab.run(study, generations=1, out=tmp_path, quiet=True).close()
    first = lab.final_population(tmp_path)
    extended = lab.run(study, out=tmp_path, quiet=True)
    assert_same_results(extended, lab.run(study, quiet=True))
    last = lab.final_population(tmp_path)
    assert (set(last), extended.sizes["gene"]) == ({"rate", "key"}, 1)
    assert first["rate"].std() == 0 < last["rate"].std()
    assert set(map(tuple, last["key"])) < set(map(tuple, first["key"]))


def test_a_function_that_closes_over_a_drawn_array_is_refused_with_its_path():
    def environment(key):
        target = jax.random.normal(key)
        return {"miss": lambda gene: gene - target}

    study = task(jax.random.normal, lambda key, gene, world: world["miss"](gene), environment=environment)
    with pytest.raises(lab.InputError, match="the function at miss closes over an array"):
        lab.run(study)


def test_a_measures_mean_keeps_infinities_and_leaves_out_nan():
    def live(key, gene, _):
        odd = jnp.array([jnp.inf, -jnp.inf, jnp.nan])
        return lab.Outcome(gene, measures={"time": jnp.where(gene > 0, 5.0, odd)})

    metrics = stepped(task(jax.random.normal, live))[2]
    assert metrics["time_mean"].tolist() == [np.inf, -np.inf, 5]


@pytest.mark.parametrize("each", [2**-9, 2**30 + 1])
def test_fractions_and_large_counts_of_evaluations_are_kept(each):
    study = task(jax.random.normal, lambda key, gene, _: lab.Outcome(gene, evaluations=each), {"population": 7})
    assert (lab.run(study, quiet=True).evaluations == 7 * each).all()


def test_a_fault_of_the_engine_is_not_blamed_on_the_users_code(monkeypatch):
    monkeypatch.setattr(task_model, "from_rows", abs)  # which takes one argument, not two
    with pytest.raises(TypeError, match="evojax-lab's fault"):
        lab.run(task(jax.random.normal, lambda key, gene, _: 3 * gene))
