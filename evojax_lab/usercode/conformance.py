"""Finding faults in the user's code in a model before a run, and explaining them in the user's terms."""

import traceback
from collections.abc import Sequence
from types import CodeType

import jax

from evojax_lab.errors import InputError
from evojax_lab.numerics.digest import digest
from evojax_lab.usercode.naming import Code
from evojax_lab.usercode.probes import Probed
from evojax_lab.usercode.reach import is_library_file, reachable

# Code that is not callable must have one of these: a model's method, or either of a task's.
_ENTRY_POINTS = ("step", "live", "live_together")
# The first that matches is given, and some of these errors are subclasses of the last.
_ADVICE = {
    jax.errors.TracerBoolConversionError: "it branches in Python on an array or a float setting; use jnp.where",
    jax.errors.TracerArrayConversionError: "it gives an array to NumPy; use jax.numpy",
    jax.errors.TracerIntegerConversionError: "it uses an array as a Python integer; make that an int setting",
    jax.errors.ConcretizationTypeError: "it needs an array's value while being traced; keep it a JAX array",
}


def problems(model: Probed) -> list[str]:
    """Describe the faults of a user's code that would stop a run or make its results wrong. Returns [] if it has none.

    Each piece of code is traced alone, and then within one generation, which is not compiled. An error that is not the
    user's is raised as it is, with its traceback.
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
        codes = [probe.code for probe in model.probes().values()]
        if isinstance(error, InputError) or _passed_through(error, codes):
            return [_explained(error)]
        error.add_note(
            "Your code works alone, and this error arose outside it. Please report it as evojax-lab's fault."
        )
        raise


def _problems_alone(model: Probed) -> list[str]:
    """Describe the first fault that shows when each piece of a user's code is traced on fixed inputs, if any."""
    for code, outputs in model.probes().values():
        if not callable(code.target) and not any(hasattr(code.target, name) for name in _ENTRY_POINTS):
            return [f'"{code.name}" is not a function, a class or a callable object']
        if digest(outputs, model) != digest(outputs, model):
            return ["it differs from call to call; draw random numbers from its key, and keep no state"]
    return []


def _passed_through(error: Exception, codes: Sequence[Code]) -> bool:
    """Return whether an error's traceback enters a file that defines these pieces of code, or their helpers."""
    files = {thing.co_filename for code in codes for thing in reachable(code.target) if isinstance(thing, CodeType)}
    return any(frame.filename in files for frame in traceback.extract_tb(error.__traceback__))


def _explained(error: Exception) -> str:
    """Put an error in one line, which starts with the last line of the user's that it passed through."""
    if isinstance(error, InputError):
        return str(error)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not is_library_file(frame.filename)]
    place = f"{frames[-1].filename}, line {frames[-1].lineno}: " if frames else ""
    advice = next((text for kind, text in _ADVICE.items() if isinstance(error, kind)), None)
    first_line = str(error).partition("\n")[0]
    return place + (advice or f"{type(error).__name__}: {first_line}")
