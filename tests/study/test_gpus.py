"""What a run does on a GPU, with pretended GPUs."""

import json
import threading
import types

import jax
import pytest

import evojax_lab as lab
from evojax_lab.evolution import placement
from evojax_lab.lanes import trial
from evojax_lab.store.folder import Folder
from evojax_lab.sweep import chunks, devices, pools, sizing
from evojax_lab.sweep.folder_check import FolderCheck
from evojax_lab.sweep.plan import Plan, Shard
from evojax_lab.sweep.schedule import Schedule
from tests import own_models, own_parts
from tests.support import SMALL_FORAGE, assert_same_results, keys, with_mosaic


class PretendedGpu:
    platform, device_kind, compute_capability = "gpu", "Pretended A100", "8.0"

    def __init__(self, stats=None):
        self.memory_stats = lambda: stats


@pytest.fixture
def gpu(monkeypatch):
    """Kernels are chosen for `gpu.device`, whose trial fails as `gpu.failure` says. The CPU then computes."""
    gpu = types.SimpleNamespace(device=PretendedGpu(), failure=lambda model: None, trials=[])

    def placed(model, device, awaits_trial=True):
        return placement.placed(model, gpu.device, awaits_trial)._replace(
            model=placement.with_kernel(model, "portable")
        )

    def failure(short_lives, device, identity):
        gpu.trials.append(short_lives.__self__)
        return gpu.failure(short_lives.__self__)

    monkeypatch.setattr(pools.LocalPool, "capacity", lambda pool: pool._capacity._replace(platform="gpu", workers=1))
    monkeypatch.setattr(chunks, "placed", placed)
    monkeypatch.setattr("evojax_lab.sweep.execution.placed", placed)
    monkeypatch.setattr(trial, "failure", failure)
    return gpu


def kernels_of(results):
    return sorted(origin["kernel"] for origin in json.loads(results.attrs["computed_with"]))


@pytest.mark.lengthy
@with_mosaic
def test_a_failed_trial_demotes_only_its_group_and_finished_work_needs_none(gpu, tmp_path, capsys):
    gpu.failure = lambda model: "it is wrong" if model.learner.task == "none" else None
    options = {"sweep": {"learner.task": ["none", "predict"]}, "replicates": 2, "out": tmp_path, "chunk": 1}
    assert kernels_of(lab.run(SMALL_FORAGE, quiet=True, **options)) == ["fused", "portable"]
    [said] = capsys.readouterr().err.splitlines()
    assert said.endswith('learner.task = "none": the fused kernel is not used, since it is wrong')
    assert len(gpu.trials) == 2
    gpu.device = PretendedGpu()
    lab.run(SMALL_FORAGE, quiet=True, **options)
    assert len(gpu.trials) == 2


@with_mosaic
def test_a_studys_kernels_take_one_line(gpu, capsys):
    gpu.failure = lambda model: "it is wrong" if model.learner.task == "none" else None
    lab.run(SMALL_FORAGE, sweep={"learner.task": ["none", "predict"]}, replicates=2, chunk=1)
    [said] = (line for line in capsys.readouterr().err.splitlines() if "kernel" in line and "warning" not in line)
    assert said.startswith("forage-learning: fused kernel; for 1 of the cells, such as learner.rate")
    assert said.endswith("the portable kernel (arrays), the fused kernel is not used, since it is wrong")


@with_mosaic
def test_a_program_compiles_while_its_trial_runs(gpu, monkeypatch):
    is_compiling, compiled = threading.Event(), chunks.Chunk.compiled
    monkeypatch.setattr(chunks.Chunk, "compiled", lambda *arguments: is_compiling.set() or compiled(*arguments))
    monkeypatch.setattr("evojax_lab.sweep.host.cores", lambda: 4)
    gpu.failure = lambda model: None if is_compiling.wait(60) else "nothing was compiled meanwhile"
    assert kernels_of(lab.run(SMALL_FORAGE, replicates=2, chunk=1, quiet=True)) == ["fused"]


@pytest.mark.lengthy
@with_mosaic
def test_shards_on_unlike_gpus_finish_one_folder(gpu, tmp_path, forage_results, capsys):
    lab.run(SMALL_FORAGE, out=tmp_path, shard=(0, 2), chunk=1)
    assert ": fused kernel" in capsys.readouterr().err
    gpu.device = PretendedGpu()
    gpu.device.compute_capability = "7.5"
    results = lab.run(SMALL_FORAGE, out=tmp_path, shard=(1, 2), chunk=1)
    assert "compute capability 8.0 or more" in capsys.readouterr().err
    assert kernels_of(results) == ["fused", "portable"]
    assert_same_results(results, forage_results)


