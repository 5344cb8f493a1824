"""A user's code is known by what it computes."""

import functools
import inspect
import json
import shutil
import typing

import equinox as eqx
import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import evojax_lab as lab
from evojax_lab.numerics.digest import CALLS_BACK, digest
from evojax_lab.usercode import evidence
from tests import own_parts
from tests.support import SMALL_BITS, SMALL_FORAGE, compilations, finish, python, slow_except

TINY = lab.load(SMALL_BITS, settings={"mutation.rate": 0.02}, replicates=2, generations=2)
# X stands for the number that is edited.
EDITS = {
    "global": "LEVEL = X\nf = lambda s: LEVEL * s.sum()",
    "table in a jit": "TABLE = np.float32([0] * 10 + [X])\nf = jax.jit(lambda s: jnp.asarray(TABLE)[s.sum()])",
    "method": "class C(typing.NamedTuple):\n a: int\n def k(self): return self.a * X\nf = lambda s: C(1).k() * s.sum()",
    "library object": "f = lambda s, bonus=optax.linear_schedule(X, 0.0, 8): bonus(s.sum().astype(float))",
    "looked up by name": "def g(s): return X * s.sum()\nf = lambda s: globals()['g'](s)",
    "rare string": "f = lambda s: jnp.where((s == np.int32([1, 0] * 5)).all(), X, 0)",
    "callback": "host = lambda s: np.float32(X * s.sum(-1))\n"
    "f = lambda s: jax.pure_callback(host, jax.ShapeDtypeStruct((), np.float32), s, vmap_method='expand_dims')",
}


def landscape(source, level):
    names = {"__name__": "edited", "jax": jax, "jnp": jnp, "np": np, "optax": optax, "typing": typing}
    exec(source.replace("X", str(level)) + "\ndef land(key, string): return f(string)", names)
    return {"settings": {"landscape.kind": names["land"]}, "quiet": True}


@pytest.mark.lengthy
@pytest.mark.parametrize("source", slow_except(EDITS, "global", "rare string", "callback"))
def test_edited_code_does_not_extend_old_results_and_the_same_code_does(source, tmp_path, lenient):
    lab.run(TINY, out=tmp_path, **landscape(source, 1))
    with pytest.raises(lab.InputError, match=r"edited:land computes something else.*with accept_code=True$"):
        lab.run(TINY, out=tmp_path, replicates=3, **landscape(source, 100))
    assert "accepted_code" not in lab.run(TINY, out=tmp_path, **landscape("'A docstring'\n" + source, 1)).attrs


@pytest.mark.parametrize("source", slow_except({name: EDITS[name] for name in ("global", "callback")}, "global"))
def test_an_edit_takes_effect_in_the_same_process(source):
    low, high = (lab.run(TINY, **landscape(source, level)).fitness_best for level in (1, 100))
    np.testing.assert_array_equal(high, 100 * low)


def test_unchanged_code_is_not_compiled_again():
    lab.run(TINY, **landscape(EDITS["global"], 1))
    with compilations() as seen:
        lab.run(TINY, **landscape(EDITS["global"], 1))
    assert not seen or jax.default_backend() != "cpu"


def test_accepted_code_is_recorded_and_replaces_the_old(tmp_path):
    lab.run(TINY, out=tmp_path, **landscape(EDITS["global"], 1))
    lab.run(TINY, out=tmp_path, replicates=3, accept_code=True, **landscape(EDITS["global"], 100))
    results = lab.run(TINY, out=tmp_path, replicates=4, **landscape(EDITS["global"], 100))
    assert results.attrs["accepted_code"] == "edited:land"
    assert (results.fitness_best[:, 0] > 10).values.tolist() == [False, False, True, True]
    with pytest.raises(lab.InputError, match="computes something else"):
        lab.run(TINY, out=tmp_path, replicates=4, **landscape(EDITS["global"], 1))


def test_under_another_version_of_jax_the_source_must_be_unchanged(tmp_path, monkeypatch):
    lab.run(TINY, out=tmp_path, **landscape(EDITS["rare string"], 1))
    traced = evidence.CodeProbe.digest
    monkeypatch.setattr(jax, "__version__", "9.9")
    monkeypatch.setattr(
        evidence.CodeProbe, "digest", lambda code_probe: traced(code_probe)[::-1]
    )  # as if traced differently
    with pytest.raises(lab.InputError, match=r"may compute something else .*traces it anew, and its source"):
        lab.run(TINY, out=tmp_path, **landscape(EDITS["rare string"], 100))
    lab.run(TINY, out=tmp_path, **landscape("# A comment\n" + EDITS["rare string"], 1))
    [versions] = json.loads((tmp_path / "study.json").read_text())["code"].values()
    assert len({version["digest"] for version in versions}) == 2


