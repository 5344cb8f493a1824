"""A user's function as the learner of the `bits` model."""

from collections.abc import Callable
from typing import Any, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray, PyTree

from evojax_lab import lanes
from evojax_lab.bits.genomes import Packed, is_binary
from evojax_lab.bits.guessing import AlleleLearner
from evojax_lab.bits.landscape import Landscape
from evojax_lab.bits.learner import Guesses
from evojax_lab.errors import InputError
from evojax_lab.numerics import draws
from evojax_lab.numerics.bitsets import to_words
from evojax_lab.numerics.draws import substreams
from evojax_lab.settings.user_part import UserPart
from evojax_lab.usercode.probes import fixed_keys, scrambled
from evojax_lab.usercode.values import shaped, widened

_ASSUMED_EVALUATIONS = 10  # in a lifetime, for planning a run. The true number is known only once it has lived.


@final
class UserLearner(UserPart, AlleleLearner):
    """The adapter for a user's `learn(key, genome, fitness) -> (phenotype, evaluations)`.

    `learn` is for one agent, and `fitness(strings)` scores any array of strings. The phenotype that it returns is
    scored again here. The innate fitness is that of one blind guess.
    """

    @property
    def uses_plastic(self) -> bool:
        return True

    @property
    def evaluations(self) -> int:
        return _ASSUMED_EVALUATIONS

    def _search(
        self, key: PRNGKeyArray, genomes: Packed, landscape: Landscape, environment: PyTree, form: lanes.Form
    ) -> Guesses:
        n = landscape.n
        agents = genomes.ones.shape[:-1]

        def learn(key: PRNGKeyArray, genome: Array) -> tuple[Array, Array, Array]:
            learned = self.function(key, genome, lambda strings: landscape.fitness(environment, strings))
            if not isinstance(learned, tuple) or len(learned) != 2:
                raise InputError(f'"{self.code.name}" must return a pair: the phenotype, and its evaluations')
            string = shaped(self.code, learned[0], (n,), jnp.float32, "a phenotype")
            evaluations = shaped(self.code, learned[1], (), jnp.float32, "a count of evaluations")
            return to_words(string == 1, n), is_binary(string), evaluations

        rows = widened(self.unpack(genomes, n)).reshape(-1, n)
        learning_key, innate_key = substreams(key, 2)
        keys = substreams(learning_key, len(rows))
        on_cpu: lanes.Form = "vmap"
        # Only a lookup goes on lanes. A longer evaluation is vectorised already, or has a user's order of sums.
        if landscape.is_lookup and form == "arrays":
            on_cpu = lanes.choose(lambda: lanes.trace_life(learn, (keys, rows))[0], "cpu", len(rows)).form
        words, complete, evaluations = lanes.on_this_device(
            lambda form: lanes.mapped(learn, form)(keys, rows), on_cpu, lambda: "float32 vmap"
        )
        phenotypes = words.reshape(genomes.ones.shape)
        blind = genomes.ones | draws.words(innate_key, genomes.ones.shape) & genomes.plastic
        fitness, innate = (landscape.packed_fitness(environment, strings) for strings in (phenotypes, blind))
        # A phenotype that is not all 0 and 1 has no fitness, and so counts as diverged.
        fitness = jnp.where(complete.reshape(agents), fitness, jnp.nan)
        return Guesses(fitness, phenotypes, innate, evaluations.reshape(agents))

    def probe(self, model: Any, watch: Callable[[Array], None] = lambda strings: None) -> PyTree:
        """Let a few fixed genomes learn, and show `watch` every array of strings that they score.

        They learn on a made-up landscape, so that an edit to the model's landscape is not blamed on the learner.
        """
        worth = scrambled(jax.ShapeDtypeStruct((model.landscape.n,), jnp.float32)) - 0.4

        def fitness(strings: Array) -> Array:
            strings = jnp.asarray(strings, jnp.float32)
            watch(strings)
            return jnp.cos((strings * jnp.broadcast_to(worth, strings.shape)).sum(axis=-1))

        genomes = widened(model.example_genomes(8))
        return jax.lax.map(lambda agent: self.function(*agent, fitness), (fixed_keys(len(genomes)), genomes))

    def faults_in_use(self, model: Any) -> list[str]:
        """Run the probe, and report it if the learner scores a string in which a ? is left."""
        were_binary: list[ArrayLike] = []

        def watch(strings: Array) -> None:
            jax.debug.callback(were_binary.append, is_binary(strings).all())

        jax.block_until_ready(self.probe(model, watch))
        jax.effects_barrier()
        if all(were_binary):
            return []
        return ["it scores a string that is not all 0 and 1, whose fitness is NaN; fill each ? first"]
