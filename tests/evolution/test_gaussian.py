import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

import evojax_lab as lab
from evojax_lab.evolution import GaussianMutation
from tests import own_models
from tests.evolution.test_ancestry import LABELLED, one_generation
from tests.support import assert_share, keys

pytestmark = pytest.mark.usefixtures("lenient")


def test_a_share_of_the_genes_moves_by_independent_normal_steps():
    steps = np.asarray(GaussianMutation(sigma=0.5, share=0.3)(keys(1)[0], jnp.zeros((300, 300))))
    assert_share(steps != 0, 0.3)
    assert scipy.stats.kstest(steps[steps != 0] / 0.5, "norm").pvalue > 0.001
    for first, second in ((steps[1:], steps[:-1]), (steps[:, 1:], steps[:, :-1])):
        assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 4.5 / 300


def test_without_crossover_a_child_is_its_one_parent_with_every_gene_moved():
    settings = {"mutation.kind": "gaussian", "mutation.sigma": 0.01, "crossover.kind": "none"}
    before, after, first, second = one_generation(LABELLED, settings)
    np.testing.assert_array_equal(first, second)
    assert (after != before[first]).all()
    assert (after - before[first]).std() == pytest.approx(0.01, rel=0.1)


def test_whole_number_genes_are_refused():
    [problem] = lab.check_part("task", "task", own_models.Counting, settings={"mutation.kind": "gaussian"})
    assert "genome is int32" in problem
    assert "mutation.kind" in problem
