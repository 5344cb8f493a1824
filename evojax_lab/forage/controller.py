"""What the `forage` model asks of a network."""

import abc
from collections.abc import Sequence
from typing import ClassVar, TypeAlias

import jax.numpy as jnp
from jax.lax import logistic
from jaxtyping import Array, Float32, PRNGKeyArray, PyTree

from evojax_lab.settings.declarations import choice
from evojax_lab.settings.part import Part

INPUTS = 4  # angle, distance, and the two motor outputs fed back
MOTORS = 2  # outputs, whose bits spell the action
Signals: TypeAlias = Sequence[Array] | Array  # one array for each unit


class Controller(Part):
    """A network with four inputs, two logistic motor outputs, and `predictions` more outputs for the learning task.

    It holds only the architecture. An animat's weights are an argument of each method.
    """

    prefix: ClassVar[str] = "network."
    feedback: str = choice(
        ("bits", "activations"), "assumed", "Inputs 3 and 4: the last motor outputs after or before the threshold"
    )

    @abc.abstractmethod
    def genes(self, predictions: int = 0) -> int:
        """Return the length of a genome, for a network with `predictions` outputs for the learning task."""

    @abc.abstractmethod
    def draw_genomes(self, key: PRNGKeyArray, population: int, predictions: int) -> Float32[Array, "population genes"]:
        """Draw the first generation.

        Args:
            key: The key of the replicate's genomes.
            population: The number of genomes.
            predictions: The number of outputs for the learning task.

        Returns:
            A flat genome in each row.
        """

    @abc.abstractmethod
    def weights(self, genome: Float32[Array, " genes"], predictions: int = 0) -> PyTree:
        """Unflatten a genome.

        Args:
            genome: One animat's genes.
            predictions: The number of outputs for the learning task.

        Returns:
            A pytree of weights whose leaves hold the genes in order, so that `flatten` gives the genome back.
        """

    @abc.abstractmethod
    def motor_nets(self, weights: PyTree, inputs: Signals, predictions: int) -> tuple[Array, Array]:
        """Run the network as far as the motor outputs.

        Args:
            weights: What `weights` returned, or what learning made of that.
            inputs: The angle, the distance, and the two values that were fed back.
            predictions: The number of outputs for the learning task.

        Returns:
            The net input of the first motor output and that of the second, before the logistic function.
        """

    @abc.abstractmethod
    def predict(self, weights: PyTree, inputs: Signals, predictions: int) -> Array:
        """Run the network as far as the outputs for the learning task.

        Args:
            weights: What `weights` returned, or what learning made of that.
            inputs: The four inputs.
            predictions: The number of those outputs.

        Returns:
            Their activations, from 0 to 1, along the first axis.
        """

    def act(self, weights: PyTree, inputs: Signals, predictions: int = 0) -> tuple[Array, tuple[Array, Array]]:
        """Return the action, and the two values that are fed back as the next move's inputs 3 and 4."""
        nets = self.motor_nets(weights, inputs, predictions)
        action = action_of(*nets)
        return action, self.fed_back(action, *nets)

    def fed_back(self, action: Array, first_net: Array, second_net: Array) -> tuple[Array, Array]:
        """Return the motor outputs as the setting `feedback` asks: their activations, or the action's two bits."""
        if self.feedback == "activations":
            return logistic(first_net), logistic(second_net)
        return (action >> 1).astype(jnp.float32), (action & 1).astype(jnp.float32)


def action_of(first_net: Array, second_net: Array) -> Array:
    """Return the action whose high and low bits are the two motor outputs.

    A logistic output is above 0.5, and so a 1, where its net input is above 0.
    """
    return jnp.where(first_net > 0, jnp.int32(2), 0) + jnp.where(second_net > 0, jnp.int32(1), 0)
