"""Extension, refusal, damage, a full disk and too little memory."""

import concurrent.futures
import errno
import json
import os
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.bits import Bits
from evojax_lab.store.folder import Folder
from evojax_lab.store.piece_store import PieceStore
from evojax_lab.store.status import status
from evojax_lab.sweep import chunks, devices, dispatch, schedule
from tests.support import SMALL_BITS, SMALL_FORAGE, SMALL_TASK, assert_same_results


@pytest.fixture
def finished(tmp_path):
    lab.run(SMALL_BITS, out=tmp_path / "run", quiet=True).close()
    return tmp_path / "run"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"}


@pytest.mark.parametrize("study", [SMALL_BITS, SMALL_FORAGE, SMALL_TASK], ids=["bits", "forage", "task"])
def test_extension_computes_only_what_is_missing(study, tmp_path, request, work):
    expected = request.getfixturevalue(f"{study.model_kind}_results")
    [(name, values)], length = study.sweep.items(), study.generations
    steps = [
        ({"settings": {name: values[1]}, "replicates": 4, "generations": 3}, 4 * 3),
        ({"settings": {name: values[1]}, "generations": 3}, 5 * 3),
        ({"settings": {name: values[1]}}, 9 * (length - 2)),  # the last stored generation is bred again
        ({}, 9 * length),
        ({}, 0),
    ]
    for changes, needed in steps:
        work.clear()
        results = lab.run(study, out=tmp_path, quiet=True, **changes)
        assert sum(work) == needed
    assert_same_results(results, expected)


@pytest.mark.parametrize(
    ("changes", "difference"),
    [
        ({"seed": 4}, "seed: stored 3, now 4"),
        ({"replicates": 8, "generations": 13}, "replicates: stored 9, now 8"),
        ({"replicates": 10, "generations": 5}, "generations: stored 12, now 5"),
        ({"settings": {"landscape.k": 2}}, "landscape.k: stored 3, now 2"),
        ({"sweep": {"mutation.rate": [0.02, 0.4]}}, "mutation.rate: stored 0.02, 0.5, now 0.02, 0.4"),
        ({"metrics": ["plastic", "fitness_median"]}, "metrics: stored"),
    ],
)
def test_any_other_change_is_refused_and_touches_nothing(finished, changes, difference):
    before = contents(finished)
    with pytest.raises(lab.InputError, match=difference):
        lab.run(SMALL_BITS, out=finished, **changes)
    assert contents(finished) == before


def test_an_unfinished_extension_can_be_taken_back(finished, bits_results, monkeypatch):
    population = lab.final_population(finished, {"mutation.rate": 0.5})
    monkeypatch.setattr(schedule, "CHECKPOINT_SECONDS", 0)
    save = PieceStore.save

    def save_and_stop(*args, **options):
        save(*args, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(PieceStore, "save", save_and_stop)
        patch.setattr("evojax_lab.sweep.dispatch.Dispatcher._save_running", lambda self: None)
        with pytest.raises(KeyboardInterrupt):
            lab.run(SMALL_BITS, generations=30, out=finished, quiet=True)
    assert list(finished.rglob("*.checkpoint.npz"))
    assert "before it was extended" in status(finished)["results.nc"]
    assert_same_results(lab.run(SMALL_BITS, out=finished, quiet=True), bits_results)
    np.testing.assert_array_equal(lab.final_population(finished, {"mutation.rate": 0.5}), population)
    assert_same_results(
        lab.run(SMALL_BITS, generations=13, out=finished, quiet=True), lab.run(SMALL_BITS, generations=13)
    )


def test_another_model_or_model_version_is_refused(finished, monkeypatch):
    with pytest.raises(lab.InputError, match="model: stored bits, now forage"):
        lab.run(SMALL_FORAGE, out=finished)
    monkeypatch.setattr(Bits, "version", 99)
    with pytest.raises(lab.InputError, match="model version: stored 2, now 99"):
        lab.run(SMALL_BITS, out=finished)


def test_unexplained_files_are_never_overwritten(finished):
    manifest = finished / "study.json"
    for text, message in [("{", "is damaged"), (json.dumps({"format_version": 99}), "has format 99")]:
        manifest.write_text(text)
        with pytest.raises(lab.InputError, match=message):
            lab.run(SMALL_BITS, out=finished)
    manifest.unlink()
    with pytest.raises(lab.InputError, match=r"holds results\.nc but no study\.json"):
        lab.run(SMALL_BITS, out=finished)


def flip_a_byte(path, other):
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_byte,
        lambda path, other: path.write_bytes(path.read_bytes()[:-30]),
        lambda path, other: path.write_bytes(b""),
        lambda path, other: shutil.copy(other, path),
    ],
)
@pytest.mark.parametrize("extend", [False, True])
def test_a_damaged_piece_is_named_and_computed_again(tmp_path, bits_results, capsys, damage, extend):
    lab.run(SMALL_BITS, out=tmp_path, generations=5 if extend else None, quiet=True).close()
    victim, *_, other = sorted(tmp_path.rglob("*.npz"))
    damage(victim, other)
    assert str(victim) in status(tmp_path)["damaged pieces"]
    assert_same_results(lab.run(SMALL_BITS, out=tmp_path, quiet=True), bits_results)
    assert f"{victim} is damaged" in capsys.readouterr().err


