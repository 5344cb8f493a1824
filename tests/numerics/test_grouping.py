import jax
import numpy as np
import pytest

from evojax_lab.numerics.grouping import like_with_like, unlike_the_last


@pytest.mark.parametrize("count", [200, 30_000], ids=["hashes differ", "hashes clash"])
def test_equal_strings_come_together(count):
    random = np.random.default_rng(count)
    strings = random.integers(0, 2**32, (count // 3, 3), np.uint32)[random.integers(0, count // 3, count)]
    columns = jax.jit(like_with_like)(strings)
    assert sorted(columns.T.tolist()) == sorted(strings.tolist())
    assert 1 + np.asarray(unlike_the_last(columns)).sum() == len(np.unique(strings, axis=0))
