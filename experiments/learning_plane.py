"""Where in the plane of k and mutation rate does guessing help, at equal generations and at equal evaluations?"""

from typing import Any

import pandas as pd

import evojax_lab as lab

K = "landscape.k"
RATE = "mutation.rate"
PLANE = {K: [0, 2, 5, 10, 15, 19], RATE: [0.001, 0.003, 0.01, 0.02, 0.05], "learner.guesses": [0, 10]}
CONTROL = {"learner.guesses": 0}


def main(out: str = "runs/learning-plane", **changes: Any) -> None:
    """Run the study in `out`, with `changes` as keywords of `lab.run`.

    Then print and draw the effect of guessing on fitness and on diversity.
    """
    study = lab.load("nk-diversity", settings={"mutation.per": "locus"}, sweep=PLANE, replicates=50)
    results = lab.run(study, out=out, **changes)
    budget = float(results["evaluations"].sum("generation").min())  # all that the non-learners spend
    for metric in ("fitness_mean", "diversity"):
        tables = {
            "generations": lab.compare(results, metric, CONTROL).set_index([K, RATE]),
            "evaluations": lab.compare(results, metric, CONTROL, budget=budget).set_index([K, RATE]),
        }
        plane = pd.concat(tables, names=["equal"]).to_xarray()
        print(plane["difference"].to_series().unstack().round(3))
        effect = plane["difference"].rename(f"{metric}: 10 guesses - none")
        lab.heat_map(effect, K, RATE, dots=plane["p_holm"] < 0.05).savefig(f"{out}/plane-{metric}.png", dpi=110)


if __name__ == "__main__":
    main()