def test_a_damaged_results_file_is_explained_and_written_again(finished, bits_results):
    (finished / "results.nc").write_bytes(b"nonsense")
    with pytest.raises(lab.InputError, match="is damaged, or was edited"):
        lab.open_results(finished)
    assert_same_results(lab.run(SMALL_BITS, out=finished, quiet=True), bits_results)


@pytest.mark.parametrize("writes", [3, 19])
def test_a_run_resumes_after_a_full_disk(tmp_path, bits_results, monkeypatch, work, writes):
    allowed = iter(range(writes))

    def fsync(descriptor):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", fsync)
        with pytest.raises(OSError, match="No space left"):
            lab.run(SMALL_BITS, out=tmp_path, chunk=1, quiet=True)
    assert not [*tmp_path.rglob("*.tmp"), *tmp_path.glob("results.nc")]
    assert f"{writes - 1} of 18 finished" in status(tmp_path)["replicates"]
    assert_same_results(lab.run(SMALL_BITS, out=tmp_path, quiet=True), bits_results)


def test_a_second_run_of_the_same_work_is_refused(finished):
    with Folder(finished).lock("shard-0-of-1"), pytest.raises(lab.InputError, match="another run"):
        lab.run(SMALL_BITS, out=finished)


@pytest.mark.parametrize("fits", [1, 0])
def test_chunks_shrink_when_the_device_runs_out(bits_results, monkeypatch, capsys, fits):
    evolve = chunks._evolve

    def small_device(chunk, *args):
        if chunk.width > fits:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate")
        return evolve(chunk, *args)

    monkeypatch.setattr(chunks, "_evolve", small_device)
    if not fits:
        with pytest.raises(lab.InputError, match="one replicate does not fit"):
            lab.run(SMALL_BITS, quiet=True)
        return
    assert_same_results(lab.run(SMALL_BITS, quiet=True), bits_results)
    assert "going on in chunks of 1" in capsys.readouterr().err


def test_a_chunk_that_ends_beside_a_failed_one_is_stored(tmp_path, monkeypatch):
    evolve, wait = chunks._evolve, concurrent.futures.wait

    def failing_first(chunk, *args):
        if chunk.orders[0].replicates.start == 0:
            raise RuntimeError("the first replicate fails")
        return evolve(chunk, *args)

    def failures_first(futures, *args):
        return sorted(wait(futures).done, key=lambda future: not future.exception()), set()

    monkeypatch.setattr(chunks, "_evolve", failing_first)
    monkeypatch.setattr(concurrent.futures, "wait", failures_first)
    monkeypatch.setattr(dispatch, "fitted", lambda capacity, plan: capacity._replace(workers=2))
    study = lab.load("bits", settings={"population": 10, "landscape.n": 8, "landscape.k": 2}, generations=2)
    with pytest.raises(RuntimeError, match="the first replicate fails"):
        lab.run(study, replicates=2, out=tmp_path, chunk=1, quiet=True)
    assert "1 of 2 finished" in status(tmp_path)["replicates"]


def test_jobs_too_big_for_the_machine_are_refused_with_their_size(tmp_path):
    with pytest.raises(lab.InputError, match=r"need at least [\d.,]+ PB"):
        lab.run("nk-diversity", replicates=10**7, generations=10**7, out=tmp_path / "run")
    huge = {"population": 10**6, "life.count": 10_000, "world.count": 100}
    with pytest.raises(lab.InputError, match=r"one replicate needs about [\d.,]+ TB"):
        lab.run("forage-perceptron", settings=huge, replicates=1, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_results_are_read_lazily(finished):
    results = lab.open_results(finished)
    assert not isinstance(results.fitness_mean.variable._data, np.ndarray)


def test_a_run_names_its_device_and_an_unused_gpu(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(devices, "_NVIDIA_NODES", tmp_path)
    lab.run(SMALL_BITS)
    said = capsys.readouterr().err
    assert f"on {devices.local_capacity().name}" in said
    assert "unused" not in said
    (tmp_path / "nvidia0").touch()
    lab.run(SMALL_BITS, quiet=True)
    assert ("NVIDIA GPU is present but unused" in capsys.readouterr().err) == (jax.default_backend() == "cpu")


def test_no_piece_is_deleted_until_the_rename_of_its_successor_is_on_the_disk(finished, monkeypatch):
    monkeypatch.setattr(schedule, "CHECKPOINT_SECONDS", 0)
    unsynced, deleted, (replace, unlink, fsync) = set(), [], (Path.replace, Path.unlink, os.fsync)

    def replacing(path, target):
        unsynced.add(target.parent.stat().st_ino)
        return replace(path, target)

    def syncing(descriptor):
        unsynced.discard(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    def deleting(path, **options):
        if path.suffix == ".npz":
            deleted.append((".checkpoint" in path.name, path.parent.stat().st_ino in unsynced))
        unlink(path, **options)

    monkeypatch.setattr(Path, "replace", replacing)
    monkeypatch.setattr(Path, "unlink", deleting)
    monkeypatch.setattr(os, "fsync", syncing)
    lab.run(SMALL_BITS, generations=15, out=finished, quiet=True)
    assert set(deleted) == {(True, False), (False, False)}
