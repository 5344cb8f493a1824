import jax
import jax.numpy as jnp
import pytest

from evojax_lab.kernels.lanes import trial


@pytest.fixture(autouse=True)
def fresh_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(trial.platformdirs, "user_cache_path", lambda name: tmp_path)


def wrong_for(agents):
    return lambda form: jnp.where(jnp.arange(100) < agents * (form != "arrays"), 0.0, jnp.ones((2, 100))).T


def test_a_kernel_passes_unless_more_than_a_few_agents_differ():
    assert trial.failure(wrong_for(1), jax.devices()[0]) is None
    assert "only 90% of its trial lives agree" in trial.failure(wrong_for(10), jax.devices()[0])
    assert "ZeroDivisionError" in trial.failure(lambda form: 1 / 0, jax.devices()[0])


def test_a_trial_is_remembered_by_kernel_and_version_even_inside_a_trace(monkeypatch, tmp_path):
    tried, agreement = [], trial.agreement
    monkeypatch.setattr(trial, "agreement", lambda *arguments: tried.append(1) or agreement(*arguments))

    def trials_after(agents):
        jax.make_jaxpr(lambda x: x + len(trial.failure(wrong_for(agents), jax.devices()[0]) or ""))(1)
        return len(tried)

    assert [trials_after(agents) for agents in (0, 0, 10, 10, 0)] == [1, 1, 2, 2, 2]
    monkeypatch.setattr(jax, "__version__", "9.9")
    assert trials_after(0) == 3
    for record in tmp_path.rglob("*.json"):
        record.write_text("{")
    assert [trials_after(0), trials_after(0)] == [4, 4]
