"""The model `task`, in which a user writes one agent and the engine evolves a population of them."""

from evojax_lab.task.agent import Outcome
from evojax_lab.task.culture import Culture
from evojax_lab.task.groups import Groups
from evojax_lab.task.model import Inheritance, Task

__all__ = ["Culture", "Groups", "Inheritance", "Outcome", "Task"]
