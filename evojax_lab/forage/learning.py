"""Learning within a lifetime: the paper's backprop with explicit gradients, or any optimiser with `jax.grad`'s."""

import abc
from typing import Any, ClassVar, Protocol, final, runtime_checkable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PyTree

from evojax_lab.forage.controller import Controller, Signals
from evojax_lab.forage.network import Weights, activations, net_input
from evojax_lab.numerics.jitted import jitted
from evojax_lab.settings import declarations
from evojax_lab.settings.declarations import TracedFloat
from evojax_lab.settings.part import Part
from evojax_lab.settings.tracing import EITHER, Domain
from evojax_lab.settings.user_part import UserPart

_TASK_OUTPUTS = {"none": 0, "predict": 2, "xor": 1}


@runtime_checkable
class _Optimiser(Protocol):
    """The two methods of an `optax.GradientTransformation`."""

    def init(self, weights: PyTree, /) -> PyTree: ...

    def update(self, gradients: PyTree, state: PyTree, weights: PyTree, /) -> tuple[PyTree, PyTree]: ...


class LearningRule(Part):
    """A rule that takes one step after each move, to lower half the summed squared error of the task's outputs.

    A subclass implements `_changes`, and `fresh_memory` if it has a state.
    """

    prefix: ClassVar[str] = "learner."
    task: str = declarations.choice(tuple(_TASK_OUTPUTS), "stated", "What is learned: nothing, the next senses, or XOR")
    rate: TracedFloat = declarations.traced_float(0.6, "stated", "Learning rate")
    forget: bool = declarations.flag(False, "assumed", "Each life starts from the genes, not from what was learned")
    cost: TracedFloat = declarations.traced_float(
        0.0, "our control", "Fitness lost per unit of the weights' mean absolute change by death"
    )
    lamarckian: bool = declarations.flag(False, "our control", "Children inherit the weights at death")

    @property
    def outputs(self) -> int:
        """How many outputs the task adds to the network."""
        return _TASK_OUTPUTS[self.task]

    def inactive_settings(self) -> dict[str, str]:
        others = (name.removeprefix(self.prefix) for name in self.settings() if name != "learner.task")
        return self._inactive_unless(self.outputs, "task", "kind", *others)

    def traceable(self, platform: str) -> dict[str, Domain]:
        # On a GPU, an animat that is known to forget can live its lives side by side.
        return {"learner.lamarckian": EITHER} | ({"learner.forget": EITHER} if platform == "cpu" else {})

    @property
    def always_forgets(self) -> bool:
        """Whether the program is compiled only for animats that forget. Unlike `forget`, this is static."""
        return not self.is_traced("forget") and self.forget

    def fresh_memory(self, weights: PyTree) -> PyTree:
        """Return the state that the rule carries from step to step, for one animat born with these weights."""
        return None

    def train(
        self, network: Controller, weights: PyTree, memory: PyTree, inputs: Signals, target: Signals
    ) -> tuple[PyTree, PyTree, Array]:
        """Take one step for one animat, with gradients by automatic differentiation.

        Args:
            network: The architecture.
            weights: The animat's weights.
            memory: The rule's state.
            inputs: The network's four inputs.
            target: What each of the task's outputs should have been.

        Returns:
            The new weights, the new memory, and the error at the old weights.
        """

        def error_of(weights: PyTree) -> Array:
            return 0.5 * jnp.sum((network.predict(weights, inputs, self.outputs) - jnp.stack(list(target))) ** 2)

        error, gradients = jax.value_and_grad(error_of)(weights)
        changes, memory = self._changes(gradients, memory, weights)
        return eqx.apply_updates(weights, changes), memory, error

    @abc.abstractmethod
    def _changes(self, gradients: PyTree, memory: PyTree, weights: PyTree) -> tuple[PyTree, PyTree]:
        """Turn gradients into a step, as an optax optimiser's `update` does.

        Args:
            gradients: Those of the error, in a pytree like `weights`.
            memory: The rule's state.
            weights: The weights before the step.

        Returns:
            What to add to the weights, and the new memory.
        """


