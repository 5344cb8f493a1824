"""Real processes: killed at random moments, side by side, and as a Dask cluster."""

import random
import signal
import socket
import threading
import time

import pytest

import evojax_lab as lab
from evojax_lab.study.show import as_toml
from evojax_lab.sweep import schedule
from tests.support import SMALL_BITS, assert_same_results, finish, python

LONG = lab.load(SMALL_BITS, generations=6000)
# The command line, slowed down and with frequent checkpoints, so that a signal finds it at work.
COMMAND = """
import time
from evojax_lab.cli import main
from evojax_lab.sweep import pools
from evojax_lab.sweep import schedule
schedule.CHECKPOINT_SECONDS, evolve = 0.01, pools.evolve
pools.evolve = lambda chunk, device, on, kept: evolve(chunk, device, lambda n: time.sleep(0.05) or on(n), kept)
main()
"""


@pytest.fixture(scope="module")
def unbroken():
    return lab.run(LONG, quiet=True)


@pytest.fixture
def start(tmp_path):
    study, started = tmp_path / "long.toml", []
    study.write_text(as_toml(LONG))

    def start(*options):
        started.append(python("-c", COMMAND, "run", study, "--out", tmp_path / "run", *options))
        return started[-1]

    yield start
    for process in started:
        process.kill()


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def pieces(folder):
    return set(folder.glob("run/pieces/*/*.npz"))


@pytest.mark.lengthy
def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(start, tmp_path, unbroken):
    moments = random.Random(0)
    for ending, chunk in [(signal.SIGKILL, 1), (signal.SIGTERM, 1), (signal.SIGINT, 1), (signal.SIGKILL, 1)]:
        before, process = pieces(tmp_path), start("--chunk", chunk)
        wait_for(lambda before=before, process=process: pieces(tmp_path) - before or process.poll() is not None)
        time.sleep(moments.uniform(0, 0.3))
        process.send_signal(ending)
        _, said = finish(process, -ending if ending == signal.SIGKILL else 130)
        assert ending == signal.SIGKILL or "Repeat the command to resume" in said
        assert not (tmp_path / "run/results.nc").exists()
    assert_same_results(lab.run(LONG, out=tmp_path / "run", quiet=True), unbroken)
    assert not list(tmp_path.rglob("*.tmp"))


