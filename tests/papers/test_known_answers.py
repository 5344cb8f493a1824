"""Every claim, on invented data that its source's sentence describes, and on data that contradict it."""

import pytest

from evojax_lab import papers
from evojax_lab.analysis.claims import judge_claims
from evojax_lab.analysis.samples import at
from tests.papers import culture_games, curran, hinton, lifetime, self_selection, turney, williams, xor
from tests.papers.invented import invented

CLAIMS = [*(claim for paper in papers.PAPERS for claim in paper.claims), *papers.williams.POLICY_CLAIMS]
ANSWERS = {
    statement: answers
    for source in (curran, williams, hinton, turney, xor, self_selection, lifetime, culture_games)
    for statement, answers in source.ANSWERS.items()
}


@pytest.fixture(autouse=True)
def invented_turner(monkeypatch):
    monkeypatch.setattr(papers.self_selection, "turner", lambda metric: at(f"turner_{metric}", 0))


def verdicts_on(claim, outcome):
    """Under every reading."""
    results = invented(ANSWERS[claim.statement].study, **outcome)
    return {str(judgement.verdict) for judgement in judge_claims([claim], results)}


def test_every_claim_has_answers_of_both_kinds():
    assert sorted(claim.statement for claim in CLAIMS) == sorted(ANSWERS)
    assert not [statement for statement, answers in ANSWERS.items() if not (answers.holds and answers.fails)]


@pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: claim.statement)
def test_a_claim_gives_the_known_answers(claim):
    _, holds, fails = ANSWERS[claim.statement]
    expected = {name: {"holds"} for name in holds} | {name: {"fails"} for name in fails}
    assert {name: verdicts_on(claim, outcome) for name, outcome in (holds | fails).items()} == expected
