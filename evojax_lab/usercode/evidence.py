"""Telling whether a user's code is the code that a folder's results came from."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
import pydantic

from evojax_lab.errors import InputError
from evojax_lab.numerics.digest import CALLS_BACK, digest
from evojax_lab.numerics.paths import by_path
from evojax_lab.usercode.naming import Code
from evojax_lab.usercode.probes import Probed
from evojax_lab.usercode.source import Fingerprint, Source, read_source
from evojax_lab.version import VERSION

_MOST_OUTPUTS = 32  # kept of each array
_TOLERANCE = 1e-4  # of another device's or version's rounding


class Evidence(pydantic.BaseModel, frozen=True):
    """What a user's code computes, in one place of one group of cells."""

    name: str
    digest: str  # of its traced program
    toolchain: str  # that traced it. Another may trace the same code differently.
    rates: dict[str, float]  # with which it gave these outputs
    outputs: list[float]
    accepted: bool = False  # in place of other code
    source: Fingerprint | None = None  # which format 2 did not keep
    files: list[str] = []  # in the folder's `code`, where people can read that source


class CodeProbe(NamedTuple):
    """One place of a model that holds a user's code, from which any process can take evidence."""

    model: Probed
    place: str
    rates: dict[str, float]  # the model's
    added: frozenset[int] = frozenset()  # the numbers of the model's leaves that hold settings with a `before`

    @property
    def code(self) -> Code:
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
        known = (e.outputs for e in like if (e.digest, e.rates) == (program, self.rates) and CALLS_BACK not in program)
        numbers = next(known, None) or _summary(outputs, self.model)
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
    """Whether neither the traced program nor the outputs on fixed inputs show that the code has changed."""
    current = _current(versions)
    comparable = [version for version in current if version.toolchain == now.toolchain]
    then = (comparable or current)[-1]
    if comparable and then.digest != now.digest:
        return False
    if then.digest == now.digest and CALLS_BACK not in now.digest:
        return True
    if len(then.outputs) != len(now.outputs):
        return False
    tolerance = 1e-7 if comparable else _TOLERANCE
    return np.allclose(then.outputs, now.outputs, tolerance, 0 if comparable else tolerance * 0.1)


def doubt_about(versions: Sequence[Evidence], now: Evidence) -> str | None:
    """Say why code may not be what a folder's results came from, or return None if it is.

    The same traced program is proof, unless it calls back. Otherwise the code's source, and the values that it closes
    over, must be unchanged too, since an edit may show on none of the fixed inputs.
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
    """The stored evidence with this run's added. Refuses other code, unless it is accepted."""
    merged = {key: list(versions) for key, versions in stored.items()}
    for key, evidence in now.items():
        versions = merged.setdefault(key, [])
        if versions and (doubt := doubt_about(versions, evidence)):
            if not accept:
                raise InputError(
                    f"the code of {evidence.name} {doubt} for the results in {folder}, and nothing there was changed. "
                    "Use another folder, start this one afresh with overwrite=True, or go on despite that with "
                    + ("accept_code=True" if versions[-1].source else "accept_code=True (--accept-code in a command)")
                )
            versions.append(evidence.model_copy(update={"accepted": True}))
        elif not any(
            (version.digest, version.toolchain, version.source)
            == (evidence.digest, evidence.toolchain, evidence.source)
            for version in _current(versions)
        ):
            versions.append(evidence)
    return merged


def _current(versions: Sequence[Evidence]) -> Sequence[Evidence]:
    """The versions since the last that was accepted in place of others."""
    return versions[max((number for number, version in enumerate(versions) if version.accepted), default=0) :]


def _summary(outputs: Callable[[Any], Any], model: Probed) -> list[float]:
    """A few weighted sums of each array. Infinities and NaN count as numbers that nothing else is likely to be."""
    numbers = [0.0]  # so that no summary is empty
    quickly = {"xla_backend_optimization_level": 0}  # since it runs only once
    for array in jax.jit(
        lambda model: list(by_path(jax.tree.leaves(outputs(model))).values()), compiler_options=quickly
    )(model):
        values = np.nan_to_num(
            np.asarray(array).real.astype(np.float64).ravel(), nan=-7.7e7, posinf=9.9e9, neginf=-8.8e8
        )
        places = np.arange(len(values))
        numbers += np.bincount(places % _MOST_OUTPUTS, values * (1 + places // _MOST_OUTPUTS % 7)).tolist()
    return numbers
