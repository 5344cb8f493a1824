"""Claims, and the one rule by which data judge them."""

import dataclasses
import enum
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from evojax_lab.analysis.samples import NotInResultsError, Sample, cells, in_order
from evojax_lab.analysis.statistics import Interval, mean_interval, replicates_needed

MARGIN = 0.05  # of the control's, the final or the published value
_MOST_READINGS = 32
_MOST_REPLICATES_TRIED = 10**5


class Verdict(enum.StrEnum):
    HOLDS = "holds"
    FAILS = "fails"
    UNRESOLVED = "unresolved"


class Rule(enum.Enum):
    """What a claim says of a value, beside its control."""

    ABOVE = enum.auto()
    BELOW = enum.auto()
    SAME = enum.auto()  # within the margin
    NOT_ABOVE = enum.auto()  # below, or within the margin


@dataclasses.dataclass(frozen=True)
class Check:
    """One comparison. Against a sample, the interval is of the paired difference; against a number, of the value."""

    label: str
    value: Sample
    rule: Rule
    control: Sample | float
    interval: Callable[[np.ndarray], Interval] = mean_interval


class Claim(NamedTuple):
    """It holds if all of its checks hold, and fails if any fails."""

    statement: str
    checks: Sequence[Check]


class Finding(NamedTuple):
    """The outcome of one check."""

    label: str
    interval: Interval
    needs: str
    verdict: Verdict
    leans_to_fail: bool = False  # the estimate lies outside the range that the claim needs
    replicates_needed: int | None = None  # to resolve it, as for a `Judgement`


class Judgement(NamedTuple):
    """The outcome of one claim under one reading: a value for each swept setting that the claim leaves open."""

    statement: str
    reading: str
    findings: Sequence[Finding]

    @property
    def verdict(self) -> Verdict:
        verdicts = {finding.verdict for finding in self.findings}
        return next(v for v in (Verdict.FAILS, Verdict.UNRESOLVED, Verdict.HOLDS) if v in verdicts)

    @property
    def replicates_needed(self) -> int | None:
        """Roughly how many replicates in all would resolve the claim four times in five, were its estimates true.

        None if it is resolved, or if the data cannot say: with one replicate, or an estimate on its range's edge.
        """
        if self.verdict != Verdict.UNRESOLVED:
            return None
        unresolved = [finding for finding in self.findings if finding.verdict == Verdict.UNRESOLVED]
        # One check is enough to fail a claim, but all must hold.
        if failing := [f.replicates_needed for f in unresolved if f.leans_to_fail and f.replicates_needed]:
            return min(failing)
        counts = [finding.replicates_needed for finding in unresolved if finding.replicates_needed]
        return max(counts) if len(counts) == len(unresolved) else None


def judge_claims(claims: Iterable[Claim], results: xr.Dataset) -> list[Judgement]:
    """Judge, under each reading, every claim whose cells, metrics and generations are in the results."""
    if results.attrs.get("complete", 1) < 1 or "retest" in results.attrs:  # claims are about whole runs
        return []
    judgements = []
    for claim in claims:
        try:
            pairs = [(c.value(results), c.control(results) if callable(c.control) else None) for c in claim.checks]
        except NotInResultsError:
            continue
        dims = {dim for pair in pairs for sample in pair if sample is not None for dim in sample.dims}
        axes = in_order(results, dims)
        if np.prod([results.sizes[name] for name in axes]) > _MOST_READINGS:
            continue
        for reading, place in cells(results, axes):
            findings = [
                _find(check, *(None if s is None else s.isel(place, missing_dims="ignore").values for s in pair))
                for check, pair in zip(claim.checks, pairs, strict=True)
            ]
            judgements.append(Judgement(claim.statement, reading, findings))
    return judgements


def verdict_on(interval: Interval, low: float, high: float) -> Verdict:
    """Whether an interval lies inside the range that a claim needs, wholly outside it, or across its edge."""
    if low < interval.low and interval.high < high:
        return Verdict.HOLDS
    if interval.high <= low or high <= interval.low:
        return Verdict.FAILS
    return Verdict.UNRESOLVED


def _find(check: Check, values: np.ndarray | None, controls: np.ndarray | None) -> Finding:
    values = np.asarray(values, np.float64)
    if callable(check.control):
        values, centre = values - controls, 0.0
        margin = MARGIN * abs(mean_interval(np.asarray(controls)).estimate)
    else:
        centre, margin = check.control, MARGIN * abs(check.control)
    low, high, needs = {
        Rule.ABOVE: (centre, np.inf, f"above {centre:.4g}"),
        Rule.BELOW: (-np.inf, centre, f"below {centre:.4g}"),
        Rule.SAME: (centre - margin, centre + margin, f"{centre - margin:.3g} to {centre + margin:.3g}"),
        Rule.NOT_ABOVE: (-np.inf, centre + margin, f"below {centre + margin:.3g}"),
    }[check.rule]
    interval = check.interval(values)
    verdict = verdict_on(interval, low, high)
    needed = _replicates_to_resolve(check, values, low, high) if verdict == Verdict.UNRESOLVED else None
    return Finding(check.label, interval, needs, verdict, not low < interval.estimate < high, needed)


def _replicates_to_resolve(check: Check, values: np.ndarray, low: float, high: float) -> int | None:
    known, estimate = values[np.isfinite(values)], check.interval(values).estimate
    to_nearer_edge = min(abs(estimate - low), abs(estimate - high))
    if not np.isfinite(needed := float(replicates_needed(known, to_nearer_edge))):
        return None
    # That count is for a t interval. A share's exact one is wider, even when all runs agree.
    while needed < _MOST_REPLICATES_TRIED and (
        verdict_on(check.interval(np.resize(known, int(needed))), low, high) == Verdict.UNRESOLVED
    ):
        needed = math.ceil(1.05 * needed)
    return math.ceil(needed * len(values) / len(known))
