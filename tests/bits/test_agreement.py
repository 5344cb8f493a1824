import pytest

from tests.reference.agreement import LIMIT, scores


@pytest.mark.lengthy
@pytest.mark.parametrize(("per", "guesses"), [("genome", 10), pytest.param("locus", 0, marks=pytest.mark.slow)])
def test_the_model_agrees_with_the_c_baseline(per, guesses):
    scored = scores("nk", {"mutation.per": per, "learner.guesses": guesses}, replicates=100, last_generation=100)
    assert len(scored) > 25
    assert scored.z.abs().max() < LIMIT, scored
