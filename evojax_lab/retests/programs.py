"""The compiled programs in which stored agents live: in their last generation again, or in held-out environments."""

import functools
from collections.abc import Callable
from typing import NamedTuple, final

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import PyTreeDef
from jaxtyping import Array, ArrayLike, PRNGKeyArray, PyTree

from evojax_lab import lanes
from evojax_lab.evolution import Model, State, init_key, step_key
from evojax_lab.evolution.caching import ByStructure
from evojax_lab.evolution.placement import placed, with_kernel
from evojax_lab.numerics.cost import cost_of, size_in_bytes
from evojax_lab.numerics.draws import substream
from evojax_lab.numerics.once import shared_between_threads
from evojax_lab.numerics.reductions import fittest
from evojax_lab.retests.scores import Lives
from evojax_lab.retests.stored_run import Populations
from evojax_lab.store.genomes import genomes_from, is_of_genomes
from evojax_lab.sweep.mapping import map_in_slices
from evojax_lab.sweep.programs import PROGRAMS_KEPT, compiler_options, shapes_on
from evojax_lab.task import Task

_HELD_OUT_GENERATION = 2**32 - 2  # which no run reaches, so its keys are not among those that evolution used
_MOST_STEPS_IN_A_CALL = 1024
_MOST_BYTES_RETURNED = 2**24  # by one call


class _Limits(NamedTuple):
    """How much a kind of device takes on.

    Attributes:
        agents: How many live side by side.
        working_bytes: The memory that those may need.
        operations: The work in one call, after which progress is shown and an interruption is noticed.
    """

    agents: int
    working_bytes: int
    operations: float


# 96 agents are one tile of lanes, and a whole number of each form's blocks.
_ON_A_CPU = _Limits(agents=96, working_bytes=2**24, operations=1e10)
_ON_AN_ACCELERATOR = _Limits(agents=2**14, working_bytes=2**30, operations=1e12)


def held_out_keys(seed: ArrayLike, replicate: ArrayLike, number: ArrayLike) -> tuple[PRNGKeyArray, PRNGKeyArray]:
    """Return the key of one of a replicate's held-out environments, and the key of the lives in it.

    They do not depend on the cell, so all cells meet the same environments.
    """
    key, number = step_key(seed, replicate, _HELD_OUT_GENERATION), jnp.asarray(number, jnp.uint32)
    return substream(key, number, 0), substream(key, number, 1)


def lives_in_company(model: Model) -> bool:
    """Return whether an agent's life depends on others, so that a champion must be tested in its population."""
    return isinstance(model, Task) and bool(model.culture.teachers or model.task.lives_in_groups)


@final
class _Program:
    """A jitted function that is compiled once for each device and shape, however many threads call it."""

    def __init__(self, function: Callable[..., PyTree], platform: str) -> None:
        self._jitted = jax.jit(function, compiler_options=compiler_options(platform))
        self._compiled = shared_between_threads(self._compile, size=None)

    def __call__(self, device: jax.Device, *arguments: PyTree) -> PyTree:
        """Run it on a device, and return its results as NumPy arrays."""
        arguments = jax.device_put(arguments, device)
        leaves, structure = jax.tree.flatten(arguments)
        return jax.device_get(self._compiled(structure, shapes_on(leaves[0].sharding, tuple(leaves)))(*arguments))

    def _compile(self, structure: PyTreeDef, leaves: tuple[jax.ShapeDtypeStruct, ...]) -> jax.stages.Compiled:
        return self._jitted.lower(*jax.tree.unflatten(structure, leaves)).compile()


