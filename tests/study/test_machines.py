"""Sizing for containers, job schedulers and clusters."""

import pytest

from evojax_lab.sweep import host
from evojax_lab.sweep.cluster import Machine, slots_of
from evojax_lab.sweep.devices import Capacity
from tests.support import SMALL_BITS


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": "1000000", "job/step/memory.max": "max", "job/cpu.max": "50000 100000"}),
        (
            "5:memory:/job/step\n3:cpu,cpuacct:/job\n0::/",
            {"memory/job/memory.limit_in_bytes": "1000000", "memory/memory.limit_in_bytes": str(2**63 - 4096)}
            | {"cpu,cpuacct/job/cpu.cfs_quota_us": "50000", "cpu,cpuacct/job/cpu.cfs_period_us": "100000"}
            | {"cpu,cpuacct/cpu.cfs_quota_us": "-1", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
        ),
    ],
    ids=["v2", "v1"],
)
def test_a_control_groups_limits_are_the_machines(tmp_path, monkeypatch, membership, files):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(host, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(host, "_CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(8), raising=False)
    assert (host.memory(), host.cores()) == (10**6, 1)


def test_a_large_tournament_counts_toward_memory():
    model = SMALL_BITS.model({"selection.kind": "tournament", "selection.size": 1024, "population": 10**5})
    assert model.footprint().working_bytes > 8 * 1024 * 10**5


def test_a_gpu_worker_gets_one_chunk_at_a_time_on_a_gpu_of_its_own():
    two_gpus, one_gpu = (Capacity("", "gpu", gpus, 1) for gpus in (2, 1))
    machines = {name: Machine(two_gpus, ("node", ""), 16) for name in "abc"}
    machines |= {"d": Machine(one_gpu, ("other", "3"), 16), "e": Machine(Capacity("", "cpu", 64, 1), ("third", ""), 2)}
    assert slots_of(machines) == [("a", 0), ("b", 1), ("d", 0), ("e", 0), ("e", 0)]