@pytest.mark.lengthy
def test_a_folder_that_was_begun_portable_stays_so_and_says_why(gpu, tmp_path, capsys):
    lab.run(SMALL_FORAGE, replicates=1, kernel="portable", out=tmp_path, chunk=1, quiet=True)
    assert kernels_of(lab.run(SMALL_FORAGE, replicates=2, out=tmp_path, chunk=1)) == ["portable"]
    assert "portable kernel (arrays), as asked, or as the folder began" in capsys.readouterr().err
    lab.run(own_models.Drift, replicates=1, generations=1, chunk=1)
    assert "portable kernel, the model's only one" in capsys.readouterr().err
    assert not gpu.trials


@with_mosaic
def test_a_forced_kernel_that_fails_its_trial_is_refused_before_anything_is_written(gpu, tmp_path):
    gpu.failure = lambda model: "it is wrong"
    with pytest.raises(lab.InputError, match="cannot be used, since it is wrong"):
        lab.run(SMALL_FORAGE, kernel="fused", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.lengthy
@with_mosaic
@pytest.mark.parametrize(
    ("kernel", "failure", "fuses"), [("auto", None, True), ("auto", "no", False), ("portable", None, False)]
)
def test_a_callers_own_loop_gets_the_kernel_that_a_run_would(gpu, monkeypatch, kernel, failure, fuses):
    gpu.failure = lambda model: failure
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(placement, "_default_gpu", lambda: gpu.device)
    # A size of its own, since JAX keeps what it has traced.
    model = SMALL_FORAGE.model({"learner.rate": 0.6, "network.hidden": 1, "population": 8 + fuses}, kernel)
    loop = jax.jit(jax.vmap(lambda key: jax.lax.scan(lambda s, k: model.step(k, s), model.init(key), keys(2))))
    traced = loop.trace(keys(3))
    assert ("mosaic_gpu" in traced.lower(lowering_platforms=("cuda",)).as_text()) == fuses
    assert "mosaic_gpu" not in traced.lower(lowering_platforms=("cpu",)).as_text()


@pytest.mark.lengthy
@with_mosaic
def test_a_life_that_is_not_worth_fusing_is_noted_but_not_warned_of(gpu, capsys):
    settings = {"network.kind": own_parts.sorting, "learner.rate": 0.1}
    lab.run(SMALL_FORAGE, settings=settings, replicates=1, generations=1)
    said = capsys.readouterr().err
    assert "portable kernel (float32 vmap), not fused since it uses sort in a loop" in said
    assert "warning" not in said.lower()
    assert not gpu.trials


@pytest.mark.parametrize(("stats", "memory"), [({"bytes_limit": 10**9}, 10**9), (None, 2**34), ({}, 2**34)])
def test_a_gpu_need_not_state_its_memory(monkeypatch, stats, memory):
    monkeypatch.setattr(jax, "local_devices", lambda: [PretendedGpu(stats)] * 2)
    assert devices.local_capacity() == ("2 x Pretended A100", "gpu", 2, memory)


def chunk_sizes(tmp_path, gpus, memory, **changes):
    plan = Plan(lab.load("forage-learning", **changes), Folder(tmp_path))
    schedule = Schedule(
        plan, Shard(), devices.Capacity("", "gpu", gpus, memory), None, FolderCheck(plan, Shard(), "auto", False)
    )
    sizes = {group: [] for group in plan.groups}
    while work := schedule.take([]):
        sizes[work.group].append(work.chunk.size)
    return sizes


LEARNERS = {"learner.task": "predict", "learner.forget": False, "world.tie": "first"}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [[16]] * 6),
        ({"settings": LEARNERS}, [[16]]),
        ({"settings": LEARNERS, "replicates": 500}, [[167, 167, 166]]),
        ({"settings": LEARNERS, "replicates": 4000}, [[500] * 8]),
    ],
)
def test_gpus_take_different_groups_and_share_one_only_if_it_fills_them(tmp_path, changes, expected):
    assert list(chunk_sizes(tmp_path, 8, 80 * 10**9, **changes).values()) == expected


@pytest.mark.parametrize("memory", [10**8, 10**9, 8 * 10**10])
def test_chunks_fit_a_gpus_memory_and_use_it(tmp_path, memory):
    [(group, sizes)] = chunk_sizes(tmp_path, 1, memory, settings=LEARNERS, replicates=3000).items()
    assert sum(sizes) == 3000
    assert sizes == [3000] or 0.3 * memory < max(sizes) * sizing.replicate_bytes(group, 70) <= 0.6 * memory
    assert (sizes == [3000]) == (memory > 10**10)
