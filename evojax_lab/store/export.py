"""Results as tidy CSV."""

import itertools
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from evojax_lab.errors import InputError
from evojax_lab.store.atomic import replacing
from evojax_lab.study.record import StudyRecord

_ROWS_AT_A_TIME = 50_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def export_csv(results: xr.Dataset, path: Path, advance: Callable[[float], None] = lambda share: None) -> None:
    """Write a row for each cell, replicate and generation. A further dimension gives a column per label.

    `advance` is told each share of the rows that has been written.
    """
    check_csv_path(path)
    keys = [*StudyRecord.model_validate_json(results.attrs["study"]).grid.axes, "replicate", "generation"]
    sizes = [results.sizes[key] for key in keys]
    # Whole rows of the last axes at a time, and a stretch of the one before them.
    cut = next((n for n in range(len(keys) - 1) if math.prod(sizes[n + 1 :]) <= _ROWS_AT_A_TIME), len(keys) - 2)
    step = max(1, _ROWS_AT_A_TIME // math.prod(sizes[cut + 1 :]))
    slabs = itertools.product(*map(range, sizes[:cut]), range(0, sizes[cut], step))
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        for number, firsts in enumerate(slabs):
            spans = (slice(first, min(first + (step if n == cut else 1), sizes[n])) for n, first in enumerate(firsts))
            table = _table(results.isel(dict(zip(keys, spans, strict=False))), keys)
            table.rename(columns=_as_text).to_csv(file, header=number == 0, index=False, lineterminator="\n")
            advance(len(table) / math.prod(sizes))


def check_csv_path(path: Path) -> None:
    """Refuse a path at which writing a table would destroy something else."""
    if path.is_dir() or (path.exists() and path.suffix.lower() != ".csv"):
        raise InputError(f"{path} exists and is not a .csv file, so it was left alone; choose another name")


def _table(slab: xr.Dataset, keys: list[str]) -> pd.DataFrame:
    """Flatten a part of the results into a table, with a row for each combination of the dimensions in `keys`."""
    indices = dict(zip(keys, np.indices([slab.sizes[key] for key in keys]).reshape(len(keys), -1), strict=True))
    columns = {}
    for key in keys:
        for name in (key, *(name for name, values in slab.coords.items() if values.dims == (key,) and name != key)):
            texts = np.array([_as_text(label) for label in slab[name].values.tolist()], object)
            columns[str(name)] = texts[indices[key]]
    for name, values in slab.data_vars.items():
        if "generation" not in values.dims:  # as `stopped_at` is, which then repeats in each of a replicate's rows
            values = values.expand_dims(generation=slab.sizes["generation"])
        extra = [dim for dim in values.dims if dim not in keys]
        by_label = values.transpose(*keys, *extra).values.reshape(len(indices["replicate"]), -1).T
        for labels, column in zip(
            itertools.product(*(slab[dim].values.tolist() for dim in extra)), by_label, strict=True
        ):
            columns[str(name) + "".join(f"[{dim}={label}]" for dim, label in zip(extra, labels, strict=True))] = column
    return pd.DataFrame(columns)


def _as_text(value: object) -> object:
    """Spell booleans in lower case, and escape text that a spreadsheet would run as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
