"""The contracts of a user's task.

A task is a `Task` or a `GroupTask`, but not both. Either may also be `WithEnvironment` and `WithTeaching`.
`task.agent` calls it through these types, and `evojax_lab.protocols` makes them public.
"""

from typing import Protocol

from jaxtyping import ArrayLike, PRNGKeyArray, PyTree

from evojax_lab.task.agent import Outcome


class WithGenome(Protocol):
    """The method that a `Task` and a `GroupTask` have in common."""

    def genome(self, key: PRNGKeyArray, /) -> PyTree:
        """Draw the genes of one agent of generation 0.

        Args:
            key: The agent's key.

        Returns:
            Any pytree with at least one array, such as an equinox module. Its arrays are genes, apart from random keys.
                So are its Python floats, unless they lie in an equinox module.
        """


class Task(WithGenome, Protocol):
    """A task whose agents live alone, for `task.kind`."""

    def live(self, key: PRNGKeyArray, genome: PyTree, environment: PyTree, /) -> Outcome | ArrayLike:
        """Run the life of one agent.

        Args:
            key: The agent's key for this generation.
            genome: What it starts with: its genes, or what `teach` made of them.
            environment: What the task's `environment` drew, or None if it has no such method.

        Returns:
            One fitness to maximise, or an `Outcome` that also says what the agent learned, cost and measured.
        """


class GroupTask(WithGenome, Protocol):
    """A task whose agents live in groups of `group.size`, for `task.kind`."""

    def live_together(self, key: PRNGKeyArray, genomes: PyTree, environment: PyTree, /) -> Outcome | ArrayLike:
        """Run one round in the life of one group.

        Args:
            key: The group's key for this round.
            genomes: What the members start with. Each array has a row for each member, in a random order. After the
                first round, a member starts with what it learned in the last.
            environment: What the task's `environment` drew, or None if it has no such method.

        Returns:
            A fitness for each member, or an `Outcome` whose arrays have a row for each. A single number as
                `evaluations` or as a measure counts for every member.
        """


class WithEnvironment(Protocol):
    """A task whose agents share a world."""

    def environment(self, key: PRNGKeyArray, /) -> PyTree:
        """Draw what all agents of a replicate share.

        Args:
            key: A key that is paired across the cells of a sweep, and changes every `change.every` generations.

        Returns:
            Any pytree, which `live` or `live_together` is then given.
        """


class WithTeaching(Protocol):
    """A task whose agents can be taught, as `culture.teachers` above 0 requires."""

    def teach(self, key: PRNGKeyArray, genome: PyTree, teacher: PyTree, /) -> PyTree:
        """Teach one pupil before its life begins. Generation 0 is untaught.

        Args:
            key: The pupil's key for this lesson.
            genome: The pupil's genes.
            teacher: The `Outcome.learned` of one of the last generation's best agents.

        Returns:
            What the pupil starts its life with, in the form of its genome.
        """
