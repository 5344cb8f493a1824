"""The exact optimum of a sparsely wired sum of tables, by variable elimination in NumPy.

To eliminate a locus, add up the tables that read it, and keep the better of its two alleles for each setting of their
other loci. That leaves one new table without the locus. When none is left, the choices are read back in reverse.
"""

from collections.abc import Sequence

import numpy as np

_WIDEST = 24  # loci that one intermediate table may read
_MOST_WORK = 2**29  # entries in all the intermediate tables


def optimum_of(inputs: Sequence[Sequence[int]], tables: Sequence[np.ndarray]) -> np.ndarray | None:
    """Return a string with the greatest total, or None if finding one would take too much memory or time.

    Args:
        inputs: For each locus, the loci that its table reads. Bit j of an index into table i is locus `inputs[i][j]`.
        tables: For each locus, a flat table of whole numbers. No total may overflow an int32.
    """
    order = _order(inputs)
    if order is None:
        return None
    # From here on a locus goes by its rank in that order, and a table has an axis for each of its ranks, ascending.
    rank_of = {locus: rank for rank, locus in enumerate(order)}
    waiting: list[list[tuple[list[int], np.ndarray]]] = [[] for _ in order]  # each table, under its lowest rank
    for loci, table in zip(inputs, tables, strict=True):
        ranks = [rank_of[locus] for locus in reversed(loci)]  # the first axis is the highest bit
        by_rank = table.reshape((2,) * len(loci)).transpose(np.argsort(ranks).tolist())
        waiting[min(ranks)].append((sorted(ranks), by_rank))
    choices = []
    for rank, terms in enumerate(waiting):
        scope = sorted({rank}.union(*(ranks for ranks, _ in terms)))
        later = scope[1:]
        aligned = (table.reshape([2 if axis in ranks else 1 for axis in scope]) for ranks, table in terms)
        with_zero, with_one = sum(aligned, np.zeros((2,) + (1,) * len(later), np.int32))
        choices.append((later, with_one > with_zero))
        if later:
            waiting[later[0]].append((later, np.maximum(with_zero, with_one)))
        terms.clear()  # to free their memory
    bits = np.zeros(len(order), np.int8)
    for rank, (later, takes_one) in reversed(list(enumerate(choices))):
        bits[rank] = takes_one[tuple(bits[later])]
    return bits[[rank_of[locus] for locus in range(len(order))]]


def _order(inputs: Sequence[Sequence[int]]) -> list[int] | None:
    """Return the order in which to eliminate the loci, or None if its tables would be too large.

    The next is always the locus with the fewest links, which follows a chain or a ring however its loci are numbered.
    """
    linked: dict[int, set[int]] = {locus: set() for locus in range(len(inputs))}
    for loci in inputs:
        for locus in loci:
            linked[locus].update(loci)
    order = []
    work = 0
    while linked:
        gone = min(linked, key=lambda locus: len(linked[locus]))
        order.append(gone)
        scope = linked.pop(gone)
        work += 2 ** len(scope)
        if len(scope) > _WIDEST or work > _MOST_WORK:
            return None
        for locus in scope - {gone}:
            linked[locus] = (linked[locus] | scope) - {gone}
    return order
