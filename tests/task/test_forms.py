"""A user's lives in a run: the form that they take, and numbers that do not depend on how the run is cut."""

import json
import os

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import evojax_lab as lab
from evojax_lab import lanes
from evojax_lab.evolution import placement
from evojax_lab.sweep import chunks, programs
from tests.support import SMALL_FORAGE, assert_same_results, finish, keys, python, slow_except

pytestmark = pytest.mark.usefixtures("lenient")


class Recurrent(eqx.Module):
    """It is chaotic, and mixes a replicate's numbers with an agent's, so any change in rounding shows."""

    width: int = 3
    sorts: bool = False
    pull: float = 0.3

    def genome(self, key):
        return 2 * jax.random.normal(key, (self.width, self.width)) / self.width**0.5

    def environment(self, key):
        return jax.random.normal(key, (self.width,))

    def live(self, key, weights, place):
        def step(x, _):
            return jnp.tanh(weights @ x + place * jnp.sin(place) + self.pull * place.sum()), x[0]

        seen = lax.scan(step, place, length=200)[1]
        return (jnp.sort(seen)[:10] if self.sorts else seen).sum() + self.pull * place[0]


def study(population=10, **sizes):
    settings = {"task.kind": Recurrent, "population": population} | {f"task.{n}": v for n, v in sizes.items()}
    return lab.load("task", settings=settings, replicates=9, generations=4)


def forms_of(results):
    return sorted({origin["form"] for origin in json.loads(results.attrs["computed_with"])})


CASES = {
    "shared tiles": ("tiles", {}),
    "vmap": ("vmap", {"sorts": True}),
    "tiles of its own": ("tiles", {"population": 120}),
    "one at a time": ("one at a time", {"width": 220, "sorts": False}),
}


@pytest.mark.lengthy
@pytest.mark.parametrize("case", slow_except(CASES, "shared tiles", "vmap"))
def test_the_numbers_depend_on_neither_chunks_nor_extension(case, tmp_path):
    form, sizes = case
    unbroken = lab.run(study(**sizes), quiet=True)
    assert forms_of(unbroken) == [form]
    lab.run(study(**sizes), replicates=1, generations=2, out=tmp_path, quiet=True).close()
    assert_same_results(lab.run(study(**sizes), out=tmp_path, quiet=True), unbroken)
    assert_same_results(lab.run(study(**sizes), chunk=1, quiet=True), unbroken)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="it takes a process off all cores but one")
def test_the_numbers_do_not_depend_on_the_cores():
    script = """
import os, sys
if sys.argv[1] == "one":
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
import evojax_lab as lab
from tests.task.test_forms import study
for sizes, kernel in (({}, "auto"), ({"width": 400}, "auto"), ({"width": 400}, "vmap")):
    print(lab.run(study(**sizes), kernel=kernel, replicates=3, quiet=True).fitness_mean.values.tolist())
"""
    one, every = (python("-c", script, cores) for cores in ("one", "all"))
    assert finish(one)[0] == finish(every)[0]


def test_a_folder_keeps_its_form_when_a_later_version_would_choose_another(tmp_path, monkeypatch, capsys):
    lab.run(study(), replicates=1, out=tmp_path, quiet=True).close()
    assert list(json.loads((tmp_path / "study.json").read_text())["forms"].values()) == ["tiles"]
    choose = placement._chosen
    monkeypatch.setattr(placement, "_chosen", lambda *facts: choose(*facts)._replace(form="small blocks"))
    assert forms_of(lab.run(study(), replicates=2, out=tmp_path, quiet=True)) == ["tiles"]
    assert study().model().portable_form("cpu") == "small blocks"
    assert not capsys.readouterr().err


def test_the_kernel_vmap_rewrites_nothing_and_a_folder_keeps_it(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(lanes.mapping, "run_in_form", lambda *_: pytest.fail("it was rewritten"))
    monkeypatch.setattr(lanes, "choose", lambda *_: pytest.fail("it was read"))
    sizes = {"population": 11}  # of its own, since JAX keeps what it has traced
    lab.run(study(**sizes), replicates=1, kernel="vmap", out=tmp_path, quiet=True).close()
    results = lab.run(study(**sizes), replicates=2, out=tmp_path, quiet=True)
    assert (results.attrs["kernel"], forms_of(results)) == ("vmap", ["vmap"])
    assert not capsys.readouterr().err


@pytest.mark.slow
def test_forage_gives_its_numbers_when_jax_renames_a_parameter_of_scan(forage_results, changed_parameters):
    changed_parameters("scan", renamed={"reverse": "backwards"})
    programs._programs.cache_clear()
    model = SMALL_FORAGE.model({"learner.rate": 0.6})
    assert [step.name for step in model.traced_life().program("tiles").opaque_steps()] == ["scan"]
    results = lab.run(SMALL_FORAGE, quiet=True)
    programs._programs.cache_clear()
    np.testing.assert_array_equal(results.fitness_mean, forage_results.fitness_mean)
    np.testing.assert_allclose(results.prediction_error, forage_results.prediction_error, rtol=1e-4)


def test_a_life_that_lanes_cannot_read_takes_vmap_and_the_run_says_why(capsys):
    class Loud(Recurrent):
        def live(self, key, weights, place):
            jax.debug.callback(lambda: None)
            return weights.sum()

    lab.run("task", settings={"task.kind": Loud, "population": 4}, replicates=1, generations=1, quiet=True)
    assert "lives run under vmap, not on lanes, since it has side effects" in capsys.readouterr().err


def test_a_gpu_compiles_a_life_off_lanes_for_one_width_and_without_autotuning(monkeypatch):
    model, widths, options = placement.with_kernel(study(sorts=True).model(), "auto", "float32 vmap"), set(), []
    monkeypatch.setattr(programs, "accepted", lambda asked: options.append(asked) or {})
    for replicates in (1, 3, 5000):
        batch = chunks.Chunk.of(model, replicates, 2).batch(like=model)
        on_gpu = programs.Programs("gpu", 32, replicates, model.batching("gpu"))
        state = on_gpu._jitted["start"].eval_shape(batch, 0)
        lowered = on_gpu._jitted["advance"].lower(batch, *state, jnp.int32(0), jnp.int32(1)).as_text()
        widths.add(tuple(line.rpartition(" : ")[2] for line in lowered.splitlines() if "dot_general" in line))
    assert len(widths) == 1
    assert f"tensor<{model.batching('gpu').fixed}x10x3x3xf32>" in str(widths)
    assert {"xla_gpu_autotune_level": 0} in options


def test_a_direct_call_gives_the_numbers_of_one_inside_jit():
    model, key = study().model(), keys(1)[0]
    population = model.init(key)[:2]
    np.testing.assert_array_equal(
        model.evaluate(key, *population).fitness, jax.jit(model.evaluate)(key, *population).fitness
    )
