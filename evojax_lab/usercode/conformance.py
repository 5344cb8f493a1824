"""What is wrong with the code that a user gave a model."""

import traceback
from collections.abc import Sequence
from types import CodeType

import jax

from evojax_lab.errors import InputError
from evojax_lab.numerics.digest import digest
from evojax_lab.usercode.naming import Code
from evojax_lab.usercode.probes import Probed
from evojax_lab.usercode.reach import is_library_file, reachable

_ADVICE = {
    jax.errors.TracerBoolConversionError: "it branches in Python on an array or a float setting; use jnp.where",
    jax.errors.TracerArrayConversionError: "it gives an array to NumPy; use jax.numpy",
    jax.errors.TracerIntegerConversionError: "it uses an array as a Python integer; make that an int setting",
    jax.errors.ConcretizationTypeError: "it needs an array's value while being traced; keep it a JAX array",
}


def problems(model: Probed) -> list[str]:
    """Faults of a user's code that would stop a run or make its results wrong. A generation is traced, not compiled.

    An error that is not the user's is raised as it is, with its traceback.
    """
    try:
        if found := _problems_alone(model):
            return found
    except Exception as error:  # whatever the user's code raises
        return [_explained(error)]
    try:
        jax.eval_shape(type(model).first_generation, model)
        return model.breeding_problems()
    except Exception as error:
        if isinstance(error, InputError) or _passed_through(error, [probe.code for probe in model.probes().values()]):
            return [_explained(error)]
        error.add_note(
            "Your code works alone, and this error arose outside it. Please report it as evojax-lab's fault."
        )
        raise


def _problems_alone(model: Probed) -> list[str]:
    """What shows when each piece of a user's code is called on fixed inputs."""
    for code, outputs in model.probes().values():
        if not callable(code.target) and not any(
            hasattr(code.target, name) for name in ("step", "live", "live_together")
        ):
            return [f'"{code.name}" is not a function, a class or a callable object']
        if digest(outputs, model) != digest(outputs, model):
            return ["it differs from call to call; draw random numbers from its key, and keep no state"]
    return []


def _passed_through(error: Exception, codes: Sequence[Code]) -> bool:
    """Whether an error arose inside any of these pieces of code, or inside something that they called."""
    files = {thing.co_filename for code in codes for thing in reachable(code.target) if isinstance(thing, CodeType)}
    return any(frame.filename in files for frame in traceback.extract_tb(error.__traceback__))


def _explained(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not is_library_file(frame.filename)]
    place = f"{frames[-1].filename}, line {frames[-1].lineno}: " if frames else ""
    advice = next((text for kind, text in _ADVICE.items() if isinstance(error, kind)), None)
    return place + (advice or f"{type(error).__name__}: {str(error).partition(chr(10))[0]}")
