"""Stop rules: the level of a metric at which a replicate ends."""

from collections.abc import Mapping
from typing import final

import pydantic

from evojax_lab.errors import InputError, unknown
from evojax_lab.evolution.metrics import Metric
from evojax_lab.settings.declarations import LARGEST_FLOAT32, Setting, spell
from evojax_lab.usercode.naming import name_of, short_name

STOP = "stop"
STOPPED_AT = "stopped_at"  # the variable of the results that gives each replicate's last generation, or NaN
_FIELDS = {
    "stop.metric": Setting(str, "", "assumed", "The metric that ends a replicate"),
    "stop.above": Setting(float, 0.0, "assumed", "It ends at this level or more", -LARGEST_FLOAT32),
    "stop.below": Setting(float, 0.0, "assumed", "It ends at this level or less", -LARGEST_FLOAT32),
}


@final
class StopRule(pydantic.BaseModel, frozen=True):
    """A rule that ends a replicate in the first generation in which a metric reaches a level. Exactly one level is set.

    Attributes:
        metric: The metric's name, in lower case.
        above: The replicate ends when the metric is this or more.
        below: The replicate ends when the metric is this or less.
    """

    metric: str
    above: float | None = None
    below: float | None = None

    def __str__(self) -> str:
        return f"{self.metric} >= {self.above}" if self.below is None else f"{self.metric} <= {self.below}"

    def recorded_name(self, metrics: Mapping[str, Metric]) -> str:
        """Return the name of the rule's metric as it is spelt among a cell's recorded `metrics`.

        Raises:
            InputError: If it is not among them or is not one number, or if one of them is called `stopped_at`.
        """
        names = {name.lower(): name for name in metrics}
        if self.metric not in names:
            raise InputError(
                f"stop.metric = {spell(self.metric)}: must be a metric that is recorded, so list it in metrics or "
                f"choose from {', '.join(name for name in metrics if name != 'evaluations')}"
            )
        if metrics[names[self.metric]].dims:
            raise InputError(f"stop.metric = {spell(self.metric)}: must be one number, but this metric is an array")
        if STOPPED_AT in metrics:
            raise InputError(f"a study with a stop rule records {STOPPED_AT} itself; rename your metric")
        return names[self.metric]


def changed_rule(rule: StopRule | None, given: Mapping[str, object]) -> StopRule | None:
    """Return a study's stop rule with some changes.

    Args:
        rule: The one that it has so far, if any.
        given: Values for "stop.metric", "stop.above" or "stop.below", where a level replaces the earlier one.
            Or False for "stop" itself, which removes the rule.
    """
    if not given:
        return rule
    if STOP in given:
        if len(given) == 1 and given[STOP] is False:
            return None
        raise InputError(
            f"stop = {spell(given[STOP])}: must be a table with metric and either above or below, or false"
        )
    fields = {}
    for name, value in given.items():
        if name not in _FIELDS:
            raise unknown("setting", name, _FIELDS)
        is_function = name == "stop.metric" and callable(value)
        fields[name.removeprefix("stop.")] = _FIELDS[name].check(name, name_of(value) if is_function else value)
    if rule:
        has_level = "above" in fields or "below" in fields
        fields = rule.model_dump(include={"metric"} if has_level else None, exclude_none=True) | fields
    if "metric" not in fields or len(fields) != 2:
        raise InputError(f"stop has {' and '.join(fields)}: it must have metric, and either above or below")
    metric = short_name(fields["metric"]) if ":" in fields["metric"] else fields["metric"]
    metric = metric.strip().lower()
    if metric == "evaluations":
        raise InputError('stop.metric = "evaluations": that is no total; compare at an equal budget instead')
    return StopRule.model_validate(fields | {"metric": metric})
