"""Parisi, Nolfi & Cecconi's claim: does learning XOR, which has nothing to do with food, help foragers evolve?"""

from typing import Any

import evojax_lab as lab


def main(out: str = "runs/forage-xor", **changes: Any) -> None:
    """Run the study in `out`, with `changes` as keywords of `lab.run`.

    Then compare learners with the same network at learning rate 0.
    """
    results = lab.run("forage-xor", out=out, **changes)
    learners = results.sel({"learner.task": "xor"})
    for metric in ("fitness_mean", "xor_error_birth", "xor_error_death"):
        table = lab.compare(learners, metric, against={"learner.rate": 0})
        print(table.attrs["measure"], table.to_string(index=False), sep="\n")


if __name__ == "__main__":
    main()
