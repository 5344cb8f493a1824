"""Arms, starting populations, thinned records and unfinished runs."""

import csv

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import evojax_lab as lab
from evojax_lab.store.export import export_csv
from evojax_lab.store.folder import Folder
from evojax_lab.study.show import as_toml
from evojax_lab.sweep import schedule
from evojax_lab.sweep.plan import Plan
from tests import own_models
from tests.support import SMALL_BITS, SMALL_FORAGE, SMALL_TASK, assert_same_results

ARMS = {"Plain": {}, "costly": {"learner": {"cost": 0.3}, "crossover.rate": 0.1}}
FILE = """base = "nk-diversity"
replicates = 5

[arms.none]
learner.guesses = 0

[arms.lamarck]
learner.guesses = 10
learner.lamarckian = true
"""


def run(study=SMALL_BITS, **changes):
    return lab.run(study, quiet=True, **changes)


def test_an_arm_is_the_same_settings_run_alone_and_a_new_one_costs_only_itself(tmp_path, bits_results, work):
    run(arms={"Plain": {}}, out=tmp_path)
    work.clear()
    results = run(arms=ARMS, out=tmp_path)
    assert sum(work) == 2 * 9 * 12
    assert results.fitness_mean.dims == ("arm", "mutation.rate", "replicate", "generation")
    assert (results["learner.cost"].values.tolist(), results["crossover.rate"].dims) == ([0, 0.3], ("arm",))
    assert_same_results(results.sel(arm="Plain"), bits_results)
    assert_same_results(results.sel(arm="costly"), run(settings=ARMS["costly"]))

    table = lab.compare(results, "fitness_mean", {"arm": "plain"})
    assert table.equals(lab.compare(results, "fitness_mean", {"learner.cost": 0}))
    assert table[["arm", "learner.cost", "mutation.rate"]].values.tolist() == [
        ["costly", 0.3, 0.02],
        ["costly", 0.3, 0.5],
    ]
    assert [line.get_label() for line in lab.plot(results).axes[0].lines] == ["arm = Plain", "arm = costly"]
    export_csv(results, tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(newline="") as file:
        assert list(csv.reader(file))[-1][:6] == ["costly", "0.3", "0.1", "0.5", "8", "11"]
    assert lab.final_population(tmp_path, {"arm": "costly", "mutation.rate": 0.5}).shape == (21, 10)
    with pytest.raises(lab.InputError, match=r"learner\.cost: stored 0\.0, 0\.3, now 0\.0, 0\.4"):
        run(arms=ARMS | {"costly": ARMS["costly"] | {"learner": {"cost": 0.4}}}, out=tmp_path)


def test_listed_arms_and_a_dataframe_are_numbered_and_sampled_points_share_a_compilation(tmp_path):
    linked = [{"landscape.n": n, "landscape.k": 2, "mutation.rate": 1 / n} for n in (4, 8)]
    assert lab.load("bits", arms=linked).arms == lab.load("bits", arms=pd.DataFrame(linked, index=[7, 7])).arms
    assert lab.load("bits", arms=pd.DataFrame([{"landscape.k": 1}, {"population": 9}])).arms == {
        0: {"landscape.k": 1},
        1: {"population": 9},
    }
    rates = ["mutation.rate", "crossover.rate", "learner.cost", "learner.initial_plastic"]
    points = pd.DataFrame(np.random.default_rng(0).random((1000, 4)), columns=rates).assign(
        **{"selection.pressure": 1.5}
    )
    plan = Plan(lab.load(SMALL_BITS, arms=points), Folder(tmp_path))
    assert (len(plan.cells), len(plan.groups)) == (1000, 1)


@pytest.fixture
def load(tmp_path):
    def load(text, **changes):
        (tmp_path / "study.toml").write_bytes(text.encode())
        return lab.load(tmp_path / "study.toml", **changes)

    return load


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + FILE.replace("\n", "\r\n"),
        FILE.replace("[arms.", "[ARMS.").replace("learner.guesses", '"Learner.Guesses"'),
        FILE.replace("[arms.none]\nlearner.", "[arms.none.learner]\n"),
        FILE.replace("[arms.none]\nlearner.guesses = 0", "[arms]\nnone = { learner.guesses = 0.0 }"),
    ],
)
def test_arms_as_people_write_them(load, text):
    study = load(text)
    assert study.resolved() == load(FILE).resolved() == load(as_toml(study)).resolved()
    assert study.grid.axes == {"arm": ["none", "lamarck"], "mutation.per": ("genome", "locus")}
    assert study.model({"arm": "lamarck"}).learner.lamarckian


