"""Champions, held-out tests, and the study that a folder gives back."""

import functools
import json
import shutil

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import evojax_lab as lab
from evojax_lab.numerics.draws import substream
from evojax_lab.retests import programs, retesting
from tests.own_models import Drift, Homing, Network, Sphere
from tests.support import SMALL_BITS, SMALL_FORAGE, SMALL_TASK, assert_same_results, slow_except

SPHERE = lab.load("task", settings={"task.kind": Sphere, "population": 6}, replicates=3, generations=4, seed=5)


class Sharing(eqx.Module):
    """Each gets what its partner's gene offers, less a little of its own."""

    def genome(self, key):
        return jax.random.uniform(key, (1,), jnp.float32)

    def live_together(self, key, genomes, environment):
        return genomes[::-1, 0] - 0.1 * genomes[:, 0]


class Unlucky(Homing):
    """A life diverges where the home's first coordinate is over a half."""

    def live(self, key, genome, home):
        return jnp.where(home[0] > 0.5, jnp.nan, home[0])


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    """Gives the folder of a finished run of a study, which no test may change."""
    folders = {}

    def folder_of(study):
        if (key := str(study.resolved())) not in folders:
            folders[key] = tmp_path_factory.mktemp("run")
            lab.run(study, out=folders[key], quiet=True).close()
        return folders[key]

    return folder_of


def last_cell(study):
    return {axis: values[-1] for axis, values in study.grid.axes.items()}


def held_out(study, model, replicate, count):
    """The environments of a retest, and the keys of the lives in them."""
    keys = [programs.held_out_keys(study.seed, replicate, number) for number in range(count)]
    return [(model._draw_environment(environment), life) for environment, life in keys]


STUDIES = {
    "task": SMALL_TASK,
    "bits": SMALL_BITS,
    "forage": SMALL_FORAGE,
    "changing": lab.load(SMALL_TASK, settings={"change.every": 2}),
    "taught on islands": lab.load(
        SPHERE, settings={"culture.teachers": 2, "structure.kind": "islands", "structure.islands": 2}
    ),
    "groups": lab.load(SPHERE, settings={"task.kind": Sharing, "group.rounds": 2}),
    "strategy": lab.load(SPHERE, settings={"search.kind": "evosax:SNES"}),
    "stopped": lab.load(SMALL_TASK, settings={"change.every": 2}, stop={"metric": "fitness_best", "above": 0.6}),
}


@pytest.mark.lengthy
@pytest.mark.parametrize("study", slow_except(STUDIES, "task", "bits", "forage"))
def test_a_champion_has_the_fitness_that_was_recorded(study, folder_of, lenient):
    folder = folder_of(study)
    tested, results = lab.retest(folder, environments=3, quiet=True), lab.open_results(folder)
    np.testing.assert_array_equal(tested.fitness_in_run[..., 0], results.fitness_best[..., -1])
    assert tested.fitness_mean.dims == results.fitness_mean.dims
    assert tested.fitness_mean.notnull().all()
    assert lab.load(folder).resolved() == study.resolved()


@pytest.mark.lengthy
@pytest.mark.parametrize("study", slow_except({name: STUDIES[name] for name in ("task", "bits", "forage")}, "task"))
def test_champions_and_scores_are_those_of_a_plain_loop(study, folder_of):
    folder, cell, last = folder_of(study), last_cell(study), study.generations - 1
    model = lab.load(folder).model(cell)
    population = lab.final_population(folder, cell, 4, model=model)
    environment = model.init(lab.init_key(study.seed, 4)).environment
    fitness = model.evaluate(substream(lab.step_key(study.seed, 4, last), 0), population, environment).fitness
    genome = lab.champion(folder, cell, 4)
    np.testing.assert_array_equal(genome, population[fitness.argmax()])
    assert fitness.max() == pytest.approx(float(lab.open_results(folder).fitness_best.sel(cell)[4, last]), rel=1e-6)

    worlds = held_out(study, model, 4, 3)
    alone = [model.evaluate(key, genome[None], world).fitness[0] for world, key in worlds]
    tested = lab.retest(folder, environments=3, quiet=True).sel(cell).isel(replicate=4, generation=0)
    assert float(tested.fitness_mean) == pytest.approx(np.mean(alone), rel=1e-5)
    scores = np.mean([model.evaluate(key, population, world).fitness for world, key in worlds], axis=0)
    tested = lab.retest(folder, environments=3, agents="all", quiet=True).sel(cell).isel(replicate=4, generation=0)
    found = [float(tested[f"fitness_{name}"]) for name in ("mean", "median", "best")]
    assert found == pytest.approx([scores.mean(), np.median(scores), scores.max()], rel=1e-5)


