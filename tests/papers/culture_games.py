"""Known answers for the earlier work on cultural learning, as Curran et al. tell it (section 2.2)."""

from tests.papers.invented import Answers, by, ends_at


def culture_raises(metric):
    def ends(alone, taught, start):
        return {metric: by("culture.teachers", {0: ends_at(alone, 0.4, 99), 10: ends_at(taught, start, 99)})}

    return Answers(
        "culture-games",
        holds={"higher in the end": ends(0.6, 0.7, start=0.3)},
        fails={"higher only at first": ends(0.6, 0.6, start=0.5), "lower in the end": ends(0.6, 0.5, start=0.5)},
    )


# Cultural learning with evolution improved fitness, and gave higher genotypic diversity.
ANSWERS = {
    "With culture, mean fitness is higher": culture_raises("fitness_mean"),
    "With culture, the genes are more diverse": culture_raises("gene_diversity"),
}
