"""Hinton & Nowlan (1987): how soon does a population find the needle, with learning and without?"""

from typing import Any

import evojax_lab as lab


def main(out: str = "runs/hinton-nowlan", **changes: Any) -> None:
    """Run the study in `out`, with `changes` as keywords of `lab.run`.

    Then compare how soon mean fitness reaches 10, and plot the share of ? alleles.
    """
    results = lab.run("hinton-nowlan", out=out, **changes)
    table = lab.compare(results, "fitness_mean", against={"learner.guesses": 0}, above=10)
    print(table.attrs["measure"], table.to_string(index=False), sep="\n")
    lab.plot(results, "plastic").savefig(f"{out}/plastic.png")


if __name__ == "__main__":
    main()
