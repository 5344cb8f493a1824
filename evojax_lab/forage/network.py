"""The paper's feedforward network, as multiply-adds, which also take many animats on trailing axes.

The layers are too small for matrix products to pay, and a GPU would run those in TF32.
"""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax.lax import logistic
from jaxtyping import Array, Float32, PRNGKeyArray

from evojax_lab.forage.controller import INPUTS, Controller, Signals
from evojax_lab.numerics import draws
from evojax_lab.settings.declarations import count, flag


class Weights(NamedTuple):
    """Each layer is [source, unit], with the biases, if any, as a last row. An absent layer is None."""

    hidden: Float32[Array, "..."] | None
    motor: Float32[Array, "..."]
    predictor: Float32[Array, "..."] | None


class Network(Controller):
    """One layer of logistic units, or none. A genome is the layers of `Weights`, flattened in order."""

    kind: ClassVar[str] = "feedforward"
    hidden: int = count(7, "stated", "Logistic hidden units; 0 is the perceptron", low=0, high=128)
    bias: bool = flag(True, "assumed", "Units have biases, which are genes and learn like any weight")

    def layer_shapes(self, predictions: int) -> list[tuple[int, int]]:
        top = (self.hidden or INPUTS) + self.bias
        return [(INPUTS + self.bias, self.hidden), (top, 2), (top, predictions)]

    def genes(self, predictions: int = 0) -> int:
        return sum(sources * units for sources, units in self.layer_shapes(predictions))

    def draw_genomes(self, key: PRNGKeyArray, population: int, predictions: int) -> Float32[Array, "population genes"]:
        # Drawn gene by gene, so that learners and non-learners begin with the same hidden and motor weights.
        return draws.signed_unit(draws.words(key, (self.genes(predictions), population))).T

    def weights(self, genome: Float32[Array, "genes *animats"], predictions: int = 0) -> Weights:
        if len(genome) != self.genes(predictions):
            raise ValueError(f"expected {self.genes(predictions)} genes, but the genome has {len(genome)}")
        layers, start = [], 0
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
    """The weighted sum of the sources, and the bias if the layer has a row for it."""
    # From a zero that XLA cannot drop, each sum has one product to fuse with, so it always rounds alike.
    total = layer[-1] if len(layer) > len(sources) else layer[0] * 0
    for weight, source in zip(layer, sources, strict=False):
        total = total + weight * jnp.broadcast_to(source, weight.shape)
    return total


def activations(layer: Array, sources: Signals) -> Array:
    """The outputs of a layer of logistic units."""
    return logistic(net_input(layer, sources))
