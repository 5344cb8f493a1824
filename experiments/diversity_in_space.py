"""Does learning keep a population diverse as islands do? Curran et al.'s study, with structure as a further axis."""

from typing import Any

import evojax_lab as lab


def study() -> lab.Study:
    """Return the study. Its sizes were fixed before it was first run."""
    return lab.load(
        "nk-diversity",
        # The square nearest to the paper's 1,000 agents: 16 islands of 64, or a lattice of 32 x 32.
        settings={"population": 1024, "structure.islands": 16, "structure.migration": 0.01, "mutation.per": "genome"},
        sweep={"structure.kind": ["mixed", "islands", "lattice"]},
        metrics=["fitness_mean", "fitness_best", "diversity", "pairwise_distance"],
        replicates=200,
    )


def main(out: str = "runs/diversity-in-space", **changes: Any) -> None:
    """Run the study in `out`, with `changes` as keywords of `lab.run`.

    Then print the effects of learning and of structure on diversity and fitness.
    """
    results = lab.run(study(), out=out, **changes)
    for metric in ("diversity", "pairwise_distance", "fitness_mean"):
        for table in (
            lab.summary(results, metric),
            lab.compare(results, metric, against={"learner.guesses": 0}),
            lab.compare(results, metric, against={"structure.kind": "mixed"}),
        ):
            print(table.attrs["measure"], table.to_string(index=False), sep="\n")


if __name__ == "__main__":
    main()
