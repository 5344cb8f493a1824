"""Cultural learning in a game: a model after the description by Curran, O'Riordan & Sorensen (2007, section 2.2).

It uses only what any user's task may. So it is also treated as a user's code: stored folders hold this module's name
and a fingerprint of `Games`, `choice_diversity` and all that they call. Even a local variable's name or an annotation
changes that fingerprint, though comments and docstrings do not.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from evojax_lab.analysis.claims import Check, Claim, Rule
from evojax_lab.analysis.curves import Chart, Panel
from evojax_lab.analysis.samples import at
from evojax_lab.evolution import Generation
from evojax_lab.papers import noughts_and_crosses as game
from evojax_lab.papers.paper import Paper
from evojax_lab.task import Outcome

Network: TypeAlias = tuple[Array, Array]  # the hidden and the output layer: [source, unit], with the biases last


def outputs(network: Network, board: Array) -> Array:
    """Return the network's liking for each of a board's nine cells, from 0 to 1."""
    signals = board.astype(jnp.float32)
    for layer in network:
        signals = jax.nn.sigmoid(jnp.dot(signals, layer[:-1], precision="highest") + layer[-1])
    return signals


def chosen_cell(network: Network, board: Array) -> Array:
    """Return the index of the empty cell that the network likes best."""
    return jnp.where(board == 0, outputs(network, board), -1).argmax().astype(jnp.int32)


class Games(eqx.Module):
    """A task in which a network plays noughts and crosses, and a pupil first learns to imitate its teacher.

    Attributes:
        games: How many games an agent plays in its life.
        blunder: The chance that the opponent makes any legal move, in place of one of its best.
        lessons: How many of its teacher's games a pupil watches.
        rate: The pupil's learning rate.
        noise: The chance that each of the teacher's outputs reaches the pupil as a random number.
    """

    games: int = 20
    blunder: float = 0.5
    lessons: int = 5
    rate: float = 0.6
    noise: float = 0.05

    def genome(self, key: Array) -> Network:
        """Draw a network with nine hidden units, whose weights are uniform from -1 to 1."""
        hidden, output = jax.random.uniform(key, (2, 10, 9), jnp.float32, -1, 1)
        return hidden, output

    def teach(self, key: Array, genome: Network, teacher: Network) -> Network:
        """Return the pupil `genome` after a gradient step toward its teacher's outputs at each move that it watches."""

        def imitate(key: Array, pupil: Network, board: Array) -> Network:
            garbles, instead = jax.random.uniform(key, (2, 9), jnp.float32)
            target = jnp.where(garbles < self.noise, instead, outputs(teacher, board))
            slopes = jax.grad(lambda pupil: 0.5 * ((outputs(pupil, board) - target) ** 2).sum())(pupil)
            return jax.tree.map(lambda layer, slope: layer - self.rate * slope, pupil, slopes)

        return self._play(key, teacher, self.lessons, imitate, genome)[0]

    def live(self, key: Array, genome: Network, environment: None) -> Outcome:
        """Play the agent's games. Its fitness is its mean score: 1 for a win, 0.5 for a draw and 0 for a loss."""
        scores = self._play(key, genome, self.games, lambda key, nobody, board: None, None)[1]
        return Outcome(fitness=scores.mean(), evaluations=self.games)

    def _play(
        self, key: Array, player: Network, games: int, watch: Callable[..., Any], watcher: Any
    ) -> tuple[Any, Array]:
        """Have `player` play games against the opponent, who starts in every other game, while a watcher looks on.

        `watch(key, watcher, board)` returns the watcher after it has seen a board on which the player is to move.
        Returns the final watcher, and each game's score. A game is always five rounds, in each of which the opponent
        and then the player may move, and a move after the game's end is masked out.
        """

        def one_game(watcher: Any, number: Array) -> tuple[Any, Array]:
            def one_round(state: tuple[Array, Any], turn: Array) -> tuple[tuple[Array, Any], None]:
                board, watcher = state
                replying, watching = jax.random.split(jax.random.fold_in(key, 5 * number + turn))
                replies = game.is_open(board) & ((turn > 0) | (number % 2 == 1))
                board = jnp.where(
                    replies, game.marked(board, game.opponents_cell(replying, board, self.blunder), -1), board
                )
                moves = game.is_open(board)
                watcher = jax.tree.map(
                    lambda new, old: jnp.where(moves, new, old), watch(watching, watcher, board), watcher
                )
                return (jnp.where(moves, game.marked(board, chosen_cell(player, board), 1), board), watcher), None

            (board, watcher), _ = jax.lax.scan(
                one_round, (jnp.zeros(9, jnp.int32), watcher), jnp.arange(5, dtype=jnp.int32)
            )
            return watcher, (game.winner(board).astype(jnp.float32) + 1) / 2

        return jax.lax.scan(one_game, watcher, jnp.arange(games, dtype=jnp.int32))


def choice_diversity(generation: Generation) -> Array:
    """Return the share of 100 fixed positions on which two agents, as they lived, choose differently.

    It is the mean over all pairs of agents, found from how many choose each cell.
    """
    boards = jnp.asarray(np.random.RandomState(0).permutation(game.open_boards())[:100])
    cells = jax.vmap(jax.vmap(chosen_cell, (None, 0)), (0, None))(generation.lives.learned, boards)
    counts = jax.nn.one_hot(cells, 9, dtype=jnp.int32).sum(axis=0).astype(jnp.float32)
    return 1 - (counts * (counts - 1)).sum() / (len(boards) * len(cells) * (len(cells) - 1))


_END = 99  # the last generation
_CULTURE = {"culture.teachers": 10}
_CONTROL = {"culture.teachers": 0}


def _raises(metric: str) -> list[Check]:
    return [
        Check(f"{metric} at {_END}: culture - none", at(metric, _END, _CULTURE), Rule.ABOVE, at(metric, _END, _CONTROL))
    ]


def _both(label: str, metric: str) -> Panel:
    return Panel(label, {"Evolution alone": at(metric, None, _CONTROL), "With culture": at(metric, None, _CULTURE)})


PAPER = Paper(
    title="Cultural learning in a game (a model after Curran et al.'s description)",
    studies=["culture-games"],
    model="task",
    needs={"task.kind": f"{__name__}:Games"},
    claims=[
        Claim("With culture, mean fitness is higher", _raises("fitness_mean")),
        Claim("With culture, the genes are more diverse", _raises("gene_diversity")),
    ],
    charts=[
        Chart(
            "culture-fitness",
            "The mean score in 20 games, as agents lived and as they would have untaught.",
            [_both("Mean score", "fitness_mean"), _both("Mean score, untaught", "untaught_mean")],
        ),
        Chart(
            "culture-diversity",
            "The diversity of genes, and of the moves that agents choose.",
            [
                _both("Standard deviation of a gene", "gene_diversity"),
                _both("Share of positions on which two agents differ", "choice_diversity"),
            ],
        ),
    ],
    assumptions=[
        "The original's details were not available, so the game, the network and the teaching are all assumed."
    ],
)
