"""The runs behind docs/findings.md. Their sizes were fixed beforehand, and must not follow the verdicts."""

from typing import Any

import evojax_lab as lab

BITS = ["nk-diversity", "hinton-nowlan", "bias-shift"]
FORAGE = ["forage-learning", "forage-perceptron", "forage-self-selection", "forage-xor", "forage-lifetime"]
STUDIES = {
    **{name: lab.load(name, replicates=500) for name in BITS},
    **{name: lab.load(name, replicates=256) for name in [*FORAGE, "culture-games"]},
    # Chosen after seeing that linear ranking misses Curran et al.'s timing.
    "nk-truncation": lab.load("nk-diversity", settings={"selection.kind": "truncation"}, replicates=500),
}


def main(out: str = "runs/findings", studies: dict[str, lab.Study] = STUDIES, **changes: Any) -> None:
    """Run the studies in `out`, with `changes` as keywords of `lab.run`.

    Then write a report of each, and print every verdict with its intervals.
    """
    for name, study in studies.items():
        folder = f"{out}/{name}"
        judgements = lab.judge(lab.run(study, out=folder, **changes))
        print(f"\n{name}: {lab.report(folder).path}")
        for judgement in judgements:
            count = judgement.replicates_needed
            needed = f", needs about {count:,} replicates" if count else ""
            print(f"{judgement.statement} [{judgement.reading}]: {judgement.verdict}{needed}")
            for finding in judgement.findings:
                print(f"    {finding.label}: {finding.interval}")


if __name__ == "__main__":
    main()
