"""The trial that a fused kernel must pass on a card before it is chosen there."""

import contextlib
import functools
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import jax
import jaxlib
import numpy as np
import platformdirs

from evojax_lab.kernels.digest import digest
from evojax_lab.kernels.lanes.mapping import Form

# Short random lives in a given form. Each leaf of the result has a row for each agent.
Trial: TypeAlias = Callable[[Form], Any]

_OLDEST_CARD = 8  # Ampere's compute capability
_AGREEING = 0.98  # float32 rounding tips a rare threshold, and the lives then part


def unfit_card(device: Any) -> str | None:
    """Why this device can run no fused kernel, or None if it may."""
    capability = str(getattr(device, "compute_capability", "")).partition(".")[0]
    if capability.isdigit() and int(capability) >= _OLDEST_CARD:
        return None
    return f"it needs an NVIDIA card of compute capability {_OLDEST_CARD}.0 or more, not {device.device_kind}"


def failure(trial: Trial, device: Any, form: Form = "threads") -> str | None:
    """How the kernel failed its trial on this device, or None if it passed. It may be called while tracing."""
    try:
        with jax.core.eval_context(), jax.default_device(device):
            share = _remembered(_record_of(trial, device, form), lambda: agreement(trial, form))
    except Exception as error:  # Pallas is experimental, and fails in many ways
        return f"it failed on this card: {type(error).__name__}: {str(error)[:200]}"
    return None if share >= _AGREEING else f"only {share:.0%} of its trial lives agree with the portable kernel"


def agreement(trial: Trial, form: Form) -> float:
    """The share of agents on whose every number this form and XLA agree."""
    expected, actual = (jax.tree.leaves(jax.jit(functools.partial(trial, way))()) for way in ("arrays", form))
    close = (np.isclose(a, b, rtol=1e-4, atol=1e-3, equal_nan=True) for a, b in zip(expected, actual, strict=True))
    return float(np.all([rows.reshape(len(rows), -1).all(axis=1) for rows in close], axis=0).mean())


def _record_of(trial: Trial, device: Any, form: Form) -> Path:
    """A file for this card, these versions and this kernel."""
    versions = jax.__version__, jaxlib.__version__, device.client.platform_version
    name = " ".join([device.device_kind, *versions])[:150] + " " + digest(functools.partial(trial, form))
    return platformdirs.user_cache_path("evojax-lab") / "trials" / (re.sub(r"[^\w.]+", "-", name) + ".json")


def _remembered(record: Path, measure: Callable[[], float]) -> float:
    """An error is not remembered, since it may be a passing lack of memory."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        return float(json.loads(record.read_text(encoding="utf-8"))["agreeing"])
    share = measure()
    with contextlib.suppress(OSError):
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps({"agreeing": share}), encoding="utf-8")
    return share
