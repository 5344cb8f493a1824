"""Guiding, hiding and assimilation, by the cost of learning and by k."""

from pathlib import Path

import evojax_lab as lab


def main(out: str = "runs/mayley", **changes: object) -> None:
    results = lab.run(Path(__file__).with_suffix(".toml"), out=out, **changes)
    guiding = lab.compare(results, "fitness_before_cost", {"arm": "control"})  # learners end higher
    hiding = lab.compare(results, "innate_selection", {"arm": "control"}, generation=5)  # selection sees less
    assimilation = lab.compare(results.drop_sel(arm="control"), "plastic", {"arm": "free"})  # a cost removes ?
    for effect, table in {"Guiding": guiding, "Hiding": hiding, "Assimilation": assimilation}.items():
        print(
            f"{effect}: {table.attrs['measure']}", table[["arm", "landscape.k", "difference", "low", "high"]], sep="\n"
        )


if __name__ == "__main__":
    main()
