"""Results as tidy CSV."""

import itertools
import json
from pathlib import Path

import xarray as xr

from evojax_lab.errors import InputError
from evojax_lab.store.atomic import replacing

_ROWS_AT_A_TIME = 200_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def export_csv(results: xr.Dataset, path: Path) -> None:
    """Write a row for each cell, replicate and generation. A further dimension gives a column per label."""
    if path.is_dir() or (path.exists() and path.suffix.lower() != ".csv"):
        raise InputError(f"{path} exists and is not a .csv file, so it was left alone; choose another name")
    axes = list(json.loads(results.attrs["study"])["sweep"])
    step = max(1, _ROWS_AT_A_TIME // results.sizes["generation"])
    slabs = itertools.product(
        *(range(results.sizes[axis]) for axis in axes), range(0, results.sizes["replicate"], step)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        for number, (*position, first) in enumerate(slabs):
            slab = (
                results.isel(dict(zip(axes, position, strict=True))).isel(replicate=slice(first, first + step)).load()
            )
            table = xr.Dataset(_columns(slab)).reset_coords(drop=True).to_dataframe(["replicate", "generation"])
            table = table.reset_index()
            for column, axis in enumerate(axes):
                table.insert(column, axis, _as_text(slab[axis].item()))
            table.rename(columns=_as_text).to_csv(file, header=number == 0, index=False, lineterminator="\n")


def _columns(slab: xr.Dataset) -> dict[str, xr.DataArray]:
    columns = {}
    for name, values in slab.data_vars.items():
        extra = [dim for dim in values.dims if dim not in ("replicate", "generation")]
        for labels in itertools.product(*(slab[dim].values.tolist() for dim in extra)):
            place = dict(zip(extra, labels, strict=True))
            columns[str(name) + "".join(f"[{dim}={label}]" for dim, label in place.items())] = values.sel(
                place, drop=True
            )
    return columns


def _as_text(value: object) -> object:
    """Keep a spreadsheet from running text as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
