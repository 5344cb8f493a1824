"""How do the cost of learning and the ruggedness k shape three effects of learning? The study is in mayley.toml.

Learning *guides* evolution if learners end fitter than non-learners. It *hides* genes if their parents are selected
less for innate fitness. A cost drives *assimilation* if it leaves fewer ? alleles than free learning does.
"""

from pathlib import Path
from typing import Any

import evojax_lab as lab

COLUMNS = ["arm", "landscape.k", "difference", "low", "high"]


def main(out: str = "runs/mayley", **changes: Any) -> None:
    """Run the study in `out`, with `changes` as keywords of `lab.run`.

    Then print a table for each effect.
    """
    results = lab.run(Path(__file__).with_suffix(".toml"), out=out, **changes)
    tables = {
        "Guiding": lab.compare(results, "fitness_before_cost", {"arm": "control"}),
        "Hiding": lab.compare(results, "innate_selection", {"arm": "control"}, generation=5),
        "Assimilation": lab.compare(results.drop_sel(arm="control"), "plastic", {"arm": "free"}),
    }
    for effect, table in tables.items():
        print(f"{effect}: {table.attrs['measure']}", table[COLUMNS], sep="\n")


if __name__ == "__main__":
    main()
