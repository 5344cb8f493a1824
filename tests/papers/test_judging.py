"""Which claims `lab.judge` takes up, and under which readings."""

import evojax_lab as lab
from evojax_lab.papers import curran
from tests.papers.invented import by, course, invented


def test_each_reading_gets_its_own_verdict():
    gain = by("mutation.per", {"genome": 0.1, "locus": -0.1})
    results = invented("nk-diversity", fitness_mean=0.8 + gain * by("learner.guesses", {0: 0, 10: 1, 30: 1}))
    assert [(j.reading, j.verdict) for j in lab.judge(results) if j.statement == "Learning ends fitter"] == [
        ("mutation.per = genome", "holds"),
        ("mutation.per = locus", "fails"),
    ]


def test_forgetting_is_a_reading_of_the_learning_claims_alone():
    peak = by("learner.task", {"none": 8.8, "predict": by("learner.forget", {False: 8.8, True: 9.8})})
    judged = lab.judge(invented("forage-learning", fitness_best=peak).sel({"world.tie": "greatest_angle"}))
    assert [(j.reading, j.verdict) for j in judged] == [
        ("", "holds"),  # the plateau without learning
        ("learner.forget = false", "holds"),
        ("learner.forget = true", "fails"),
    ]


def test_results_without_innate_selection_lose_only_the_claim_about_hiding():
    metrics = dict.fromkeys(["fitness_mean", "innate_mean", "diversity", "diversity_scaled"], course({0: 1}))
    judged = {judgement.statement for judgement in lab.judge(invented("nk-diversity", **metrics))}
    left_out = [claim.statement for claim in curran.PAPER.claims if claim.statement not in judged]
    assert left_out == ["Learning hides weak genomes from selection"]
