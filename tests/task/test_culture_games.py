import functools

import jax
import numpy as np
import pytest

from evojax_lab.papers import noughts_and_crosses as game
from evojax_lab.papers.culture_games import Games, outputs
from tests.support import assert_share, keys

LINES = [[0, 1, 2], [3, 4, 5], [6, 7, 8], [0, 3, 6], [1, 4, 7], [2, 5, 8], [0, 4, 8], [2, 4, 6]]


def after(board, cell, mark):
    return (*board[:cell], mark, *board[cell + 1 :])


@functools.cache
def worth(board, mover):
    """To the agent, by plain minimax."""
    for mark in (1, -1):
        if any(all(board[cell] == mark for cell in line) for line in LINES):
            return mark
    options = [worth(after(board, cell, mover), -mover) for cell in range(9) if not board[cell]]
    return (max if mover == 1 else min)(options) if options else 0


def test_the_opponent_takes_a_random_best_move_unless_it_blunders():
    boards = -np.random.default_rng(0).permutation(game.open_boards())[:200]
    replies = jax.jit(jax.vmap(jax.vmap(game.opponents_cell, (0, None, None)), (None, 0, None)))
    perfect, careless = (np.asarray(replies(keys(300), boards, blunder)) for blunder in (0.0, 0.5))
    for board, best, any_legal in zip(map(tuple, boards.tolist()), perfect, careless, strict=True):
        legal = {cell for cell in range(9) if not board[cell]}
        assert set(best) == {cell for cell in legal if worth(after(board, cell, -1), 1) == worth(board, -1)}
        assert set(any_legal) == legal
        assert_share(np.isin(any_legal, best), 0.5 + 0.5 * len(set(best)) / len(legal))


@pytest.mark.lengthy
@pytest.mark.usefixtures("lenient")
def test_nobody_beats_a_perfect_opponent_and_a_pupil_nears_its_teacher():
    task = Games(games=2, blunder=0.0, lessons=20, noise=0.0)
    networks = jax.vmap(task.genome)(keys(300))
    scores = jax.jit(jax.vmap(lambda key, network: task.live(key, network, None).fitness))(keys(300, 1), networks)
    assert set(scores.tolist()) <= {0, 0.25, 0.5}
    assert scores.max() > 0
    pupil, teacher = task.genome(keys(2)[0]), task.genome(keys(2)[1])
    taught = jax.jit(task.teach)(keys(1)[0], pupil, teacher)
    before, later = (abs(outputs(n, np.zeros(9)) - outputs(teacher, np.zeros(9))).mean() for n in (pupil, taught))
    assert later < before / 2
