import pytest

from tests.reference.agreement import LIMIT, scores


@pytest.mark.lengthy
@pytest.mark.parametrize(
    "cell",
    [
        {"world.tie": "smallest_angle", "network.hidden": 0},
        {"world.tie": "greatest_angle", "learner.rate": 0.6, "learner.forget": False},
    ],
)
def test_the_model_agrees_with_the_c_baseline(cell):
    scored = scores("forage", cell, replicates=24, last_generation=10)
    assert len(scored) == 8
    assert scored.z.abs().max() < LIMIT, scored