def test_pieces_of_other_code_are_not_used(tmp_path, capsys):
    for folder, level, shard in (("a", 1, 0), ("b", 100, 1)):
        lab.run(TINY, out=tmp_path / folder, shard=(shard, 2), **landscape(EDITS["global"], level))
    shutil.copytree(tmp_path / "b/pieces", tmp_path / "a/pieces", dirs_exist_ok=True)
    assert lab.run(TINY, out=tmp_path / "a", **landscape(EDITS["global"], 1)).fitness_best.max() <= 10
    assert "or to other code" in capsys.readouterr().err


PLACES = {
    "learner": (
        TINY,
        "learner.kind",
        lambda n: lambda key, genome, fitness: (jnp.where(genome == 2, n - 1, genome), 1),
    ),
    "selection": (TINY, "selection.kind", lambda n: lambda key, fitness, parents: jnp.full(parents, n)),
    "mutation": (TINY, "mutation.kind", lambda n: lambda key, genome: jnp.roll(genome, n)),
    "crossover": (TINY, "crossover.kind", lambda n: lambda key, a, b: jnp.concatenate([a[:n], b[n:]])),
    "metric": (TINY, "metrics", lambda n: lambda generation: generation.fitness[n]),
    "network": (
        SMALL_FORAGE,
        "network.kind",
        lambda n: lambda key, outputs: eqx.nn.MLP(4, outputs, 2, 1, lambda x: n * x, key=key),
    ),
    "optimiser": (SMALL_FORAGE, "learner.kind", lambda n: lambda rate: optax.sgd(rate, momentum=n / 3)),
}


@pytest.mark.parametrize("place", PLACES)
def test_an_edit_is_seen_in_every_place_by_its_digest_and_by_its_outputs(place, lenient):
    study, name, make = PLACES[place]

    def seen(number):
        model = study.model({name: make(number)})
        [where] = model.probes()
        return evidence.CodeProbe(model, where, {}).take_evidence()

    first, edited = seen(1), seen(2)
    assert evidence.doubt_about([first], seen(1)) is None
    assert not evidence.computes_alike([first], edited)
    assert not evidence.computes_alike([first], edited.model_copy(update={"toolchain": "another"}))
    assert seen(1).source.matches(first.source)
    assert not edited.source.matches(first.source)


@pytest.mark.slow
def test_a_digest_is_the_same_in_every_process():
    script = (
        "from tests.support import *; from tests.own_parts import *\n"
        "bits = [SMALL_BITS.model({'landscape.kind': kind}).landscape for kind in (Target, GIVEN)]\n"
        "forage = SMALL_FORAGE.model({'network.kind': mlp, 'learner.kind': 'optax:adam'})\n"
        "print(*(part.code.identity for part in (*bits, forage.network, forage.learner)))"
    )
    first, second = (finish(run)[0].split() for run in [python("-c", script, env={"PYTHONHASHSEED": s}) for s in "12"])
    assert first == second
    assert len(set(first)) == 4


def test_the_object_given_is_the_one_that_runs():
    def flat(key, string, level=1.0):
        return level

    kinds = [
        functools.wraps(flat)(lambda key, string, level: 2 * level),
        functools.partial(flat, level=3.0),
        lambda key, string: 4.0,
        lambda key, string: 5.0,
    ]
    study = lab.load(TINY, sweep={"landscape.kind": kinds})
    assert study.sweep["landscape.kind"][-2:] == (f"{__name__}:lambda", f"{__name__}:lambda_2")
    landscapes = [
        study.model({"landscape.kind": kind}).landscape
        for kind in (*study.sweep["landscape.kind"], own_parts.Target(bonus=6.0))
    ]
    strings = [np.zeros(10)] * 4 + [1 - landscapes[-1].init(jax.random.key(0))]
    assert [
        one.fitness(one.init(jax.random.key(0)), string) for one, string in zip(landscapes, strings, strict=True)
    ] == [2, 3, 4, 5, 6]