@final
class LastGeneration:
    """Lets the last populations of a cell's replicates live the lives of their last generation again."""

    def __init__(self, model: Model, device: jax.Device) -> None:
        self._model, self._device = _on_device(model, device), device
        self._program = _last_generation_program(ByStructure(self._model), device.platform)

    def champions(self, populations: Populations, count: int, seed: int, stage: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the place of the fittest agent in each of the first `count` populations, and its fitness.

        The other populations are padding. `seed` and `stage` are the run's.
        """
        numbers = np.int32(count), np.uint32(seed), np.uint32(stage)
        places, fitness = self._program(self._device, self._model, populations, *numbers)
        return places[:count], fitness[:count]


@final
class HeldOutLives:
    """Lets a cell's stored agents live in held-out environments.

    A *trial* is one replicate in one environment. A call takes up to `trials_in_a_call` of them.

    Args:
        model: The cell's model, with any settings of the retest.
        device: Where the agents live.
        alone: Whether each replicate has one agent, in place of its whole population.
    """

    def __init__(self, model: Model, device: jax.Device, alone: bool) -> None:
        self._model, self._device = _on_device(model, device), device
        if alone and getattr(self._model, "form", None) in ("small blocks", "large blocks"):
            self._model = with_kernel(self._model, "auto", "vmap")  # or each agent would be padded to a whole block
        self._program, self._shape = _held_out_program(ByStructure(self._model), device.platform, alone)
        self.trials_in_a_call = self._shape[0] * self._shape[1]

    def live(self, populations: Populations, seed: int, rows: np.ndarray, environments: np.ndarray) -> Lives:
        """Run a trial for each of these rows of `populations`, in the environment with the number beside it."""
        trials = (np.resize(numbers.astype(np.uint32), self._shape) for numbers in (rows, environments))
        steps = np.int32(-(-len(rows) // self._shape[1]))
        lives = self._program(self._device, self._model, populations, np.uint32(seed), steps, *trials)
        return jax.tree.map(lambda values: values.reshape(-1, *values.shape[2:])[: len(rows)], lives)


def _on_device(model: Model, device: jax.Device) -> Model:
    """Return the model as a run compiles it for this device."""
    return placed(model.generic(device.platform), device).model


@functools.partial(shared_between_threads, size=PROGRAMS_KEPT)
def _last_generation_program(key: ByStructure, platform: str) -> _Program:
    """Return the program that `LastGeneration.champions` calls, for models of this structure."""
    batching = key.model.batching(platform)
    together = _populations_together(key.model, platform)

    def program(model: Model, populations: Populations, count: Array, seed: Array, stage: Array) -> tuple[Array, Array]:
        def environment(replicate: Array, generation: Array) -> PyTree:
            return model.init(init_key(seed, replicate), generation).environment

        def champion(population: Populations, environment: PyTree) -> tuple[Array, Array]:
            life_key = substream(step_key(seed, population.replicates, population.generations, stage), 0)
            fitness = model._live(life_key, _state_of(model, population)._replace(environment=environment)).fitness
            return fittest(fitness), fitness[fittest(fitness)].astype(jnp.float32)

        # Environments are drawn apart from the lives, and both in the batches of a run, so that they round as they did.
        size = batching.fixed or min(together, len(populations.replicates))
        drawn_together = 1 if batching.always_vmapped else size
        environments = map_in_slices(drawn_together, False, environment, count, *populations[:2])
        return map_in_slices(size, batching.always_vmapped, champion, count, populations, environments)

    return _Program(program, platform)


@functools.partial(shared_between_threads, size=PROGRAMS_KEPT)
def _held_out_program(key: ByStructure, platform: str, alone: bool) -> tuple[_Program, tuple[int, int]]:
    """Return the program, and the shape of its trials: the steps of its loop, and the trials in each step.

    The trials in a step depend on the model alone, so a life rounds alike however many others are tested.
    """
    model = key.model
    limits = _ON_A_CPU if platform == "cpu" else _ON_AN_ACCELERATOR
    stored = model.stored_shapes()
    if alone:
        genomes = {path: rows for path, rows in stored.items() if is_of_genomes(path)}
        stored = {path: jax.ShapeDtypeStruct((1, *rows.shape[1:]), rows.dtype) for path, rows in genomes.items()}
    plain = with_kernel(model, "vmap")  # which is the quickest to trace, and has no padding to count
    state = jax.eval_shape(_state_of, plain, Populations(np.zeros((), np.uint32), np.zeros((), np.int32), stored))
    example = plain, state, jax.random.key(0), jax.random.key(0)
    cost, outcome = cost_of(_trial, *example), jax.eval_shape(_trial, *example)
    if alone:
        together = max(1, min(limits.agents, limits.working_bytes // max(cost.working_bytes, 1)))
    else:
        together = _populations_together(model, platform)
    affordable = min(limits.operations // cost.operations, _MOST_BYTES_RETURNED // size_in_bytes(outcome))
    steps = max(1, min(_MOST_STEPS_IN_A_CALL, int(affordable) // together))

    def program(
        model: Model, populations: Populations, seed: Array, steps: Array, rows: Array, numbers: Array
    ) -> Lives:
        def trial(population: Populations, environment_key: PRNGKeyArray, life_key: PRNGKeyArray) -> Lives:
            return _trial(model, _state_of(model, population), environment_key, life_key)

        def step(rows: Array, numbers: Array) -> Lives:
            chosen = jax.tree.map(lambda values: values[rows], populations)
            arguments = chosen, *jax.vmap(functools.partial(held_out_keys, seed))(chosen.replicates, numbers)
            if isinstance(model, Task) and alone and platform == "cpu" and model.kernel != "vmap":
                return _task_trials_on_lanes(model, *arguments)
            if together > 1:
                return jax.vmap(trial)(*arguments)
            lives = trial(*jax.tree.map(lambda values: values[0], arguments))
            return jax.tree.map(lambda values: values[None], lives)

        return map_in_slices(1, False, step, steps, rows, numbers)

    return _Program(program, platform), (steps, together)


def _populations_together(model: Model, platform: str) -> int:
    """Return how many whole populations a device should take side by side."""
    if fixed := model.batching(platform).fixed:
        return fixed
    if platform == "cpu":
        return model.replicates_together(1)
    limits = _ON_AN_ACCELERATOR
    return max(1, min(4 * limits.agents // model.population, limits.working_bytes // model.footprint().working_bytes))


def _state_of(model: Model, population: Populations) -> State:
    """Return one replicate's stored population as the state that `Model._live` takes, but with no environment."""
    blank = model.init(jax.random.key(0))  # XLA drops these draws, since nothing uses them
    state = model.restored(blank._replace(genomes=model.pack(blank.genomes)), population.arrays)
    return state._replace(environment=None, generation=jnp.asarray(population.generations))


def _trial(model: Model, state: State, environment_key: PRNGKeyArray, life_key: PRNGKeyArray) -> Lives:
    """Let one replicate's population live in a fresh environment, with any teachers and in any groups.

    It may be a population of one. Under `vmap`, such populations share lanes.
    """
    state = state._replace(environment=model._draw_environment(environment_key))
    return _as_lives(model, model._live(life_key, state))


def _task_trials_on_lanes(model: Task, agents: Populations, environment_keys: Array, life_keys: Array) -> Lives:
    """Give what `_trial` does for populations of one under `vmap`, but with each environment drawn on its agent's lane.

    That is another program than the run's, in which agents shared an environment, so its form is chosen anew.
    """

    def life(genes: PyTree, environment_key: PRNGKeyArray, key: PRNGKeyArray) -> PyTree:
        return model.task.live(key, genes, model.task.environment(environment_key))._replace(learned=None)

    genes = jax.tree.map(lambda rows: rows[:, 0], genomes_from(model, agents.arrays))
    first_agents_keys = jax.vmap(lambda key: substream(substream(key, 0), 0))(life_keys)  # as the model derives it
    arguments = genes, environment_keys, first_agents_keys
    form = lanes.choose(lambda: lanes.trace_life(life, arguments)[0], "cpu", len(life_keys)).form
    return jax.tree.map(lambda values: values[:, None], _as_lives(model, lanes.mapped(life, form)(*arguments)))


def _as_lives(model: Model, lives: PyTree) -> Lives:
    """Keep, of what a model's agents' lives came to, what a retest scores."""
    evaluations = jnp.broadcast_to(model._evaluations(lives), lives.fitness.shape)
    return Lives(lives.fitness, evaluations, dict(getattr(lives, "measures", {})))
