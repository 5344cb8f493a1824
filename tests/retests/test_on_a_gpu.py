"""The programs of retests and stop rules that a GPU would take."""

import jax
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.evolution.caching import ByStructure
from evojax_lab.evolution.placement import with_kernel
from evojax_lab.retests import programs
from evojax_lab.retests.stored_run import Populations
from evojax_lab.sweep.chunks import Chunk, Order
from evojax_lab.sweep.stops import Stop
from tests.support import SMALL_BITS, SMALL_FORAGE, SMALL_TASK, with_mosaic

pytestmark = pytest.mark.slow


def is_fused(jitted, *arguments):
    return "mosaic_gpu" in jitted.trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()


@with_mosaic
@pytest.mark.parametrize("study", [SMALL_BITS, SMALL_FORAGE, SMALL_TASK], ids=lambda study: study.model_kind)
def test_retests_and_stop_rules_keep_the_fused_kernel(study):
    cell = study.model({axis: values[-1] for axis, values in study.sweep.items()})
    model = with_kernel(cell.generic("gpu"), "auto", "threads")
    arrays = {path: np.zeros((3, *like.shape), like.dtype) for path, like in model.stored_shapes().items()}
    populations, count, seed = (
        Populations(np.arange(3, dtype=np.uint32), np.ones(3, np.int32), arrays),
        np.int32(3),
        np.uint32(0),
    )
    last = programs._last_generation_program(ByStructure(model), "gpu")
    assert is_fused(last._jitted, model, populations, count, seed, seed)
    for agents in (populations, populations.only(np.zeros(3, int))):
        held_out, shape = programs._held_out_program(ByStructure(model), "gpu", agents is not populations)
        assert is_fused(held_out._jitted, model, agents, seed, count, *np.zeros((2, *shape), np.uint32))

    rule = lab.load(study, stop={"metric": "fitness_mean", "above": 1}).stop
    chunk = Chunk((Order("", cell, range(3), None),), 0, 9, 3, np.inf, stop=Stop.of(rule, model.recorded))
    batch, jitted = chunk.batch(like=model), chunk.programs(model, "gpu")._jitted
    assert is_fused(jitted["advance"], batch, *jax.eval_shape(jitted["start"], batch, count), count, count)


def test_a_tasks_champions_score_alike_under_vmap(tmp_path):
    """On a CPU they otherwise take a program of their own."""
    for kernel in ("auto", "vmap"):
        lab.run(SMALL_TASK, generations=1, kernel=kernel, out=tmp_path / kernel, quiet=True)
    on_lanes, plain = (lab.retest(tmp_path / kernel, environments=5, quiet=True) for kernel in ("auto", "vmap"))
    np.testing.assert_allclose(on_lanes.fitness_mean, plain.fitness_mean, rtol=1e-5)
