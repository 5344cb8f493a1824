"""Stop rules. The reference is a run without one, cut where its metric first reaches the level."""

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import evojax_lab as lab
from evojax_lab.study.show import as_toml
from evojax_lab.sweep import chunks, programs, schedule
from tests.own_models import Drift, Nested
from tests.support import SMALL_BITS, SMALL_FORAGE, SMALL_TASK, assert_same_results, slow_except

RULE = {"metric": "fitness_mean", "above": 0.86}
STOPPING = lab.load(SMALL_BITS, stop=RULE)


def cut(whole, rule, every=1):
    """What a run with this rule and `record_every` should give, from the results of one with neither."""
    values, numbers = whole[rule["metric"]], whole["generation"].values
    reached = values >= np.float32(rule["above"]) if "above" in rule else values <= np.float32(rule["below"])
    stopped_at = reached.idxmax("generation").where(reached.any("generation")).astype(np.float32)
    lived = np.minimum(whole["generation"], stopped_at.fillna(numbers[-1])).astype(int).transpose(*values.dims)
    recorded = sorted({*numbers[::every], numbers[-1]})
    expected = whole.drop_vars("generation").isel(generation=lived.variable).isel(generation=recorded)
    if "evaluations" in whole:
        spent = whole["evaluations"].where(lived == whole["generation"], 0).cumsum("generation")[..., recorded]
        expected["evaluations"] = values.dims, np.diff(spent, prepend=0)
    return expected.assign(stopped_at=stopped_at)


def in_the_middle(whole, metric, way):
    """A rule that some replicates reach and some do not."""
    extremes = whole[metric].max("generation") if way == "above" else whole[metric].min("generation")
    return {"metric": metric, way: float(np.quantile(extremes, 0.5, method="nearest"))}


@pytest.mark.lengthy
@pytest.mark.parametrize(
    "case",
    slow_except(
        {
            "task": (SMALL_TASK, "fitness_best", "above"),
            "forage": (SMALL_FORAGE, "fitness_mean", "above"),
            "own model": (lab.load(Drift(size=6), replicates=9, generations=6), "heterozygosity", "below"),
            "own state": (lab.load(Nested, replicates=9, generations=6), "luck", "above"),
            "strategy": (lab.load(SMALL_TASK, settings={"search.kind": "evosax:SNES"}), "fitness_mean", "above"),
        },
        "task",
        "own model",
    ),
)
def test_any_model_stops_where_its_metric_first_reaches_the_level(case, lenient):
    study, metric, way = case
    whole = lab.run(study, quiet=True)
    rule = in_the_middle(whole, metric, way)
    results = lab.run(study, stop=rule, quiet=True)
    assert 0 < results.stopped_at.count() < results.stopped_at.size
    assert_same_results(results, cut(whole, rule))


@pytest.mark.lengthy
@pytest.mark.parametrize("every", [1, 5])
@pytest.mark.parametrize("seconds", [30, 0], ids=["at once", "with a checkpoint in every generation"])
def test_thinning_resuming_and_extending_are_exact(every, seconds, bits_results, tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "CHECKPOINT_SECONDS", seconds)
    expected = cut(bits_results, RULE, every)
    times = expected.stopped_at.values
    assert np.isnan(times).any()
    assert len(np.unique(times)) > 4
    early = int(np.nanmedian(times[times > 0], axis=None)) + 1
    for generations in sorted({1, early, int(np.nanmin(times)) + 1, 12}):  # one ends just as a replicate stops
        results = lab.run(STOPPING, record_every=every, generations=generations, out=tmp_path, quiet=True)
        assert_same_results(results, cut(bits_results.isel(generation=slice(generations)), RULE, every))
    part = lab.run(STOPPING, record_every=every, generations=6, out=tmp_path, quiet=True)
    assert_same_results(part, cut(bits_results.isel(generation=slice(6)), RULE, every))

    replicate = int(np.nanargmax(times[0]))
    short = tmp_path / "short"
    lab.run(SMALL_BITS, generations=int(times[0, replicate]) + 1, out=short, quiet=True)
    populations = (lab.final_population(folder, {"mutation.rate": 0.02}, replicate) for folder in (tmp_path, short))
    np.testing.assert_array_equal(*populations)


def test_a_stopped_replicate_lives_no_further_on_a_cpu(tmp_path):
    lived = []

    class Counted:
        def init(self, key):
            return jax.random.randint(key, (), 0, 30)

        def step(self, key, left):
            jax.debug.callback(lambda: lived.append(1))
            return left - 1, {"left": left}

    study = lab.load(Counted, replicates=5, generations=1000, stop={"metric": "left", "below": 0})
    results = lab.run(study, quiet=True)
    jax.effects_barrier()
    assert len(lived) == (results.stopped_at + 1).sum() < 150


