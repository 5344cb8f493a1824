"""The coordinates of a study's results, which a stored file and a dataset in memory share."""

from collections.abc import Mapping, Sequence

import numpy as np

from evojax_lab.settings.declarations import SettingValue, spell
from evojax_lab.study.record import ARM, StudyRecord


def dimensions(study: StudyRecord) -> tuple[str, ...]:
    """Return the dimensions that every metric has, in order."""
    return (*study.grid.axes, "replicate", "generation")


def coordinates(study: StudyRecord, labels: Mapping[str, Sequence[float]]) -> dict[str, tuple[str, np.ndarray]]:
    """Return each coordinate by name, as its dimension and its values.

    Args:
        study: It gives the axes, the replicates, the generations, and the settings that differ between arms.
        labels: The values along each dimension that a metric adds.
    """
    found = {name: (name, _as_array(values)) for name, values in study.grid.axes.items()}
    found["replicate"] = "replicate", np.arange(study.replicates)
    found["generation"] = "generation", np.array(study.recorded_generations)
    found |= {name: (name, np.array(values)) for name, values in labels.items()}
    return found | {
        name: (ARM, _as_array(values)) for name, values in study.grid.along_arms().items() if len(set(values)) > 1
    }


def _as_array(values: Sequence[SettingValue]) -> np.ndarray:
    """Return a setting's values as labels. A tuple becomes text, and an unset value becomes NaN or empty text."""
    labels = [spell(value) if isinstance(value, tuple) else value for value in values]
    blank = "" if any(isinstance(label, str) for label in labels) else np.nan
    return np.array([blank if label is None else label for label in labels])
