"""What is wrong with the parts of a model that a user wrote."""

import re
import traceback
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from evojax_lab.errors import InputError
from evojax_lab.evolution.model import Model
from evojax_lab.evolution.mutation import OwnMutation
from evojax_lab.evolution.selection import OwnSelection
from evojax_lab.evolution.streams import substreams
from evojax_lab.kernels import draws
from evojax_lab.parts.fingerprint import in_library

_TRIALS = 8
_ADVICE = {
    jax.errors.TracerBoolConversionError: "it branches in Python on an array or a float setting; use jnp.where",
    jax.errors.TracerArrayConversionError: "it gives an array to NumPy; use jax.numpy",
    jax.errors.TracerIntegerConversionError: "it uses an array as a Python integer; make that an int setting",
    jax.errors.ConcretizationTypeError: "it needs an array's value while being traced; keep it a JAX array",
}


def problems(model: Model) -> list[str]:
    """Faults that would stop a run or make its results wrong. A generation is traced, but not compiled."""
    try:
        if _program(model) != _program(model):
            return ["it differs from call to call; draw random numbers from its key, and keep no state"]
        return list(_bad_values(model))
    except InputError as error:
        return [str(error)]
    except Exception as error:  # whatever the user's code raises
        return [_explained(error)]


def _program(model: Model) -> tuple[str, list[bytes]]:
    def generation(model: Model, key: jax.Array) -> object:
        state = model.init(key)
        return model.step_packed(key, state._replace(genomes=model.pack(state.genomes)))

    traced = jax.make_jaxpr(generation)(model, jax.random.key(0))
    constants = [np.asarray(c).tobytes() for c in traced.consts if not jnp.issubdtype(c.dtype, jax.dtypes.prng_key)]
    return re.sub(r"0x\w+", "", str(traced)), constants


def _bad_values(model: Model) -> Iterator[str]:
    keys, population = substreams(jax.random.key(0), _TRIALS), model.population
    if isinstance(model.selection, OwnSelection):
        chosen = np.asarray(
            jax.vmap(lambda key: model.selection(key, draws.unit(draws.words(key, (population,))), population))(keys)
        )
        if chosen.min() < 0 or chosen.max() >= population:
            yield f"its indices run from {chosen.min()} to {chosen.max()}, in a population of {population}"
    if isinstance(mutation := getattr(model, "mutation", None), OwnMutation):
        mutated = jax.vmap(mutation, (0, None))(keys, model.init(keys[0]).genomes[:256])
        if not np.array_equal(model.unpack(model.pack(mutated)), mutated):
            yield "it makes genes that the model's genomes cannot hold, or NaN"


def _explained(error: Exception) -> str:
    frames = [
        (f, line) for f, line in traceback.walk_tb(error.__traceback__) if not in_library(f.f_globals.get("__name__"))
    ]
    place = f"{frames[-1][0].f_code.co_filename}, line {frames[-1][1]}: " if frames else ""
    advice = next((text for kind, text in _ADVICE.items() if isinstance(error, kind)), None)
    return place + (advice or f"{type(error).__name__}: {str(error).partition(chr(10))[0]}")
