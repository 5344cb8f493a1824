"""Telling whether a user's code is the code that a folder's results came from.

A folder keeps three signs of each piece of code: the digest of its probe's traced program, a summary of that probe's
outputs, and a fingerprint of its source. An equal digest is proof. But another version of JAX may trace the same code
differently, and a callback hides its work from the trace, so then the outputs and the source must both agree.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, final

import equinox as eqx
import jax
import numpy as np
import pydantic
from jaxtyping import PyTree

from evojax_lab.errors import InputError
from evojax_lab.numerics.digest import CALLS_BACK, digest
from evojax_lab.numerics.paths import by_path
from evojax_lab.usercode.naming import Code
from evojax_lab.usercode.probes import Probed
from evojax_lab.usercode.source import Fingerprint, Source, read_source
from evojax_lab.version import VERSION

_TOLERANCE = 1e-4  # relative, for the rounding of another device or version
_SAME_TOOLCHAIN_TOLERANCE = 1e-7
# Folders store summaries of outputs, so the numbers that define a summary must not change.
_MOST_OUTPUTS = 32  # sums that are kept of each array
_WEIGHT_PERIOD = 7  # the terms of a sum are weighted 1 to 7 in rotation, so that their order counts
_FOR_NAN, _FOR_INFINITY, _FOR_MINUS_INFINITY = -7.7e7, 9.9e9, -8.8e8  # numbers that no output is likely to be


@final
class Evidence(pydantic.BaseModel, frozen=True):
    """What a user's code computes, in one place of one group of cells. A folder's manifest stores these fields.

    Attributes:
        name: The code's "module:Name".
        digest: A hash of its probe's traced program. It ends in `CALLS_BACK` if the program hides some of its work.
        toolchain: The versions and the backend that traced it. Another may trace the same code differently.
        rates: The model's traced floats, by dotted name, with which it gave `outputs`.
        outputs: A summary of what its probe returned.
        accepted: Whether the user accepted it in place of different code, with `accept_code`.
        source: The fingerprint of its source, or None in a folder of format 2, which kept none.
        files: The names of the files in the folder's `code` directory in which people can read that source.
    """

    name: str
    digest: str
    toolchain: str
    rates: dict[str, float]
    outputs: list[float]
    accepted: bool = False
    source: Fingerprint | None = None
    files: list[str] = []


class CodeProbe(NamedTuple):
    """One place of a model that holds a user's code, from which any process can take evidence.

    Attributes:
        model: The model.
        place: The code's key in `model.probes()`, such as "landscape".
        rates: The model's traced floats, by dotted name.
        added: The indices of the model's pytree leaves that hold settings with a `before`.
    """

    model: Probed
    place: str
    rates: dict[str, float]
    added: frozenset[int] = frozenset()

    @property
    def code(self) -> Code:
        """The user's code in this place."""
        return self.model.probes()[self.place].code

    def digest(self) -> str:
        """Hash the probe's traced program. Added settings are no inputs of it, so that adding one changes no digest."""
        outputs = self.model.probes()[self.place].outputs
        leaves, structure = jax.tree.flatten(self.model)
        is_added = jax.tree.unflatten(structure, [number in self.added for number in range(len(leaves))])
        constants, inputs = eqx.partition(self.model, is_added)
        return digest(lambda inputs: outputs(eqx.combine(inputs, constants)), inputs)

    def take_evidence(self, like: Sequence[Evidence] = (), source: Source | None = None) -> Evidence:
        """Take evidence of the code as it is now.

        Args:
            like: Earlier evidence. The outputs need a compilation, so they are taken from any with the same program.
            source: The code's source, if it has been read already.
        """
        code, outputs = self.model.probes()[self.place]
        source = source or read_source(code.target)
        toolchain = f"evojax-lab {VERSION}, JAX {jax.__version__}, {jax.default_backend()}"
        program = self.digest()
        same = [earlier for earlier in like if (earlier.digest, earlier.rates) == (program, self.rates)]
        known = same[0].outputs if same and CALLS_BACK not in program else None
        numbers = known or _summary(outputs, self.model)
        return Evidence(
            name=code.name,
            digest=program,
            toolchain=toolchain,
            rates=self.rates,
            outputs=numbers,
            source=source.fingerprint,
            files=sorted(source.files),
        )