@pytest.mark.parametrize(
    ("text", "changes", "message"),
    [
        (FILE + "generations = 9", {}, 'arm "lamarck": generations is of the whole study'),
        (FILE + "learner.gueses = 9", {}, "arm \"lamarck\": unknown setting 'learner.gueses'"),
        (FILE + "landscape.k = 20", {}, 'arm "lamarck": landscape.k = 20'),
        (FILE + "landscape.k = [1, 2]", {}, r"landscape.k = \[1, 2\]: must be"),
        (FILE + "selection.size = 4", {}, "selection.size is set by an arm, but has no effect"),
        (FILE + "[arms.none]", {}, "given twice"),
        (FILE + "[sweep]\nlearner.guesses = [1]", {}, "given twice, in an arm and as a sweep"),
        (FILE.replace("[arms.", "[arm."), {}, r"an arm's table is \[arms.NAME\]"),
        (FILE.replace("[arms.none]\nlearner.guesses", "[arms]\npopulation"), {}, "each arm must be a table"),
        (FILE, {"settings": {"learner.guesses": 3}}, "is set by every arm"),
        (FILE, {"settings": {"arm": "nine"}}, "choose arm from"),
    ],
)
def test_faulty_arms_are_named(load, text, changes, message):
    with pytest.raises(lab.InputError, match=message):
        load(text, **changes)


@pytest.mark.parametrize(
    "study",
    [SMALL_BITS, *(pytest.param(study, marks=pytest.mark.slow) for study in (SMALL_FORAGE, SMALL_TASK))],
    ids=["bits", "forage", "task"],
)
def test_thinned_results_are_the_full_ones_also_after_extensions(study, request, tmp_path, monkeypatch):
    full = request.getfixturevalue(f"{study.model_kind}_results")
    for generations, seconds in ((1, 30), (3, 30), (5, 0), (study.generations, 30)):
        monkeypatch.setattr(schedule, "CHECKPOINT_SECONDS", seconds)
        thin = run(study, record_every=4, generations=generations, out=tmp_path)
        assert thin["generation"].values.tolist() == sorted({*range(0, generations, 4), generations - 1})
        assert_same_results(
            thin.drop_vars("evaluations"), full.sel(generation=thin["generation"]).drop_vars("evaluations")
        )
        spent = full.evaluations.values.cumsum(axis=-1)[..., thin["generation"]]
        np.testing.assert_array_equal(thin.evaluations.values.cumsum(axis=-1), spent)
    against = {axis: values[0] for axis, values in study.sweep.items()}
    assert lab.compare(thin, "fitness_mean", against, budget=spent[0, 0, 1]).equals(
        lab.compare(full, "fitness_mean", against, generation=4)
    )


def test_evaluations_are_counted_exactly_past_float32():
    thin = run(own_models.Nested, replicates=1, generations=40, record_every=13)
    assert thin.evaluations.values[0].tolist() == [2**24 - 1, *[13 * (2**24 - 1)] * 3]


def test_a_metric_can_be_added_to_a_folder(tmp_path, bits_results):
    run(metrics=["plastic"], out=tmp_path)
    assert run(out=tmp_path, shard=(0, 2)) is None
    assert list(lab.open_results(tmp_path).data_vars) == ["diverged", "evaluations", "plastic"]
    assert_same_results(run(out=tmp_path), bits_results)
    assert len(list(tmp_path.glob("pieces/*"))) == 2


def test_an_unfinished_run_gives_what_it_has_and_says_how_much(tmp_path, bits_results):
    run(generations=6, metrics=["fitness_mean"], out=tmp_path)
    run(metrics=["fitness_mean"], out=tmp_path, shard=(0, 3))
    partial = lab.open_results(tmp_path, partial=True)
    assert partial.attrs["complete"] == pytest.approx(2 / 3)
    there = partial.fitness_mean.notnull()
    assert there.mean() == pytest.approx(2 / 3)
    np.testing.assert_array_equal(partial.fitness_mean, bits_results.fitness_mean.where(there))
    table = lab.compare(partial, "fitness_mean", {"mutation.rate": 0.5}, above=0)
    assert (table.pairs[0], "66% of the run" in table.attrs["measure"]) == (3, True)
    assert lab.summary(partial).replicates.tolist() == [3, 3]


