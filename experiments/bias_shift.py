"""Eriksson's result, as Curran et al. describe it: does learning raise diversity only when biases start weak?"""

from typing import Any

import evojax_lab as lab


def main(out: str = "runs/bias-shift", **changes: Any) -> None:
    """Run the study in `out`, with `changes` as keywords of `lab.run`.

    Then compare the diversity of direction genes over the whole run, and plot it.
    """
    results = lab.run("bias-shift", out=out, **changes)
    whole_run = 0, results.sizes["generation"] - 1
    table = lab.compare(results, "direction_diversity", against={"learner.guesses": 0}, window=whole_run)
    print(table.attrs["measure"], table.to_string(index=False), sep="\n")
    lab.plot(results, "direction_diversity").savefig(f"{out}/diversity.png")


if __name__ == "__main__":
    main()
