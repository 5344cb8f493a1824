"""The paper's feedforward network, written as multiply-adds that also take many animats on trailing axes.

The layers are too small for matrix products to pay, and a GPU would run those in TF32.
"""

from typing import ClassVar, NamedTuple, final

import jax.numpy as jnp
from jax.lax import logistic
from jaxtyping import Array, Float32, PRNGKeyArray

from evojax_lab.forage.controller import INPUTS, MOTORS, Controller, Signals
from evojax_lab.numerics import draws
from evojax_lab.settings.declarations import count, flag


class Weights(NamedTuple):
    """The layers of one network. Each is [source, unit], with the biases, if any, as a last row.

    Attributes:
        hidden: From the inputs to the hidden units, or None for a perceptron.
        motor: From the hidden units, or a perceptron's inputs, to the two motor outputs.
        predictor: From the hidden units to the outputs for the learning task, or None if there is no task.
    """

    hidden: Float32[Array, "..."] | None
    motor: Float32[Array, "..."]
    predictor: Float32[Array, "..."] | None


@final
class Network(Controller):
    """A network with one hidden layer of logistic units, or none. A genome is its `Weights`, flattened in order."""

    kind: ClassVar[str] = "feedforward"
    hidden: int = count(7, "stated", "Logistic hidden units; 0 is the perceptron", low=0, high=128)
    bias: bool = flag(True, "assumed", "Units have biases, which are genes and learn like any weight")

    def layer_shapes(self, predictions: int) -> list[tuple[int, int]]:
        """Return the shapes of the hidden, motor and predictor layers. An absent layer has no units."""
        biases = 1 if self.bias else 0
        top = (self.hidden or INPUTS) + biases
        return [(INPUTS + biases, self.hidden), (top, MOTORS), (top, predictions)]

    def genes(self, predictions: int = 0) -> int:
        return sum(sources * units for sources, units in self.layer_shapes(predictions))

    def draw_genomes(self, key: PRNGKeyArray, population: int, predictions: int) -> Float32[Array, "population genes"]:
        # Drawn gene by gene, so that learners and non-learners begin with the same hidden and motor weights.
        return draws.signed_unit(draws.words(key, (self.genes(predictions), population))).T

    def weights(self, genome: Float32[Array, "genes *animats"], predictions: int = 0) -> Weights:
        if len(genome) != self.genes(predictions):
            raise ValueError(f"expected {self.genes(predictions)} genes, but the genome has {len(genome)}")
        layers = []
        start = 0
        for sources, units in self.layer_shapes(predictions):
            layers.append(genome[start : start + sources * units].reshape(sources, units, *genome.shape[1:]))
            start += sources * units
        hidden, motor, predictor = layers
        return Weights(hidden if self.hidden else None, motor, predictor if predictions else None)

    def motor_nets(self, weights: Weights, inputs: Signals, predictions: int) -> tuple[Array, Array]:
        top = inputs if weights.hidden is None else activations(weights.hidden, inputs)
        return net_input(weights.motor[:, 0], top), net_input(weights.motor[:, 1], top)

    def predict(self, weights: Weights, inputs: Signals, predictions: int) -> Array:
        assert weights.hidden is not None
        assert weights.predictor is not None
        return activations(weights.predictor, activations(weights.hidden, inputs))


def net_input(layer: Signals, sources: Signals) -> Array:
    """Return the sum of the sources, each times its row of `layer`, plus the bias if the layer has a further row."""
    # In a * b + c * d, a compiler may fuse either product into a multiply-add, and the two round differently.
    # So without a bias the sum starts from a zero that XLA cannot drop, and each addition takes one new product.
    total = layer[-1] if len(layer) > len(sources) else layer[0] * 0
    for weight, source in zip(layer, sources, strict=False):
        total = total + weight * jnp.broadcast_to(source, weight.shape)
    return total


def activations(layer: Array, sources: Signals) -> Array:
    """Return the outputs of a layer of logistic units, with the units on the first axis."""
    return logistic(net_input(layer, sources))
