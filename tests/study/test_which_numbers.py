"""What comes back is what was computed, and nothing is lost on the way."""

import errno
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings, stateful
from hypothesis import strategies as st

import evojax_lab as lab
from evojax_lab.store import locks
from evojax_lab.store.folder import Folder
from evojax_lab.store.piece_store import PieceStore
from evojax_lab.sweep import chunks, schedule
from tests.support import SMALL_BITS, SMALL_FORAGE, assert_same_results


def run(out, **changes):
    return lab.run(SMALL_BITS, out=out, quiet=True, **changes)


def test_a_dataset_never_reads_a_later_file(tmp_path, bits_results):
    still_open, closed = run(tmp_path), lab.open_results(tmp_path)
    copied = pickle.dumps(closed)
    closed.close()
    assert run(tmp_path, sweep={"mutation.rate": [0.0, 0.02, 0.5]}).fitness_mean.shape[0] == 3
    assert_same_results(still_open, bits_results)
    for stale in (lambda: closed, lambda: pickle.loads(copied)):
        with pytest.raises(lab.InputError, match="written again since"):
            stale().fitness_mean.load()


def test_a_piece_of_another_seed_is_not_used_even_in_its_place(tmp_path, bits_results, capsys):
    for folder, seed in (("a", 3), ("b", 4)):
        run(tmp_path / folder, seed=seed, chunk=9)
    for ours, theirs in zip(*(sorted(tmp_path.glob(f"{folder}/pieces/*/*")) for folder in "ab"), strict=True):
        shutil.copy(theirs, ours)
    assert_same_results(run(tmp_path / "a"), bits_results)
    assert "belongs to another study" in capsys.readouterr().err


def test_damage_anywhere_in_the_results_is_found(tmp_path):
    run(tmp_path).close()
    sound = (path := tmp_path / "results.nc").read_bytes()
    for place in [-1, -12, *np.random.default_rng(0).integers(0, len(sound), 200)]:
        place %= len(sound)
        path.write_bytes(sound[:place] + bytes([sound[place] ^ 16]) + sound[place + 1 :])
        with pytest.raises(lab.InputError, match="is damaged"):
            lab.open_results(tmp_path)
    (tmp_path / "alone.nc").write_bytes(sound[:-999])
    with pytest.raises(lab.InputError, match="cannot be read"):
        lab.open_results(tmp_path / "alone.nc")


def test_every_device_that_worked_on_a_replicate_is_recorded(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(chunks, "origin", lambda device: {"device": "abacus"})
        run(tmp_path, generations=4)
    assert "abacus" in [origin["device"] for origin in json.loads(run(tmp_path).attrs["computed_with"])]


def test_an_error_of_the_disk_deletes_nothing(tmp_path, monkeypatch):
    run(tmp_path, generations=4)
    pieces, read = set(tmp_path.rglob("*.npz")), Path.read_bytes

    def failing(path):
        if path.suffix == ".npz":
            raise OSError(errno.EIO, "Input/output error")
        return read(path)

    monkeypatch.setattr(Path, "read_bytes", failing)
    with pytest.raises(OSError, match="Input/output"):
        run(tmp_path)
    assert pieces <= set(tmp_path.rglob("*.npz"))


def test_an_extension_that_is_running_cannot_be_taken_back(tmp_path):
    run(tmp_path, replicates=4)
    run(tmp_path, shard=(0, 2))
    with Folder(tmp_path).lock("shard-1-of-2"), pytest.raises(lab.InputError, match="Another run is at work"):
        run(tmp_path, replicates=4)
    assert Folder(tmp_path).manifest().study.replicates == 9


def test_a_stopped_first_run_can_be_scaled_down_but_not_swapped(tmp_path, bits_results):
    run(tmp_path, replicates=30, generations=20, sweep={"mutation.rate": [0.02, 0.1, 0.5]}, shard=(0, 2))
    with pytest.raises(lab.InputError, match="seed: stored 3"):
        run(tmp_path, seed=4)
    assert_same_results(run(tmp_path), bits_results)


def test_a_report_overwrites_only_what_it_wrote(tmp_path):
    run(tmp_path, metrics=["plastic"])
    (tmp_path / "figures").mkdir()
    (mine := tmp_path / "figures/plastic.png").write_text("my own")
    assert [lab.report(tmp_path).path.name for _ in range(2)] == ["report.html"] * 2
    (tmp_path / "report.html").write_text("my notes")
    assert lab.report(tmp_path).path.name == "report-2.html"
    assert (mine.read_text(), (tmp_path / "report.html").read_text()) == ("my own", "my notes")
    assert {path.name for path in tmp_path.glob("figures/p*")} == {"plastic.png", "plastic-2.png", "plastic.pdf"}


def test_replay_refuses_rules_of_another_version(tmp_path, monkeypatch):
    lab.run(SMALL_FORAGE, out=tmp_path, replicates=1, quiet=True)
    monkeypatch.setattr(lab.forage.Forage, "version", 99)
    with pytest.raises(lab.InputError, match="version 2 of the rules, and these are version 99"):
        lab.replay(tmp_path)


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS], ids=errno.errorcode.get)
def test_a_held_lock_and_a_disk_without_locks_are_named_with_their_cures(tmp_path, monkeypatch, number):
    held = pytest.raises(lab.InputError, match=r"holds .*results\.lock.*machine has died, delete that file")
    with locks.holding(tmp_path, "results", 0), held, locks.holding(tmp_path, "results", 0.05):
        pass

    def flock(*arguments):
        raise OSError(number, "No locks available")

    monkeypatch.setattr("fcntl.flock", flock)
    with pytest.raises(lab.InputError, match=r"manifest\.lock cannot be locked.*Mount the disk"):
        run(tmp_path)