@pytest.mark.lengthy
def test_environments_are_new_and_paired_and_settings_apply_to_every_cell(folder_of):
    study = lab.load(SPHERE, sweep={"task.step": [0.2, 0.5]})
    folder, results = folder_of(study), lab.open_results(folder_of(study))
    tested = lab.retest(folder, environments=1, quiet=True)
    centres = tested.centre_mean.values  # [cell, replicate, generation, axis]
    np.testing.assert_array_equal(centres[0], centres[1])
    others = results.centre_mean[0, :, 0], lab.retest(folder, environments=1, seed=6, quiet=True).centre_mean[0, :, 0]
    assert len(np.unique([centres[0, :, 0], *others])) == 3 * 3 * 2

    perfect = lab.retest(folder, environments=1, settings={"task.step": 1.0}, quiet=True)
    np.testing.assert_allclose(perfect.fitness_mean, np.zeros((2, 3, 1)), atol=1e-10)
    np.testing.assert_array_equal(perfect.fitness_in_run, tested.fitness_in_run)
    assert (tested.evaluations == 3).all()
    assert len(lab.compare(tested, "fitness_mean", {"task.step": 0.2})) == 1
    [first, second] = [line for line in lab.plot(tested).axes[0].lines if len(line.get_xdata())]
    assert first.get_xdata() < second.get_xdata()
    assert first.get_ydata() == pytest.approx(lab.summary(tested)["mean"][0])


@pytest.mark.lengthy
def test_how_the_work_is_cut_changes_no_score(folder_of, monkeypatch):
    whole = lab.retest(folder_of(SMALL_TASK), environments=150, quiet=True)
    monkeypatch.setattr(retesting, "_MOST_REPLICATES_OF_A_JOB", 2)
    monkeypatch.setattr(programs, "_MOST_STEPS_IN_A_CALL", 1)
    monkeypatch.setattr(programs, "_held_out_program", functools.cache(programs._held_out_program.__wrapped__))
    assert_same_results(lab.retest(folder_of(SMALL_TASK), environments=150, quiet=True), whole)


@pytest.mark.slow
def test_a_champion_keeps_its_teachers_unless_the_settings_take_them(folder_of):
    folder = folder_of(lab.load(SPHERE, settings={"culture.teachers": 1}))
    taught, alone = (
        lab.retest(folder, environments=2, settings=settings, quiet=True).y_mean[0, 0]
        for settings in ({}, {"culture.teachers": 0})
    )
    assert taught == lab.final_state(folder)["teachers.y"][0]
    assert taught != alone == lab.champion(folder)["y"]


@pytest.mark.slow
def test_lives_that_diverge_are_counted_and_left_out(folder_of, capsys):
    study = lab.load(SMALL_TASK, settings={"task.kind": Unlucky, "task.pace": 0.5})
    folder = folder_of(study)
    is_lost = lab.open_results(folder).fitness_best[:, -1].isnull().values
    lost, sound = int(is_lost.argmax()), int(is_lost.argmin())
    homes = np.array([home[0] for home, _ in held_out(study, study.model(), sound, 20)])
    tested = lab.retest(folder, environments=20, quiet=True).isel(generation=0)
    assert float(tested.fitness_mean[sound]) == pytest.approx(homes[homes <= 0.5].mean())
    assert tested.diverged[sound] == (homes > 0.5).sum() > 0
    np.testing.assert_array_equal(tested.fitness_mean.isnull(), is_lost)
    warnings = capsys.readouterr().err
    assert "had lives with NaN or infinite fitness" in warnings
    assert f"{is_lost.sum()} replicates have no champion" in warnings
    with pytest.raises(lab.InputError, match="has no champion"):
        lab.champion(folder, replicate=lost)


@pytest.mark.lengthy
def test_a_champion_is_a_module_that_lives_and_that_a_run_can_start_from(folder_of, tmp_path):
    study = lab.load(SPHERE, settings={"task.kind": Network}, generations=1)
    genome, best = lab.champion(folder_of(study), replicate=1), lab.open_results(folder_of(study)).fitness_best[1, 0]
    assert Network().live(None, genome, None) == pytest.approx(float(best), rel=1e-6)
    started = lab.run(study, start_from=genome, out=tmp_path, quiet=True)
    np.testing.assert_allclose(started.fitness_mean, best, rtol=1e-6)
    assert_same_results(lab.run(tmp_path, out=tmp_path, quiet=True), started)
    with pytest.raises(lab.InputError, match="give start_from again"):
        lab.run(tmp_path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda out: lab.champion(out), "choose mutation.rate from its swept values"),
        (lambda out: lab.champion(out, {"mutation.rate": 0.3}), "choose mutation.rate from its swept values"),
        (lambda out: lab.champion(out, {"mutation.rate": 0.5}, 9), "replicate = 9: must be a whole number from 0 to 8"),
        (lambda out: lab.retest(out, environments=0), "environments = 0"),
        (lambda out: lab.retest(out, agents="best"), 'must be "champion" or "all"'),
        (lambda out: lab.retest(out, settings={"landscape.n": 12}), r"genomes from int8\[21, 10\] to int8\[21, 12\]"),
        (lambda out: lab.retest(out, settings={"learner.guesses": 0}), "do not suit the stored genomes"),
        (lambda out: lab.retest(out, settings={"generations": 3}), "generations is not a setting of the model"),
        (lambda out: lab.retest(out, settings={"learner.guess": 3}), r"did you mean learner\.guesses"),
        (lambda out: lab.retest(out / "pieces"), "holds no run"),
        (lambda out: lab.load(out / "pieces"), "holds no run"),
    ],
)
def test_bad_input_is_refused(folder_of, call, message):
    with pytest.raises(lab.InputError, match=message):
        call(folder_of(SMALL_BITS))


