"""Anything with a pure `init` and `step`, as the runner needs it."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from evojax_lab.errors import InputError, unknown
from evojax_lab.evolution.caching import ByStructure, traced_cost
from evojax_lab.evolution.metrics import Metric, Metrics, as_metric
from evojax_lab.evolution.runnable import Footprint, Runnable
from evojax_lab.numerics.cost import size_in_bytes
from evojax_lab.numerics.paths import Arrays, by_path, from_paths
from evojax_lab.settings.part import UserPart
from evojax_lab.usercode.constants import closed_over_tracers, first_change
from evojax_lab.usercode.dtypes import lossless_dtype
from evojax_lab.usercode.naming import Code
from evojax_lab.usercode.probes import Probe, fixed_keys, identified


class UserModel(UserPart, Runnable):
    """It carries its state as it is stored, so the runner meets only plain arrays."""

    version: ClassVar[int] = 1
    known_metrics: ClassVar[Mapping[str, Metric]] = {}
    metrics: Sequence[str] = eqx.field(default=(), static=True, kw_only=True)  # empty for all that `step` gives

    def __post_init__(self) -> None:
        for method in ("init", "step"):
            if not hasattr(getattr(self.code.target, "func", self.code.target), method):
                raise InputError(
                    f'"{self.code.name}" is no model: it needs init(key) and step(key, state), and lacks {method}'
                )
        object.__setattr__(self, "metrics", tuple(self.metrics))
        object.__setattr__(self, "code", identified(self).get("model", self.code))

    @classmethod
    def choose_metrics(cls, asked: Sequence[str | Code]) -> tuple[str | Code, ...]:
        for code in (metric for metric in asked if isinstance(metric, Code)):
            raise InputError(f'the metric "{code.name}" needs a built-in model; let your model\'s step give it instead')
        return tuple(sorted(set(map(str, asked))))

    def begin(self, key: PRNGKeyArray, generation: ArrayLike) -> tuple[Array, Arrays]:
        """What is fixed is the key that `init` was given."""
        return key, by_path(self._init(key)[0])

    def advance(
        self, key: PRNGKeyArray, fixed: PRNGKeyArray, carried: Arrays, generation: Array, measuring: Array | None
    ) -> tuple[Arrays, Metrics]:
        state, metrics = self._step(key, fixed, carried)
        named = {name.lower(): name for name in metrics}
        for name in set(self.metrics) - named.keys():
            raise unknown("metric", name, metrics)
        kept = (name for name in metrics if name.lower() in self.metrics or not self.metrics or name == "evaluations")
        return state, {name: metrics[name] for name in kept}

    def stored(self, carried: Arrays) -> Arrays:
        return carried

    def restored(self, carried: Arrays, arrays: Arrays) -> Arrays:
        return {path: jnp.asarray(arrays.get(path, array), array.dtype) for path, array in carried.items()}

    def footprint(self) -> Footprint:
        stored, cost = size_in_bytes(self.stored_shapes()), traced_cost(ByStructure(self))
        return Footprint(stored, 5 * stored + cost.working_bytes + 1, cost.operations, cost.widest)

    def probes(self) -> dict[str, Probe]:
        return {"model": Probe(self.code, lambda model: model.probe(model))}

    def probe(self, model: Any) -> Any:
        birth, life = fixed_keys(2)
        return self._step(life, *self.begin(birth, 0))

    def _init(self, key: PRNGKeyArray) -> tuple[Any, Any]:
        """The state's arrays, and the rest, such as an activation function, which never changes."""
        numbers, rest = eqx.partition(self.instance.init(key), eqx.is_array_like)
        return jax.tree.map(jnp.asarray, numbers), rest

    def _step(self, key: PRNGKeyArray, birth: PRNGKeyArray, carried: Arrays) -> tuple[Arrays, Mapping[str, Any]]:
        like, rest = eqx.filter_eval_shape(self._init, key)
        if closed_over_tracers(rest):
            # A function in the state, such as an optimiser, closes over arrays, which the trace above left without
            # values. So `init` runs again, and XLA keeps only what those arrays need.
            like, rest = self._init(birth)
        result = self.instance.step(key, eqx.combine(from_paths(like, carried), rest))
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping) and result[1]):
            raise InputError(
                f'the step of "{self.code.name}" must return the next state, and a dict of metrics by name'
            )
        after = by_path(eqx.filter(result[0], eqx.is_array_like))
        for path in carried | after:
            old, new = (
                f"{arrays[path].dtype}{list(arrays[path].shape)}" if path in arrays else "nothing"
                for arrays in (carried, after)
            )
            if old != new:
                raise InputError(
                    f'the step of "{self.code.name}" turns {path} from {old} into {new}; '
                    "it must keep the form that init gives"
                )
        if change := first_change(eqx.combine(like, rest), result[0]):
            path, old, new = change
            raise InputError(
                f'the step of "{self.code.name}" changes {path} from {old!r:.60} to {new!r:.60}, but only arrays and '
                "numbers can change between generations; keep a number in its place"
            )
        return after, {
            name: as_metric(self.code, name, value, lossless_dtype(value) if name == "evaluations" else jnp.float32)
            for name, value in result[1].items()
        }
