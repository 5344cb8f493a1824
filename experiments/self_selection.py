"""Which food angles do evolved animats meet, and how well do they answer them? Angles are clockwise."""

from typing import Any

import evojax_lab as lab


def main(out: str = "runs/forage-self-selection", **changes: Any) -> None:
    """Run the study in `out`, with `changes` as keywords of `lab.run`.

    Then print the best animats' shares by angle, apart for those that turn left and right.
    """
    results = lab.run("forage-self-selection", out=out, **changes)
    final = results.isel(generation=-1, drop=True)
    by_angle = final[["angles_met", "angles_met_replaced", "appropriate", "appropriate_replaced"]]
    turns_left = final["left_turns"] > final["right_turns"]
    for side, runs in (("left", turns_left), ("right", ~turns_left)):
        print(f"{int(runs.sum())} runs turn {side}")
        print(by_angle.where(runs).mean("replicate").to_dataframe().round(2).to_string())


if __name__ == "__main__":
    main()