@pytest.mark.lengthy
def test_an_unfinished_folder_and_a_model_of_ones_own_are_refused(tmp_path):
    lab.run(SMALL_BITS, out=tmp_path / "half", shard=(0, 2), quiet=True)
    with pytest.raises(lab.InputError, match="replicate 4 is unfinished"):
        lab.retest(tmp_path / "half")
    lab.run(Drift(size=4), out=tmp_path / "own", replicates=1, generations=1, quiet=True)
    assert lab.load(tmp_path / "own").model() == Drift(size=4)
    with pytest.raises(lab.InputError, match="a model of your own"):
        lab.champion(tmp_path / "own")


@pytest.mark.lengthy
def test_edited_code_is_refused_unless_it_is_accepted(folder_of, monkeypatch):
    folder = folder_of(SMALL_TASK)
    monkeypatch.setattr(Homing, "live", lambda self, key, genome, home: lab.Outcome(7 + home[0], genome))
    for call in (functools.partial(lab.champion, folder, {"task.pace": 0.5}), functools.partial(lab.retest, folder)):
        with pytest.raises(lab.InputError, match=r"Homing computes something else.*accept_code=True$"):
            call()
    assert (lab.retest(folder, environments=1, accept_code=True, quiet=True).fitness_mean >= 7).all()


@pytest.mark.lengthy
def test_code_that_cannot_be_imported_comes_with_its_study(folder_of):
    class Local(Homing):
        pass

    study = lab.load(SMALL_TASK, settings={"task.kind": Local}, metrics=["fitness_best", lambda generation: 1.0])
    folder = folder_of(study)
    with pytest.raises(lab.InputError, match=r"Local\" cannot be imported.*with study="):
        lab.champion(folder, {"task.pace": 0.5})
    found = lab.champion(folder, {"task.pace": 0.5}, study=study)
    np.testing.assert_array_equal(found, lab.champion(folder_of(SMALL_TASK), {"task.pace": 0.5}))


@pytest.mark.lengthy
def test_a_task_that_was_given_as_an_object_is_not_loaded_as_its_class(folder_of, tmp_path):
    study = lab.load("task", settings={"task.kind": Homing(pace=0.9), "population": 2}, replicates=1, generations=1)
    with pytest.raises(lab.InputError, match="as an object, whose values the folder does not hold"):
        lab.load(folder_of(study))
    manifest = json.loads((folder_of(study) / "study.json").read_text())
    del manifest["objects"]  # which format 2 lacks
    (tmp_path / "study.json").write_text(json.dumps(manifest))
    with pytest.raises(lab.InputError, match="given an object and not its class"):
        lab.load(tmp_path)
    with pytest.raises(lab.InputError, match="computes something else"):
        lab.champion(folder_of(study))
    assert lab.champion(folder_of(study), study=study).shape == (3,)


@pytest.mark.lengthy
def test_a_folders_study_takes_changes_as_the_original_does(folder_of):
    def flip(key, genome, rate=0.25):
        return genome

    study = lab.load(
        "bits", settings={"population": 2, "landscape.n": 4, "landscape.k": 0}, replicates=1, generations=1
    )
    original, loaded = (lab.load(source, settings={"mutation.kind": flip}) for source in (study, folder_of(study)))
    assert loaded.resolved() == original.resolved()


def test_the_command_prints_scores_and_writes_them(cli, folder_of, tmp_path):
    folder = shutil.copytree(folder_of(SMALL_BITS), tmp_path / "run")
    printed = cli("retest", folder, "--environments", 3, "--against", "mutation.rate=0.02", "--csv", "held-out.csv")
    tested = lab.retest(folder, environments=3, quiet=True)
    assert lab.summary(tested, text=True)["fitness_mean"][1] in printed
    assert "each cell minus its control" in printed
    np.testing.assert_allclose(pd.read_csv("held-out.csv")["fitness_mean"], tested.fitness_mean.values.ravel(), 1e-6)
    assert "choose mutation.rate" in cli("retest", folder, "--against", "mutation.rate=1", status=2)


@pytest.mark.lengthy
def test_a_part_that_a_retest_replaces_takes_an_arms_settings_with_it(folder_of, lenient):
    folder = folder_of(lab.load(SPHERE, arms={"ga": {}, "es": {"search.kind": "evosax:SNES", "search.std_init": 2}}))
    replaced = lab.retest(folder, settings={"search.kind": "genetic"}, environments=2, quiet=True)
    np.testing.assert_array_equal(replaced.fitness_mean, lab.retest(folder, environments=2, quiet=True).fitness_mean)
