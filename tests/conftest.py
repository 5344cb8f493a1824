import sys

import hypothesis
import jax
import pytest

import evojax_lab as lab
from evojax_lab.cli import main
from evojax_lab.study.show import as_toml
from evojax_lab.sweep import chunks, pools
from tests.later_jax import changed_parameters  # noqa: F401
from tests.support import SMALL_BITS, SMALL_FORAGE, SMALL_TASK

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def bits_results():
    return lab.run(SMALL_BITS, quiet=True)


@pytest.fixture(scope="session")
def forage_results():
    return lab.run(SMALL_FORAGE, quiet=True)


@pytest.fixture(scope="session")
def task_results():
    return lab.run(SMALL_TASK, quiet=True)


@pytest.fixture
def lenient():
    """JAX's usual promotions, on every thread, for other people's libraries."""
    names = {"jax_numpy_dtype_promotion": "standard", "jax_numpy_rank_promotion": "allow"}
    strict = {name: getattr(jax.config, name) for name in names}
    for name, value in names.items():
        jax.config.update(name, value)
    yield
    for name, value in strict.items():
        jax.config.update(name, value)


@pytest.fixture
def on_cpu():
    """Compute on the CPU, for a test of what only that promises, even on a machine with a GPU."""
    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        yield


@pytest.fixture
def work(monkeypatch):
    """The replicate-generations that each chunk was asked for."""
    asked = []

    def evolve(chunk, *args):
        asked.append(chunk.size * (chunk.generations - chunk.generation))
        return chunks.evolve(chunk, *args)

    monkeypatch.setattr(pools, "evolve", evolve)
    return asked


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Run the command line in a scratch folder that holds `small.toml`. Gives what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    (tmp_path / "small.toml").write_text(as_toml(SMALL_BITS))

    def cli(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["evojax-lab", *map(str, words)])
        with pytest.raises(SystemExit) as ending:
            main()
        printed = capsys.readouterr()
        assert ending.value.code == status, printed.err
        return printed.err if status else printed.out

    return cli
