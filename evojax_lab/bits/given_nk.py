"""An NK landscape from a user's neighbour lists and tables."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeAlias, final

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float32, PRNGKeyArray

from evojax_lab.bits import nk_totals
from evojax_lab.bits.elimination import optimum_of
from evojax_lab.bits.genomes import is_binary
from evojax_lab.bits.landscape import UserLandscape
from evojax_lab.bits.nk import LARGEST_TABULATED_N, tabulated_costs
from evojax_lab.errors import InputError
from evojax_lab.numerics.bitsets import to_words
from evojax_lab.numerics.division import ratio
from evojax_lab.settings.declarations import Setting
from evojax_lab.usercode.naming import Code

_Rows: TypeAlias = Sequence[Any] | np.ndarray  # for each locus, numbers in a list, a range, an array or the like

_TOTAL_BITS = 30  # entries are scaled so that no string's total needs more, and so fits an int32
# Relative errors of a stated maximum, which may have been rounded for printing.
_STATED_DIGITS = 1e-6  # where the true one is unknown, a total this near to it scores exactly 1
_WRONG_MAXIMUM = 1e-3  # where the true one is known, a greater error is refused


@final
class _GivenLandscape(UserLandscape):
    """The adapter that fits a `GivenNK` into the landscape's slot, and evaluates packed strings directly.

    Up to n = 24, its environment is a table of every string's fitness, as with `NK`. Beyond, it is None.
    """

    is_drawn: ClassVar[bool] = False

    @classmethod
    def declared_around(cls, code: Code) -> dict[str, Setting]:
        return {"landscape.n": dataclasses.replace(cls.declared()["landscape.n"], default=len(code.target.loci))}

    @classmethod
    def around(cls, code: Code, values: Mapping[str, object], **fields: object) -> "_GivenLandscape":
        if type(code.target).__call__ is not GivenNK.__call__:  # this adapter would never call it
            raise InputError(
                f'"{code.name}" cannot replace the __call__ of GivenNK; write a function that calls a GivenNK instead'
            )
        loci = len(code.target.loci)
        n = values.get("landscape.n", loci)
        if n != loci:
            raise InputError(f"landscape.n = {n}: must be {loci}, the loci of {code.name}, or unset")
        return super().around(code, {"landscape.n": n}, **fields)

    def draw(self, key: PRNGKeyArray) -> Array | None:
        if self.n > LARGEST_TABULATED_N:
            return None
        given = self.instance
        entries = jax.tree_util.Partial(_entry, jnp.asarray(given.tables.view(np.uint32)))
        return given.scaled(nk_totals.tabulate(jnp.asarray(given.loci), entries, self.n).view(jnp.int32))

    def packed_fitness(self, environment: Array | None, strings: Array) -> Array:
        if environment is None:
            return self.instance.packed_fitness(strings)
        return environment.at[strings[..., 0]].get(mode="promise_in_bounds")

    def optimum(self, environment: Array | None) -> Array | None:
        return None if self.instance.optimum is None else jnp.asarray(self.instance.optimum)

    def costs(self) -> tuple[int, int]:
        return tabulated_costs(self.n) if self.n <= LARGEST_TABULATED_N else (0, 4 * self.instance.loci.size)


class GivenNK(eqx.Module):
    """A landscape to give as `landscape.kind`, whose loci set `landscape.n`. Every replicate gets the same one.

    Args:
        neighbours: Locus i depends on itself and on `neighbours[i]`, which may have any length.
        tables: In an index into `tables[i]`, bit 0 is locus i's own allele and bit j + 1 that of `neighbours[i][j]`.
        normalise: Divide the mean entry by its maximum, so that an optimum scores exactly 1.
        maximum: The greatest mean entry. Without it, it is found for up to 24 loci, and for chains and narrow rings.

    >>> landscape = GivenNK([[1], []], [[0, 1, 2, 3], [0, 5]])
    >>> float(landscape(None, jnp.array([1, 0]))), landscape.maximum, landscape.optimum.tolist()
    (0.125, 4.0, [1, 1])
    """

    adapter: ClassVar[type] = _GivenLandscape
    loci: np.ndarray  # row i: the loci that table i reads. A short row is filled with loci on which it does not depend.
    tables: np.ndarray  # row i: table i, in whole units so that sums are exact on every device
    optimum: np.ndarray | None  # a string of the greatest fitness, if one was found
    maximum: float | None = eqx.field(static=True)
    divisor: float = eqx.field(static=True)  # a string's fitness is its total over this
    slack: int = eqx.field(static=True)  # a total this near to a maximum that was only stated scores exactly 1

    def __init__(
        self,
        neighbours: _Rows,
        tables: _Rows,
        normalise: bool = True,
        maximum: float | None = None,
    ) -> None:
        inputs = _checked_inputs(neighbours, tables)
        n = len(inputs)
        span = sum(float(np.abs(table).max()) for table in tables) or 1.0
        unit = 2.0 ** (np.ceil(np.log2(span)) - _TOTAL_BITS)
        whole = [np.round(np.asarray(table, np.float64) / unit).astype(np.int32) for table in tables]
        width = max(map(len, inputs))
        self.loci = np.array([list(dict.fromkeys([*loci, *range(width)]))[:width] for loci in inputs], np.int32)
        self.tables = np.stack([np.resize(table, 2**width) for table in whole])
        self.optimum = optimum_of(inputs, whole)

        # The greatest total, in whole units. Rounding the entries may move a total by up to n of them.
        stated = None if maximum is None else round(maximum * n / unit)
        greatest = stated
        slack = 0
        if self.optimum is not None:
            indices = (self.optimum[self.loci].astype(np.int64) << np.arange(width)).sum(axis=1)
            greatest = int(self.tables[np.arange(n), indices].sum())
            if stated is not None and abs(stated - greatest) > n + _WRONG_MAXIMUM * abs(greatest):
                raise InputError(f"maximum = {maximum}, but the greatest mean entry is {greatest * unit / n:.7g}")
        elif greatest is not None:
            slack = n + round(_STATED_DIGITS * abs(greatest))
            low = float(np.mean([np.mean(table) for table in tables]))
            high = float(np.mean([np.max(table) for table in tables]))
            if not low * n / unit - slack <= greatest <= high * n / unit + slack:
                raise InputError(f"maximum = {maximum}: it is a mean entry, not a sum, so from {low:.7g} to {high:.7g}")
        self.maximum = None if greatest is None else float(greatest * unit / n)

        if not normalise:
            self.divisor = float(n / unit)
        elif greatest is None:
            raise InputError("the maximum of this wiring is out of reach; pass maximum=, or normalise=False")
        elif greatest <= 0:
            raise InputError("the greatest fitness is not positive, so it cannot be divided by; pass normalise=False")
        else:
            self.divisor = float(greatest)
        self.slack = slack if normalise else 0

    def __call__(self, key: object, string: ArrayLike) -> Float32[Array, "..."]:
        """Return the fitness of each string on the last axis, or NaN if it is not all 0 and 1. `key` is not used."""
        string = jnp.asarray(string)
        if string.shape[-1:] != (len(self.loci),):
            raise InputError(f"a string of shape {string.shape} must have {len(self.loci)} loci, as this landscape has")
        return jnp.where(is_binary(string), self.packed_fitness(to_words(string, len(self.loci))), jnp.nan)

    def packed_fitness(self, strings: Array) -> Array:
        """Return the fitness of strings that are packed into words."""
        return self.scaled(nk_totals.from_tables(jnp.asarray(self.loci), jnp.asarray(self.tables), strings))

    def scaled(self, totals: Array) -> Array:
        """Turn sums of whole-number entries into fitness."""
        fitness = ratio(totals, self.divisor)
        return jnp.where(jnp.abs(totals - int(self.divisor)) <= self.slack, 1, fitness) if self.slack else fitness


def _entry(tables: Array, locus: Array, index: Array) -> Array:
    return tables[locus].at[index].get(mode="promise_in_bounds")


def _checked_inputs(neighbours: _Rows, tables: _Rows) -> list[list[int]]:
    """Return the loci that each table reads, its own first. Raises an `InputError` if the lists and tables disagree."""
    n = len(neighbours)
    if len(tables) != n:
        raise InputError(f"there are {n} neighbour lists but {len(tables)} tables")
    for locus, (others, table) in enumerate(zip(neighbours, tables, strict=True)):
        if len(set(others)) < len(others) or not all(other in range(n) and other != locus for other in others):
            raise InputError(f"the neighbours of locus {locus} must be distinct other loci, from 0 to {n - 1}")
        if np.shape(table) != (2 << len(others),) or not np.isfinite(table).all():
            raise InputError(f"the table of locus {locus} must hold {2 << len(others)} finite numbers")
    return [[locus, *map(int, others)] for locus, others in enumerate(neighbours)]
