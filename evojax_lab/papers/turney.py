"""Turney's bias shift and Eriksson's diversity result, after their description by Curran et al. (2007)."""

from collections.abc import Mapping

from evojax_lab.analysis.claims import Check, Claim, Rule
from evojax_lab.analysis.curves import Chart, Panel
from evojax_lab.analysis.samples import ANY, at
from evojax_lab.papers.paper import Paper

_ALONE: Mapping[str, object] = {"learner.guesses": 0, "learner.initial_strength": ANY}
_UNIFORM = {"learner.guesses": 10, "learner.initial_strength": 1.0}
_LOW = {"learner.guesses": 10, "learner.initial_strength": 0.1}
_ARMS = {"Evolution alone": _ALONE, "Learning, uniform strengths": _UNIFORM, "Learning, low strengths": _LOW}


def _claims_at(generation: int) -> list[Claim]:
    """Return the two claims about diversity, as judged at this generation."""

    def against_alone(name: str, arm: Mapping[str, object], rule: Rule) -> Check:
        learning, alone = (at("direction_diversity", generation, where) for where in (arm, _ALONE))
        return Check(f"direction_diversity at {generation}: {name} strengths - alone", learning, rule, alone)

    return [
        Claim(
            f"Learning raises diversity only when bias strengths start low (generation {generation})",
            [against_alone("low", _LOW, Rule.ABOVE), against_alone("uniform", _UNIFORM, Rule.NOT_ABOVE)],
        ),
        Claim(
            f"Learning lowers diversity when bias strengths start uniform (generation {generation})",
            [against_alone("uniform", _UNIFORM, Rule.BELOW)],
        ),
    ]


PAPER = Paper(
    title="Bias shift and diversity (Turney and Eriksson, as Curran et al. describe them)",
    studies=["bias-shift"],
    model="bits",
    needs={"learner.kind": "bias"},
    # The description names no generation, so these are the two at which Curran et al.'s claims are judged.
    claims=[*_claims_at(50), *_claims_at(399)],
    charts=[
        Chart(
            "bias-shift",
            "The diversity of the direction genes, the mean strength, and fitness.",
            [
                Panel(y_label, {label: at(metric, None, arm) for label, arm in _ARMS.items()})
                for y_label, metric in (
                    ("Direction diversity", "direction_diversity"),
                    ("Mean strength", "strength"),
                    ("Mean fitness", "fitness_mean"),
                )
            ],
        )
    ],
    assumptions=[
        "This is a model after Curran et al.'s description. The original papers were not available.",
        "The landscape, the sizes, the operators and the number of guesses are all assumed.",
        "Crossover keeps a locus's direction and strength together.",
        "A mutation flips the direction or redraws the strength, on a fair coin.",
        "Without learning, the phenotype is the direction genes.",
    ],
)
