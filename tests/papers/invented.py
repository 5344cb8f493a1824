"""Invented results, shaped as a bundled study's, on which the right verdict is known without a simulation."""

import functools
import json
from typing import NamedTuple

import numpy as np
import xarray as xr

import evojax_lab as lab

_GENERATIONS = np.arange(400)  # of the longest study


class Answers(NamedTuple):
    """What a claim must say of invented outcomes. Each outcome has a name, and values by metric."""

    study: str | None  # None for data that are of no study
    holds: dict
    fails: dict


def by(axis, values):
    """Values that differ along an axis."""
    return xr.concat(xr.broadcast(*map(xr.DataArray, values.values())), axis).assign_coords({axis: list(values)})


def course(points):
    """Straight lines through these values, by generation, and level after the last."""
    return xr.DataArray(np.interp(_GENERATIONS, list(points), list(points.values())), {"generation": _GENERATIONS})


def ends_at(value, start=0.5, last=69):
    """A course that tells the last generations from the first."""
    return course({last // 2: start, last - 10: value})


def runs(ones, of):
    """1 in the first so many replicates, and 0 in the rest."""
    return xr.DataArray(np.arange(of) < ones, {"replicate": range(of)}).astype(float)


@functools.cache
def _shape(name):
    study = lab.load(name)
    axes = {axis: list(values) for axis, values in study.sweep.items()} | {"generation": range(study.generations)}
    return axes, json.dumps(study.resolved())


def invented(study, **metrics):
    """Each metric is alike along every axis that its values lack."""
    axes, record = _shape(study) if study else ({}, "")
    given = xr.Dataset(metrics)
    axes = axes | {"replicate": range(given.sizes.get("replicate", 4))}
    zeros = xr.DataArray(np.zeros([len(labels) for labels in axes.values()]), axes)
    return xr.Dataset({name: zeros + values for name, values in given.items()}, attrs={"study": record})
