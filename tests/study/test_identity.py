"""A replicate is its seed, its index and its settings, and nothing else."""

import json

import jax
import numpy as np
import pytest
import xarray as xr

import evojax_lab as lab
from evojax_lab.store.folder import Folder
from evojax_lab.sweep import chunks, programs, schedule
from evojax_lab.sweep.plan import Plan, Shard
from tests.support import SMALL_BITS, SMALL_FORAGE, SMALL_TASK, assert_same_results, compilations, finish, python

every_model = pytest.mark.parametrize("study", [SMALL_BITS, SMALL_FORAGE, SMALL_TASK], ids=["bits", "forage", "task"])


@pytest.fixture
def expected(study, request):
    return request.getfixturevalue(f"{study.model_kind}_results")


@pytest.mark.lengthy
@every_model
@pytest.mark.parametrize("chunk", [1, 7, 18])
def test_chunk_size(study, expected, chunk):
    assert_same_results(lab.run(study, chunk=chunk, quiet=True), expected)


@pytest.mark.lengthy
@every_model
def test_the_accelerators_vmapped_programs(study, expected, monkeypatch):
    vmapped = programs.Programs("gpu", 32)
    monkeypatch.setattr(chunks, "programs_for", lambda *_: vmapped)
    assert_same_results(lab.run(study, chunk=7, quiet=True), expected)


@every_model
def test_checkpoints_after_every_generation(study, expected, monkeypatch, tmp_path):
    monkeypatch.setattr(schedule, "CHECKPOINT_SECONDS", 0)
    assert_same_results(lab.run(study, out=tmp_path, quiet=True), expected)
    assert {path.stem.partition("_")[2] for path in tmp_path.rglob("*.npz")} == {str(study.generations)}


@every_model
def test_the_sweeps_other_cells_and_their_order(study, expected):
    [(name, values)] = study.sweep.items()
    wider = lab.run(study, sweep={name: [values[1], 0.3, values[0]]}, quiet=True)
    assert_same_results(wider.sel({name: list(values)}), expected)
    assert_same_results(lab.run(study, settings={name: values[1]}, quiet=True), expected.isel({name: 1}))


@every_model
def test_shards_in_any_order(study, expected, tmp_path):
    outcomes = [lab.run(study, out=tmp_path, shard=(number, 4), quiet=True) for number in (2, 0, 3, 1)]
    assert outcomes[:3] == [None] * 3
    assert_same_results(outcomes[3], expected)


@pytest.mark.parametrize(("replicates", "shards"), [(9, 4), (2, 5), (1, 1)])
def test_shares_cover_every_replicate_once(replicates, shards):
    for cell in range(6):
        shares = [Shard(number, shards).share(cell, replicates) for number in range(shards)]
        assert sorted(replicate for share in shares for replicate in share) == list(range(replicates))


@pytest.mark.lengthy
def test_several_devices(bits_results, tmp_path):
    script = (
        "import jax, sys, evojax_lab as lab; from tests.support import SMALL_BITS\n"
        "from evojax_lab.sweep import pools\n"
        "used, evolve = set(), pools.evolve\n"
        "pools.evolve = lambda chunk, device, *more: used.add(device.id) or evolve(chunk, device, *more)\n"
        "lab.run(SMALL_BITS, out=sys.argv[1], chunk=1); print(sorted(used))"
    )
    out, _ = finish(python("-c", script, tmp_path, env={"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}))
    assert out.strip() == "[0, 1, 2]"
    assert_same_results(lab.open_results(tmp_path), bits_results)


def test_a_new_seed_rate_or_replicate_count_does_not_recompile():
    first = lab.run(SMALL_BITS, quiet=True)
    with compilations() as seen:
        second = lab.run(
            SMALL_BITS, seed=2**32 - 1, replicates=4, sweep={"mutation.rate": [0.02, 0.1, 0.2]}, quiet=True
        )
    assert not seen or jax.default_backend() != "cpu"
    assert (first.fitness_mean[0, 0] != second.fitness_mean[0, 0]).all()


def test_traced_floats_share_a_compilation_and_identical_cells_are_computed_once(tmp_path):
    plan = Plan(lab.load("forage-learning", sweep={"learner.rate": [0.0, 0.3, 0.6]}), Folder(tmp_path))
    assert (len(plan.groups), len(plan.cells)) == (6, 2 + 12)
    assert len(plan.contents.cells) == 24


def test_results_open_in_plain_xarray_with_every_cell_filled(tmp_path, bits_results):
    sweep = {"selection.keep": [1, 2], "landscape.wiring": ["random"], "selection.kind": ["ranking", "truncation"]}
    lab.run(SMALL_BITS, sweep=sweep, replicates=9, out=tmp_path, quiet=True)
    with xr.open_dataset(tmp_path / "results.nc") as whole:
        results = whole.sel({"selection.kind": "ranking"})
        assert results.diversity.dims == (
            "mutation.rate",
            "selection.keep",
            "landscape.wiring",
            "replicate",
            "generation",
        )
        for keep in (1, 2):
            assert_same_results(results.sel({"selection.keep": keep, "landscape.wiring": "random"}), bits_results)
        assert json.loads(results.attrs["study"])["settings"]["crossover.rate"] == 0.6
        assert json.loads(results.attrs["computed_with"])[0]["jax"] == jax.__version__
        assert results.attrs["device"] == jax.devices()[0].device_kind


def test_chosen_metrics_alone_are_recorded(bits_results):
    assert_same_results(
        lab.run(SMALL_BITS, metrics=["plastic"], quiet=True), bits_results[["plastic", "diverged", "evaluations"]]
    )


def test_the_final_population_is_the_last_one_measured(tmp_path):
    lab.run(SMALL_BITS, out=tmp_path, quiet=True)
    model = SMALL_BITS.model({"mutation.rate": 0.5})
    state = model.init(lab.init_key(3, 8))
    for generation in range(SMALL_BITS.generations - 1):
        state, _ = model.step(lab.step_key(3, 8, generation), state)
    np.testing.assert_array_equal(lab.final_population(tmp_path, {"mutation.rate": 0.5}, 8), state.genomes)
    with pytest.raises(lab.InputError, match=r"choose mutation\.rate from its swept values: 0\.02, 0\.5"):
        lab.final_population(tmp_path)


def test_divergence_is_counted_reported_and_contained(forage_results, capsys):
    results = lab.run(SMALL_FORAGE, sweep={"mutation.size": [1, 3.4e38]}, quiet=True)
    assert_same_results(results.sel({"mutation.size": 1}), forage_results)
    wild = results.isel({"mutation.size": 1})
    assert wild.diverged.sum() > 0
    assert np.isfinite(wild.fitness_best.values[wild.diverged.values < 7]).all()
    assert f"{int(wild.diverged.any('generation').sum())} replicates had agents with NaN" in capsys.readouterr().err
