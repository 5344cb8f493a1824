"""Which of the papers' claims survive when one open setting at a time is read another way?"""

from typing import Any

import pandas as pd

import evojax_lab as lab

# The readings that the bundled studies do not sweep.
BITS = {"landscape.wiring": ["adjacent"], "selection.pressure": [1.5]}
FORAGE = {"world.edges": ["walls", "torus"], "network.bias": [False], "network.feedback": ["activations"]}
PAPERS = {"bits": (["nk-diversity"], BITS, 500), "forage": (["forage-learning", "forage-perceptron"], FORAGE, 32)}
DEFAULT_READINGS = {"mutation.per": "genome", "world.tie": "greatest_angle", "learner.forget": False}


def main(out: str = "runs/claim-survival", papers: dict[str, Any] = PAPERS, **changes: Any) -> None:
    for model, (studies, others, replicates) in papers.items():
        verdicts: dict[str, dict[str, str]] = {}
        for setting, value in ((setting, value) for setting, values in others.items() for value in values):
            label = f"{setting}={str(value).lower()}"
            for name in studies:
                fixed = {axis: DEFAULT_READINGS[axis] for axis in lab.load(name).sweep if axis in DEFAULT_READINGS}
                study = lab.load(name, settings=fixed | {setting: value}, replicates=replicates)
                for judgement in lab.judge(lab.run(study, out=f"{out}/{name}/{label}", **changes)):
                    verdicts.setdefault(label, {})[judgement.statement] = judgement.verdict
        print((table := pd.DataFrame(verdicts)).to_string())
        lab.verdict_map(table).savefig(f"{out}/survival-{model}.png", dpi=110)


if __name__ == "__main__":
    main()