def test_each_replicate_starts_from_its_own_in_the_matching_cell_and_outlives_its_source(tmp_path):
    run(out=tmp_path / "burn-in")
    later = lab.load(SMALL_BITS, start_from=tmp_path / "burn-in", seed=8, generations=1, replicates=4)
    run(later, out=tmp_path / "later")
    for cell in ({"mutation.rate": 0.02}, {"mutation.rate": 0.5}):
        np.testing.assert_array_equal(*(lab.final_population(tmp_path / out, cell, 3) for out in ("burn-in", "later")))
    unbroken = run(later, generations=5, replicates=9)
    with pytest.raises(lab.InputError, match="it has 9 replicates, and the study has 10"):
        run(later, replicates=10)
    with pytest.raises(lab.InputError, match=r"its own settings, so choose mutation\.rate from"):
        run(later, settings={"mutation.rate": 0.1})
    with pytest.raises(lab.InputError, match=r"start_from: stored .*burn-in, now other genomes"):
        run(seed=8, out=tmp_path / "later")
    (tmp_path / "burn-in").rename(tmp_path / "gone")
    assert_same_results(run(later, generations=5, replicates=9, out=tmp_path / "later"), unbroken)


def test_an_array_starts_all_replicates_or_each(tmp_path):
    genomes = np.zeros((9, 21, 10), int)
    genomes[1] = 2
    assert (run(start_from=genomes[1]).plastic[..., 0] == 1).all()
    assert run(start_from=genomes, out=tmp_path).plastic[0, :3, 0].values.tolist() == [0, 1, 0]
    with pytest.raises(lab.InputError, match="was started from other genomes"):
        run(start_from=genomes // 2, out=tmp_path)


def test_a_users_model_starts_from_a_stored_state(tmp_path):
    run(own_models.Nested, replicates=2, generations=4, out=tmp_path)
    for start in (tmp_path, lab.final_state(tmp_path)):
        assert (
            run(own_models.Nested, replicates=2, generations=2, start_from=start).steps.values.tolist() == [[3, 4]] * 2
        )


@pytest.mark.parametrize(
    ("study", "genomes", "message"),
    [
        (SMALL_BITS, np.zeros((20, 10)), r"of shape \(20, 10\), but must be numbers of shape \(21, 10\)"),
        (SMALL_BITS, np.zeros(9), r"shape \(21, 10\).*or of shape \(10,\) for one genome"),
        (SMALL_BITS, np.full((21, 10), "?"), "must be numbers"),
        (SMALL_BITS, np.full((21, 10), 3), r"has \[3, 3.*only 0, 1 and 2"),
        (SMALL_BITS, np.full((21, 10), 0.5), "may hold only"),
        (lab.load(SMALL_BITS, settings={"learner.guesses": 0}), np.full((21, 10), 2), "no learning to fill a 2"),
        (SMALL_FORAGE, np.full((7, 67), np.nan), "every gene must be finite"),
    ],
)
def test_impossible_starts_are_refused_by_name(study, genomes, message, tmp_path):
    with pytest.raises(lab.InputError, match=f"start_from: genomes .*{message}"):
        run(study, start_from=genomes, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_report_and_a_replay_know_arms_and_unfinished_runs(tmp_path):
    study = lab.load(SMALL_FORAGE, arms={"slow": {"learner.rate": 0.1}, "fast": {"learner.rate": 0.6}})
    run(study, out=tmp_path, shard=(0, 2))
    page = lab.report(tmp_path).path.read_text()
    assert "The run is unfinished: 50%" in page
    assert "<td>slow</td><td>0.1</td>" in page
    results, life = run(study, out=tmp_path), lab.replay(tmp_path, {"arm": "fast"}, 2)
    xr.testing.assert_allclose(
        life.eaten.isel(move=-1).sum("food").mean(), results.fitness_best[1, 2, -1].drop_vars(results.coords)
    )


def test_arms_start_from_the_arm_of_their_name_or_else_of_their_settings(tmp_path):
    rates, once = [{"mutation.rate": rate} for rate in (0.02, 0.5)], {"generations": 1, "replicates": 2}
    named = lab.load(SMALL_BITS, arms={"low": rates[0], "high": rates[1]})
    run(named, out=tmp_path / "source")
    expected = [lab.final_population(tmp_path / "source", rate) for rate in rates]
    for name, arms in {"numbered": rates[::-1], "alike": {"high": {}, "low": {}}}.items():
        run(named, arms=arms, start_from=tmp_path / "source", out=tmp_path / name, **once)
    (tmp_path / "source").rename(tmp_path / "gone")
    run(named, arms=arms, start_from=tmp_path / "source", out=tmp_path / name, **once)
    for name, labels in {"numbered": (1, 0), "alike": ("low", "high")}.items():
        np.testing.assert_array_equal([lab.final_population(tmp_path / name, {"arm": arm}) for arm in labels], expected)
