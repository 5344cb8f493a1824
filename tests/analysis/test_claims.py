import json

import numpy as np
import pytest
import scipy.stats
import xarray as xr

from evojax_lab.analysis.claims import Check, Claim, Rule, judge_claims
from evojax_lab.analysis.samples import at, part
from evojax_lab.analysis.statistics import mean_interval, share_interval
from tests.support import assert_share

NOISE = np.array([-1, 1] * 8)  # its mean's interval is +-0.55


def verdict(rule, difference, noise, replicates=16):
    """Of a treated arm that differs so from a control near 10, whose replicates differ widely."""
    control = 10 + 5 * NOISE[::-1]
    values = np.array([control, control + difference + noise * NOISE])[:, :replicates]
    study = {"settings": {}, "sweep": {"arm": [0, 1]}}
    results = xr.Dataset({"m": (("arm", "replicate"), values)}, {"arm": [0, 1]}, {"study": json.dumps(study)})
    check = Check("", at("m", None, {"arm": 1}), rule, at("m", None, {"arm": 0}))
    [judgement] = judge_claims([Claim("", [check])], results)
    return judgement.verdict


@pytest.mark.parametrize(
    ("rule", "difference", "noise", "expected"),
    [
        (Rule.ABOVE, 0.1, 0.1, "holds"),
        (Rule.ABOVE, 0.1, 1, "unresolved"),
        (Rule.ABOVE, -0.1, 0.1, "fails"),
        (Rule.ABOVE, 0, 0, "fails"),
        (Rule.BELOW, -0.1, 0.1, "holds"),
        (Rule.BELOW, 0.1, 0.1, "fails"),
        (Rule.SAME, 0.4, 0.1, "holds"),
        (Rule.SAME, 0, 1, "unresolved"),
        (Rule.SAME, 0.5, 0.1, "unresolved"),
        (Rule.SAME, -0.6, 0.1, "fails"),
        (Rule.NOT_ABOVE, -3, 0.1, "holds"),
        (Rule.NOT_ABOVE, 0.4, 0.1, "holds"),
        (Rule.NOT_ABOVE, 0.6, 0.1, "fails"),
    ],
)
def test_verdicts_follow_the_paired_interval(rule, difference, noise, expected):
    assert verdict(rule, difference, noise) == expected


@pytest.mark.parametrize("rule", Rule)
def test_one_replicate_resolves_nothing(rule):
    assert verdict(rule, 100, 0, replicates=1) == "unresolved"


def test_intervals_match_scipy_and_tables():
    values = np.random.default_rng(0).normal(size=9)
    assert mean_interval([*values, np.nan])[1:] == pytest.approx(
        scipy.stats.ttest_1samp(values, 0).confidence_interval()
    )
    assert share_interval([1] * 16) == pytest.approx((1, 0.025 ** (1 / 16), 1))
    for ones in (0, 3):
        exact = scipy.stats.binomtest(ones, 10).proportion_ci()
        assert share_interval(np.arange(10) < ones) == pytest.approx((ones / 10, *exact))


def against_numbers(*checks):
    """The judgement on a claim with a check for each of these: values, a rule, a number and perhaps an interval."""
    results = xr.Dataset({str(n): ("replicate", values) for n, (values, *_) in enumerate(checks)})
    [judgement] = judge_claims([Claim("", [Check("", at(str(n)), *c[1:]) for n, c in enumerate(checks)])], results)
    return judgement


HOLDING, FAILING = ((mean + NOISE, Rule.ABOVE, 0.0) for mean in (5, -5))


def leaning(mean):
    return mean + NOISE, Rule.ABOVE, 0.0


def test_a_claim_holds_if_all_its_checks_do_and_fails_if_any_does():
    assert against_numbers(HOLDING, HOLDING).verdict == "holds"
    assert against_numbers(HOLDING, leaning(0.1)).verdict == "unresolved"
    assert against_numbers(HOLDING, leaning(0.1), FAILING).verdict == "fails"


@pytest.mark.parametrize(
    ("mean", "rule", "number", "outcome"),
    [(0.4, Rule.ABOVE, 0.0, "holds"), (0.4, Rule.BELOW, 0.0, "fails"), (20.6, Rule.SAME, 20.0, "holds")],
)
def test_the_replicates_needed_resolve_a_claim_four_times_in_five(mean, rule, number, outcome):
    needed = against_numbers((mean + NOISE, rule, number)).replicates_needed
    draws = np.random.default_rng(0).normal(mean, NOISE.std(ddof=1), (1000, needed))
    results = xr.Dataset({"m": (("trial", "replicate"), draws)})
    claims = [Claim("", [Check("", part(at("m"), trial=trial), rule, number)]) for trial in range(1000)]
    assert_share([judgement.verdict == outcome for judgement in judge_claims(claims, results)], 0.8)


def test_a_claim_needs_the_replicates_of_its_hardest_check_or_of_its_first_to_fail():
    easy, hard = (against_numbers(leaning(mean)).replicates_needed for mean in (0.4, 0.1))
    assert easy < hard
    assert against_numbers(HOLDING, leaning(0.4), leaning(0.1)).replicates_needed == hard
    assert against_numbers(leaning(0.05), leaning(-0.4), leaning(-0.1)).replicates_needed == easy
    assert against_numbers(leaning(0.4), leaning(-0.1)).replicates_needed == hard


def test_replicates_without_a_value_count_toward_those_needed():
    half_known = np.concatenate([0.4 + NOISE, np.nan * NOISE]), Rule.ABOVE, 0.0
    assert against_numbers(half_known).replicates_needed == 2 * against_numbers(leaning(0.4)).replicates_needed


def test_a_share_needs_more_runs_even_if_all_agree():
    # With no success in n, the upper bound is 1 - 0.025^(1/n), which falls below 0.05 at 72.
    assert 72 <= against_numbers((np.zeros(20), Rule.BELOW, 0.05, share_interval)).replicates_needed <= 76


@pytest.mark.parametrize(
    "checks",
    [[HOLDING], [FAILING, leaning(0.1)], [leaning(0), leaning(0.1)], [([1.0], Rule.ABOVE, 0.0)], [leaning(np.nan)]],
    ids=["holds", "fails", "on the edge", "one replicate", "no values"],
)
def test_no_count_of_replicates_is_given_if_none_is_needed_or_known(checks):
    assert against_numbers(*checks).replicates_needed is None
