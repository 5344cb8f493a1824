"""The adapter through which the runner drives anything with a pure `init` and `step`."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, cast, final

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray, PyTree

from evojax_lab.errors import InputError, unknown
from evojax_lab.evolution import protocols
from evojax_lab.evolution.caching import ByStructure, traced_cost
from evojax_lab.evolution.metrics import Metric, Metrics, as_metric
from evojax_lab.evolution.runnable import Footprint, Runnable
from evojax_lab.numerics.cost import size_in_bytes
from evojax_lab.numerics.paths import Arrays, by_path, from_paths
from evojax_lab.settings.user_part import UserPart
from evojax_lab.usercode.constants import closed_over_tracers, first_change
from evojax_lab.usercode.dtypes import lossless_dtype
from evojax_lab.usercode.naming import Code
from evojax_lab.usercode.probes import Probe, fixed_keys, identified

_COPIES_OF_STATE = 5  # that planning allows for at the peak of a generation


@final
class UserModel(UserPart, Runnable):
    """Runs a user's `protocols.Model`.

    The state is carried as it is stored, as arrays by path, so the runner meets only plain arrays. The user's pytree is
    rebuilt around them for each step.
    """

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
        """Return the names that were asked for, sorted. A function is refused, since it would need a `Generation`."""
        if functions := [metric.name for metric in asked if isinstance(metric, Code)]:
            raise InputError(
                f'the metric "{functions[0]}" needs a built-in model; let your model\'s step give it instead'
            )
        return tuple(sorted(set(map(str, asked))))

    def begin(self, key: PRNGKeyArray, generation: ArrayLike) -> tuple[Array, Arrays]:
        """Call `init`. Its key is what is fixed, since a step may have to rebuild functions that `init` made."""
        return key, by_path(self._init(key)[0])

    def advance(
        self, key: PRNGKeyArray, fixed: PRNGKeyArray, carried: Arrays, generation: Array, measuring: Array | None
    ) -> tuple[Arrays, Metrics]:
        """Call `step`, and keep `evaluations` and the metrics that were asked for, or all if none were."""
        state, metrics = self._step(key, fixed, carried)
        if missing := set(self.metrics) - {name.lower() for name in metrics}:
            raise unknown("metric", min(missing), metrics)
        kept = (name for name in metrics if name.lower() in self.metrics or not self.metrics or name == "evaluations")
        return state, {name: metrics[name] for name in kept}

    def stored(self, carried: Arrays) -> Arrays:
        """Return the carried arrays, which are already in the form of a checkpoint."""
        return carried

    def restored(self, carried: Arrays, arrays: Arrays) -> Arrays:
        """Return the carried arrays with these in their places, cast to the carried dtypes."""
        return {path: jnp.asarray(arrays.get(path, array), array.dtype) for path, array in carried.items()}

    def footprint(self) -> Footprint:
        """Estimate a replicate's needs from its traced program."""
        stored = size_in_bytes(self.stored_shapes())
        cost = traced_cost(ByStructure(self))
        working = _COPIES_OF_STATE * stored + cost.working_bytes + 1  # never 0, even for an empty state
        return Footprint(stored, working, cost.operations, cost.widest)

    def probes(self) -> dict[str, Probe]:
        """Return one probe, of the whole model."""
        return {"model": Probe(self.code, lambda model: model.probe(model))}

    def probe(self, model: object) -> tuple[Arrays, Metrics]:
        """Return the state and the metrics after one generation under fixed keys, which identify the user's code."""
        init_key, step_key = fixed_keys(2)
        return self._step(step_key, *self.begin(init_key, 0))

    @property
    def _model(self) -> protocols.Model:
        """The user's object, with its settings applied."""
        return cast(protocols.Model, self.instance)

    def _init(self, key: PRNGKeyArray) -> tuple[PyTree, PyTree]:
        """Call `init`, and split the state into its arrays and the rest, such as functions, which never changes."""
        numbers, rest = eqx.partition(self._model.init(key), eqx.is_array_like)
        return jax.tree.map(jnp.asarray, numbers), rest

    def _step(self, key: PRNGKeyArray, init_key: PRNGKeyArray, carried: Arrays) -> tuple[Arrays, Metrics]:
        """Call `step` on the rebuilt state and check its result. Returns the next arrays by path, and every metric."""
        like, rest = eqx.filter_eval_shape(self._init, key)
        if closed_over_tracers(rest):
            # A function in the state, such as an optimiser, closes over arrays, which the trace above left without
            # values. So `init` runs again, and XLA keeps only what those arrays need.
            like, rest = self._init(init_key)
        result = self._model.step(key, eqx.combine(from_paths(like, carried), rest))
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping) and result[1]):
            raise InputError(
                f'the step of "{self.code.name}" must return the next state, and a dict of metrics by name'
            )
        after = by_path(eqx.filter(result[0], eqx.is_array_like))
        self._check_same_form(carried, after)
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

    def _check_same_form(self, before: Arrays, after: Arrays) -> None:
        """Raise an `InputError` that names the first array which a step adds, drops, reshapes or casts."""

        def form(arrays: Arrays, path: str) -> str:
            return f"{arrays[path].dtype}{list(arrays[path].shape)}" if path in arrays else "nothing"

        for path in before | after:
            old, new = form(before, path), form(after, path)
            if old != new:
                raise InputError(
                    f'the step of "{self.code.name}" turns {path} from {old} into {new}; '
                    "it must keep the form that init gives"
                )
