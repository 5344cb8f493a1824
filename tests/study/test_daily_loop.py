"""Starting a folder afresh, and asking one for a part of its study."""

import shutil

import numpy as np
import pytest
import xarray as xr

import evojax_lab as lab
from evojax_lab.store import subsets
from evojax_lab.store.folder import Folder
from tests import own_parts
from tests.support import ROOT, SMALL_BITS, SMALL_TASK, assert_same_results


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".work" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def finished(tmp_path):
    lab.run(SMALL_BITS, out=tmp_path / "run", quiet=True).close()
    return tmp_path / "run"


@pytest.mark.parametrize(
    "changes",
    [
        {"generations": 5},
        {"replicates": 2, "sweep": {"mutation.rate": [0.5, 0.02]}},
        {"settings": {"mutation.rate": 0.5}},
        {"arms": {"fast": {"mutation.rate": 0.5}}, "generations": 1},
    ],
)
@pytest.mark.parametrize("read_at_once", [0, 10**6])
def test_a_part_is_what_a_fresh_run_gives_and_nothing_is_computed(finished, changes, read_at_once, work, monkeypatch):
    monkeypatch.setattr(subsets, "_MOST_READ_AT_ONCE", read_at_once)
    before = contents(finished)
    part = lab.run(SMALL_BITS, out=finished, quiet=True, **changes)
    assert not work
    assert contents(finished) == before
    xr.testing.assert_identical(part, lab.run(SMALL_BITS, quiet=True, **changes))


def test_fewer_metrics_are_a_part_but_a_generation_that_was_not_recorded_is_not(tmp_path, cli):
    whole = lab.run(SMALL_BITS, record_every=5, out=tmp_path, quiet=True)
    part = lab.run(SMALL_BITS, record_every=5, generations=6, metrics=["plastic"], out=tmp_path, quiet=True)
    assert_same_results(part, whole[["plastic", "diverged", "evaluations"]].sel(generation=[0, 5]))
    with pytest.raises(lab.InputError, match=r"did not record generation 7\. Ask for 6 or 11 generations"):
        lab.run(SMALL_BITS, record_every=5, generations=8, out=tmp_path)
    assert "among others" in cli("run", tmp_path, "--replicates", 2, "--out", tmp_path)
    assert "0, since this is a part" in cli("run", tmp_path, "--replicates", 2, "--out", tmp_path, "--dry-run")


def test_a_released_folder_gives_a_part_and_starts_afresh(tmp_path, bits_results):
    folder = shutil.copytree(ROOT / "tests/data/format-1/bits", tmp_path / "old")
    before = contents(folder)
    part = lab.run(folder, replicates=1, out=folder, quiet=True)
    assert_same_results(part, lab.open_results(folder).isel(replicate=[0]))
    assert contents(folder) == before
    assert_same_results(lab.run(SMALL_BITS, out=folder, overwrite=True, quiet=True), bits_results)
    assert before.keys() & contents(folder).keys() == {"study.json", "results.nc"}


@pytest.mark.lengthy
def test_edited_code_gets_no_part_but_can_start_afresh(tmp_path):
    def mine(weight):
        return lab.load(
            SMALL_BITS, settings={"landscape.kind": lambda key, string: weight * string.sum()}, generations=2
        )

    single = lab.run(mine(1), out=tmp_path, quiet=True).load()
    with pytest.raises(lab.InputError, match=r"computes something else.*overwrite=True"):
        lab.run(mine(2), replicates=1, out=tmp_path)
    double = lab.run(mine(2), out=tmp_path, overwrite=True, quiet=True)
    np.testing.assert_array_equal(double.fitness_best, 2 * single.fitness_best)
    assert "accepted_code" not in double.attrs


def test_overwriting_deletes_all_that_the_engine_wrote_and_nothing_else(finished, tmp_path, bits_results):
    folder, own = tmp_path / "used", {"landscape.kind": own_parts.ones}
    lab.run(SMALL_BITS, settings=own, start_from=finished, metrics=["fitness_mean"], out=folder, quiet=True).close()
    lab.report(folder, quiet=True)
    shutil.copy(folder / "figures/fitness_mean.png", folder / "figures/for-the-paper.png")
    (home := next(folder.glob("pieces/*"))).joinpath("mine.npz").write_text("data")
    for name in ("notes.txt", "code/mine.py", "figures/fitness_mean.pdf"):
        (folder / name).write_text("mine")
    assert {"starts", "code", "report.html"} <= {path.name for path in folder.iterdir()}

    assert_same_results(lab.run(SMALL_BITS, out=folder, overwrite=True, quiet=True), bits_results)
    kept = {"notes.txt", "code/mine.py", "figures/fitness_mean.pdf", "figures/for-the-paper.png", ".report-files"}
    assert contents(folder).keys() == contents(finished).keys() | kept | {f"pieces/{home.name}/mine.npz"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"landscape.kind": lambda key, string: string}}, "must return one fitness"),
        ({"stop": {"metric": "luck", "above": 1}}, "must be a metric that is recorded"),
        ({"shard": (0, 2)}, "would delete the work of the others"),
        ({"start_from": np.zeros(3)}, r"or of shape \(10,\) for one genome"),
    ],
)
def test_a_refused_run_overwrites_nothing(finished, options, message):
    before = contents(finished)
    with pytest.raises(lab.InputError, match=message):
        lab.run(SMALL_BITS, out=finished, overwrite=True, **options)
    assert contents(finished) == before


def test_nothing_is_overwritten_under_a_live_run_or_if_the_run_needs_it(finished, tmp_path):
    before = contents(finished)
    for shard in ("shard-0-of-1", "shard-1-of-2"):
        with Folder(finished).lock(shard), pytest.raises(lab.InputError, match="another run"):
            lab.run(SMALL_TASK, out=finished, overwrite=True)
    with pytest.raises(lab.InputError, match="cannot start from itself"):
        lab.run(SMALL_BITS, start_from=finished, out=finished, overwrite=True)
    assert contents(finished) == before
    lab.run(SMALL_BITS, start_from=np.ones(10), out=tmp_path / "started", quiet=True).close()
    with pytest.raises(lab.InputError, match="has the only copy of this study's starting genomes"):
        lab.run(tmp_path / "started", out=tmp_path / "started", overwrite=True)


def test_the_command_names_its_flag_and_python_its_keyword(finished, cli):
    with pytest.raises(lab.InputError, match=r"afresh with overwrite=True\.$"):
        lab.run(SMALL_BITS, seed=4, out=finished)
    assert cli("run", "small.toml", "--seed", 4, "--out", finished, status=2).endswith("afresh with --overwrite.\n")
    assert "18\n" in cli("run", "small.toml", "--out", finished, "--overwrite", "--dry-run")
    assert lab.load(finished).seed == 3
    cli("run", "small.toml", "--seed", 4, "--out", finished, "--overwrite")
    assert lab.load(finished).seed == 4
