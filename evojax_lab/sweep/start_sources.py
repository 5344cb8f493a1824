"""Where starting states come from: arrays that the user gave, or the last states of a stored run."""

import collections
import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol, TypeAlias, final

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree
from numpy.typing import ArrayLike

from evojax_lab.errors import InputError
from evojax_lab.numerics.paths import Arrays, by_path
from evojax_lab.store.manifest import Manifest
from evojax_lab.store.piece_store import PieceStore
from evojax_lab.study.record import ARM

# Some replicates, and by path an array with a row for each of them.
StateRows: TypeAlias = tuple[range, dict[str, np.ndarray]]

_READ_BYTES = 2**22


class StateSource(Protocol):
    """The starting states of one cell's replicates. They are read a few at a time, to save memory."""

    @property
    def replicates(self) -> int:
        """How many replicates it has states for."""

    def read(self, replicates: range) -> Iterator[StateRows]:
        """Read the states of these replicates, in order.

        Yields:
            The numbers of some consecutive replicates, and by path an array with a row for each of them.
        """


class StoredStates(NamedTuple):
    """A `StateSource` of the last states of one cell of a finished run.

    Attributes:
        piece_store: The run's stored work.
        cell: The cell's name there.
        replicates: How many replicates it has.
    """

    piece_store: PieceStore
    cell: str
    replicates: int

    def read(self, replicates: range) -> Iterator[StateRows]:
        """Yield the states piece by piece. Raises `InputError` at a piece that is unfinished or damaged."""
        return ((piece.replicates, piece.state) for piece in self.piece_store.finished_pieces(self.cell, replicates))


class GivenStates(NamedTuple):
    """A `StateSource` of arrays in memory.

    Attributes:
        arrays: By path, an array with a row for each replicate.
        replicates: How many of the rows are used.
    """

    arrays: dict[str, np.ndarray]
    replicates: int

    @staticmethod
    def of(given: PyTree, root: str, wanted: Arrays, replicates: int) -> "GivenStates":
        """Read what the user gave as `start_from`.

        Args:
            given: An array, a pytree, or arrays by path as `final_state` and `final_population` give them. It holds
                one state for all replicates, or one for each along a first axis. For a model with a population, it
                may also be one genome, of which every agent is then a copy.
            root: The path under which the model stores what a start replaces.
            wanted: The shape of each array of one replicate's state, by path.
            replicates: How many the study has. Any further rows are left aside.
        """
        arrays = {path: rows for path, rows in _by_path(given, root, wanted).items() if path.startswith(root)}
        check_paths(arrays, wanted)
        if root and all(arrays[path].shape == shape.shape[1:] for path, shape in wanted.items()):
            arrays = {path: np.broadcast_to(genes, wanted[path].shape) for path, genes in arrays.items()}
        is_shared = all(arrays[path].ndim <= shape.ndim for path, shape in wanted.items())
        for path, shape in wanted.items():
            rows = arrays[path]
            if rows.shape[0 if is_shared else 1 :] != shape.shape or rows.dtype.kind not in "biuf":
                raise InputError(
                    f"{path} is {rows.dtype} of shape {rows.shape}, but must be numbers of shape {shape.shape}, "
                    "for all replicates or for each"
                    + (f", or of shape {shape.shape[1:]} for one genome" if root else "")
                )
        if is_shared:
            arrays = {path: np.broadcast_to(one, (replicates, *one.shape)) for path, one in arrays.items()}
        return GivenStates(arrays, min([replicates, *map(len, arrays.values())]))

    def read(self, replicates: range) -> Iterator[StateRows]:
        """Yield the states of these replicates, a few megabytes at a time."""
        length = max(1, _READ_BYTES // (1 + sum(rows[:1].nbytes for rows in self.arrays.values())))
        for first in range(0, len(replicates), length):
            some = replicates[first : first + length]
            yield some, {path: rows[some.start : some.stop] for path, rows in self.arrays.items()}


@final
class SourceRun:
    """A stored run that a study starts from. It finds the cell that each of the study's cells starts from."""

    def __init__(self, manifest: Manifest, piece_store: PieceStore) -> None:
        self.manifest, self.piece_store = manifest, piece_store
        self._grid = manifest.study.grid
        self._swept = [name for name, axis in self._grid.sweep.items() if len(axis) > 1]
        self._set_by_arms = list(self._grid.along_arms())
        self._index = functools.cache(self._cells_by_values)

    def cell_for(self, values: Mapping[str, object], arm: str | None) -> str:
        """Return the name of the run's cell that a new cell starts from. Raises `InputError` if none matches.

        It has the same `values` along the run's axes. If the run has arms, it is in the one named `arm`, or else in the
        one that has the same settings.
        """
        if len(self.piece_store.cells) == 1:
            return self.piece_store.cells[0]
        of_arm = [ARM] if arm in self._grid.arms or not self._set_by_arms else self._set_by_arms
        names = (*self._swept, *of_arm) if self._grid.arms else tuple(self._swept)
        cells = self._index(names).get(tuple(values.get(name) for name in names), [])
        if len(cells) == 1:
            return cells[0]
        # This search is slow, but it allows other spellings, and explains why no cell matches.
        try:
            position = self._grid.position_of({name: values[name] for name in names if name in values})
        except InputError as error:
            raise InputError(f"a cell starts from the cell there that has its own settings, so {error}") from None
        return self.manifest.cell_at(position)

    def _cells_by_values(self, names: tuple[str, ...]) -> dict[tuple[object, ...], list[str]]:
        index = collections.defaultdict(list)
        for position, cell in zip(self._grid.positions(), self.manifest.cells, strict=True):
            values = self._grid.values(position) | self._grid.coordinates(position)
            index[tuple(values[name] for name in names)].append(cell)
        return index


def check_paths(arrays: Arrays, wanted: Arrays) -> None:
    """Raise an `InputError` unless a start has exactly the arrays that the model needs."""
    if arrays.keys() != wanted.keys():
        raise InputError(f"it has {', '.join(arrays) or 'no genomes'}, but the model needs {', '.join(wanted)}")


def _by_path(given: PyTree, root: str, wanted: Arrays) -> dict[str, np.ndarray]:
    """Flatten any form of `start_from` that holds states into NumPy arrays by path."""
    is_flat = isinstance(given, Mapping) and not any(isinstance(value, Mapping) for value in given.values())
    if is_flat and wanted.keys() & given.keys():
        return {path: _as_stored(rows) for path, rows in given.items()}
    if len(wanted) == 1 and (isinstance(given, list) or hasattr(given, "shape")):
        return dict.fromkeys(wanted, _as_stored(given))
    arrays, with_numbers = (by_path(eqx.filter(given, kind), root) for kind in (eqx.is_array, eqx.is_array_like))
    # A Python number that the model does not store, such as a module's dropout rate, is a constant and no gene.
    return {path: np.asarray(rows) for path, rows in with_numbers.items() if path in arrays or path in wanted}


def _as_stored(rows: ArrayLike) -> np.ndarray:
    """Return an array as a folder would store it. NumPy's do not go through JAX, which would round float64."""
    return np.asarray(*by_path(rows).values()) if isinstance(rows, jax.Array) else np.asarray(rows)
