"""The optimum of any sparsely wired sum of tables, by eliminating one locus after another."""

from collections.abc import Sequence

import numpy as np

_WIDEST, _MOST_WORK = 24, 2**29  # loci in one table, and entries in all of them


def optimum_of(inputs: Sequence[Sequence[int]], tables: Sequence[np.ndarray]) -> np.ndarray | None:
    """A string with the greatest total, or None if that is out of reach. Bit j of an index is locus `inputs[i][j]`."""
    if (order := _order(inputs)) is None:
        return None
    place = {locus: turn for turn, locus in enumerate(order)}
    waiting: list[list[tuple[list[int], np.ndarray]]] = [[] for _ in order]  # by the first of their loci to go
    for loci, table in zip(inputs, tables, strict=True):
        turns = [place[locus] for locus in reversed(loci)]
        waiting[min(turns)].append(
            (sorted(turns), table.reshape((2,) * len(loci)).transpose(np.argsort(turns).tolist()))
        )
    choices = []
    for turn, terms in enumerate(waiting):
        scope = sorted({turn}.union(*(turns for turns, _ in terms)))
        shapes = (table.reshape([1 + (t in turns) for t in scope]) for turns, table in terms)
        zero, one = sum(shapes, np.zeros((2,) + (1,) * (len(scope) - 1), np.int32))
        choices.append((scope[1:], one > zero))
        if scope[1:]:
            waiting[scope[1]].append((scope[1:], np.maximum(zero, one)))
        terms.clear()
    bits = np.zeros(len(order), np.int8)
    for turn, (later, takes_one) in reversed(list(enumerate(choices))):
        bits[turn] = takes_one[tuple(bits[later])]
    return bits[[place[locus] for locus in range(len(order))]]


def _order(inputs: Sequence[Sequence[int]]) -> list[int] | None:
    """Always the locus with the fewest links, which follows a chain or a ring however its loci are numbered."""
    linked: dict[int, set[int]] = {locus: set() for locus in range(len(inputs))}
    for loci in inputs:
        for locus in loci:
            linked[locus].update(loci)
    order, work = [], 0
    while linked:
        order.append(gone := min(linked, key=lambda locus: len(linked[locus])))
        scope = linked.pop(gone)
        if len(scope) > _WIDEST or (work := work + 2 ** len(scope)) > _MOST_WORK:
            return None
        for locus in scope - {gone}:
            linked[locus] = (linked[locus] | scope) - {gone}
    return order
