"""Known answers for Eriksson's result, as Curran et al. tell it (section 2.2)."""

from tests.papers.invented import Answers, by, course

STUDY = "bias-shift"


def at_generation(generation):
    def diversity(low, uniform):
        """Beside 5 for evolution alone. Other generations have the opposite difference."""
        near = course({generation - 20: -1, generation - 10: 1, generation + 10: 1, generation + 20: -1})
        learning = 5 + near * (by("learner.initial_strength", {0.1: low, 1.0: uniform}) - 5)
        return {"direction_diversity": by("learner.guesses", {0: 5, 10: learning})}

    return {
        # Learning gave higher diversity only when the strengths were set low at the start.
        f"Learning raises diversity only when bias strengths start low (generation {generation})": Answers(
            STUDY,
            holds={"and otherwise lowers it": diversity(8, 3), "and otherwise has no effect": diversity(8, 5)},
            fails={
                "it always does": diversity(8, 8),
                "it never does": diversity(5, 5),
                "only when they start high": diversity(3, 8),
            },
        ),
        # In every other case, evolution alone gave the higher diversity.
        f"Learning lowers diversity when bias strengths start uniform (generation {generation})": Answers(
            STUDY,
            holds={"it lowers it": diversity(8, 3)},
            fails={"it has no effect": diversity(3, 5), "it raises it": diversity(3, 8)},
        ),
    }


ANSWERS = at_generation(50) | at_generation(399)
