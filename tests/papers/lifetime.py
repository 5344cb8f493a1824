"""Known answers for what predictive learning does within a lifetime."""

import numpy as np
import xarray as xr

from tests.papers.invented import Answers, by, ends_at

STUDY = "forage-lifetime"


def learners(**metrics):
    """At rate 0 nothing differs, so a claim that read that arm would never hold."""
    return {name: by("learner.rate", {0.6: values, 0.0: 1}) for name, values in metrics.items()}


def errors(early, late):
    """The error in the first life and in the last, of early generations and of late ones."""
    early, late = (xr.DataArray(np.linspace(*ends, 100), {"life": range(100)}) for ends in (early, late))
    return learners(error_by_life=early + (late - early) * ends_at(1, start=0))


def gains(children, parents):
    """What learning adds in late generations. Parents, being unmutated, are the better either way."""
    children, parents = (ends_at(gain, start=-gain) for gain in (children, parents))
    return learners(fitness_mean=4 + children, innate_mean=4, parent_mean=7 + parents, parent_innate_mean=7)


def best(learning, innate):
    return learners(fitness_best=ends_at(learning, start=innate), innate_best=ends_at(innate, start=learning))


ANSWERS = {
    # Williams & Bounds doubt that the noisy prediction task lets an animat learn much.
    "Animats learn to predict": Answers(
        STUDY,
        holds={"the error falls": errors(early=(0.2, 0.2), late=(0.2, 0.1))},
        fails={
            "it is low from birth": errors(early=(0.2, 0.1), late=(0.05, 0.05)),
            "it rises": errors(early=(0.2, 0.1), late=(0.1, 0.2)),
        },
    ),
    # Parisi, Nolfi & Cecconi: an ability to learn a task can emerge and be passed on.
    "The ability to learn the prediction task becomes inherited": Answers(
        STUDY,
        holds={"late animats learn more": errors(early=(0.2, 0.18), late=(0.2, 0.05))},
        fails={
            "all generations learn alike": errors(early=(0.2, 0.1), late=(0.2, 0.1)),
            "late animats are born skilled, and learn nothing": errors(early=(0.2, 0.15), late=(0.05, 0.05)),
            "late animats are only born worse": errors(early=(0.2, 0.125), late=(0.4, 0.125)),
        },
    ),
    # Learning undoes what mutation did, so children gain from it, and gain more than their parents.
    "Learning repairs mutated children (Harvey 1996)": Answers(
        STUDY,
        holds={"only children gain": gains(1, 0), "children gain more": gains(2, 1)},
        fails={
            "parents gain more": gains(1, 2),
            "both gain alike": gains(1, 1),
            "children only lose less": gains(-1, -2),
        },
    ),
    "Learning harms the unmutated parents": Answers(
        STUDY,
        holds={"they lose": gains(1, -1)},
        fails={"it leaves them alone": gains(-1, 0), "they gain": gains(-1, 1)},
    ),
    "The same genomes reach a lower best fitness with learning than without": Answers(
        STUDY,
        holds={"lower": best(7, 8)},
        fails={"the same": best(8, 8), "higher": best(8, 7)},
    ),
}
