"""Checking starting states against the model that will start from them, and casting them to its dtypes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evojax_lab.errors import InputError
from evojax_lab.evolution import Model
from evojax_lab.evolution.runnable import Runnable
from evojax_lab.numerics.paths import Arrays
from evojax_lab.store.genomes import GENOMES
from evojax_lab.sweep.start_sources import StateRows, StateSource, check_paths


def replaced_path(model: Runnable) -> str:
    """Return the path of what a start replaces: a population's genomes, or "" for the whole state of a user's model."""
    return GENOMES if isinstance(model, Model) else ""


def replaced_shapes(model: Runnable) -> Arrays:
    """Return, by path, the shape and dtype of each array that a start replaces in one replicate."""
    return {path: shape for path, shape in model.stored_shapes().items() if path.startswith(replaced_path(model))}


class FittedStates(NamedTuple):
    """A `StateSource` that checks another's states as it reads them, and gives them in the dtypes that a model stores.

    Attributes:
        source: Where the states come from.
        model: The model that will start from them.
        wanted: The model's `replaced_shapes`.
    """

    source: StateSource
    model: Runnable
    wanted: Arrays

    @property
    def replicates(self) -> int:
        """How many replicates the source has states for."""
        return self.source.replicates

    def read(self, replicates: range) -> Iterator[StateRows]:
        """Yield the states of these replicates, in order. Raises `InputError` at any that the model cannot take."""
        for some, arrays in self.source.read(replicates):
            arrays = {path: rows for path, rows in arrays.items() if path.startswith(replaced_path(self.model))}
            check_paths(arrays, self.wanted)
            yield some, {path: self._fit(path, arrays[path]) for path in self.wanted}

    def _fit(self, path: str, rows: np.ndarray) -> np.ndarray:
        shape, dtype = self.wanted[path].shape, self.wanted[path].dtype
        if rows.shape[1:] != shape:
            raise InputError(f"{path} is {rows.dtype} of shape {rows.shape[1:]}, but must be numbers of shape {shape}")
        self.model.check_start(path, rows)
        fitted = rows.astype(dtype, copy=False)
        if dtype.kind != "f" and not np.array_equal(fitted, rows):
            raise InputError(f"{path} holds {rows[fitted != rows][0]}, which is no {dtype}")
        return fitted