@pytest.mark.lengthy
def test_whatever_befalls_a_folder_it_ends_as_one_unbroken_run_or_refuses(tmp_path_factory, bits_results, monkeypatch):
    monkeypatch.setattr(schedule, "CHECKPOINT_SECONDS", 0)
    save, outcomes = PieceStore.save, set()
    studies = st.fixed_dictionaries(
        {
            "replicates": st.sampled_from([1, 3]),
            "generations": st.sampled_from([1, 2, 5]),
            "sweep": st.sampled_from([{"mutation.rate": rates} for rates in ([0.5], [0.02, 0.5])]),
        }
    )

    def assert_unbroken(results):
        expected = bits_results.sel({dim: results[dim] for dim in results.dims})
        assert_same_results(results, expected.where(results.fitness_mean.notnull()))
        assert results.fitness_mean.notnull().all() or results.attrs["complete"] < 1

    class Life(stateful.RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.folder = tmp_path_factory.mktemp("run")

        @stateful.rule(
            study=studies, shard=st.sampled_from([None, None, (0, 2), (1, 2)]), saves=st.sampled_from([99, 99, 0, 1, 3])
        )
        def run(self, study, shard, saves):
            allowed = iter(range(saves))

            def save_or_die(*arguments, **options):
                if next(allowed, None) is None:
                    raise SystemExit
                save(*arguments, **options)

            with monkeypatch.context() as patch:
                patch.setattr(PieceStore, "save", save_or_die)
                try:
                    if (results := run(self.folder, shard=shard, **study)) is not None:
                        assert_unbroken(results)
                        outcomes.add("finished")
                except SystemExit:
                    outcomes.add("killed")
                except lab.InputError as error:
                    outcomes.add("refused" if "holds a different study" in str(error) else str(error))

        @stateful.rule(which=st.integers(0, 99), deleted=st.booleans())
        def damage(self, which, deleted):
            if files := sorted([*self.folder.rglob("*.npz"), *self.folder.glob("*.nc")]):
                data = (file := files[which % len(files)]).read_bytes()
                file.unlink()
                if not deleted:
                    file.write_bytes(data[: len(data) // 2] + b"damage" + data[len(data) // 2 + 6 :])

        @stateful.rule(partial=st.booleans())
        def reopen(self, partial):
            try:
                assert_unbroken(lab.open_results(self.folder, partial))
            except lab.InputError as error:
                outcomes.add("unreadable" if "damaged" in str(error) or "does not exist" in str(error) else str(error))

        def teardown(self):
            assert_unbroken(run(self.folder, replicates=3, generations=5))

    stateful.run_state_machine_as_test(Life, settings=settings(max_examples=12, stateful_step_count=8))
    assert outcomes == {"finished", "killed", "refused", "unreadable"}