@pytest.mark.lengthy
@pytest.mark.parametrize("together", [3, None], ids=["three at a time", "all at once, as on a GPU"])
def test_replicates_side_by_side_end_when_all_have_and_leave_the_batch(together, bits_results, monkeypatch):
    model, rule, sizes = SMALL_BITS.model(), {"metric": "fitness_mean", "above": 0.8}, []
    mine = programs.Programs("cpu", 32, together) if together else programs.Programs("gpu", 32)
    advance = chunks.DeviceBatch.advance
    monkeypatch.setattr(chunks.Chunk, "programs", lambda *_: mine)
    monkeypatch.setattr(chunks.DeviceBatch, "advance", lambda self, n: sizes.append(len(self.rows)) or advance(self, n))
    stop = chunks.Stop.of(lab.load(SMALL_BITS, stop=rule).stop, model.recorded)
    chunk = chunks.Chunk((chunks.Order("", model, range(9), None),), 3, 500, 9, np.inf, stop=stop)
    [piece] = chunks.evolve(chunk, jax.devices()[0])
    expected = cut(bits_results, rule).isel({"mutation.rate": 0})
    np.testing.assert_array_equal(piece.last_generations, expected.stopped_at)
    np.testing.assert_array_equal(piece.metrics["diversity"][:, :12], expected.diversity)
    assert sizes[0] > sizes[-1]
    assert len(sizes) <= 3

    batch = jax.device_put(chunk.batch(like=chunk.on(jax.devices()[0]).model), jax.devices()[0])
    block = mine.compiled("advance", batch)(
        batch, *mine.compiled("start", batch)(batch, np.int32(0)), *np.int32([0, 32])
    )
    assert np.count_nonzero(block.metrics["fitness_mean"], axis=1).max() == expected.stopped_at.max() + 1


def test_extending_computes_nothing_for_replicates_that_have_stopped(tmp_path, monkeypatch):
    study = lab.load(SMALL_BITS, stop={"metric": "fitness_mean", "above": 0}, record_every=10**5)
    lab.run(study, out=tmp_path, quiet=True)
    monkeypatch.delattr(chunks, "DeviceBatch")
    results = lab.run(study, generations=10**7, out=tmp_path, quiet=True)
    assert (results.fitness_mean == results.fitness_mean[..., 0]).all()
    assert (results.evaluations.sum("generation") == results.evaluations[..., 0]).all()


def test_tables_reports_and_exports_count_those_that_never_stopped(cli, tmp_path, monkeypatch):
    cli("run", "small.toml", "--set", "stop.metric=Fitness_Mean", "--set", "stop.above=0.86", "--out", "run")
    results = lab.open_results("run")
    times, count = results.stopped_at.fillna(12), int(results.stopped_at.count())
    assert results.stopped_at.dims == ("mutation.rate", "replicate")
    assert lab.summary(results, "stopped_at")["mean"].tolist() == pytest.approx(times.mean("replicate").values)
    by_level = lab.compare(results, "fitness_mean", {"mutation.rate": 0.5}, above=0.86)
    pd.testing.assert_frame_equal(lab.compare(results, "stopped_at", {"mutation.rate": 0.5}), by_level)
    monkeypatch.setattr("evojax_lab.reports.gallery.drawings", lambda *_: [])
    assert f"{count} of 18 replicates stopped, on reaching fitness_mean >= 0.86" in cli("report", "run")
    assert f"<td>{int(results.stopped_at[0].count())} of 9</td>" in (tmp_path / "run/report.html").read_text()
    cli("export", "run", "--csv", "all.csv")
    np.testing.assert_array_equal(pd.read_csv("all.csv")["stopped_at"][::12], results.stopped_at.values.ravel())
    xr.testing.assert_identical(results.load(), xr.load_dataset("run/results.nc"))
    assert "stop: stored fitness_mean >= 0.86, now never" in cli("run", "small.toml", "--out", "run", status=2)


def test_a_rule_is_written_changed_and_removed(tmp_path):
    (tmp_path / "mine.toml").write_text(as_toml(STOPPING))
    assert lab.load(tmp_path / "mine.toml").stop == STOPPING.stop
    assert str(lab.load(STOPPING, stop={"below": 1}).stop) == "fitness_mean <= 1.0"
    assert str(lab.load(STOPPING, settings={"stop.metric": "plastic"}).stop) == "plastic >= 0.86"
    assert lab.load(STOPPING, stop=False).stop is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stop": {"metric": "fitness_median", "above": 1}}, "must be a metric that is recorded, so list it"),
        ({"stop": {"metric": "best_genome", "above": 1}, "metrics": ["best_genome"]}, "must be one number"),
        ({"stop": {"metric": "evaluations", "above": 1}}, "compare at an equal budget"),
        ({"stop": {"metric": "plastic"}}, "must have metric, and either above or below"),
        ({"stop": {"metric": "plastic", "above": 1, "below": 0}}, "must have metric, and either above or below"),
        ({"stop": {"metric": "plastic", "abov": 1}}, r"did you mean stop\.above"),
        ({"stop": {"metric": "plastic", "above": np.nan}}, r"stop\.above = nan: must be a finite number"),
        ({"stop": 0.9}, "must be a table"),
        ({"sweep": {"stop.above": [1, 2]}}, "cannot be swept"),
        ({"arms": {"quick": {"stop": RULE}}}, "is of the whole study"),
    ],
)
def test_bad_rules_are_refused_before_anything_is_written(changes, message, tmp_path):
    with pytest.raises(lab.InputError, match=message):
        lab.run(SMALL_BITS, out=tmp_path / "run", **changes)
    assert not (tmp_path / "run").exists()


def test_a_replicate_that_stops_within_a_budget_gives_its_last_value():
    results = lab.run(STOPPING, quiet=True).load()
    spent = results["evaluations"].cumsum("generation")
    budget = float(spent[..., -1].where(results["stopped_at"].isnull()).min())
    assert spent[..., -1].min() < budget
    last = (spent <= budget).sum("generation") - 1
    expected = results["fitness_mean"].isel(generation=last).mean("replicate")
    np.testing.assert_allclose(
        lab.summary(results, "fitness_mean", budget=budget)["mean"], expected.values.ravel(), 1e-6
    )
