import jax
import jax.numpy as jnp
import numpy as np
import pytest

from evojax_lab.lanes import mapped, mosaic, trial


@pytest.fixture(autouse=True)
def fresh_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(trial.platformdirs, "user_cache_path", lambda name: tmp_path)


def wrong_for(agents):
    return lambda form: jnp.where(jnp.arange(100) < agents * (form == "threads"), 0.0, jnp.ones((2, 100))).T


def test_a_kernel_passes_unless_more_than_a_few_agents_differ():
    assert trial.failure(wrong_for(1), jax.devices()[0]) is None
    assert "only 90% of its trial lives agree" in trial.failure(wrong_for(10), jax.devices()[0])
    assert "ZeroDivisionError" in trial.failure(lambda form: 1 / 0, jax.devices()[0])


def logistic_map(least_growth, fault):
    """It is chaotic from a growth of 3.57. The kernel on trial rounds otherwise, and adds `fault` at each step."""

    def lives(form):
        def step(_, carry):
            x, growth = carry
            return (growth * (x - x * x) + fault if form == "threads" else growth * x * (1 - x)), growth

        def life(growth):
            return jax.lax.fori_loop(0, 100, step, (jnp.float32(0.3), growth))[0]

        return mapped(life, "arrays" if form == "threads" else form)(jnp.linspace(least_growth, 4, 200))

    return lives


@pytest.mark.parametrize(
    ("least_growth", "fault", "verdict"),
    [(3.1, 0, None), (3.1, 0.002, "which rounding does not explain"), (3.9, 0, "too chaotic to tell")],
)
def test_a_trial_tells_a_fault_from_chaos(least_growth, fault, verdict):
    lives = logistic_map(least_growth, fault)
    assert np.isclose(lives("arrays"), lives("threads"), atol=1e-3).mean() < 0.9
    failure = trial.failure(lives, jax.devices()[0])
    assert failure is None if verdict is None else verdict in failure


def test_a_trial_does_not_fall_back_to_vmap(monkeypatch):
    monkeypatch.setattr(mosaic, "check", lambda program: 1 / 0)
    assert "ZeroDivisionError" in trial.failure(lambda form: mapped(jnp.sin, form)(jnp.ones(9)), jax.devices()[0])


def test_a_trial_is_remembered_by_life_and_version_even_inside_a_trace(monkeypatch, tmp_path):
    tried, verdict = [], trial.verdict
    monkeypatch.setattr(trial, "verdict", lambda *arguments: tried.append(1) or verdict(*arguments))

    def trials_after(agents):
        jax.make_jaxpr(
            lambda x: x + len(trial.failure(wrong_for(agents), jax.devices()[0], identity=str(agents)) or "")
        )(1)
        return len(tried)

    assert [trials_after(agents) for agents in (0, 0, 10, 10, 0)] == [1, 1, 2, 2, 2]
    monkeypatch.setattr(jax, "__version__", "9.9")
    assert trials_after(0) == 3
    for record in tmp_path.rglob("*.json"):
        record.write_text("{")
    assert [trials_after(0), trials_after(0)] == [4, 4]
