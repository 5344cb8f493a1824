"""Tuples, and the fields of a nested dataclass, as settings."""

import dataclasses
import functools
import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import pytest

import evojax_lab as lab
from evojax_lab.store.folder import Folder
from evojax_lab.study.show import as_toml
from evojax_lab.study.stored import names_of_objects
from evojax_lab.study.study import Study
from evojax_lab.sweep.plan import Plan
from evojax_lab.usercode.naming import Code
from tests.support import assert_same_results


class Wind(NamedTuple):
    gusts: int = 1


@dataclasses.dataclass(frozen=True)
class Physics:
    gravity: float = 10
    limit: float = math.inf
    wind: Wind = Wind()  # noqa: RUF009


class Falling(eqx.Module):
    hidden: tuple[int, ...] = (2, 2)
    params: Physics = eqx.field(default_factory=Physics)

    def genome(self, key):
        return jax.random.uniform(key, (sum(self.hidden),), jnp.float32)

    def live(self, key, genome, environment):
        pull = (
            self.params.gravity if self.params.gravity < self.params.limit else 0
        )  # which a traced float would refuse
        return len(genome) + 100 * pull + 10_000 * self.params.wind.gusts


class Wider(Falling):
    hidden: tuple[int, ...] = (5,)


FALLING = lab.load("task", settings={"task.kind": Falling, "population": 2}, replicates=1, generations=1)


@pytest.mark.lengthy
def test_they_are_swept_stored_and_found_again(tmp_path):
    settings, sweep = {"task.params.gravity": 1.5, "task.params.wind.gusts": 2}, {"task.hidden": [[2, 2], (3,)]}
    results = lab.run(FALLING, settings=settings, sweep=sweep, out=tmp_path, quiet=True)
    assert results["task.hidden"].values.tolist() == ["[2, 2]", "[3]"]
    assert results.fitness_mean.values.ravel().tolist() == [20_154, 20_153]
    assert lab.compare(results, "fitness_mean", {"task.hidden": (2, 2)})["difference"].tolist() == [-1]
    legend = lab.plot(results, labels={(2, 2): "deep", (3,): "wide"}).legends[0]
    assert [text.get_text() for text in legend.get_texts()][:2] == ["deep", "wide"]
    assert lab.final_population(tmp_path, {"task.hidden": [3]}).shape == (2, 3)
    assert lab.load(tmp_path).sweep == {"task.hidden": ((2, 2), (3,))}


def test_files_and_flags_give_them(cli, tmp_path):
    study = lab.load(FALLING, settings={"task.hidden": [4, 1]}, sweep={"task.params.gravity": [1.0, 2.5]})
    (tmp_path / "mine.toml").write_text(as_toml(study))
    assert lab.load("mine.toml").model({"task.params.gravity": 2.5}).task.instance == Falling((4, 1), Physics(2.5))
    assert "hidden = [7, 8] " in cli("show", "mine.toml", "--set", "task.hidden=[7,", "8]")
    assert "task.hidden = [[7, 8], [9]]" in cli("show", "mine.toml", "--sweep", "task.hidden=[7,8],[9]")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task.hidden": 40}, "task.hidden = 40: must be a list, of which each item is a whole number"),
        ({"task.hidden": [40, 0.5]}, r"task\.hidden\[1\] = 0\.5: must be a whole number"),
        ({"task.params.gravty": 1}, r"did you mean task\.params\.gravity"),
        ({"task.params.limit": 1}, "unknown setting"),
    ],
)
def test_bad_values_are_refused(settings, message):
    with pytest.raises(lab.InputError, match=message):
        lab.load(FALLING, settings=settings)


def test_at_their_defaults_cells_keep_the_names_that_they_had_without_them(tmp_path, monkeypatch):
    def names():
        return Plan(lab.load(FALLING, sweep={"task.kind": [Falling, Wider]}), Folder(tmp_path)).contents.cells

    now = names()
    monkeypatch.setattr(Code, "compound_defaults", {})
    assert names() == now


