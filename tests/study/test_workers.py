"""What a Dask worker does and says, on a cluster inside this process."""

import errno
import os

import jax
import pytest

import evojax_lab as lab
from evojax_lab.sweep import cluster
from evojax_lab.version import VERSION
from tests.support import SMALL_BITS, finish, python


@pytest.fixture(scope="module")
def client():
    import distributed

    options = {"processes": False, "n_workers": 1, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(host="127.0.0.1", protocol="tcp://", set_as_default=False, **options) as client:
        yield client


def fail(*arguments):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    ("place", "message"), [("evolve", "a worker on .* failed: "), ("local_capacity", "no worker could start .*")]
)
def test_a_workers_own_error_is_reported_as_its_own(client, monkeypatch, place, message):
    monkeypatch.setattr(cluster, place, fail)
    with pytest.raises(ConnectionError, match=message + r"\[Errno 28\] No space left"):
        lab.run(SMALL_BITS, client=client, quiet=True)


def test_a_worker_starts_jax_without_preallocating(client, monkeypatch):
    seen, capacity = [], cluster.local_capacity
    monkeypatch.delenv(name := "XLA_PYTHON_CLIENT_PREALLOCATE")
    monkeypatch.setattr(cluster, "local_capacity", lambda: seen.append(os.environ.get(name)) or capacity())
    client.run(cluster._machine)
    assert seen == ["false"]


@pytest.mark.slow
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="it counts on two CPU devices")
def test_all_that_a_worker_computes_is_on_its_own_device():
    script = (
        "import jax; from distributed.protocol import pickle; from evojax_lab.sweep.cluster import _on_worker\n"
        "call = pickle.dumps((lambda device: (device.id, jax.numpy.zeros(1).device.id), ()))\n"
        f"print(*_on_worker({VERSION!r}, call, 1))"
    )
    assert finish(python("-c", script, env={"JAX_NUM_CPU_DEVICES": "2"}))[0] == "1 1\n"
