"""Curran, O'Riordan & Sorensen (2007): does lifetime guessing keep a population diverse?"""

from typing import Any

import evojax_lab as lab


def main(out: str = "runs/nk-diversity", **changes: Any) -> None:
    """Run the study in `out`, with `changes` as keywords of `lab.run`.

    Then print and plot the effect of guessing on fitness and on diversity.
    """
    results = lab.run("nk-diversity", out=out, **changes)
    for metric in ("fitness_mean", "diversity"):
        table = lab.compare(results, metric, against={"learner.guesses": 0})
        print(table.attrs["measure"], table.to_string(index=False), sep="\n")
        lab.plot(results, metric).savefig(f"{out}/{metric}.png")


if __name__ == "__main__":
    main()