def test_an_edited_default_is_not_mixed_with_stored_results(tmp_path, monkeypatch):
    def ones(key, string, weights=(1, 2)):
        return string[: len(weights)].sum()

    study = lab.load("bits", settings={"landscape.kind": ones, "population": 2}, replicates=1, generations=1)
    stored = lab.run(study, out=tmp_path, quiet=True).load()
    monkeypatch.setattr(ones, "__defaults__", ((1, 2, 3),))
    with pytest.raises(lab.InputError, match=r"landscape.weights: stored \[1, 2\], now \[1, 2, 3\]"):
        lab.run(study, out=tmp_path)
    assert_same_results(lab.open_results(tmp_path), stored)
    # With the value that the run had, the edit changes nothing, so the folder extends.
    longer = lab.run(study, settings={"landscape.weights": (1, 2)}, generations=2, out=tmp_path, quiet=True)
    assert longer.fitness_mean[0, 0] == stored.fitness_mean[0, 0]


@pytest.mark.lengthy
def test_a_tuple_that_a_partial_binds_comes_back_from_the_folder(tmp_path):
    study = lab.load(FALLING, settings={"task.kind": functools.partial(Falling, hidden=(3,))})
    lab.run(study, out=tmp_path, quiet=True).close()
    assert lab.champion(tmp_path).shape == (3,)
    assert lab.run(tmp_path, out=tmp_path, generations=2, quiet=True).fitness_mean.values.tolist() == [[11_003] * 2]


def scaled(key, string, scale=1.0, weights=(1, 2), table=None):
    return scale * string.sum()


def best(generation, scale=1.0):
    return scale * generation.fitness.max()


@functools.wraps(scaled)
def doubled(*args, **keywords):
    return 2 * scaled(*args, **keywords)


class Fieldless(eqx.Module):
    def __call__(self, key, string):
        return string.sum()


@pytest.mark.parametrize(
    ("settings", "is_object"),
    [
        ({"landscape.kind": scaled}, False),
        ({"landscape.kind": Fieldless()}, False),
        ({"landscape.kind": functools.partial(scaled, scale=2.0, weights=(3,))}, False),
        ({"landscape.kind": functools.partial(scaled, table=[1])}, True),
        ({"landscape.kind": doubled}, True),
        ({"metrics": [functools.partial(best, scale=2.0)]}, True),
    ],
)
def test_code_is_an_object_if_its_name_and_settings_do_not_bring_it_back(settings, is_object):
    assert bool(names_of_objects(Study("", "bits").changed(settings))) == is_object


def test_an_object_with_only_nested_fields_is_not_loaded_as_its_class(tmp_path):
    lab.run(FALLING, settings={"task.kind": Falling(params=Physics(gravity=1))}, out=tmp_path, quiet=True).close()
    with pytest.raises(lab.InputError, match="as an object"):
        lab.load(tmp_path)


def test_a_whole_dataclass_is_refused_with_one_of_its_fields():
    with pytest.raises(lab.InputError, match=r"set each of its fields, such as task\.params\.gravity"):
        lab.load(FALLING, settings={"task.params": Physics()})


@pytest.mark.slow
def test_gymnaxs_parameters_are_settings(lenient):
    cart_pole = pytest.importorskip("gymnax.environments.classic_control.cartpole")

    class Pole(Falling):
        params: cart_pole.EnvParams = cart_pole.EnvParams()

        def live(self, key, genome, environment):
            return self.params.gravity

    model = lab.load(FALLING, settings={"task.kind": Pole, "task.params.gravity": 1.6}).model()
    assert model.task.instance.params == cart_pole.EnvParams(gravity=1.6)


def windy_network(key, outputs, wind=Wind()):  # noqa: B008
    return eqx.nn.MLP(4, outputs, width_size=wind.gusts, depth=1, use_bias=False, use_final_bias=False, key=key)


def test_a_network_gets_its_nested_settings_whole():
    study = lab.load("forage", settings={"network.kind": windy_network})
    assert [study.model({"network.wind.gusts": gusts}).genes for gusts in (1, 3)] == [6, 18]
