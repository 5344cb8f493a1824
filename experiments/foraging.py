"""Williams & Bounds (1993): does learning to predict help foragers evolve?"""

from typing import Any

import evojax_lab as lab


def main(out: str = "runs/forage-learning", **changes: Any) -> None:
    """Run the study in `out`, with `changes` as keywords of `lab.run`.

    Then print the verdicts, plot mean fitness, and draw a life of the best learner.
    """
    results = lab.run("forage-learning", out=out, **changes)
    for judgement in lab.judge(results):
        print(f"{judgement.verdict:<11} {judgement.statement} ({judgement.reading})")
    lab.plot(results, "fitness_mean", lines="learner.task").savefig(f"{out}/mean.png")
    lifetime = lab.replay(out, {"learner.task": "predict"})
    print(*lab.draw_life(lifetime, f"{out}/best"))


if __name__ == "__main__":
    main()
