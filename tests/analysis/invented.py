"""Results of a real study with made-up numbers, which need no simulation."""

import numpy as np
import xarray as xr

import evojax_lab as lab

METRICS = ("fitness_mean", "fitness_best", "innate_mean", "plastic", "unique")


def invented(study, metrics=METRICS, **changes):
    """Uniform noise for each metric."""
    record, random = lab.load(study, **{"replicates": 5, "generations": 4} | changes).record(), np.random.default_rng(0)
    axes = {**record.grid.axes, "replicate": range(record.replicates), "generation": range(record.generations)}
    variables = {name: (list(axes), random.random([len(axis) for axis in axes.values()])) for name in metrics}
    attributes = {"study": record.model_dump_json(), "computed_with": "[]", "format_version": 2}
    return xr.Dataset(variables, {name: list(axis) for name, axis in axes.items()}, attributes)
