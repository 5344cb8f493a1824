"""The trial that a fused kernel must pass on a GPU before it is chosen there."""

import concurrent.futures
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

from evojax_lab.lanes.forms import Form
from evojax_lab.lanes.mapping import without_fallback
from evojax_lab.lanes.primitives import is_threefry_key
from evojax_lab.numerics.digest import hash_of

# Short random lives in a given form. Each leaf of the result has a row for each agent.
Trial: TypeAlias = Callable[[Form], Any]

_OLDEST_GPU = 8  # Ampere's compute capability
_SPARED = 0.02  # the share of lives that may differ by any amount, since rounding tips a rare threshold
_RELATIVE, _ABSOLUTE = 1e-4, 1e-3  # the tolerance, in units of which distances are measured
_CALM_SHARE, _CALM_DISTANCE = 0.25, 30  # so many lives must stay so near when nudged, or a fault could hide


def unfit_gpu(device: Any) -> str | None:
    """Return why this device can run no fused kernel, or None if it may."""
    capability = str(getattr(device, "compute_capability", "")).partition(".")[0]
    if capability.isdigit() and int(capability) >= _OLDEST_GPU:
        return None
    return f"it needs an NVIDIA GPU of compute capability {_OLDEST_GPU}.0 or more, not {device.device_kind}"


def failure(trial: Trial, device: Any, form: Form = "threads", identity: str | None = None) -> str | None:
    """Return how the kernel failed its trial on this device, or None if it passed. It may be called while tracing.

    If an `identity` is given, which must differ between any two lives, the verdict is remembered on the disk.
    """
    judge = functools.partial(verdict, trial, form)
    try:
        with jax.core.eval_context(), jax.default_device(device), without_fallback():
            return judge() if identity is None else _remembered(_record_of(identity, device), judge)
    except Exception as error:  # Pallas is experimental, and fails in many ways
        return f"it failed on this GPU: {type(error).__name__}: {str(error)[:200]}"


def verdict(trial: Trial, form: Form) -> str | None:
    """Compare the trial's lives in this form with those on XLA's arrays. Return what is wrong, or None.

    Two kernels round differently, and a chaotic life magnifies that. So where they disagree, the lives are run once
    more with each rounding error made larger. The kernel passes if it strays no further than those lives do.
    """
    expected, actual = _lives(trial, "arrays", form)
    distances = np.sort(_distances(expected, actual))
    spared = int(_SPARED * len(distances))
    judged = distances[: len(distances) - spared]
    if judged[-1] <= 1:
        return None
    chaos = np.sort(_distances(expected, *_lives(trial, "nudged")))
    agreeing = f"only {np.mean(distances <= 1):.0%} of its trial lives agree with the portable kernel"
    if (judged > np.maximum(1, 2 * chaos[spared:])).any():
        return f"{agreeing}, which rounding does not explain"
    if chaos[int(_CALM_SHARE * len(chaos))] > _CALM_DISTANCE:
        return f"{agreeing}, and they are too chaotic to tell rounding from a fault"
    return None


def _lives(trial: Trial, *forms: Form) -> list[np.ndarray]:
    """Run the trial in each form. They are traced in this thread, whose settings they need, and compiled in others."""
    with concurrent.futures.ThreadPoolExecutor() as compilers:
        programs = [compilers.submit(jax.jit(functools.partial(trial, form)).lower().compile) for form in forms]
    return [_as_rows(program.result()()) for program in programs]


def _as_rows(lives: Any) -> np.ndarray:
    """Return a row of all its numbers for each agent."""
    leaves = jax.tree.leaves(lives)
    plain = (jax.random.key_data(leaf) if is_threefry_key(leaf) else leaf for leaf in leaves)
    return np.concatenate([np.asarray(leaf, np.float64).reshape(len(leaf), -1) for leaf in plain], axis=1)


def _distances(expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """Return each agent's largest difference, in units of the tolerance."""
    with np.errstate(invalid="ignore"):
        scaled = np.abs(actual - expected) / (_ABSOLUTE + _RELATIVE * np.abs(expected))
    is_same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(is_same, 0, np.nan_to_num(scaled, nan=np.inf, posinf=np.inf)).max(axis=1)


def _record_of(identity: str, device: Any) -> Path:
    """Return the file that remembers the verdict on a life, for this GPU and for the code that makes its kernel."""
    versions = jax.__version__, jaxlib.__version__, device.client.platform_version
    source = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    name = " ".join([device.device_kind, *versions])[:150] + " " + hash_of([identity, source])
    return platformdirs.user_cache_path("evojax-lab") / "trials" / (re.sub(r"[^\w.]+", "-", name) + ".json")


def _remembered(record: Path, judge: Callable[[], str | None]) -> str | None:
    """Return the recorded verdict, or else judge and record it. An error is not recorded, since it may pass."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        return json.loads(record.read_text(encoding="utf-8"))["failure"]
    found = judge()
    with contextlib.suppress(OSError):
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps({"failure": found}), encoding="utf-8")
    return found
