"""A user's equinox module as the animat's network."""

import contextlib
import functools
from typing import Any, ClassVar, final

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float32, PRNGKeyArray, PyTree

from evojax_lab.errors import InputError
from evojax_lab.forage.controller import INPUTS, MOTORS, Controller, Signals
from evojax_lab.numerics.draws import substreams
from evojax_lab.numerics.flattening import flatten, unflatten
from evojax_lab.settings.compound import as_keywords
from evojax_lab.settings.declarations import SettingValue
from evojax_lab.settings.user_part import UserPart
from evojax_lab.usercode.naming import Code
from evojax_lab.usercode.probes import fixed_keys, scrambled
from evojax_lab.usercode.values import shaped

_PROBED_GENOMES = 4


@final
class UserNetwork(UserPart, Controller):
    """The adapter for a user's `make(key, outputs)`, which builds a module from 4 inputs to that many net inputs.

    The first two outputs are the motors, and the rest are for the learning task. The module's floating-point arrays are
    the genes.
    """

    traces_floats: ClassVar[bool] = False  # a traced number kept in the module would become a gene

    def genes(self, predictions: int = 0) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self._template(predictions)[0]))

    def draw_genomes(self, key: PRNGKeyArray, population: int, predictions: int) -> Float32[Array, "population genes"]:
        def draw(key: PRNGKeyArray) -> Array:
            module = self.code.target(key, MOTORS + predictions, **self.arguments)
            return flatten(eqx.filter(module, eqx.is_inexact_array)).astype(jnp.float32)

        return jax.vmap(draw)(substreams(key, population))

    def weights(self, genome: Float32[Array, " genes"], predictions: int = 0) -> PyTree:
        if len(genome) != self.genes(predictions):
            raise ValueError(f"expected {self.genes(predictions)} genes, but the genome has {len(genome)}")
        return unflatten(genome, self._template(predictions)[0])

    def motor_nets(self, weights: PyTree, inputs: Signals, predictions: int) -> tuple[Array, Array]:
        first, second = self._nets(weights, inputs, predictions)[:MOTORS]
        return first, second

    def predict(self, weights: PyTree, inputs: Signals, predictions: int) -> Array:
        return jax.nn.sigmoid(self._nets(weights, inputs, predictions)[MOTORS:])

    def probe(self, model: Any) -> PyTree:
        """Return a few fixed genomes, their outputs for fixed inputs, and the gradients if the model learns."""
        predictions = model.learner.outputs

        def answers(genome: Array, inputs: Array) -> tuple[Array, Array | None]:
            def nets(genome: Array) -> Array:
                with jax.default_matmul_precision("highest"):  # so that the probe is the same on every device
                    return self._nets(self.weights(genome, predictions), inputs, predictions)

            outputs = nets(genome)
            gradient = jax.grad(lambda genome: nets(genome).sum())(genome) if predictions else None
            return outputs, gradient

        genomes = self.draw_genomes(fixed_keys(1)[0], _PROBED_GENOMES, predictions)
        inputs = scrambled(jax.ShapeDtypeStruct((_PROBED_GENOMES, INPUTS), jnp.float32))
        return genomes, jax.vmap(answers)(genomes, inputs)

    def _nets(self, weights: PyTree, inputs: Signals, predictions: int) -> Array:
        """Run the user's module with these weights, and return the net inputs of all its outputs."""
        # A GPU would take TF32. A CPU's products are true float32 already, and asking for that slows them.
        with contextlib.nullcontext() if jax.default_backend() == "cpu" else jax.default_matmul_precision("highest"):
            nets = eqx.combine(weights, self._template(predictions)[1])(jnp.stack(list(inputs)))
        return shaped(self.code, nets, (MOTORS + predictions,), jnp.float32, "a module that gives its outputs")

    def _template(self, predictions: int) -> tuple[PyTree, PyTree]:
        return _template(self.code, self.static_values, MOTORS + predictions)


@functools.lru_cache(32)
def _template(code: Code, static_values: tuple[tuple[str, SettingValue], ...], outputs: int) -> tuple[PyTree, PyTree]:
    """Build one module, and return its genes and the rest of it, which every animat shares."""
    keywords = as_keywords(code.compound_defaults, dict(static_values))
    try:
        with jax.core.eval_context():
            module = code.target(jax.random.key(0), outputs, **keywords)
    except Exception as error:  # whatever the user's code raises
        raise InputError(f'"{code.name}" failed as make(key, outputs): {type(error).__name__}: {error}') from error
    genes, rest = eqx.partition(module, eqx.is_inexact_array)
    if not jax.tree.leaves(genes):
        raise InputError(f'"{code.name}" made a network without floating-point arrays, and so without genes')
    return genes, rest
