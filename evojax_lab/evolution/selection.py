"""Selection rules: from a population's fitness to the parent of each child."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, cast, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int32, PRNGKeyArray, Real

from evojax_lab.errors import InputError
from evojax_lab.evolution import protocols
from evojax_lab.evolution.mating import Mating
from evojax_lab.numerics import draws
from evojax_lab.numerics.draws import as_key
from evojax_lab.numerics.hints import anywhere, branch, computed_apart, computed_once
from evojax_lab.numerics.reductions import MOST_TERMS, finite_or_lowest, lowest, shares_of_total
from evojax_lab.settings.declarations import Status, TracedFloat, count, traced_float
from evojax_lab.settings.part import Part
from evojax_lab.settings.slots import slot
from evojax_lab.settings.tracing import Domain
from evojax_lab.settings.user_part import UserPart
from evojax_lab.usercode.dtypes import counts_as_floats
from evojax_lab.usercode.probes import fixed_keys, scrambled
from evojax_lab.usercode.values import check_not_truncated, shaped


class Selection(Part):
    """A selection rule. A subclass implements `__call__`, and joins the built-in rules in `selection_slot`.

    >>> Truncation(keep=2)(jax.random.key(0), jnp.array([0.1, 0.9, 0.5, 0.2]), parents=4).tolist()
    [1, 2, 1, 2]
    """

    prefix: ClassVar[str] = "selection."
    mating: ClassVar[Mating] = "shuffled"  # how the parents that it selects are paired for crossover
    elite: int = count(
        0, "our control", "The best agents, this many, pass on with no crossover or mutation", low=0, high=MOST_TERMS
    )

    @property
    def max_elite(self) -> int:
        """How many of the best are ranked. It is `elite` itself, unless a run traces that to serve a sweep."""
        return self.greatest("elite")

    def draws_for_each_parent(self) -> int:
        """Return about how many random numbers the rule draws for each parent, from which memory is planned."""
        return 3

    @abc.abstractmethod
    def __call__(
        self, key: PRNGKeyArray, fitness: Real[Array, " population"], parents: int
    ) -> Int32[Array, " parents"]:
        """Choose parents from one pool: a population, an island or a neighbourhood.

        Args:
            key: The source of the rule's random draws.
            fitness: That of each candidate. It is finite, and may be of an integer dtype.
            parents: How many parents to choose, which may differ from the number of candidates.

        Returns:
            The index of each parent. The class's `mating` says how they are then paired.
        """

    def check_candidates(self, candidates: int, name: str) -> None:
        """Raise an `InputError` if the rule cannot choose among so many agents. Messages call that number `name`."""

    def choose(
        self, key: PRNGKeyArray, fitness: Real[Array, " population"], parents: int, may_diverge: bool = True
    ) -> tuple[Int32[Array, " parents"], Int32[Array, " elite"]]:
        """Apply the rule so that a NaN or infinite fitness never wins.

        Each such agent's place among the candidates goes to a random finite one. If none is finite, all count as equal.

        Args:
            key, parents: As for `__call__`.
            fitness: That of each candidate, finite or not.
            may_diverge: False if every fitness is known to be finite, which saves the check.

        Returns:
            parents: The index of each parent.
            elite: The indices of the best `max_elite` agents, with the best first.
        """
        finite = jnp.isfinite(fitness)
        agents = jnp.arange(len(fitness), dtype=jnp.int32)

        def with_substitutes() -> tuple[Int32[Array, " population"], Real[Array, " population"]]:
            _, finite_first = jax.lax.sort((~finite, agents), num_keys=1)
            word = draws.words(draws.substream(key, 1), fitness.shape)
            drawn = draws.below(word, jnp.maximum(finite.sum(dtype=jnp.int32), 1))
            entrants = jnp.where(finite | ~finite.any(), agents, finite_first[drawn])
            return entrants, jnp.where(finite, fitness, 0)[entrants]

        entrants, scores = branch(may_diverge and anywhere(~finite.all()), with_substitutes, lambda: (agents, fitness))
        chosen = computed_once(self(draws.substream(key, 0), scores, parents))
        elite = best_first(draws.substream(key, 2), finite_or_lowest(fitness))[: self.max_elite]
        return (computed_once(entrants[chosen]), entrants[elite]) if may_diverge else (chosen, elite)


class Contest(Selection):
    """A rule in which each parent wins a contest of its own among a few random rivals."""

    mating: ClassVar[Mating] = "halves"

    def __call__(
        self, key: PRNGKeyArray, fitness: Real[Array, " population"], parents: int
    ) -> Int32[Array, " parents"]:
        """Hold one contest for each parent, with rivals from the whole of `fitness`."""
        return self.winners(key, fitness, parents, len(fitness), lambda numbers: numbers)

    @abc.abstractmethod
    def winners(
        self,
        key: PRNGKeyArray,
        fitness: Real[Array, " population"],
        parents: int,
        candidates: int,
        place_of: Callable[[Array], Array],
    ) -> Int32[Array, " parents"]:
        """Hold the contests, and return the place of each one's winner.

        Args:
            key: From which the rivals are drawn.
            fitness: That of every place, all finite.
            parents: The number of contests.
            candidates: The number of agents from which a contest draws its rivals.
            place_of: Turns numbers below `candidates` into places. The last axis of both runs over the contests.
        """


@final
class Ranking(Contest):
    """Linear ranking, with replacement. Tied agents share the chances of their ranks equally."""

    kind: ClassVar[str] = "ranking"
    pressure: TracedFloat = traced_float(2.0, "assumed", "Ranking: expected offspring of the best agent", low=1, high=2)

    def winners(
        self,
        key: PRNGKeyArray,
        fitness: Real[Array, " population"],
        parents: int,
        candidates: int,
        place_of: Callable[[Array], Array],
    ) -> Int32[Array, " parents"]:
        """Draw two distinct rivals for each contest, and take the better with chance `pressure` / 2."""

        # The better of two distinct agents, taken with chance pressure / 2, is linear ranking with no sort.
        def contests(secret: Array) -> tuple[Array, Array, Array]:
            words = draws.stored_words(as_key(secret), (3, parents))
            first, second = draws.below(words[0], candidates), draws.below(words[1], candidates - 1)
            return first, jnp.where(second >= first, second + 1, second), words[2]

        # Drawn apart from the lookups, which would otherwise keep the draws from being vectorised.
        first, second, coin = computed_apart(contests, jax.random.key_data(key)[:2])
        first, second = place_of(first), place_of(second)
        take_better = draws.happens(coin, self.pressure / 2)
        return jnp.where((fitness[first] > fitness[second]) == take_better, first, second)


@final
class Truncation(Selection):
    """The best `keep` agents breed in turn: child i comes from rank i mod `keep`. Ties fall at random."""

    kind: ClassVar[str] = "truncation"
    keep: int | None = count(
        None, "stated", "Truncation: how many breed; unset, a fifth, as in Williams & Bounds", low=1, high=MOST_TERMS
    )

    def __call__(
        self, key: PRNGKeyArray, fitness: Real[Array, " population"], parents: int
    ) -> Int32[Array, " parents"]:
        """List the best `keep` agents in order of rank, again and again until there are enough parents."""
        self.check_candidates(len(fitness), "population")
        keep = max(1, len(fitness) // 5) if self.keep is None else self.keep
        return best_first(key, fitness)[jnp.arange(parents, dtype=jnp.int32) % keep]

    def traceable(self, platform: str) -> dict[str, Domain]:
        """Let one program serve every `keep` that is set."""
        return {} if self.keep is None else {"selection.keep": range(1, MOST_TERMS + 1)}

    def check_candidates(self, candidates: int, name: str) -> None:
        """Raise an `InputError` if `keep` exceeds the number of candidates."""
        if self.keep is not None and not self.is_traced("keep") and self.keep > candidates:
            raise InputError(f"selection.keep = {self.keep}: must be from 1 to {name} = {candidates}")


@final
class Tournament(Contest):
    """Each parent is the best of `size` agents, drawn with replacement."""

    kind: ClassVar[str] = "tournament"
    size: int = count(2, "assumed", "Tournament: agents in each", low=1, high=1024)

    @property
    def max_size(self) -> int:
        """How many rivals are drawn. It is `size` itself, unless a run traces that to serve a sweep."""
        return self.greatest("size")

    def draws_for_each_parent(self) -> int:
        """Return `max_size`, since each rival takes one draw."""
        return self.max_size

    def traceable(self, platform: str) -> dict[str, Domain]:
        """Let one program serve every size up to the next power of two, and at least up to 4."""
        next_power_of_two = 1 << (self.size - 1).bit_length()
        return {"selection.size": range(1, max(4, next_power_of_two) + 1)}

    def winners(
        self,
        key: PRNGKeyArray,
        fitness: Real[Array, " population"],
        parents: int,
        candidates: int,
        place_of: Callable[[Array], Array],
    ) -> Int32[Array, " parents"]:
        """Draw `max_size` rivals for each contest, and take the best of the first `size`."""
        rivals = place_of(draws.below(draws.words(key, (self.max_size, parents)), candidates))
        present = jnp.arange(self.max_size, dtype=jnp.int32)[:, None] < self.size
        winners = jnp.where(present, fitness[rivals], lowest(fitness.dtype)).argmax(axis=0)
        return jnp.take_along_axis(rivals, winners[None], axis=0)[0]


@final
class Proportional(Selection):
    """Chances are in proportion to fitness.

    Negative fitness counts as none. If none is positive, it is measured from the worst, and if all tie, all are equal.
    """

    kind: ClassVar[str] = "proportional"
    mating: ClassVar[Mating] = "halves"

    def __call__(
        self, key: PRNGKeyArray, fitness: Real[Array, " population"], parents: int
    ) -> Int32[Array, " parents"]:
        """Spin a roulette wheel once for each parent."""
        weights = jnp.where((fitness > 0).any(), jnp.maximum(fitness, 0), fitness - fitness.min())
        if weights.dtype == jnp.float64:  # which may lie outside the range of float32
            weights = jnp.ldexp(weights, -jnp.frexp(weights.max())[1])
        # Whole-number shares of the wheel add up alike on every device.
        shares = computed_once(shares_of_total(weights.astype(jnp.float32)))
        edges = jnp.cumsum(jnp.where(shares.any(), shares, 1).astype(jnp.uint32))
        spins = draws.scaled(draws.words(key, (parents,)), edges[-1])
        return jnp.searchsorted(edges, spins, side="right").astype(jnp.int32)


@final
class UserSelection(UserPart, Selection):
    """Runs a user's `protocols.Selection`, whose result is the first parent of each place."""

    mating: ClassVar[Mating] = "neighbours"

    def __call__(
        self, key: PRNGKeyArray, fitness: Real[Array, " population"], parents: int
    ) -> Int32[Array, " parents"]:
        """Call the user's rule on fitness as floats, and check that it returns so many whole numbers."""
        select = cast(protocols.Selection, self.function)
        chosen = select(key, counts_as_floats(fitness), parents)
        indices = shaped(self.code, chosen, (parents,), jnp.int32, "the parents' indices")
        check_not_truncated(self.code, chosen, indices, "the parents' indices")
        return indices

    def probe(self, model: Any) -> Array:
        """Return the parents that the rule chooses for fixed fitness in one of a `Model`'s pools, which identify it."""
        size = model.structure.pool_size(model.population)
        return self(fixed_keys(1)[0], scrambled(jax.ShapeDtypeStruct((size,), jnp.float32)), size)


def selection_slot(default: type[Selection], status: Status) -> Any:
    """Declare a model's field `selection`, with this default rule and that rule's standing in the model's paper."""
    others = (rule for rule in (Proportional, Ranking, Tournament, Truncation) if rule is not default)
    return slot(default, *others, adapter=UserSelection, status=status, meaning="How parents are chosen")


def best_first(key: PRNGKeyArray, fitness: Real[Array, " population"]) -> Int32[Array, " population"]:
    """Return the indices of all agents in descending order of fitness. The key breaks ties at random."""
    agents = jnp.arange(len(fitness), dtype=jnp.int32)
    descending = -fitness if jnp.issubdtype(fitness.dtype, jnp.floating) else ~fitness  # which cannot overflow
    return jax.lax.sort((descending, draws.words(key, fitness.shape), agents), num_keys=2)[2]
