"""The rules of noughts and crosses, and an opponent that plays by minimax.

A board is an int32 array of nine cells in row order: +1 for the agent's marks, -1 for its opponent's, and 0 for empty.
A board's *number* is its cells plus 1, read as digits in base 3 with the first cell lowest.

`culture_games` calls this code, so it is part of the fingerprint that stored folders hold.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

_LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))
_CELLS = np.arange(9, dtype=np.int32)


def winner(board: Array) -> Array:
    """Return +1 if the agent has a line on this board, -1 if its opponent has, and otherwise 0."""
    sums = jnp.stack([board[a] + board[b] + board[c] for a, b, c in _LINES])
    return (sums.max() == 3).astype(jnp.int32) - (sums.min() == -3).astype(jnp.int32)


def is_open(board: Array) -> Array:
    """Return whether the game goes on: nobody has a line, and a cell is empty."""
    return (winner(board) == 0) & (board == 0).any()


def marked(board: Array, cell: Array, mark: int) -> Array:
    """Return the board with a mark, +1 or -1, in the cell with this index."""
    return jnp.where(cell == _CELLS, mark, board)


def opponents_cell(key: Array, board: Array, blunder: ArrayLike) -> Array:
    """Draw the cell that the opponent marks: one of its best or, with the chance `blunder`, any empty one."""
    blunders, which = jax.random.uniform(key, (2,), jnp.float32)
    best = jnp.asarray(_best_replies())[((board + 1) * 3**_CELLS).sum()] >> _CELLS & 1
    allowed = jnp.where(blunders < blunder, board == 0, best == 1).astype(jnp.int32)
    return (allowed.cumsum() > (which * allowed.sum().astype(jnp.float32)).astype(jnp.int32)).argmax().astype(jnp.int32)


@functools.cache
def open_boards() -> np.ndarray:
    """Return, as rows, every undecided board on which the agent can be to move with at least two empty cells."""
    boards, decided = _every_board()
    return boards[~decided & np.isin(boards.sum(axis=1), (0, -1)) & ((boards == 0).sum(axis=1) > 1)]


def _every_board() -> tuple[np.ndarray, np.ndarray]:
    """Return all 3**9 boards in the order of their numbers, and for each whether someone has a line."""
    boards = np.arange(3**9, dtype=np.int32)[:, None] // 3**_CELLS % 3 - 1
    return boards, (np.abs(boards[:, _LINES].sum(axis=2)) == 3).any(axis=1)


@functools.cache
def _best_replies() -> np.ndarray:
    """Return, by a board's number, a bit mask of the cells that are best for the opponent.

    Minimax values spread back from the finished games by one move in each iteration, for all boards at once.
    """
    boards, decided = _every_board()
    numbers, empty = np.arange(len(boards)), boards == 0
    over, result = decided | ~empty.any(axis=1), np.trunc(boards[:, _LINES].sum(axis=2) / 3).sum(axis=1).clip(-1, 1)
    after_agent, after_opponent = (np.where(empty, numbers[:, None] + mark * 3**_CELLS, 0) for mark in (1, -1))
    agent_to_move = opponent_to_move = result
    for _ in _CELLS:
        agent_to_move = np.where(over, result, np.where(empty, opponent_to_move[after_agent], -2).max(axis=1))
        opponent_to_move = np.where(over, result, np.where(empty, agent_to_move[after_opponent], 2).min(axis=1))
    return ((empty & (agent_to_move[after_opponent] == opponent_to_move[:, None])) << _CELLS).sum(
        axis=1, dtype=np.int32
    )