@pytest.mark.slow
def test_overlapping_runs_side_by_side_do_not_corrupt_a_folder(start, tmp_path, unbroken):
    for process in [start("--shard", "0/2"), start("--shard", "1/2"), start("--shard", "1/3")]:
        finish(process)
    assert_same_results(lab.open_results(tmp_path / "run"), unbroken)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address, and the processes of it and two workers. None can see the results folder's path."""
    port, local = free_port(), ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    patience = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"}
    address = f"tcp://127.0.0.1:{port}"
    with (tmp_path / "cluster.log").open("w") as log:
        quiet = {"cwd": tmp_path, "stdout": log, "stderr": log}
        worker = ("-m", "distributed.cli.dask_worker", address, "--nthreads", 1, "--no-nanny", *local)
        processes = [python("-m", "distributed.cli.dask_scheduler", "--port", port, *local, env=patience, **quiet)]
        processes += [python(*worker, "--local-directory", tmp_path, **quiet) for _ in range(2)]
        yield address, processes
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.lengthy
def test_a_dask_cluster_gives_the_local_results_even_if_a_worker_dies(cluster, tmp_path, unbroken, monkeypatch):
    import distributed

    address, (_, *workers) = cluster
    monkeypatch.setattr(schedule, "CHECKPOINT_SECONDS", 0.02)
    unfinished_at_kill = []

    def kill_a_worker():
        wait_for(lambda: len(pieces(tmp_path)) >= 4)
        workers[0].kill()
        unfinished_at_kill.append(not (tmp_path / "run/results.nc").exists())

    with distributed.Client(address, timeout=120, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
        killer = threading.Thread(target=kill_a_worker, daemon=True)
        killer.start()
        results = lab.run(LONG, out=tmp_path / "run", client=client, chunk=1, quiet=True)
        killer.join()
        assert len(client.nthreads()) == 1
    assert unfinished_at_kill == [True]
    assert_same_results(results, unbroken)

    # From the command line, with a metric in a module that the worker cannot see.
    (home := tmp_path / "home").mkdir()
    (home / "cluster_parts.py").write_text("def top(generation):\n    return generation.fitness.max()\n")
    (home / "long.toml").write_text(as_toml(LONG))
    command = "run", "long.toml", "--set", "metrics=cluster_parts:top", "--replicates", 2, "--scheduler", address
    assert "Dask cluster" in finish(python("-m", "evojax_lab", *command, cwd=home))[1]
    assert (lab.open_results(home / "runs/long").top.values == unbroken.fitness_best.values[:, :2]).all()


SLOW_MODEL = """
import os, time, jax, jax.numpy as jnp, numpy as np
def wait(count):
    open(f"reached-{int(count)}", "w").close()
    time.sleep(float(os.environ["WAIT"]) if int(count) >= 3 else 0.3)
    return count
class Slow:
    def init(self, key):
        return jnp.int32(0)
    def step(self, key, count):
        return count + 1, {"count": jax.pure_callback(wait, count, count, vmap_method="sequential")}
"""


@pytest.mark.parametrize(("wait", "saves"), [("0.3", True), pytest.param("600", False, marks=pytest.mark.slow)])
def test_sigterm_saves_the_work_in_hand_and_ends_in_time_even_inside_a_generation(tmp_path, wait, saves):
    (tmp_path / "slow.py").write_text(SLOW_MODEL)
    words = "-m", "evojax_lab", "run", "slow:Slow", "--replicates", 1, "--generations", 1000, "--out", "run"
    process = python(*words, cwd=tmp_path, env={"WAIT": wait})
    wait_for(lambda: (tmp_path / "reached-3").exists() or process.poll() is not None)
    assert not pieces(tmp_path)
    process.terminate()
    process.wait(60)
    assert "Repeat the command to resume" in finish(process, 130)[1]
    assert bool(pieces(tmp_path)) == saves


@pytest.mark.slow
def test_a_nested_state_killed_and_extended_on_two_devices_ends_as_an_unbroken_run(tmp_path):
    def start(generations):
        words = "run", "tests.own_models:Nested", "--replicates", 4, "--generations", generations, "--chunk", 1
        return python("-c", COMMAND, *words, "--out", tmp_path / "run", env={"JAX_NUM_CPU_DEVICES": "2"})

    process = start(3000)
    wait_for(lambda: len(pieces(tmp_path)) > 1 or process.poll() is not None)
    process.kill()
    finish(process, -signal.SIGKILL)
    for generations in (3000, 3100):
        finish(start(generations))
    unbroken = lab.run("tests.own_models:Nested", replicates=4, generations=3100, quiet=True)
    assert_same_results(lab.open_results(tmp_path / "run"), unbroken)


@pytest.mark.slow
def test_a_broken_entry_in_the_compilation_cache_is_replaced_and_a_busy_one_is_kept(tmp_path):
    script = (
        "from evojax_lab.cli.process import configure_jax; configure_jax()\n"
        "import jax; print(jax.jit(lambda x: x + 1)(1))"
    )
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    finish(python("-c", script, env=cache))
    [entry] = tmp_path.glob("*-cache")
    busy = (
        "import filelock, jax; jax.config.update('jax_compilation_cache_max_size', 10**9)\n"
        "def acquire(*args, **options): raise filelock.Timeout('lock')\n"
        "filelock.FileLock.acquire = acquire\n"
    )
    assert "Timeout" in finish(python("-c", busy + script, env=cache))[1]
    assert entry.exists()
    entry.write_bytes(b"broken")
    out, said = finish(python("-c", script, env=cache))
    assert (out, "Error reading" in said) == ("2\n", False)
    assert len(entry.read_bytes()) > 100


@pytest.mark.slow
def test_a_clusters_troubles_each_give_one_message_that_says_how_to_go_on(cluster, tmp_path):
    import distributed

    address, processes = cluster
    (home := tmp_path / "home").mkdir()
    (home / "helper.py").write_text("")
    (home / "needy.py").write_text("import helper\nfrom tests.own_models import Drift")
    (home / "deadly.py").write_text(SLOW_MODEL.replace("time.sleep(", "count >= 3 and os._exit(1) and ("))

    def start(model):
        return python("-m", "evojax_lab", "run", model, "--replicates", 1, "--scheduler", address, cwd=home)

    def message(process, status):
        lines = finish(process, status)[1].splitlines()
        assert not [line for line in lines if "Traceback" in line]
        assert lines[-1].endswith("repeat the run to go on")
        return lines[-1]

    with distributed.Client(address, timeout=120, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
        own = lab.run("tests.own_models:Nested", client=client, quiet=True)
    assert_same_results(own, lab.run("tests.own_models:Nested", quiet=True))
    assert "No module named 'helper'" in message(start("needy:Drift"), 2)
    assert "workers keep dying" in message(start("deadly:Slow"), 1)
    waiting = start("tests.own_models:Drift")
    assert "waiting for one" in waiting.stderr.readline()
    processes[0].kill()
    [lost] = finish(waiting, 1)[1].splitlines()
    assert "scheduler was lost" in lost
    assert lost.endswith("repeat the run to go on")
