"""Curran, O'Riordan & Sorensen (2007): lifetime learning and diversity on NK landscapes."""

from evojax_lab.analysis.claims import Check, Claim, Rule
from evojax_lab.analysis.curves import Chart, Panel
from evojax_lab.analysis.samples import Sample, at, minus
from evojax_lab.papers.paper import Paper

_ARMS = (0, 10, 30)  # each arm's number of guesses
_LEARNERS = (10, 30)
_END = 399  # the last generation


def _arm(metric: str, generation: int | None, guesses: int) -> Sample:
    return at(metric, generation, {"learner.guesses": guesses})


def _between(metric: str, generation: int, guesses: int, rule: Rule, control: int) -> Check:
    """Check a metric at one generation in the arm with `guesses`, against the arm with `control` guesses."""
    label = f"{metric} at {generation}: {guesses} guesses - {control}"
    return Check(label, _arm(metric, generation, guesses), rule, _arm(metric, generation, control))


def _learners(metric: str, generation: int, rule: Rule) -> list[Check]:
    """Check each arm that learns against the one that does not."""
    return [_between(metric, generation, guesses, rule, 0) for guesses in _LEARNERS]


def _converged(metric: str, generation: int, guesses: int) -> Check:
    """Check that a metric at this generation is already within the margin of its final value."""
    label = f"{metric} at {generation} - at {_END}: {guesses} guesses"
    return Check(label, _arm(metric, generation, guesses), Rule.SAME, _arm(metric, _END, guesses))


def _loses_less_diversity(guesses: int) -> Check:
    learners, control = (minus(_arm("diversity", 0, arm), _arm("diversity", 50, arm)) for arm in (guesses, 0))
    return Check(f"diversity lost by 50: {guesses} guesses - 0", learners, Rule.BELOW, control)


def _panel(y_label: str, metric: str) -> Panel:
    names = {0: "No learning", 10: "10 guesses", 30: "30 guesses"}
    return Panel(y_label, {name: _arm(metric, None, guesses) for guesses, name in names.items()})


PAPER = Paper(
    title="Lifetime learning and diversity (Curran, O'Riordan & Sorensen 2007)",
    studies=["nk-diversity"],
    model="bits",
    needs={"landscape.kind": "nk", "learner.kind": "guessing"},
    claims=[
        Claim("Learning ends fitter", _learners("fitness_mean", _END, Rule.ABOVE)),
        Claim("Learners start fitter", _learners("fitness_mean", 0, Rule.ABOVE)),
        Claim(
            "Fitness has converged by generation 100", [_converged("fitness_mean", 100, guesses) for guesses in _ARMS]
        ),
        Claim("Non-learners reach their final fitness within 10 generations", [_converged("fitness_mean", 10, 0)]),
        Claim("Diversity has converged by generation 75", [_converged("diversity", 75, guesses) for guesses in _ARMS]),
        Claim("Diversity falls more slowly with learning", [*map(_loses_less_diversity, _LEARNERS)]),
        Claim("Diversity ends higher with learning", _learners("diversity", _END, Rule.ABOVE)),
        Claim(
            "Diversity ends higher with learning (by the paper's formula)",
            _learners("diversity_scaled", _END, Rule.ABOVE),
        ),
        Claim("Learning hides weak genomes from selection", _learners("innate_selection", 5, Rule.BELOW)),
        Claim(
            "10 guesses keep more diversity than 30 after generation 20",
            [_between("diversity", generation, 10, Rule.ABOVE, 30) for generation in (50, _END)],
        ),
        Claim("Learners start less diverse", _learners("diversity", 0, Rule.BELOW)),
        Claim("Learners start less diverse (by the paper's formula)", _learners("diversity_scaled", 0, Rule.BELOW)),
    ],
    charts=[
        Chart("nk-fitness", "The paper's figure 2: mean fitness.", [_panel("Mean fitness", "fitness_mean")]),
        Chart(
            "nk-diversity",
            "The paper's figure 3: phenotypic diversity, as its words describe it (diversity) and as its formula "
            "suggests (diversity_scaled).",
            [_panel("Diversity", "diversity"), _panel("Diversity, scaled formula", "diversity_scaled")],
        ),
    ],
    assumptions=[
        "Each replicate has its own landscape, which all arms share.",
        "Parents are drawn independently, with replacement, and ties favour no slot.",
        "A pair gives two children, and a mutated locus takes one of its other alleles, each equally likely.",
        "The paper's words and its formula give two measures of diversity. Claims use the words' unless they say so.",
        "The paper does not measure hiding. Here it is a lower selection differential on innate fitness: the parents' "
        "mean less the population's, over its standard deviation.",
    ],
)