def computes_alike(versions: Sequence[Evidence], now: Evidence) -> bool:
    """Return whether neither the traced program nor the outputs on fixed inputs show that the code has changed.

    Args:
        versions: A folder's evidence of the code, oldest first. There must be some.
        now: Evidence of the code as it is.
    """
    current = _current(versions)
    comparable = [version for version in current if version.toolchain == now.toolchain]
    then = (comparable or current)[-1]
    if comparable and then.digest != now.digest:
        return False
    if then.digest == now.digest and CALLS_BACK not in now.digest:
        return True
    if len(then.outputs) != len(now.outputs):
        return False
    if comparable:
        return np.allclose(then.outputs, now.outputs, rtol=_SAME_TOOLCHAIN_TOLERANCE, atol=0)
    return np.allclose(then.outputs, now.outputs, rtol=_TOLERANCE, atol=_TOLERANCE * 0.1)


def doubt_about(versions: Sequence[Evidence], now: Evidence) -> str | None:
    """Say why code may not be what a folder's results came from, or return None if it is.

    The same traced program is proof, unless it calls back. Otherwise the code's source, and the values that it closes
    over, must be unchanged too, since an edit may show on none of the fixed inputs.

    The arguments are those of `computes_alike`. The answer is a phrase that can follow the code's name in a message.
    """
    if not computes_alike(versions, now):
        return "computes something else than it did"
    current = _current(versions)
    if CALLS_BACK not in now.digest and any(version.digest == now.digest for version in current):
        return None
    sources = [version.source for version in current if version.source]
    if now.source and any(map(now.source.matches, sources)):
        return None
    cause = "a callback hides its work" if CALLS_BACK in now.digest else "this JAX or evojax-lab traces it anew"
    lack = "its source or a value that it closes over differs" if sources else "format 2 kept no source to compare"
    return f"may compute something else ({cause}, and {lack}) than it did"


def reconciled(
    stored: Mapping[str, Sequence[Evidence]], now: Mapping[str, Evidence], accept: bool, folder: object
) -> dict[str, list[Evidence]]:
    """Return a folder's evidence with whatever is new in this run's added to it.

    Args:
        stored: The folder's versions of each piece of code, oldest first, by their key in its manifest.
        now: This run's evidence, by the same keys.
        accept: Whether to go on with code that may have changed, and record it as accepted.
        folder: What messages call the folder.

    Raises:
        InputError: If some code may have changed, and `accept` is false.
    """
    merged = {key: list(versions) for key, versions in stored.items()}
    for key, evidence in now.items():
        versions = merged.setdefault(key, [])
        doubt = doubt_about(versions, evidence) if versions else None
        if doubt and not accept:
            option = "accept_code=True" if versions[-1].source else "accept_code=True (--accept-code in a command)"
            raise InputError(
                f"the code of {evidence.name} {doubt} for the results in {folder}, and nothing there was changed. "
                f"Use another folder, start this one afresh with overwrite=True, or go on despite that with {option}"
            )
        if doubt:
            versions.append(evidence.model_copy(update={"accepted": True}))
        elif not any(_is_repeat(evidence, version) for version in _current(versions)):
            versions.append(evidence)
    return merged


def _is_repeat(new: Evidence, old: Evidence) -> bool:
    """Return whether new evidence is of the same program, toolchain and source as the old, and so adds nothing."""
    return (new.digest, new.toolchain, new.source) == (old.digest, old.toolchain, old.source)


def _current(versions: Sequence[Evidence]) -> Sequence[Evidence]:
    """Return the versions from the last accepted one onwards, or all if none was accepted. Earlier ones are void."""
    first = max((number for number, version in enumerate(versions) if version.accepted), default=0)
    return versions[first:]


def _summary(outputs: Callable[[Probed], PyTree], model: Probed) -> list[float]:
    """Run a probe, and reduce each array that it returns to at most `_MOST_OUTPUTS` finite weighted sums."""

    def arrays(model: Probed) -> list[jax.Array]:
        return list(by_path(jax.tree.leaves(outputs(model))).values())

    unoptimised = {"xla_backend_optimization_level": 0}  # which compiles quickly, and it runs only once
    numbers = [0.0]  # so that no summary is empty
    for array in jax.jit(arrays, compiler_options=unoptimised)(model):
        values = np.asarray(array).real.astype(np.float64).ravel()
        values = np.nan_to_num(values, nan=_FOR_NAN, posinf=_FOR_INFINITY, neginf=_FOR_MINUS_INFINITY)
        places = np.arange(len(values))
        weights = 1 + places // _MOST_OUTPUTS % _WEIGHT_PERIOD
        numbers += np.bincount(places % _MOST_OUTPUTS, values * weights).tolist()
    return numbers