def test_a_slot_takes_a_built_in_part_or_a_users_alike():
    tournament = lab.evolution.Tournament
    assert TINY.model({"selection.kind": tournament}).selection == tournament()
    assert TINY.model({"selection.kind": tournament(size=5)}).selection.size == 5
    assert TINY.model({"selection.kind": "evojax_lab.evolution:Tournament"}).selection == tournament()
    model = lab.bits.Bits(
        population=6,
        landscape=own_parts.GIVEN,
        selection=tournament,
        mutation=own_parts.reverse,
        metrics=[own_parts.first_locus],
    )
    state, metrics = model.step(jax.random.key(0), model.init(jax.random.key(0)))
    assert (state.genomes.shape, "first_locus" in metrics) == ((6, 10), True)
    for build in (lambda: lab.bits.Bits(landscape=tournament()), lambda: TINY.model({"landscape.kind": tournament})):
        with pytest.raises(lab.InputError, match=r"landscape\.kind = Tournament: must be"):
            build()


def test_an_edit_is_seen_though_a_new_cell_with_a_rate_of_0_comes_first(tmp_path):
    lab.run(TINY, out=tmp_path, **landscape(EDITS["global"], 1))
    with pytest.raises(lab.InputError, match="computes something else"):
        lab.run(TINY, out=tmp_path, sweep={"mutation.rate": [0, 0.02]}, **landscape(EDITS["global"], 100))


def test_an_object_never_takes_a_name_that_other_code_has():
    halved = functools.partial(own_parts.ones, scale=np.float64(0.5))
    study = lab.load(
        TINY,
        arms={"object": {"landscape.kind": halved}, "named": {"landscape.kind": "tests.own_parts:ones"}, "plain": {}},
    )
    study = lab.load(study, settings={"landscape.kind": functools.partial(own_parts.ones, scale=3.0)})
    assert [study.model({"arm": arm}).landscape.traced_values["scale"] for arm in study.arms] == [0.5, 1, 3]


def growing(growth):
    class Growth:
        def init(self, key):
            return jnp.float32(0)

        def step(self, key, size):
            size = jax.pure_callback(lambda old: 1 + growth * np.asarray(old), size, size, vmap_method="expand_dims")
            return size, {"size": size}

    return Growth


def test_an_edit_behind_a_callback_is_seen_though_the_fixed_inputs_miss_it_and_the_source_is_kept(tmp_path):
    options = {"out": tmp_path, "replicates": 1, "quiet": True}
    lab.run(growing(1), generations=2, **options)
    with pytest.raises(lab.InputError, match="a callback hides its work, and its source or a value"):
        lab.run(growing(10), generations=3, **options)
    assert lab.run(growing(1), generations=3, **options)["size"].values.tolist() == [[1, 2, 3]]
    [kept] = (tmp_path / "code").iterdir()
    assert inspect.getsource(growing) in kept.read_text()
    assert "def test_" not in kept.read_text()


def test_any_step_that_holds_a_function_hides_its_work():
    primitive = jax.extend.core.Primitive("unheard_of")
    primitive.def_abstract_eval(lambda x, work: x)

    def nested(x):
        return jax.lax.cond(x > 0, lambda: x, jax.jit(lambda: primitive.bind(x, work=lambda x: x)))

    assert CALLS_BACK in digest(nested, 1.0)
    assert CALLS_BACK not in digest(jax.grad(jax.checkpoint(jax.nn.relu)), 1.0)


def test_a_subclass_of_a_built_in_part_is_never_replaced_by_its_parent():
    class Worst(lab.evolution.Tournament):
        def __call__(self, key, fitness, parents):
            return super().__call__(key, -fitness, parents)

    class Upturned(lab.bits.GivenNK):
        def __call__(self, key, string):
            return -super().__call__(key, string)

    for part in (Worst, Worst(size=3), functools.partial(Worst)):
        with pytest.raises(lab.InputError, match="Worst: a built-in part cannot be subclassed"):
            lab.load(TINY, settings={"selection.kind": part})
    with pytest.raises(lab.InputError, match=r"Upturned.* cannot replace the __call__"):
        lab.load("bits", settings={"landscape.kind": Upturned([[1], []], [[0, 1, 2, 3], [0, 5]])})


def test_a_built_model_keeps_its_kernel(tmp_path):
    built = SMALL_FORAGE.model({"learner.rate": 0.6}, "portable")
    assert lab.load(built).model().kernel == "portable"
    lab.run(built, out=tmp_path, replicates=1, generations=1, quiet=True)
    assert json.loads((tmp_path / "study.json").read_text())["kernel"] == "portable"
