"""Which of the papers' claims survive when one open setting at a time is read another way?"""

from typing import Any, NamedTuple

import pandas as pd

import evojax_lab as lab


class Paper(NamedTuple):
    """What to run for one paper.

    Attributes:
        studies: The bundled studies that test its claims.
        readings: By setting, the values to try, which those studies do not sweep.
        replicates: Of each run.
    """

    studies: list[str]
    readings: dict[str, list[object]]
    replicates: int


PAPERS = {
    "bits": Paper(["nk-diversity"], {"landscape.wiring": ["adjacent"], "selection.pressure": [1.5]}, replicates=500),
    "forage": Paper(
        ["forage-learning", "forage-perceptron"],
        {"world.edges": ["walls", "torus"], "network.bias": [False], "network.feedback": ["activations"]},
        replicates=32,
    ),
}
# The readings that the bundled studies do sweep are held at the models' defaults, so that each claim has one verdict.
DEFAULT_READINGS = {"mutation.per": "genome", "world.tie": "greatest_angle", "learner.forget": False}


def verdicts_on(paper: Paper, out: str, **changes: Any) -> pd.DataFrame:
    """Run a paper's studies, and return their verdicts with a row for each claim and a column for each reading."""
    verdicts: dict[str, dict[str, str]] = {}
    readings = [(setting, value) for setting, values in paper.readings.items() for value in values]
    for setting, value in readings:
        label = f"{setting}={str(value).lower()}"
        for name in paper.studies:
            fixed = {axis: DEFAULT_READINGS[axis] for axis in lab.load(name).sweep if axis in DEFAULT_READINGS}
            study = lab.load(name, settings=fixed | {setting: value}, replicates=paper.replicates)
            results = lab.run(study, out=f"{out}/{name}/{label}", **changes)
            for judgement in lab.judge(results):
                verdicts.setdefault(label, {})[judgement.statement] = judgement.verdict
    return pd.DataFrame(verdicts)


def main(out: str = "runs/claim-survival", papers: dict[str, Paper] = PAPERS, **changes: Any) -> None:
    """Run the studies in `out`, with `changes` as keywords of `lab.run`.

    Then print and draw each paper's verdicts.
    """
    for model, paper in papers.items():
        table = verdicts_on(paper, out, **changes)
        print(table.to_string())
        lab.verdict_map(table).savefig(f"{out}/survival-{model}.png", dpi=110)


if __name__ == "__main__":
    main()
