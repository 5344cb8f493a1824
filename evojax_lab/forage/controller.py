"""What the forage model asks of a network."""

import abc
from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

import jax
import jax.numpy as jnp
from jax.lax import logistic
from jaxtyping import Array, Float32, PRNGKeyArray

from evojax_lab.settings.declarations import choice
from evojax_lab.settings.part import Part

INPUTS = 4  # angle, distance, and the two motor outputs fed back
Signals: TypeAlias = Sequence[Array] | Array  # one array for each unit


class Controller(Part):
    """Four inputs, two logistic motor outputs, and `predictions` more for the learning task."""

    prefix: ClassVar[str] = "network."
    feedback: str = choice(
        ("bits", "activations"), "assumed", "Inputs 3 and 4: the last motor outputs after or before the threshold"
    )

    @abc.abstractmethod
    def genes(self, predictions: int = 0) -> int:
        """The length of a genome."""

    @abc.abstractmethod
    def draw_genomes(self, key: PRNGKeyArray, population: int, predictions: int) -> Float32[Array, "population genes"]:
        """Generation 0."""

    @abc.abstractmethod
    def weights(self, genome: Float32[Array, " genes"], predictions: int = 0) -> Any:
        """A genome as a pytree of weights, whose leaves hold its genes in order."""

    @abc.abstractmethod
    def motor_nets(self, weights: Any, inputs: Signals, predictions: int) -> tuple[Array, Array]:
        """The net input of each motor output."""

    @abc.abstractmethod
    def predict(self, weights: Any, inputs: Signals, predictions: int) -> Array:
        """The task's outputs."""

    def act(self, weights: Any, inputs: Signals, predictions: int = 0) -> tuple[Array, tuple[Array, Array]]:
        """The action, and the two values that it feeds back as the next move's inputs 3 and 4."""
        nets = self.motor_nets(weights, inputs, predictions)
        action = action_of(*nets)
        return action, self.fed_back(action, *nets)

    def fed_back(self, action: Array, first_net: Array, second_net: Array) -> tuple[Array, Array]:
        if self.feedback == "activations":
            return logistic(first_net), logistic(second_net)
        return (action >> 1).astype(jnp.float32), (action & 1).astype(jnp.float32)


def action_of(first_net: Array, second_net: Array) -> Array:
    """A logistic output is above 0.5, and so a 1, where its net input is above 0."""
    return jnp.where(first_net > 0, jnp.int32(2), 0) + jnp.where(second_net > 0, jnp.int32(1), 0)


def as_genome(weights: Any) -> Float32[Array, " genes"]:
    """The inverse of `Controller.weights`."""
    return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(weights)])
