"""Any equinox module as the animat."""

import contextlib
import functools
import math
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float32, PRNGKeyArray

from evojax_lab.errors import InputError
from evojax_lab.forage.controller import INPUTS, Controller, Signals, as_genome
from evojax_lab.numerics.draws import substreams
from evojax_lab.settings.declarations import SettingValue
from evojax_lab.settings.part import UserPart
from evojax_lab.usercode.naming import Code
from evojax_lab.usercode.probes import fixed_keys, scrambled
from evojax_lab.usercode.values import shaped


class UserNetwork(UserPart, Controller):
    """A user's `make(key, outputs)`, which gives a module from 4 inputs to the net inputs of that many outputs.

    The first two outputs are the motors. The module's floating-point arrays are the genes.
    """

    traces_floats: ClassVar[bool] = False  # a traced number kept in the module would become a gene

    def genes(self, predictions: int = 0) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self._template(predictions)[0]))

    def draw_genomes(self, key: PRNGKeyArray, population: int, predictions: int) -> Float32[Array, "population genes"]:
        def draw(key: PRNGKeyArray) -> Array:
            module = self.code.target(key, 2 + predictions, **self.arguments)
            return as_genome(eqx.filter(module, eqx.is_inexact_array)).astype(jnp.float32)

        return jax.vmap(draw)(substreams(key, population))

    def weights(self, genome: Float32[Array, " genes"], predictions: int = 0) -> Any:
        if len(genome) != self.genes(predictions):
            raise ValueError(f"expected {self.genes(predictions)} genes, but the genome has {len(genome)}")
        leaves, structure = jax.tree.flatten(self._template(predictions)[0])
        pieces = jnp.split(genome, np.cumsum([math.prod(leaf.shape) for leaf in leaves[:-1]], dtype=int))
        shaped_pieces = [p.reshape(leaf.shape) for p, leaf in zip(pieces, leaves, strict=True)]
        return jax.tree.unflatten(structure, shaped_pieces)

    def motor_nets(self, weights: Any, inputs: Signals, predictions: int) -> tuple[Array, Array]:
        first, second = self._nets(weights, inputs, predictions)[:2]
        return first, second

    def predict(self, weights: Any, inputs: Signals, predictions: int) -> Array:
        return jax.nn.sigmoid(self._nets(weights, inputs, predictions)[2:])

    def probe(self, model: Any) -> Any:
        def answers(genome: Array, inputs: Array) -> Any:
            def nets(genome: Array) -> Array:
                with jax.default_matmul_precision("highest"):  # so that the probe is the same on every device
                    return self._nets(self.weights(genome, model.learner.outputs), inputs, model.learner.outputs)

            return nets(genome), jax.grad(lambda genome: nets(genome).sum())(genome) if model.learner.outputs else None

        genomes = self.draw_genomes(fixed_keys(1)[0], 4, model.learner.outputs)
        return genomes, jax.vmap(answers)(genomes, scrambled(jax.ShapeDtypeStruct((4, INPUTS), jnp.float32)))

    def _nets(self, weights: Any, inputs: Signals, predictions: int) -> Array:
        # A GPU would take TF32. A CPU's products are true float32 already, and asking for that slows them.
        with contextlib.nullcontext() if jax.default_backend() == "cpu" else jax.default_matmul_precision("highest"):
            nets = eqx.combine(weights, self._template(predictions)[1])(jnp.stack(list(inputs)))
        return shaped(self.code, nets, (2 + predictions,), jnp.float32, "a module that gives its outputs")

    def _template(self, predictions: int) -> tuple[Any, Any]:
        return _template(self.code, self.sizes, 2 + predictions)


@functools.lru_cache(32)
def _template(code: Code, sizes: tuple[tuple[str, SettingValue], ...], outputs: int) -> tuple[Any, Any]:
    """One module, split into its genes and the rest."""
    try:
        with jax.core.eval_context():
            module = code.target(jax.random.key(0), outputs, **dict(sizes))
    except Exception as error:  # whatever the user's code raises
        raise InputError(f'"{code.name}" failed as make(key, outputs): {type(error).__name__}: {error}') from error
    genes, rest = eqx.partition(module, eqx.is_inexact_array)
    if not jax.tree.leaves(genes):
        raise InputError(f'"{code.name}" made a network without floating-point arrays, and so without genes')
    return genes, rest
