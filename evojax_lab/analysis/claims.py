"""Claims about a study's results, and the one rule by which the results judge them.

A `Claim` is a list of `Check`s. Each check needs a value to lie in some range, and is judged by where the value's 95%
interval lies: it holds if that is inside the range, fails if it is wholly outside, and is otherwise unresolved. A claim
need not pin every swept setting. Each combination of the values that it leaves open is a *reading*, and is judged
separately.
"""

import dataclasses
import enum
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, final

import numpy as np
import xarray as xr

from evojax_lab.analysis.samples import NotInResultsError, Sample, cells, in_order
from evojax_lab.analysis.statistics import Interval, mean_interval, replicates_needed

MARGIN = 0.05  # how far a value may be from its control and still count as the same, as a share of the control
_MOST_READINGS = 32
_MOST_REPLICATES_TRIED = 10**5
_GROWTH_PER_TRY = 1.05  # of the number of replicates, in the search for one that resolves a check


class Verdict(enum.StrEnum):
    """What the data say of a check or a claim."""

    HOLDS = "holds"
    FAILS = "fails"
    UNRESOLVED = "unresolved"


class Rule(enum.Enum):
    """Where a check needs its value to lie, relative to its control."""

    ABOVE = enum.auto()
    BELOW = enum.auto()
    SAME = enum.auto()  # within the margin
    NOT_ABOVE = enum.auto()  # below, or within the margin


@final
@dataclasses.dataclass(frozen=True)
class Check:
    """One comparison of a value with a control.

    Attributes:
        label: What is compared, as the report shows it.
        value: Picks one number for each replicate out of the results.
        rule: Where the value must lie, relative to the control.
        control: Another sample, or a fixed number. With a sample, the interval is of the paired differences. With a
            number, it is of the values themselves.
        interval: Takes one number for each replicate, and returns their estimate with its 95% interval.
    """

    label: str
    value: Sample
    rule: Rule
    control: Sample | float
    interval: Callable[[np.ndarray], Interval] = mean_interval


class Claim(NamedTuple):
    """A statement in words, and the checks that test it. It holds if all of them hold, and fails if any fails."""

    statement: str
    checks: Sequence[Check]


class Finding(NamedTuple):
    """The outcome of one check.

    Attributes:
        label: The check's label.
        interval: The estimate and its 95% interval.
        needs: The range in which the interval had to lie, in words.
        verdict: Whether it lies there.
        leans_to_fail: Whether the estimate itself lies outside that range.
        replicates_needed: Roughly how many replicates in all would resolve the check. It is None if the check is
            resolved, or if the data cannot say.
    """

    label: str
    interval: Interval
    needs: str
    verdict: Verdict
    leans_to_fail: bool = False  # the estimate lies outside the range that the claim needs
    replicates_needed: int | None = None  # to resolve it, as for a `Judgement`


class Judgement(NamedTuple):
    """The outcome of one claim under one reading.

    Attributes:
        statement: The claim, in words.
        reading: A value for each swept setting that the claim leaves open, such as "mutation.per = locus". It is empty
            if the claim leaves none open.
        findings: The outcome of each of the claim's checks.
    """

    statement: str
    reading: str
    findings: Sequence[Finding]

    @property
    def verdict(self) -> Verdict:
        """The claim's verdict, which is the worst among its checks: fails, then unresolved, then holds."""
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
        failing = [f.replicates_needed for f in unresolved if f.leans_to_fail and f.replicates_needed]
        if failing:
            return min(failing)
        counts = [finding.replicates_needed for finding in unresolved if finding.replicates_needed]
        return max(counts) if len(counts) == len(unresolved) else None


def judge_claims(claims: Iterable[Claim], results: xr.Dataset) -> list[Judgement]:
    """Return a judgement of each claim under each of its readings.

    A claim is left out if the results lack a cell, a metric or a generation that it needs, or if it has too many
    readings to show. Claims are about whole runs, so an unfinished run or a retest gets no judgements.
    """
    if results.attrs.get("complete", 1) < 1 or "retest" in results.attrs:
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
            findings = []
            for check, (values, controls) in zip(claim.checks, pairs, strict=True):
                controls_here = None if controls is None else _in_cell(controls, place)
                findings.append(_find(check, _in_cell(values, place), controls_here))
            judgements.append(Judgement(claim.statement, reading, findings))
    return judgements


def verdict_on(interval: Interval, low: float, high: float) -> Verdict:
    """Judge an interval by whether it lies inside the range from `low` to `high`, wholly outside, or across an edge."""
    if low < interval.low and interval.high < high:
        return Verdict.HOLDS
    if interval.high <= low or high <= interval.low:
        return Verdict.FAILS
    return Verdict.UNRESOLVED


def _in_cell(sample: xr.DataArray, place: Mapping[str, int]) -> np.ndarray:
    """Return a sample's numbers at these indices. It lacks the axes that it pins, so those are passed over."""
    return sample.isel(place, missing_dims="ignore").values


def _find(check: Check, values: np.ndarray, controls: np.ndarray | None) -> Finding:
    """Judge one check on a number for each replicate. `controls` is None if the check's control is a fixed number."""
    values = np.asarray(values, np.float64)
    if callable(check.control):
        values = values - controls
        centre = 0.0
        margin = MARGIN * abs(mean_interval(np.asarray(controls)).estimate)
    else:
        centre = check.control
        margin = MARGIN * abs(check.control)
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
    """Estimate how many replicates would put the interval to one side of the range's nearer edge, or return None."""
    known = values[np.isfinite(values)]
    estimate = check.interval(values).estimate
    to_nearer_edge = min(abs(estimate - low), abs(estimate - high))
    needed = float(replicates_needed(known, to_nearer_edge))
    if not np.isfinite(needed):
        return None
    # That count is for a t interval. A share's exact one is wider, even when all runs agree.
    while needed < _MOST_REPLICATES_TRIED and (
        verdict_on(check.interval(np.resize(known, int(needed))), low, high) == Verdict.UNRESOLVED
    ):
        needed = math.ceil(_GROWTH_PER_TRY * needed)
    return math.ceil(needed * len(values) / len(known))