@final
class Backprop(LearningRule):
    """Plain online gradient descent (Rumelhart, Hinton & Williams 1986).

    >>> from evojax_lab.forage import Network
    >>> network, learner = Network(), Backprop(task="predict")
    >>> weights = network.weights(jnp.zeros(network.genes(learner.outputs)), learner.outputs)
    >>> weights, error = learner.update(weights, inputs=jnp.ones(4), target=jnp.array([0.5, 1.0]))
    >>> float(error)
    0.125
    """

    kind: ClassVar[str] = "backprop"

    @jitted
    def update(self, weights: Weights, inputs: Signals, target: Signals) -> tuple[Weights, Array]:
        """Take one step of the paper's network toward `target`. Returns the new weights, and the error at the old.

        The hidden and predictor layers change, both by gradients at the old weights. The motor layer does not.
        """
        if weights.hidden is None or weights.predictor is None:
            raise ValueError("backprop needs weights with a hidden and a predictor layer")
        hidden = activations(weights.hidden, inputs)
        prediction = activations(weights.predictor, hidden)
        miss = jnp.stack(list(target)) - prediction
        output_steps = _through_logistic(self.rate * miss, prediction)
        blame = net_input([weights.predictor[: len(hidden), unit] for unit in range(len(miss))], output_steps)
        hidden_steps = _through_logistic(blame, hidden)
        # This makes the predictor's update wait for the hidden steps, which read the old predictor. XLA can then change
        # it in place, and would otherwise copy it at every move.
        output_steps = jnp.where(jnp.isnan(hidden_steps[:1]), jnp.nan, output_steps)
        learned = weights._replace(
            hidden=_stepped(weights.hidden, inputs, hidden_steps),
            predictor=_stepped(weights.predictor, hidden, output_steps),
        )
        return learned, 0.5 * net_input(miss, miss)  # which is the sum of the squares

    def train(
        self, network: Controller, weights: PyTree, memory: PyTree, inputs: Signals, target: Signals
    ) -> tuple[PyTree, PyTree, Array]:
        if not isinstance(weights, Weights):
            return super().train(network, weights, memory, inputs, target)
        weights, error = self.update(weights, inputs, target)
        return weights, memory, error

    def _changes(self, gradients: PyTree, memory: PyTree, weights: PyTree) -> tuple[PyTree, PyTree]:
        return jax.tree.map(lambda gradient: -gradient * self.rate, gradients), memory


@final
class UserOptimiser(UserPart, LearningRule):
    """The adapter for a user's function from the learning rate, which is traced, to an optax optimiser.

    An animat that forgets its weights forgets the optimiser's state with them.
    """

    traces_floats: ClassVar[bool] = False  # optax branches on some of them

    def fresh_memory(self, weights: PyTree) -> PyTree:
        return self._optimiser().init(weights)

    def _changes(self, gradients: PyTree, memory: PyTree, weights: PyTree) -> tuple[PyTree, PyTree]:
        return self._optimiser().update(gradients, memory, weights)

    def probe(self, model: Any) -> PyTree:
        """Return the changes that the optimiser makes for three fixed gradients in a row."""
        weights = model.network.weights(model.example_genomes(1)[0], self.outputs)

        def step(memory: PyTree, scale: Array) -> tuple[PyTree, PyTree]:
            gradients = jax.tree.map(lambda weight: (weight - 0.5) * scale, weights)
            changes, memory = self._changes(gradients, memory, weights)
            return memory, changes

        return jax.lax.scan(step, self.fresh_memory(weights), jnp.array([1, -2, 0.5], jnp.float32))[1]

    def _optimiser(self) -> _Optimiser:
        return self.code.target(self.rate, **self.arguments)


def _through_logistic(step: ArrayLike, output: Array) -> Array:
    """Carry a step back through a logistic unit: multiply it by the slope at which the unit gave this output."""
    return (output - output * output) * step


def xor_lesson(pattern: Array) -> tuple[Signals, Signals]:
    """Return the four inputs and the one target of the XOR pattern in the two low bits of `pattern`."""
    first, second = pattern >> 1 & 1, pattern & 1
    zero = pattern & 0
    inputs = [bit.astype(jnp.float32) for bit in (first, second, zero, zero)]
    return inputs, [(first ^ second).astype(jnp.float32)]


def _stepped(layer: Array, sources: Signals, steps: Array) -> Array:
    """Return a layer in which each weight has moved by its source times its unit's step. A bias's source is 1."""
    sources = jnp.asarray(sources)
    bias = jnp.ones((len(layer) - len(sources), *sources.shape[1:]), jnp.float32)
    return layer + jnp.concatenate([sources, bias])[:, None] * steps[None]
